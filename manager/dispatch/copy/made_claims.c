/* Claims that an operator makes for a copy, and that Kubernetes would collect with it. They are to last as
 * long as the job does, so they lose their owner before an evicted copy is deleted, and the next copy becomes
 * their owner. Davit never deletes one: if the job goes while it waits, they are given an owner that does not
 * exist. */
#include "common/base/log.h"
#include "manager/dispatch/copy/calls.h"
#include "manager/dispatch/volumes.h"

#define NO_SUCH_UID "00000000-0000-0000-0000-000000000000"

json_t *made_claims_kept(const struct reconcile *reconcile)
{
    const struct worker *worker = reconcile->view.worker;
    bool were_spared = text_is(volumes_written_on(reconcile->workload), worker->name) &&
                       !jx_has(reconcile->tracked->cannot_resume_on, worker->name);
    json_t *kept = json_array();
    JX_EACH_KEY (workload_evictions(reconcile->workload) ? reconcile->owner->made_claims : NULL, name, goes) {
        if ((were_spared || json_is_false(goes)) &&
            worker_claim(worker, object_namespace(reconcile->workload), name)) {
            json_array_append_new(kept, jx_text(name));
        }
    }
    return kept;
}

/* A UID, "" for none, or NULL if they are to be left as they are. */
static const char *due_owner(const struct reconcile *reconcile, const char *worker)
{
    const json_t *workload = reconcile->workload;
    bool evicted = workload_reserved(workload) && workload_is(workload, "Evicted");
    bool is_there = text_is(reconcile->tracked->cluster, worker);
    const struct copy_object *copy = copy_report_find(
        reconcile->view.report, reconcile->tracked->owner->api_version, reconcile->tracked->owner->kind);
    if (reconcile->tracked->finished || reconcile->owner->presence == OWNER_UNKNOWN ||
        (!evicted && !workload_evictions(workload))) {
        return NULL;
    }
    if (reconcile->owner->presence != OWNER_PRESENT || object_deleting(workload)) {
        return NO_SUCH_UID;
    }
    if (evicted && !reconcile->view.copy_has_result) {
        return is_there ? "" : NULL;
    }
    return is_there && copy && !copy->deleting ? copy->uid : NULL;
}

static bool on_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *list = kube_reply_object(reply);
    if (!tracked || (!list && !write_is_refused(reply))) {
        return reconciler_back_off(dispatch->reconciler, key);
    }
    tracked->claims_to_give = json_array();
    JX_EACH (jx_get(list, "items"), claim) {
        if (!text_is(text_or(jx_str(claim, "metadata.ownerReferences.0.uid"), ""), tracked->claims_owner)) {
            json_array_append_new(tracked->claims_to_give,
                                  json_pack("{ss ss}", "name", object_name(claim), "uid", object_uid(claim)));
        }
    }
    return true;
}

static bool on_given(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    if (!tracked || (reply->err && !write_is_refused(reply) && reply->err->code != ERROR_NOT_FOUND &&
                     reply->err->code != ERROR_CONFLICT)) {
        return false;
    }
    if (write_is_refused(reply) && tracked->cluster) {
        log_warn("a job's claim goes with its copy; let the kubeconfig patch persistentvolumeclaims",
                 "workload", key, "error", reply->err->message);
        tracked->cannot_resume_on = tracked->cannot_resume_on ? tracked->cannot_resume_on : json_array();
        json_array_append_new(tracked->cannot_resume_on, json_string(tracked->cluster));
    }
    json_array_remove(tracked->claims_to_give, 0);
    return true;
}

static void give(const struct reconcile *reconcile, const struct worker *worker, const json_t *claim)
{
    const struct tracked *tracked = reconcile->tracked;
    json_auto_t *patch = json_pack("{s{sO s[]}}", "metadata", "uid", jx_get(claim, "uid"), "ownerReferences");
    const struct copy_object *copy =
        copy_report_find(reconcile->view.report, tracked->owner->api_version, tracked->owner->kind);
    if (*tracked->claims_owner) {
        json_array_append_new(jx_get(patch, "metadata.ownerReferences"),
                              json_pack("{ss ss ss ss}", "apiVersion", tracked->owner->api_version, "kind",
                                        tracked->owner->kind, "name", copy ? copy->name : "gone", "uid",
                                        tracked->claims_owner));
    }
    AUTO_FREE char *path = kube_path("v1", "persistentvolumeclaims", object_namespace(reconcile->workload),
                                     jx_str(claim, "name"));
    reconcile_call(reconcile, worker->api,
                   &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_given);
}

bool made_claims_tend(const struct reconcile *reconcile)
{
    struct tracked *tracked = reconcile->tracked;
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const char *name = volumes_written_on(reconcile->workload);
    const struct worker *worker = name && tracked->owner && kind_makes_claims(tracked->owner->copy_kinds[0])
                                      ? roster_find(env->roster, name)
                                      : NULL;
    const char *owner = worker && worker->reachable ? due_owner(reconcile, name) : NULL;
    if (!owner) {
        return false;
    }
    if (text_replace(&tracked->claims_owner, owner)) {
        json_decrefp(&tracked->claims_to_give);
    }
    if (!tracked->claims_to_give) {
        AUTO_FREE char *selector =
            xasprintf(LABEL_ORIGIN "=%s," LABEL_JOB_UID "=%s", env->settings->origin,
                      text_or(object_label(reconcile->workload, LABEL_KUEUE_JOB_UID), "none"));
        AUTO_FREE char *escaped = text_url_escape(selector);
        AUTO_FREE char *all =
            kube_path("v1", "persistentvolumeclaims", object_namespace(reconcile->workload), NULL);
        AUTO_FREE char *path = xasprintf("%s?labelSelector=%s", all, escaped);
        reconcile_call(reconcile, worker->api,
                       &(struct kube_request){.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST},
                       on_listed);
        return true;
    }
    if (json_array_size(tracked->claims_to_give)) {
        give(reconcile, worker, json_array_get(tracked->claims_to_give, 0));
    }
    return json_array_size(tracked->claims_to_give) > 0;
}
