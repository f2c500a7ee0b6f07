#include "manager/cli/tenancy.h"

#include <string.h>

#include "common/kinds/abilities.h"
#include "common/observer/report.h"

#define FORMAT "v1 "

/* What one namespace says of its owner. */
struct namespace_owner {
    const char *foreign; /* How to free it from another manager; NULL if none has it. */
    bool names_worker;
    bool unmarked; /* It has an account, and nothing says whose. */
};

void tenant_load(struct manager_identity *tenant, const struct cli *cli)
{
    struct error ignored = {0};
    json_auto_t *views = remote_view(cli->manager, "workerviews", NULL, NULL, &ignored);
    tenant->identity = worker_identity(cli->manager, &ignored);
    tenant->origin = xstrdup(text_or(jx_str(views, "origin"), tenant->identity));
}

void tenant_clear(struct manager_identity *tenant)
{
    free(tenant->origin);
    free(tenant->identity);
}

void tenant_mark(const struct manager_identity *tenant, json_t *manifests, const char *worker_name)
{
    AUTO_FREE char *mark = tenant->origin ? xasprintf(FORMAT "%s %s", tenant->origin, worker_name) : NULL;
    JX_EACH (manifests, object) {
        if (mark && jx_is(object, "kind", "ServiceAccount") &&
            text_is(object_name(object), DISPATCHER_ACCOUNT)) {
            object_set_annotation(object, ANNOTATION_JOINED, mark);
        }
    }
}

/* The worker's name in a mark of this origin; else NULL. */
static const char *marked_name(const char *mark, const char *origin)
{
    AUTO_FREE char *start = origin ? xasprintf(FORMAT "%s ", origin) : NULL;
    return start && text_starts(mark, start) ? mark + strlen(start) : NULL;
}

static bool get_if_any(struct remote *worker, const char *resource, const char *namespace, const char *name,
                       json_t **found, struct error *err)
{
    *found = remote_get(worker, "v1", resource, namespace, name, err);
    return *found || err->code == ERROR_NOT_FOUND || error_wrap(err, "the worker");
}

static bool read_claim(const struct manager_identity *tenant, struct remote *worker, const char *namespace,
                       const char *worker_name, struct namespace_owner *claim, struct error *err)
{
    json_auto_t *secret = NULL;
    json_auto_t *account = NULL;
    if (!get_if_any(worker, "secrets", namespace, AGENT_SECRET, &secret, err) ||
        !get_if_any(worker, "serviceaccounts", namespace, DISPATCHER_ACCOUNT, &account, err)) {
        return false;
    }
    AUTO_FREE char *origin = secret_value(secret, AGENT_KEY_ORIGIN);
    AUTO_FREE char *delivered_to = secret_value(secret, AGENT_KEY_CLUSTER);
    const char *mark = object_annotation(account, ANNOTATION_JOINED);
    /* A join that no manager answered could not learn a configured origin. */
    const char *joined_as = text_or(marked_name(mark, tenant->origin), marked_name(mark, tenant->identity));
    *claim = (struct namespace_owner){.names_worker = text_is(text_or(joined_as, delivered_to), worker_name),
                                      .unmarked = account && !mark && !secret};
    if (secret && !text_is(origin, tenant->origin)) {
        claim->foreign = "delete Secret " AGENT_SECRET;
    } else if (mark && !joined_as) {
        claim->foreign = "delete ServiceAccount " DISPATCHER_ACCOUNT;
    }
    return true;
}

static json_t *list_accounts(struct remote *worker, struct error *err)
{
    const char *path = "/api/v1/serviceaccounts?fieldSelector=metadata.name%3D" DISPATCHER_ACCOUNT;
    return remote_call(worker, &(struct kube_request){"GET", path}, err);
}

