/* Every reason to take back a Workload's quota, and when a silent worker's copy may be given up. */
#include <stdio.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/dispatch/life.h"
#include "manager/dispatch/transitions.h"

/* Covers the agent's delete and the garbage collector's, between the lease's end and the start of the pods'
 * grace. */
enum {
    FENCE_MARGIN_MS = 5000
};

enum {
    SILENCE_TOLD_MS = 10000
};

PRINTF_LIKE(4)
static bool evict(const struct life_view *view, json_t *status, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    status_evict(status, reason, message, view->wall_ms);
    return true;
}

static bool deactivate(const struct life_view *view, json_t *status, const char *cause, const char *message)
{
    AUTO_FREE char *reason = xasprintf("DeactivatedDueTo%s", cause);
    condition_set(status, "DeactivationTarget", true, cause, message, view->wall_ms);
    return evict(view, status, reason, "%s", message);
}

static bool evict_with_backoff(const struct life_view *view, json_t *status, const char *reason,
                               const char *message)
{
    if (status_back_off(status, view->settings, view->wall_ms)) {
        return evict(view, status, reason, "%s", message);
    }
    AUTO_FREE char *last =
        xasprintf("%s, and it has been requeued as often as backoffLimitCount allows", message);
    return deactivate(view, status, "RequeuingLimitExceeded", last);
}

bool life_reject(const struct life_view *view, json_t *status)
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

static bool evict_for_retry(const struct life_view *view, json_t *status)
{
    int64_t requeue_ms = 0;
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        int64_t after_ms = (int32_t)jx_int(check, "requeueAfterSeconds", 0) * INT64_C(1000);
        if (jx_is(check, "state", "Retry") && after_ms > requeue_ms) {
            requeue_ms = after_ms;
        }
    }
    if (requeue_ms) {
        jx_set(status, "requeueState.requeueAt",
               json_string(timestamp(view->wall_ms + requeue_ms + 999).text));
    }
    const json_t *check = status_check_in(status, "Retry");
    return check && evict(view, status, "AdmissionCheck", "Admission check %s asked for a retry: %s",
                          text_or(jx_str(check, "name"), ""), text_or(jx_str(check, "message"), ""));
}

static bool evict_for_stop(const struct life_view *view, json_t *status, const json_t *queue,
                           const char *kind)
{
    AUTO_FREE char *reason = xasprintf("%sStopped", kind);
    bool stops = jx_is(queue, "spec.stopPolicy", "HoldAndDrain") ||
                 (jx_is(queue, "spec.stopPolicy", "Hold") && !condition_true(status, "Admitted"));
    return stops && evict(view, status, reason, "%s %s is stopped", kind, object_name(queue));
}

static bool evict_for_time_limit(const struct life_view *view, json_t *status, struct life_step *step)
{
    int64_t limit_s = (int32_t)jx_int(view->workload, "spec.maximumExecutionTimeSeconds", 0);
    int64_t left_ms = (limit_s - (int32_t)jx_int(status, "accumulatedPastExecutionTimeSeconds", 0)) * 1000;
    if (limit_s <= 0 || view->copy_suspended || status_waits_on_worker(status) ||
        !life_due(step, condition_since_ms(status, "Admitted") + left_ms - view->wall_ms)) {
        return false;
    }
    AUTO_FREE char *message =
        xasprintf("It ran for its maximum execution time of %s", duration_format(limit_s * 1000).text);
    return deactivate(view, status, "MaximumExecutionTimeExceeded", message);
}

enum lost_policy life_lost_policy(const json_t *owner, const json_t *local_queue)
{
    const char *policy = text_or(object_annotation(owner, ANNOTATION_ON_WORKER_LOST),
                                 text_or(object_annotation(local_queue, ANNOTATION_ON_WORKER_LOST), "Move"));
    /* A misspelt policy must not be the reason that a job runs twice. */
    return text_is(policy, "Move") ? LOST_MOVE : text_is(policy, "Fence") ? LOST_FENCE : LOST_WAIT;
}

