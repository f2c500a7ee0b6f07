/* The writes that dispatch makes on the manager, and the Events that follow from them. */
#include <string.h>

#include "common/base/log.h"
#include "manager/dispatch/announce.h"
#include "manager/dispatch/internal.h"

enum {
    REFUSED_ADMISSION_MS = 10000,
    REFUSED_PODS_SETBACK_MS = 5000,
};

bool write_is_refused(const struct kube_reply *reply)
{
    if (!reply->err) {
        return false;
    }
    /* An API server passes on the limits of etcd and of its client as errors of its own. */
    const char *message = reply->err->message;
    bool too_large = reply->status == 500 &&
                     (strstr(message, "request is too large") || strstr(message, "larger than max"));
    return too_large || reply->err->code == ERROR_INVALID || reply->err->code == ERROR_FORBIDDEN;
}

static bool on_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    json_auto_t *workload = kube_reply_object(reply);
    if (jx_is(workload, "kind", "Workload")) {
        cache_absorb(dispatch->workloads, workload);
    }
    if (write_is_refused(reply)) {
        json_auto_t *stored = cache_get(dispatch->workloads, key);
        json_auto_t *subject = event_subject(stored);
        log_warn("a write to a Workload was refused", "workload", key, "error", reply->err->message);
        if (subject) {
            events_warning(dispatch->env.events, subject, "WriteRefused",
                           "Its Workload cannot be updated: %s", reply->err->message);
        }
    }
    return false;
}

/* A decision that certainly was not stored, and may never be, must not hold quota. */
static void note_failure(struct dispatch *dispatch, struct tracked *tracked, const struct kube_reply *reply)
{
    struct run *run = tracked->run;
    int64_t now_ms = clock_now_ms(dispatch->env.clock);
    if (!write_is_refused(reply)) {
        if (reply->err->code == ERROR_NO_ANSWER) {
            run->write.in_doubt_until_ms = now_ms + KUBE_TIMEOUT_MS;
        }
        return;
    }
    if (now_ms < run->write.in_doubt_until_ms) {
        return;
    }
    run->write.refused = true;
    resize_end(dispatch, tracked);
    json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
    if (tracked->cluster || workload_is(workload, "Admitted") || (!tracked->holds && !run->write.decision)) {
        return;
    }
    tracked->refused_until_ms = now_ms + REFUSED_ADMISSION_MS;
    if (tracked->holds) {
        /* It has its quota, and would never be admitted. */
        placement_replace(&run->write.decision, NULL);
        run_find(dispatch, tracked, "WriteRefused", "Its admission cannot be stored: %s",
                 reply->err->message);
        return;
    }
    run_end(dispatch, tracked);
    if (tracked->owner && tracked->owner->ops->placement_refused) {
        tracked->owner->ops->placement_refused(tracked->owner, workload, reply->err->message);
    }
}

static bool on_status_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    on_written(dispatch, key, reply);
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    if (tracked && tracked->run && reply->err) {
        note_failure(dispatch, tracked, reply);
    } else if (tracked && tracked->run) {
        tracked->run->write.refused = false;
    }
    if (!tracked || reply->err) {
        return false;
    }
    tracked->unwritten_since_ms = 0;
    if (tracked->news || tracked->milestones) {
        json_auto_t *workload = cache_get(dispatch->workloads, key);
        count_milestones(dispatch->env.catalog, workload, tracked->milestones,
                         clock_wall_ms(dispatch->env.clock));
        announce(dispatch->env.events, workload, tracked->news);
    }
    return false;
}

void write_status(const struct reconcile *reconcile, const json_t *status, enum kube_priority priority)
{
    const json_t *workload = reconcile->workload;
    /* The server takes everything but the status from the stored object. */
    json_auto_t *body = json_pack("{ss ss s{ss ss ss ss?} so}", "apiVersion", KUEUE_API, "kind", "Workload",
                                  "metadata", "namespace", object_namespace(workload), "name",
                                  object_name(workload), "uid", object_uid(workload), "resourceVersion",
                                  jx_str(workload, "metadata.resourceVersion"), "status", jx_ref(status));
    AUTO_FREE char *path =
        kube_path(KUEUE_API, "workloads/status", object_namespace(workload), object_name(workload));
    reconcile->tracked->news = news_between(jx_get(workload, "status"), status);
    reconcile->tracked->milestones = milestones_between(jx_get(workload, "status"), status);
    reconcile_call(reconcile, reconcile->dispatch->env.api,
                   &(struct kube_request){.method = "PUT", .path = path, .body = body, .priority = priority},
                   on_status_written);
}

static void patch_workload(const struct reconcile *reconcile, const char *field, json_t *value,
                           enum kube_priority priority)
{
    json_auto_t *body = json_pack("{s{ss?}}", "metadata", "resourceVersion",
                                  jx_str(reconcile->workload, "metadata.resourceVersion"));
    jx_set(body, field, value);
    AUTO_FREE char *path = kube_path(KUEUE_API, "workloads", object_namespace(reconcile->workload),
                                     object_name(reconcile->workload));
    reconcile_call(
        reconcile, reconcile->dispatch->env.api,
        &(struct kube_request){.method = "PATCH", .path = path, .body = body, .priority = priority},
        on_written);
}