/* A new label selector for the copies of managers other than this one and those that an account names. */
static char *unexplained_copies(const struct manager_identity *tenant, struct remote *worker,
                                const json_t *accounts)
{
    AUTO_BUFFER origins = {0};
    buffer_printf(&origins, "%s", tenant->origin);
    JX_EACH (accounts, account) {
        const char *mark = object_annotation(account, ANNOTATION_JOINED);
        json_auto_t *secret =
            remote_get(worker, "v1", "secrets", object_namespace(account), AGENT_SECRET, NULL);
        AUTO_FREE char *origin = secret_value(secret, AGENT_KEY_ORIGIN);
        if (!secret && text_starts(mark, FORMAT)) {
            text_replace(&origin, mark + strlen(FORMAT));
            origin[strcspn(origin, " ")] = '\0';
        }
        if (text_or(origin, NULL) && text_is_label_value(origin)) {
            buffer_printf(&origins, ",%s", origin);
        }
    }
    AUTO_FREE char *selector = xasprintf(LABEL_ORIGIN "," LABEL_ORIGIN " notin (%s)", origins.data);
    return text_url_escape(selector);
}

/* Such copies come through an account that bears no mark. */
static bool find_unexplained_copies(const struct manager_identity *tenant, struct remote *worker, bool *found,
                                    struct error *err)
{
    json_auto_t *accounts = list_accounts(worker, err);
    if (!accounts) {
        return error_wrap(err, "the worker");
    }
    AUTO_FREE char *selector = unexplained_copies(tenant, worker, jx_get(accounts, "items"));
    json_auto_t *apis = abilities_of_interest();
    JX_EACH (apis, api) {
        AUTO_FREE char *all = kube_path(jx_str(api, "apiVersion"), jx_str(api, "resource"), NULL, NULL);
        AUTO_FREE char *path = xasprintf("%s?limit=1&labelSelector=%s", all, selector);
        json_auto_t *list = jx_true(api, "watch") && !*found
                                ? remote_call(worker, &(struct kube_request){"GET", path}, err)
                                : json_object();
        if (!list && err->code != ERROR_NOT_FOUND) {
            return error_wrap(err, "listing copies on the worker");
        }
        *found |= json_array_size(jx_get(list, "items")) > 0;
    }
    return true;
}

bool tenant_check(const struct manager_identity *tenant, struct remote *worker, const char *namespace,
                  const json_t *cluster, struct error *err)
{
    struct namespace_owner claim = {0};
    bool registered = cluster && text_is(registered_agent_namespace(cluster), namespace);
    bool in_use = false;
    if (!read_claim(tenant, worker, namespace, NULL, &claim, err) ||
        (claim.unmarked && !registered && tenant->origin &&
         !find_unexplained_copies(tenant, worker, &in_use, err))) {
        return false;
    }
    const char *fix = in_use ? "delete ServiceAccount " DISPATCHER_ACCOUNT : claim.foreign;
    return !fix ||
           error_set(err, ERROR_EXISTS,
                     "namespace %s of the worker holds the agent or account of another manager: give another "
                     "--agent-namespace, or %s there if that manager is gone",
                     namespace, fix);
}

json_t *tenant_namespaces(const struct manager_identity *tenant, struct remote *worker,
                          const char *worker_name, struct error *err)
{
    json_auto_t *accounts = list_accounts(worker, err);
    if (!accounts) {
        error_wrap(err, "looking for the agent's namespace; give --agent-namespace");
        return NULL;
    }
    json_auto_t *own = json_array();
    AUTO_BUFFER unclear = {0};
    JX_EACH (jx_get(accounts, "items"), account) {
        const char *namespace = object_namespace(account);
        struct namespace_owner claim = {0};
        if (!read_claim(tenant, worker, namespace, worker_name, &claim, err)) {
            return NULL;
        }
        if (!claim.foreign && claim.names_worker) {
            json_array_append_new(own, jx_text(namespace));
        } else if (!claim.foreign && !text_is(namespace, DEFAULT_NAMESPACE)) {
            buffer_join(&unclear, ", ", "%s", namespace);
        }
    }
    if (!json_array_size(own) && unclear.length) {
        error_set(err, ERROR_INVALID,
                  "the accounts in namespace %s of the worker may or may not be those of %s: give "
                  "--agent-namespace",
                  unclear.data, worker_name);
        return NULL;
    }
    return json_incref(own);
}