/* An adopted copy was not made to be fenced, so its job waits instead. */
static enum lost_policy policy_of(const struct life_view *view)
{
    enum lost_policy policy = life_lost_policy(view->owner->object, view->route.local_queue);
    return policy == LOST_FENCE && workload_adopted(view->workload) ? LOST_WAIT : policy;
}

static bool is_removed(const struct worker *worker)
{
    return !worker || worker->removed;
}

/* Whether the worker has been silent for the timeout, and the job's policy lets it move. */
static bool is_lost(const struct life_view *view, struct life_step *step)
{
    const struct worker *worker = view->worker;
    if (!worker->silent_since_ms) {
        return false;
    }
    int64_t timeout_ms = view->settings->worker_lost_timeout_ms;
    /* Every worker is silent for a moment when a leader starts, which is not worth an Event on every job. */
    if (!life_due(step, worker->silent_since_ms +
                            (timeout_ms < SILENCE_TOLD_MS ? timeout_ms : SILENCE_TOLD_MS) - view->now_ms)) {
        return false;
    }
    if (policy_of(view) == LOST_WAIT) {
        (void)snprintf(step->delay, sizeof(step->delay),
                       "Worker %s is silent. The job's policy is Wait, so it stays there until the worker "
                       "returns or is removed",
                       worker->name);
        return false;
    }
    (void)snprintf(step->delay, sizeof(step->delay),
                   "Worker %s is silent. The job moves if that lasts for %s", worker->name,
                   duration_format(timeout_ms).text);
    return life_due(step, worker->silent_since_ms + timeout_ms - view->now_ms);
}

static int64_t longest_grace_ms(const json_t *workload)
{
    int64_t longest_s = 0;
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        int64_t grace_s = jx_int(pod_set, "template.spec.terminationGracePeriodSeconds", 30);
        longest_s = grace_s > longest_s ? grace_s : longest_s;
    }
    return (longest_s < INT32_MAX ? longest_s : INT32_MAX) * 1000;
}

bool life_may_abandon(const struct life_view *view, struct life_step *step)
{
    const struct worker *worker = view->worker;
    if (is_removed(worker) ? worker && worker->reachable : !is_lost(view, step)) {
        return false;
    }
    if (policy_of(view) != LOST_FENCE) {
        return true;
    }
    (void)snprintf(
        step->delay, sizeof(step->delay),
        "Waiting out the lease of worker %s and the pods' termination grace before starting elsewhere",
        workload_cluster(view->workload));
    int64_t lease_ends_ms =
        worker ? worker->lease_ends_ms : view->absent_since_ms + view->settings->fence_lease_ms;
    return life_due(step, lease_ends_ms + longest_grace_ms(view->workload) + FENCE_MARGIN_MS - view->now_ms);
}

static bool evict_for_worker(const struct life_view *view, json_t *status, struct life_step *step)
{
    const char *name = workload_cluster(view->workload);
    const struct worker *worker = view->worker;
    if (is_removed(worker)) {
        return evict(view, status, "WorkerRemoved", "Worker %s was removed", name);
    }
    if (worker->maintenance == WORKER_DRAINING) {
        return evict(view, status, "WorkerDraining", "Worker %s is being drained", name);
    }
    /* A new leader completes a group's stored admission before it has heard from any worker. */
    if (view->copy_impossible && !worker->reachable && !worker->untried) {
        return evict(view, status, "WorkerUnreachable",
                     "Worker %s became unreachable before the copy was sent", name);
    }
    return is_lost(view, step) && evict(view, status, "WorkerLost", "Worker %s has been silent for %s", name,
                                        duration_format(view->settings->worker_lost_timeout_ms).text);
}

