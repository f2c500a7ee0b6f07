/* onboard: gives a team its namespace and LocalQueue. The manager then makes the namespace on the workers, so
 * this needs no credentials for them. Every step can be repeated. */
#include "manager/cli/manager_namespace.h"
#include "manager/cli/membership.h"
#include "manager/cli/print.h"
#include "manager/workers/namespaces/onboarding.h"

static struct {
    const char *queue;
    const char *local_queue;
    const char *pod_security;
    bool dry_run;
    bool wait;
    int64_t timeout_ms;
} options = {.wait = true, .timeout_ms = 60000};

/* An object of the manager cluster. */
struct change {
    json_t *stored; /* NULL if it is missing. */
    json_t *wanted;
};

struct onboard {
    const struct cli *cli;
    const char *name;
    json_t *cluster_queue;
    struct change namespace;
    struct change local_queue;
    json_t *trial; /* The last one. */
};

static bool check_options(const struct onboard *onboard, struct error *err)
{
    json_auto_t *levels = jx_split("privileged,baseline,restricted");
    if (!text_is_dns_label(onboard->name)) {
        return error_set(err, ERROR_INVALID,
                         "a namespace's name must be up to 63 lower-case letters, digits and dashes");
    }
    if (!text_is_dns_subdomain(options.queue)) {
        return error_set(err, ERROR_INVALID, "--queue must name the team's ClusterQueue");
    }
    const char *local_queue = text_or(options.local_queue, options.queue);
    if (!text_is_dns_subdomain(local_queue) || !text_is_label_value(local_queue)) {
        return error_set(err, ERROR_INVALID,
                         "--local-queue must be up to 63 lower-case letters, digits, dots and dashes");
    }
    if (options.pod_security && !jx_has(levels, options.pod_security)) {
        return error_set(err, ERROR_INVALID, "--pod-security takes privileged, baseline or restricted");
    }
    AUTO_FREE char *managers = manager_namespace_find(onboard->cli);
    if (text_starts(onboard->name, "kube-") || text_is(onboard->name, managers)) {
        return error_set(err, ERROR_INVALID, "namespace %s belongs to %s: choose another", onboard->name,
                         text_is(onboard->name, managers) ? "Davit" : "Kubernetes");
    }
    return true;
}

/* Steals the stub. */
static bool read_stored(const struct onboard *onboard, struct change *change, json_t *stub, struct error *err)
{
    json_auto_t *owned = stub;
    change->stored = remote_refresh(onboard->cli->manager, owned, err);
    change->wanted = jx_clone(change->stored ? change->stored : owned);
    if (object_deleting(change->stored)) {
        return error_set(err, ERROR_CONFLICT, "%s %s is being deleted: wait until it is gone",
                         jx_str(owned, "kind"), object_name(owned));
    }
    return change->stored || err->code == ERROR_NOT_FOUND;
}

static bool plan_namespace(struct onboard *onboard, struct error *err)
{
    if (!read_stored(onboard, &onboard->namespace, object_stub("v1", "Namespace", NULL, onboard->name),
                     err)) {
        return false;
    }
    json_t *wanted = onboard->namespace.wanted;
    object_set_label(wanted, "kubernetes.io/metadata.name", onboard->name);
    if (options.pod_security) {
        object_set_label(wanted, POD_SECURITY_PREFIX "enforce", options.pod_security);
    }
    onboarding_add_queue(wanted, options.queue);
    const json_t *selector = jx_get(onboard->cluster_queue, "spec.namespaceSelector");
    AUTO_FREE char *shown = jx_dump(selector);
    return selector_matches(selector, jx_get(wanted, "metadata.labels")) ||
           error_set(
               err, ERROR_INVALID,
               "ClusterQueue %s would admit no job of namespace %s: change its namespaceSelector, which "
               "is %s, or first create the namespace with labels that match",
               options.queue, onboard->name, shown);
}

static bool plan(struct onboard *onboard, struct error *err)
{
    onboard->cluster_queue =
        remote_get(onboard->cli->manager, KUEUE_API, "clusterqueues", NULL, options.queue, err);
    if (!onboard->cluster_queue) {
        return err->code == ERROR_NOT_FOUND
                   ? error_set(err, ERROR_NOT_FOUND,
                               "there is no ClusterQueue %s: create it, or have join --queue make one",
                               options.queue)
                   : false;
    }
    const char *name = text_or(options.local_queue, options.queue);
    struct change *queue = &onboard->local_queue;
    if (!plan_namespace(onboard, err) ||
        !read_stored(onboard, queue, object_stub(KUEUE_API, "LocalQueue", onboard->name, name), err)) {
        return false;
    }
    if (queue->stored && !jx_is(queue->stored, "spec.clusterQueue", options.queue)) {
        return error_set(err, ERROR_EXISTS,
                         "LocalQueue %s leads to ClusterQueue %s: give another --local-queue", name,
                         text_or(jx_str(queue->stored, "spec.clusterQueue"), ""));
    }
    jx_set(queue->wanted, "spec.clusterQueue", jx_text(options.queue));
    return true;
}

static bool carry_out(const struct onboard *onboard, const struct change *change, struct error *err)
{
    struct remote *manager = onboard->cli->manager;
    json_auto_t *patch = change->stored ? object_guarded_patch(change->stored, change->wanted) : NULL;
    if (!options.dry_run &&
        !(change->stored ? !patch || remote_patch(manager, change->stored, jx_ref(patch), err)
                         : remote_create(manager, change->wanted, err))) {
        return false;
    }
    const char *changed = patch ? "configured" : "unchanged";
    AUTO_FREE char *happened =
        xasprintf("%s%s", change->stored ? changed : "created", options.dry_run ? " (dry run)" : "");
    report_object("manager", change->wanted, happened);
    return true;
}

