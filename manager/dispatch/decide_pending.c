/* A Workload that holds nothing: whether it may be queued, and what it says while it waits. */
#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/dispatch/volumes.h"
#include "manager/queues/ignored.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/transitions.h"

/* Says why, if the Workload and its queues do not go together. */
static void check_route(const struct workload_view *view, struct buffer *why)
{
    const struct route *route = &view->route;
    const struct owner_view *owner = view->owner;
    const char *local_queue = text_or(jx_str(view->workload, "spec.queueName"), "");
    const char *cluster_queue = text_or(jx_str(route->local_queue, "spec.clusterQueue"), "");
    if (!route->local_queue) {
        buffer_printf(
            why,
            "LocalQueue \"%s\" does not exist in namespace %s; create it, or name another in the label %s",
            local_queue, object_namespace(view->workload), LABEL_QUEUE);
    } else if (queue_is_stopped(route->local_queue)) {
        buffer_printf(why, "LocalQueue %s is stopped; set its stopPolicy to None", local_queue);
    } else if (!route->cluster_queue) {
        buffer_printf(why, "ClusterQueue \"%s\", which LocalQueue %s names, does not exist; create it",
                      cluster_queue, local_queue);
    } else if (queue_is_stopped(route->cluster_queue)) {
        buffer_printf(why, "ClusterQueue %s is stopped; set its stopPolicy to None", cluster_queue);
    } else if (!route->checks_known) {
        buffer_printf(why, "ClusterQueue %s names an AdmissionCheck that does not exist; create it",
                      cluster_queue);
    } else if (route->dispatch_check && owner->presence == OWNER_NONE) {
        buffer_printf(
            why,
            "ClusterQueue %s dispatches to workers, but no job of a kind that Davit runs owns this Workload",
            cluster_queue);
    } else if (route->dispatch_check && !owner->delegated) {
        buffer_printf(
            why,
            "ClusterQueue %s dispatches to workers, but the job's managedBy is not %s and cannot change; "
            "delete the job and submit it again",
            cluster_queue, MANAGED_BY);
    } else if (!route->dispatch_check && owner->delegated) {
        buffer_printf(
            why,
            "The job can only run on a worker, but ClusterQueue %s has no MultiKueue admission check; "
            "add one, or use another queue",
            cluster_queue);
    }
}

/* The reason it is kept out of its queue, or NULL. */
static const char *obstacle(const struct workload_view *view, const json_t *status,
                            struct workload_step *step, struct buffer *why)
{
    const char *gates = object_annotation(view->workload, ANNOTATION_GATED_BY);
    const char *requeue_at = jx_str(status, "requeueState.requeueAt");
    const char *last_eviction = text_or(jx_str(condition_find(status, "Evicted"), "message"), "");
    if (!workload_active(view->workload)) {
        buffer_printf(why, "It is deactivated; set spec.active to true to queue it");
        return "Pending";
    }
    if (view->owner->held) {
        buffer_printf(why, "%s",
                      text_or(view->owner->held_because,
                              "The job was suspended while it ran; set suspend to false to queue it again"));
        return "OnHold";
    }
    if (gates && *gates) {
        buffer_printf(why, "It is gated by %s until the annotation %s is removed", gates,
                      ANNOTATION_GATED_BY);
        return "AdmissionGated";
    }
    if (requeue_at && !step_is_due(step, timestamp_parse(requeue_at) - view->wall_ms)) {
        buffer_printf(why, "Backing off until %s: %s", requeue_at, last_eviction);
        return "Pending";
    }
    check_route(view, why);
    if (!why->length && view->owner->obstacle.code != ERROR_NONE) {
        buffer_printf(why, "%s", view->owner->obstacle.message);
    }
    if (!why->length && view->bad_demand) {
        buffer_printf(why, "%s", view->bad_demand->message);
    }
    return why->length ? "Inadmissible" : NULL;
}

static void decide_retention(const struct workload_view *view, const json_t *status,
                             struct workload_step *step)
{
    int64_t retain_ms = view->settings->retain_deactivated_ms;
    /* A slot does not speak for its Job, whose other slots may be running, and a group has no one owner. */
    if (retain_ms >= 0 && !view->owner->is_slot && !workload_is_group(view->workload) &&
        text_starts(jx_str(condition_find(status, "Evicted"), "reason"), "DeactivatedDueTo") &&
        step_is_due(step, condition_since_ms(status, "Evicted") + retain_ms - view->wall_ms)) {
        step->action = view->owner->presence == OWNER_PRESENT ? WORKLOAD_DELETE_OWNER : WORKLOAD_DELETE;
    }
}

static void name_ignored_fields(const struct workload_view *view, json_t *status)
{
    AUTO_FREE char *message = ignored_fields_message(NULL, view->workload);
    if (message) {
        condition_set(status, CONDITION_IGNORED, true, "NotImplemented", message, view->wall_ms);
    } else {
        condition_remove(status, CONDITION_IGNORED);
    }
}

/* A job that will resume queues only for the pods that its remaining work can use. */
static bool follow_progress(const struct workload_view *view, json_t *status)
{
    const json_t *stored = jx_get(status, "reclaimablePods");
    const json_t *reclaimable = view->owner->reclaimable;
    if (!view->owner->delegated || view->owner->outdated || stored == reclaimable ||
        json_equal(stored, reclaimable)) {
        return false;
    }
    jx_set(status, "reclaimablePods", jx_clone(reclaimable));
    return true;
}

void decide_pending(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    step->standing = STANDING_BLOCKED;
    name_ignored_fields(view, status);
    if (view->owner->placement) {
        /* Its group was admitted as a whole; whatever stands in the way now evicts it afterwards. */
        step->standing = STANDING_DECIDED;
        return;
    }
    if (!workload_active(view->workload)) {
        step->standing = STANDING_OUT;
        jx_set(status, "requeueState", NULL);
        decide_retention(view, status, step);
    } else if (decide_rejection(view, status) || follow_progress(view, status)) {
        return;
    }
    if (workload_active(view->workload)) {
        decide_retry_delay(view, status);
    }
    AUTO_BUFFER why = {0};
    const char *reason = obstacle(view, status, step, &why);
    if (reason) {
        /* As in Kueue, a stopped LocalQueue has no pending jobs. */
        step->standing = queue_is_stopped(view->route.local_queue) ? STANDING_OUT : step->standing;
        status_wait(status, reason, buffer_text(&why), view->wall_ms);
    } else if (view->owner->outdated) {
        return;
    } else if (view->decision) {
        step->standing = STANDING_DECIDED;
        return;
    } else {
        step->standing = view->awaits_device_counts ? STANDING_BLOCKED : STANDING_AS_STORED;
        if (view->admissions_blocked) {
            status_wait(status, "Waiting",
                        "Waiting for the pods of admitted jobs to be ready (blockAdmission)", view->wall_ms);
        } else if (view->wait_message) {
            AUTO_FREE char *message = volumes_explain(view, view->wait_message);
            status_wait(status, text_or(view->wait_reason, "Pending"), message, view->wall_ms);
        }
        status_requeue(status, view->wall_ms);
    }
    step->haste = HASTE_SOON;
}
