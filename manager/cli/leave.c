/* leave: undoes join. The manager lets go of the worker before it loses the means to stop jobs there. */
#include <inttypes.h>

#include "common/kinds/abilities.h"
#include "common/observer/report.h"
#include "manager/cli/maintenance.h"
#include "manager/cli/manager_namespace.h"
#include "manager/cli/print.h"
#include "manager/cli/starter.h"
#include "manager/cli/tenancy.h"

static struct {
    struct worker_access access;
    const char *manager_namespace;
    const char *agent_namespace;
    bool force;
    int64_t timeout_ms;
} options = {.timeout_ms = 120000};

struct leave {
    const struct cli *cli;
    const char *name;
    struct remote *worker; /* NULL without its kubeconfig. */
    json_t *cluster;       /* NULL if it is no longer registered. */
    json_t *view;
    /* The rest only with the worker's kubeconfig. */
    struct manager_identity tenant;
    json_t *namespaces; /* What to uninstall from. */
    bool certain;       /* The cluster cannot be a worker that is still registered under another name. */
};

/* What is deleted on the worker must not be another worker's. */
static bool check_identity(struct leave *leave, const json_t *clusters, struct error *err)
{
    AUTO_FREE char *identity = worker_identity(leave->worker, err);
    if (!identity) {
        return false;
    }
    leave->certain = true;
    JX_EACH (clusters, cluster) {
        const char *registered = registered_identity(cluster);
        leave->certain &= registered != NULL;
        bool named = text_is(object_name(cluster), leave->name);
        if (registered && named != text_is(registered, identity)) {
            return error_set(err, ERROR_INVALID, "the worker's kubeconfig leads to another cluster than %s",
                             leave->name);
        }
    }
    return true;
}

/* Once the registration is gone, only the worker knows where its agent is. */
static bool find_namespaces(struct leave *leave, struct error *err)
{
    tenant_load(&leave->tenant, leave->cli);
    bool told = options.agent_namespace || leave->cluster;
    leave->namespaces =
        told ? json_array() : tenant_namespaces(&leave->tenant, leave->worker, leave->name, err);
    if (!leave->namespaces) {
        return false;
    }
    if (json_array_size(leave->namespaces)) {
        return true;
    }
    const char *namespace = text_or(options.agent_namespace, registered_agent_namespace(leave->cluster));
    json_array_append_new(leave->namespaces, jx_text(namespace));
    return tenant_check(&leave->tenant, leave->worker, namespace, leave->cluster, err);
}

static bool refresh_view(struct leave *leave, struct error *err)
{
    json_decref(leave->view);
    leave->view = remote_view(leave->cli->manager, "workerviews", NULL, leave->name, err);
    return leave->view != NULL;
}

static bool check_empty(struct leave *leave, struct error *err)
{
    if (!refresh_view(leave, err)) {
        return false;
    }
    int64_t jobs = jx_int(leave->view, "jobs", 0);
    return !jobs || options.force ||
           error_set(err, ERROR_CONFLICT,
                     "%s still has jobs (%" PRId64 "): run kubectl davit drain %s first, or give --force",
                     leave->name, jobs, leave->name);
}

static bool close_to_jobs(struct leave *leave, struct error *err)
{
    const char *state = text_or(jx_str(leave->view, "maintenance"), "Cordoned");
    AUTO_FREE char *kept = xstrdup(state);
    return maintenance_set(leave->cli, leave->name, kept, err) &&
           maintenance_await(leave->cli, leave->name, kept, false, options.timeout_ms, err) &&
           check_empty(leave, err);
}

/* The manager lets go of a worker without waiting to remove the copies that are kept for their logs. */
static bool delete_copies(const struct leave *leave, struct error *err)
{
    json_auto_t *apis = abilities_of_interest();
    json_auto_t *everything = kube_delete_options(NULL);
    AUTO_FREE char *origin =
        text_url_escape(text_or(jx_str(leave->view, "origin"), text_or(leave->tenant.origin, "-")));
    JX_EACH (leave->worker ? apis : NULL, api) {
        const char *api_version = jx_str(api, "apiVersion");
        AUTO_FREE char *all = kube_path(api_version, jx_str(api, "resource"), NULL, NULL);
        AUTO_FREE char *path = xasprintf("%s?labelSelector=" LABEL_ORIGIN "%%3D%s", all, origin);
        json_auto_t *list = jx_true(api, "watch")
                                ? remote_call(leave->worker, &(struct kube_request){"GET", path}, err)
                                : json_object();
        if (!list && err->code != ERROR_NOT_FOUND) {
            return error_wrap(err, "listing copies on the worker");
        }
        JX_EACH (jx_get(list, "items"), copy) {
            AUTO_FREE char *one =
                kube_path(api_version, jx_str(api, "resource"), object_namespace(copy), object_name(copy));
            json_auto_t *answer =
                remote_call(leave->worker, &(struct kube_request){"DELETE", one, everything}, err);
            if (!answer && err->code != ERROR_NOT_FOUND) {
                return error_wrap(err, "deleting a copy on the worker");
            }
        }
    }
    return true;
}

static enum wait_verdict look_for_release(void *arg, struct error *err)
{
    const struct leave *leave = arg;
    json_auto_t *view = remote_view(leave->cli->manager, "workerviews", NULL, leave->name, err);
    if (view) {
        error_set(err, ERROR_EXISTS, "the manager has not let go of %s", leave->name);
    }
    bool more = view || err->code == ERROR_NO_ANSWER || err->code == ERROR_NOT_SENT;
    return more ? WAIT_MORE : err->code == ERROR_NOT_FOUND ? WAIT_DONE : WAIT_FAILED;
}

