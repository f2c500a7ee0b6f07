/* Every reason to take back a Workload's quota. */
#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

enum {
    PROVISIONING_OUTAGE_MS = 30000
};

PRINTF_LIKE(4)
static bool evict(const struct workload_view *view, json_t *status, const char *reason, const char *format,
                  ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    status_evict(status, reason, message, view->wall_ms);
    return true;
}

static bool deactivate(const struct workload_view *view, json_t *status, const char *cause,
                       const char *message)
{
    AUTO_FREE char *reason = xasprintf("DeactivatedDueTo%s", cause);
    condition_set(status, "DeactivationTarget", true, cause, message, view->wall_ms);
    return evict(view, status, reason, "%s", message);
}

bool decide_backoff_eviction(const struct workload_view *view, json_t *status, const char *reason,
                             const char *message)
{
    if (status_back_off(status, view->settings, view->wall_ms)) {
        return evict(view, status, reason, "%s", message);
    }
    AUTO_FREE char *last =
        xasprintf("%s, and it has been requeued as often as backoffLimitCount allows", message);
    return deactivate(view, status, "RequeuingLimitExceeded", last);
}

bool decide_rejection(const struct workload_view *view, json_t *status)
{
    const json_t *check = status_check_in(status, "Rejected");
    if (!check) {
        return false;
    }
    AUTO_FREE char *message =
        xasprintf("Admission check %s rejected it: %s", text_or(jx_str(check, "name"), ""),
                  text_or(jx_str(check, "message"), ""));
    return deactivate(view, status, "AdmissionCheck", message);
}

void decide_retry_delay(const struct workload_view *view, json_t *status)
{
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        int64_t after_ms = (int32_t)jx_int(check, "requeueAfterSeconds", 0) * INT64_C(1000);
        const char *answered_at = jx_str(check, "lastTransitionTime");
        /* A controller may leave the time of an earlier state there. */
        int64_t since_ms = placement_queue_in(status) && !condition_true(status, "Evicted")
                               ? view->wall_ms + 999
                           : answered_at ? timestamp_parse(answered_at)
                                         : 0;
        int64_t until_ms = since_ms + after_ms;
        if (jx_is(check, "state", "Retry") && after_ms > 0 && until_ms > view->wall_ms &&
            until_ms > timestamp_parse(jx_str(status, "requeueState.requeueAt"))) {
            jx_set(status, "requeueState.requeueAt", json_string(timestamp(until_ms).text));
        }
    }
}

static bool evict_for_retry(const struct workload_view *view, json_t *status)
{
    decide_retry_delay(view, status);
    const json_t *check = status_check_in(status, "Retry");
    return check && evict(view, status, "AdmissionCheck", "Admission check %s asked for a retry: %s",
                          text_or(jx_str(check, "name"), ""), text_or(jx_str(check, "message"), ""));
}

static bool evict_for_stop(const struct workload_view *view, json_t *status, const json_t *queue,
                           const char *kind)
{
    AUTO_FREE char *reason = xasprintf("%sStopped", kind);
    if ((!queue || object_deleting(queue)) && !condition_true(status, "Admitted")) {
        return evict(view, status, reason, "Its %s was deleted before it was admitted", kind);
    }
    bool stops = jx_is(queue, "spec.stopPolicy", "HoldAndDrain") ||
                 (jx_is(queue, "spec.stopPolicy", "Hold") && !condition_true(status, "Admitted"));
    return stops && evict(view, status, reason, "%s %s is stopped", kind, object_name(queue));
}

static bool evict_for_time_limit(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    int64_t limit_s = (int32_t)jx_int(view->workload, "spec.maximumExecutionTimeSeconds", 0);
    int64_t left_ms = (limit_s - (int32_t)jx_int(status, "accumulatedPastExecutionTimeSeconds", 0)) * 1000;
    if (limit_s <= 0 || view->copy_suspended || status_waits_on_worker(status) ||
        !step_is_due(step, condition_since_ms(status, "Admitted") + left_ms - view->wall_ms)) {
        return false;
    }
    AUTO_FREE char *message =
        xasprintf("It ran for its maximum execution time of %s", duration_format(limit_s * 1000).text);
    return deactivate(view, status, "MaximumExecutionTimeExceeded", message);
}