void write_finalizer(const struct reconcile *reconcile)
{
    json_t *finalizers = finalizers_without_ours(jx_get(reconcile->workload, "metadata.finalizers"));
    json_array_append_new(finalizers, json_string(FINALIZER_IN_USE));
    /* Once only: a refusal must not keep the job from everything else. */
    reconcile->tracked->lacks_finalizer = false;
    patch_workload(reconcile, "metadata.finalizers", finalizers, KUBE_NORMAL);
}

static void delete_object(const struct reconcile *reconcile, const char *api_version, const char *resource,
                          const json_t *object, enum kube_priority priority)
{
    json_auto_t *options = kube_delete_options(object_uid(object));
    AUTO_FREE char *path = kube_path(api_version, resource, object_namespace(object), object_name(object));
    reconcile_call(
        reconcile, reconcile->dispatch->env.api,
        &(struct kube_request){.method = "DELETE", .path = path, .body = options, .priority = priority},
        on_written);
}

static void note_status(const struct reconcile *reconcile, const struct workload_step *step)
{
    struct tracked *tracked = reconcile->tracked;
    if (step->standing == STANDING_DECIDED) {
        tracked->run->placed_by_us = true;
        text_replace(&tracked->run->write.sent_for, jx_str(reconcile->workload, "metadata.resourceVersion"));
    }
    bool evicts = tracked->cluster && !workload_is(reconcile->workload, "Evicted") &&
                  condition_true(step->status, "Evicted");
    const char *reason = evicts ? jx_str(condition_find(step->status, "Evicted"), "reason") : NULL;
    const struct stall *stall = reconcile->view.stall;
    bool not_replaced = text_is(reason, REASON_NODE_FAILURES) && stall && stall->lost_node;
    if (text_is(reason, REASON_NOT_PROVISIONED) || not_replaced) {
        provisioning_set_back(reconcile);
    }
    bool refused = text_is(reason, "PodsRefused");
    if (refused || text_is(reason, "StartDeadline") || text_is(reason, "PodsReadyTimeout")) {
        AUTO_FREE char *cause = stall_cause(&reconcile->view.report->pods);
        AUTO_FREE char *why =
            xasprintf("%s%s", refused ? "refused its pods" : "did not start its pods in time", cause);
        tracked_set_back(reconcile->dispatch, tracked, refused ? REFUSED_PODS_SETBACK_MS : 0, why);
        /* The attempt is noted, since this write may be tried again. */
        json_t *setback = json_object_get(tracked->setbacks, tracked->cluster);
        if (!jx_get(setback, "stalled")) {
            jx_set(setback, "stalled", json_string(tracked->attempt));
        }
    }
}

void write_step(const struct reconcile *reconcile, const struct workload_step *step)
{
    enum kube_priority priority = step->haste == HASTE_LAZY ? KUBE_LAZY : KUBE_NORMAL;
    const struct owner *owner = reconcile->tracked->owner;
    switch (step->action) {
    case WORKLOAD_WRITE_STATUS:
        note_status(reconcile, step);
        write_status(reconcile, step->status, priority);
        break;
    case WORKLOAD_DEACTIVATE:
        patch_workload(reconcile, "spec.active", json_false(), priority);
        break;
    case WORKLOAD_FOLLOW_CLASS:
        patch_workload(reconcile, "spec.priority",
                       json_integer(jx_int(reconcile->view.priority_class, "value", 0)), priority);
        break;
    case WORKLOAD_DROP_FINALIZER:
        patch_workload(reconcile, "metadata.finalizers",
                       finalizers_without_ours(jx_get(reconcile->workload, "metadata.finalizers")), priority);
        break;
    case WORKLOAD_DELETE:
        delete_object(reconcile, KUEUE_API, "workloads", reconcile->workload, priority);
        break;
    case WORKLOAD_DELETE_OWNER:
        delete_object(reconcile, owner->api_version, owner->resource, reconcile->owner->object, priority);
        break;
    default:
        break;
    }
}

static bool on_owner_read(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *object = kube_reply_object(reply);
    if (!tracked || !tracked->owner) {
        return true;
    }
    tracked->owner_gone = object ? tracked->owner->ops->absorb(tracked->owner, object)
                                 : reply->err && reply->err->code == ERROR_NOT_FOUND;
    return tracked->owner_gone || reconciler_back_off(dispatch->reconciler, key);
}

void write_confirm_owner(const struct reconcile *reconcile)
{
    const struct owner *owner = reconcile->tracked->owner;
    const char *name = text_or(jx_str(object_controller(reconcile->workload), "name"), "-");
    AUTO_FREE char *path =
        kube_path(owner->api_version, owner->resource, object_namespace(reconcile->workload), name);
    reconcile_call(reconcile, reconcile->dispatch->env.api,
                   &(struct kube_request){.method = "GET", .path = path}, on_owner_read);
}