static bool deregister(struct leave *leave, struct error *err)
{
    const struct cli *cli = leave->cli;
    if (!check_empty(leave, err) || !close_to_jobs(leave, err) ||
        !starter_remove_worker(cli, leave->name, err)) {
        return false;
    }
    bool has_jobs = jx_int(leave->view, "jobs", 0) > 0;
    if ((!has_jobs && !delete_copies(leave, err)) || !remote_delete(cli->manager, leave->cluster, err)) {
        return false;
    }
    report_object("manager", leave->cluster, "deleted");
    return remote_wait(cli->manager, options.timeout_ms, look_for_release, leave, err) &&
           (!has_jobs || delete_copies(leave, err));
}

/* For a repeat, after a leave that had no access to the worker. */
static bool delete_left_copies(const struct leave *leave, struct error *err)
{
    if (!leave->certain || !leave->tenant.origin) {
        print_note(
            "Any copies on the worker stay, as they cannot be told from those of a registered worker.");
        return true;
    }
    return delete_copies(leave, err);
}

static bool delete_kubeconfig_in(const struct leave *leave, const char *namespace, struct error *err)
{
    AUTO_FREE char *name = xasprintf(WORKER_SECRET_PREFIX "%s", leave->name);
    json_auto_t *secret = remote_get(leave->cli->manager, "v1", "secrets", namespace, name, err);
    if (!made_by_join(secret)) {
        return secret || err->code == ERROR_NOT_FOUND;
    }
    if (!remote_delete(leave->cli->manager, secret, err)) {
        return false;
    }
    report_object("manager", secret, "deleted");
    return true;
}

static bool delete_kubeconfig(const struct leave *leave, struct error *err)
{
    if (options.manager_namespace) {
        return delete_kubeconfig_in(leave, options.manager_namespace, err);
    }
    AUTO_FREE char *found = manager_namespace_find(leave->cli);
    return delete_kubeconfig_in(leave, found, err);
}

/* The namespace stays: it may hold other things, such as a manager. */
static bool uninstall(const struct leave *leave, const char *namespace, struct error *err)
{
    json_auto_t *manifests =
        agent_manifests(&(struct agent_setup){.namespace = namespace, .extras = "all"}, err);
    /* Deleted from the end. The account goes last, since an interrupted leave finds the namespace by it. */
    json_t *account = object_stub("v1", "ServiceAccount", namespace, DISPATCHER_ACCOUNT);
    json_auto_t *objects = json_pack("[oo]", account, object_stub("v1", "Secret", namespace, AGENT_SECRET));
    JX_EACH (manifests, object) {
        if (!jx_is(object, "kind", "Namespace") && !json_equal(object, account)) {
            json_array_append(objects, object);
        }
    }
    for (size_t i = json_array_size(objects); i-- > 0;) {
        if (!worker_delete(leave->worker, json_array_get(objects, i), err)) {
            return false;
        }
    }
    return true;
}

static bool carry_out(struct leave *leave, struct error *err)
{
    json_auto_t *clusters = remote_get(leave->cli->manager, KUEUE_API, "multikueueclusters", NULL, NULL, err);
    if (!clusters || (leave->worker && !check_identity(leave, jx_get(clusters, "items"), err))) {
        return false;
    }
    leave->cluster = json_incref(jx_find(jx_get(clusters, "items"), "metadata.name", leave->name));
    if (!leave->cluster && !leave->worker) {
        return error_set(err, ERROR_NOT_FOUND, "there is no worker \"%s\"; kubectl davit clusters lists them",
                         leave->name);
    }
    if ((leave->worker && !find_namespaces(leave, err)) ||
        !(leave->cluster ? deregister(leave, err) : delete_left_copies(leave, err)) ||
        !delete_kubeconfig(leave, err)) {
        return false;
    }
    JX_EACH (leave->namespaces, namespace) {
        if (!uninstall(leave, json_string_value(namespace), err)) {
            return false;
        }
    }
    print_line("%s has left.", leave->name);
    if (!leave->worker) {
        print_line("Its agent and accounts are still there, and copies may be; repeat this with "
                   "--worker-kubeconfig to remove them.");
    }
    return true;
}

static bool run_leave(const struct cli *cli, struct error *err)
{
    struct leave leave = {.cli = cli, .name = cli_argument(cli, 0)};
    bool left =
        (!worker_access_given(&options.access) || (leave.worker = worker_open(cli, &options.access, err))) &&
        carry_out(&leave, err);
    remote_close(leave.worker);
    json_decref(leave.cluster);
    json_decref(leave.view);
    json_decref(leave.namespaces);
    tenant_clear(&leave.tenant);
    return left;
}

static const struct flag flags[] = {
    WORKER_ACCESS_FLAGS(options.access),
    {"force", NULL, "Also if it has jobs. They start again elsewhere, and run twice if it cannot be reached",
     .on = &options.force},
    {"agent-namespace", "NAME",
     "Where on the worker the agent is. Default: as registered, or where it is found",
     .text = &options.agent_namespace},
    MANAGER_NAMESPACE_FLAG(options.manager_namespace),
    {"timeout", "DURATION", "How long to wait for the manager to let go", .duration_ms = &options.timeout_ms},
    {0},
};

const struct command leave_command = {
    "leave",
    "NAME",
    "Undo join",
    "With the worker's kubeconfig it also removes the agent, the accounts and kept copies there.",
    run_leave,
    NAMES_WORKER,
    1,
    1,
    flags,
};