/* Without the LocalQueue the manager cannot be asked, so this follows the ClusterQueue's check. */
static void print_planned_workers(const struct onboard *onboard)
{
    struct remote *manager = onboard->cli->manager;
    JX_EACH (jx_get(onboard->cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), rule) {
        json_auto_t *check =
            remote_get(manager, KUEUE_API, "admissionchecks", NULL, text_or(jx_str(rule, "name"), "-"), NULL);
        json_auto_t *fleet = jx_is(check, "spec.controllerName", MANAGED_BY)
                                 ? remote_get(manager, KUEUE_API, "multikueueconfigs", NULL,
                                              text_or(jx_str(check, "spec.parameters.name"), "-"), NULL)
                                 : NULL;
        JX_EACH (jx_get(fleet, "spec.clusters"), worker) {
            report_object(text_or(json_string_value(worker), ""), onboard->namespace.wanted,
                          "created unless it exists (dry run)");
        }
    }
}

static enum wait_verdict look_at_workers(void *arg, struct error *err)
{
    struct onboard *onboard = arg;
    json_decref(onboard->trial);
    onboard->trial = remote_view(onboard->cli->manager, "queueviews/trial", onboard->name,
                                 object_name(onboard->local_queue.wanted), err);
    if (!onboard->trial) {
        return err->code == ERROR_NOT_FOUND ? WAIT_MORE : WAIT_FAILED;
    }
    JX_EACH (jx_get(onboard->trial, "workers"), worker) {
        if (jx_is(worker, "result", "NoNamespace") && !jx_is(worker, "namespace", "Refused")) {
            error_set(err, ERROR_NOT_FOUND, "the workers do not all have the namespace yet");
            return WAIT_MORE;
        }
    }
    return WAIT_DONE;
}

static bool report_workers(const struct onboard *onboard, struct error *err)
{
    AUTO_BUFFER refusing = {0};
    JX_EACH (jx_get(onboard->trial, "workers"), worker) {
        const char *name = text_or(jx_str(worker, "name"), "");
        const json_t *namespace = onboard->namespace.wanted;
        if (jx_is(worker, "namespace", "Refused")) {
            print_line("%s: %s", name, text_or(jx_str(worker, "lacks.0"), ""));
            buffer_join(&refusing, ", ", "%s", name);
        } else if (jx_is(worker, "result", "Unreachable")) {
            report_object(name, namespace, "follows once the worker can be reached");
        } else if (jx_is(worker, "namespace", "WorkersOwn")) {
            report_object(name, namespace, "is the worker's own, and stays as it is");
        } else {
            report_object(name, namespace, "ready");
        }
        if (jx_is(worker, "result", "Refused")) {
            print_line("%s: a trial Job was refused: %s", name, text_or(jx_str(worker, "message"), ""));
        }
    }
    return !refusing.length ||
           error_set(err, ERROR_FORBIDDEN,
                     "the namespace is missing on %s: run kubectl davit join again to renew Davit's rights "
                     "there, or create it yourself",
                     refusing.data);
}

static bool run_onboard(const struct cli *cli, struct error *err)
{
    struct onboard onboard = {.cli = cli, .name = cli_argument(cli, 0)};
    bool done = check_options(&onboard, err) && plan(&onboard, err) &&
                carry_out(&onboard, &onboard.namespace, err) &&
                carry_out(&onboard, &onboard.local_queue, err);
    if (done && options.dry_run) {
        print_planned_workers(&onboard);
    } else if (done && options.wait) {
        done = remote_wait(cli->manager, options.timeout_ms, look_at_workers, &onboard, err) &&
               report_workers(&onboard, err);
    }
    if (done && !options.dry_run) {
        const char *queue = object_name(onboard.local_queue.wanted);
        print_line("Jobs in namespace %s reach the queue with%s the label " LABEL_QUEUE "=%s.", onboard.name,
                   text_is(queue, "default") ? " or without" : "", queue);
    }
    json_decref(onboard.cluster_queue);
    json_decref(onboard.namespace.stored);
    json_decref(onboard.namespace.wanted);
    json_decref(onboard.local_queue.stored);
    json_decref(onboard.local_queue.wanted);
    json_decref(onboard.trial);
    return done;
}

static const struct flag flags[] = {
    {"queue", "NAME", "The ClusterQueue that the team is to use", .text = &options.queue},
    {"local-queue", "NAME", "The LocalQueue to make. Default: the ClusterQueue's name",
     .text = &options.local_queue},
    {"pod-security", "LEVEL", "The level to enforce: privileged, baseline or restricted. Default: as it is",
     .text = &options.pod_security},
    {"dry-run", NULL, "Say what would be done, and change nothing", .on = &options.dry_run},
    {"wait", NULL, "Wait until the workers have the namespace", .on = &options.wait},
    {"timeout", "DURATION", "How long to wait for that", .duration_ms = &options.timeout_ms},
    {0},
};

const struct command onboard_command = {
    "onboard",
    "NAMESPACE",
    "Give a team its namespace and queue, also on the workers",
    "It makes the namespace and a LocalQueue. The manager then makes the namespace, with its Pod Security\n"
    "labels, on each worker of the queue, and on those that join later. A namespace that a worker has "
    "already\n"
    "stays as it is. It is safe to repeat.",
    run_onboard,
    0,
    1,
    1,
    flags,
};