static bool has_unscheduled_pods(const struct life_view *view)
{
    const json_t *record = view->record;
    int64_t bound = 0;
    JX_EACH_KEY (jx_get(record, "pods.bound"), pod_set, count) {
        bound = saturating_add(bound, json_integer_value(count));
    }
    /* The pods of an adopted copy may bear no mark by which to count them. */
    return (bound == 0 && !workload_adopted(view->workload)) || jx_int(record, "pods.unbound", 0) > 0;
}

/* Since when its pods have been expected: its admission, its adoption, or the end of its wait on the worker.
 */
static int64_t free_to_start_ms(const json_t *status)
{
    static const char *const types[] = {"Admitted", CONDITION_ADOPTED, "PodsReady"};
    int64_t latest_ms = 0;
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        int64_t since_ms = condition_since_ms(status, types[i]);
        latest_ms = since_ms > latest_ms ? since_ms : latest_ms;
    }
    return latest_ms;
}

static bool evict_for_pods(const struct life_view *view, json_t *status, struct life_step *step)
{
    const struct settings *settings = view->settings;
    const char *cluster = workload_cluster(view->workload);
    if (view->owner->presence != OWNER_PRESENT || view->owner->pods_ready ||
        condition_true(status, "PodsReady") || (cluster && !view->worker->fresh) ||
        (workload_adopted(view->workload) && !view->worker->shows_inherited)) {
        return false;
    }
    if (jx_is(condition_find(status, "PodsReady"), "reason", "WaitForRecovery")) {
        int64_t timeout_ms = settings->pods_ready.recovery_timeout_ms;
        AUTO_FREE char *message =
            xasprintf("Its pods did not recover within %s", duration_format(timeout_ms).text);
        return timeout_ms > 0 &&
               life_due(step, condition_since_ms(status, "PodsReady") + timeout_ms - view->wall_ms) &&
               evict_with_backoff(view, status, "PodsReadyTimeout", message);
    }
    /* An eviction would only cost a waiting copy its place in the worker's line, unless it holds up all
     * others. */
    if ((view->copy_suspended || status_waits_on_worker(status)) && !settings->pods_ready.block_admission) {
        return false;
    }
    /* Stored times are cut to whole seconds, and no deadline may come early. */
    int64_t admitted_for_ms = view->wall_ms - free_to_start_ms(status) - 999;
    if (cluster && settings->start_deadline_ms > 0 && has_unscheduled_pods(view) &&
        life_due(step, settings->start_deadline_ms - admitted_for_ms)) {
        const char *problem = jx_str(view->record, "pods.problems.0.message");
        return evict(view, status, "StartDeadline", "Its pods were not scheduled on worker %s within %s%s%s",
                     cluster, duration_format(settings->start_deadline_ms).text, problem ? ": " : "",
                     text_or(problem, ""));
    }
    if (settings->pods_ready.timeout_ms <= 0 ||
        !life_due(step, settings->pods_ready.timeout_ms - admitted_for_ms)) {
        return false;
    }
    AUTO_FREE char *message =
        xasprintf("Its pods were not ready within %s", duration_format(settings->pods_ready.timeout_ms).text);
    return evict_with_backoff(view, status, "PodsReadyTimeout", message);
}

static bool evict_on_request(const struct life_view *view, json_t *status)
{
    const struct owner_view *owner = view->owner;
    const struct finding *finding = view->finding;
    if (!workload_active(view->workload)) {
        return evict(view, status, "Deactivated", "It was deactivated");
    }
    if (owner->held) {
        return evict(view, status, "Suspended", "The job was suspended");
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
        return evict_with_backoff(view, status, owner->withdraw_reason, owner->withdraw_message);
    }
    return owner->withdraw_reason &&
           evict(view, status, owner->withdraw_reason, "%s", owner->withdraw_message);
}

bool life_evict(const struct life_view *view, json_t *status, struct life_step *step)
{
    if (evict_on_request(view, status) || life_reject(view, status) || evict_for_retry(view, status) ||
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
    return admitted &&
           (evict_for_time_limit(view, status, step) || (placed && evict_for_worker(view, status, step)) ||
            evict_for_pods(view, status, step));
}