/* A request may have waited for hours in its autoscaler's line, which a short outage must not cost it. */
static bool keeps_its_request(const struct workload_view *view, const json_t *status,
                              struct workload_step *step)
{
    return status_provisions(status) &&
           !step_is_due(step, view->unreachable_since_ms + PROVISIONING_OUTAGE_MS - view->now_ms);
}

static bool evict_for_worker(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const char *name = workload_cluster(view->workload);
    const struct worker *worker = view->worker;
    if (!worker || worker->removed) {
        return evict(view, status, "WorkerRemoved", "Worker %s was removed", name);
    }
    if (worker->declared_dead && worker->silent_since_ms) {
        return evict(view, status, "WorkerLost", "Worker %s is silent, and was declared dead", name);
    }
    if (worker->maintenance == WORKER_DRAINING) {
        return evict(view, status, "WorkerDraining", "Worker %s is being drained", name);
    }
    /* A new leader completes a group's stored admission before it has heard from any worker. */
    if (view->copy_impossible && !worker->reachable && !worker->untried &&
        !keeps_its_request(view, status, step)) {
        return evict(view, status, "WorkerUnreachable",
                     "Worker %s became unreachable before the copy was sent", name);
    }
    return worker_is_lost(view, step) &&
           evict(view, status, "WorkerLost", "Worker %s has been silent for %s", name,
                 duration_format(view->settings->worker_lost_timeout_ms).text);
}

static bool evict_on_request(const struct workload_view *view, json_t *status)
{
    const struct owner_view *owner = view->owner;
    const struct finding *finding = view->finding;
    if (!workload_active(view->workload)) {
        return evict(view, status, "Deactivated", "It was deactivated");
    }
    if (owner->held) {
        return evict(view, status, "Suspended", "%s", text_or(owner->held_because, "The job was suspended"));
    }
    if (finding && finding->deactivates) {
        return deactivate(view, status, finding->reason, finding->message);
    }
    if (finding && *finding->reason) {
        if (*finding->preemption) {
            condition_set(status, "Preempted", true, finding->preemption, finding->message, view->wall_ms);
        }
        return evict(view, status, finding->reason, "%s", finding->message);
    }
    if (owner->withdraw_reason && owner->withdraw_backoff) {
        return decide_backoff_eviction(view, status, owner->withdraw_reason, owner->withdraw_message);
    }
    return owner->withdraw_reason &&
           evict(view, status, owner->withdraw_reason, "%s", owner->withdraw_message);
}

bool decide_eviction(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    if (evict_on_request(view, status) || decide_rejection(view, status) || evict_for_retry(view, status) ||
        decide_unprovisioned_eviction(view, status) ||
        evict_for_stop(view, status, view->route.cluster_queue, "ClusterQueue") ||
        evict_for_stop(view, status, view->route.local_queue, "LocalQueue")) {
        return true;
    }
    bool placed = workload_cluster(view->workload) != NULL;
    bool admitted = condition_true(status, "Admitted");
    if (view->owner->delegated && !placed &&
        (admitted || (view->route.checks_known && !view->route.dispatch_check))) {
        return evict(view, status, "QueueChanged", "Its ClusterQueue no longer dispatches to workers");
    }
    if (!view->owner->delegated && view->route.dispatch_check && placement_awaits_domains_in(status) &&
        !placed) {
        return evict(view, status, "QueueChanged", "Its ClusterQueue has begun to dispatch to workers");
    }
    return admitted &&
           (evict_for_time_limit(view, status, step) || decide_foreign_timeout(view, status, step) ||
            (placed && evict_for_worker(view, status, step)) ||
            (view->nodes_never_came ? decide_nodeless_eviction(view, status, step)
                                    : decide_stall_eviction(view, status, step)));
}
