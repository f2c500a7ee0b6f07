/* Asks a worker's API server what it has of an attempt. A report may lag; this does not. */
#include "manager/dispatch/internal.h"

void copy_listing_clear(struct copy_listing *listing)
{
    json_decref(listing->found);
    *listing = (struct copy_listing){0};
}

char *copy_live_pods_path(const struct reconcile *reconcile, const char *also)
{
    AUTO_FREE char *pods = kube_path("v1", "pods", object_namespace(reconcile->workload), NULL);
    AUTO_FREE char *query = copy_pods_query(reconcile->workload, reconcile->view.settings);
    return xasprintf("%s?%s&fieldSelector=status.phase%%21%%3DSucceeded,status.phase%%21%%3DFailed%s", pods,
                     query, also);
}

/* With its owner unknown, any kind may be the copy's. */
static const struct job_kind *kind_at(const struct tracked *tracked, size_t index)
{
    if (tracked->owner) {
        return tracked->owner->copy_kinds[index];
    }
    return index < kinds_count() ? kinds_at(index) : NULL;
}

static bool is_served(const struct worker *worker, const struct job_kind *kind)
{
    AUTO_FREE char *ability = xasprintf("%s/%s", kind->api_version, kind->resource);
    return !worker || !worker->fresh || jx_has(worker->abilities, ability);
}

static json_t *as_reported(const struct job_kind *kind, const json_t *job)
{
    json_t *entry = json_pack("{ss ss ss ss}", "apiVersion", kind->api_version, "kind", kind->name, "name",
                              object_name(job), "uid", object_uid(job));
    jx_set(entry, "resourceVersion", jx_ref(jx_get(job, "metadata.resourceVersion")));
    jx_set(entry, "status", jx_ref(jx_get(job, "status")));
    jx_set(entry, "limits", jx_text(object_annotation(job, ANNOTATION_LIMITS)));
    jx_set(entry, "deleting", json_boolean(object_deleting(job)));
    jx_set(entry, "suspended", json_boolean(job_suspended(kind, job)));
    jx_set(entry, "resuming", json_boolean(object_annotation(job, ANNOTATION_RESUMING)));
    return entry;
}

static bool on_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    struct copy_listing *listing =
        tracked && tracked->cluster && tracked->run ? &tracked->run->listing : NULL;
    const struct job_kind *kind = listing && listing->found ? kind_at(tracked, listing->next_kind) : NULL;
    if (!kind) {
        return true;
    }
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    bool has_none =
        code == ERROR_NOT_FOUND ||
        (code == ERROR_FORBIDDEN && !is_served(roster_find(dispatch->env.roster, tracked->cluster), kind));
    json_auto_t *list = kube_reply_object(reply);
    if (!has_none && !list) {
        return reconciler_back_off(dispatch->reconciler, key);
    }
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    JX_EACH (jx_get(list, "items"), item) {
        if (copy_has_listed_job(workload, item)) {
            json_array_append_new(listing->found, as_reported(kind, item));
        }
    }
    listing->next_kind++;
    return true;
}

const struct copy_report *copy_listing_take(const struct reconcile *reconcile)
{
    struct copy_listing *listing = &reconcile->tracked->run->listing;
    const struct job_kind *kind = kind_at(reconcile->tracked, listing->next_kind);
    if (!listing->found) {
        listing->found = json_array();
    }
    if (kind) {
        AUTO_FREE char *jobs =
            kube_path(kind->api_version, kind->resource, object_namespace(reconcile->workload), NULL);
        AUTO_FREE char *query = copy_jobs_query(reconcile->workload, reconcile->view.settings);
        AUTO_FREE char *path = xasprintf("%s?%s", jobs, query);
        reconcile_call(reconcile, reconcile->view.worker->api,
                       &(struct kube_request){.method = "GET", .path = path}, on_listed);
        return NULL;
    }
    const struct copy_report *listed = copy_report_read(json_pack("{sO}", "objects", listing->found));
    copy_listing_clear(listing);
    return listed;
}
