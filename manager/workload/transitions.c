#include "manager/workload/transitions.h"

#include <string.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/catalog/provisioning.h"

/* True while the job waits on its worker: for nodes, or with its copy for that worker's own quota. */
#define CONDITION_WAITS_ON_WORKER "davit.dev/WaitingOnWorker"

void status_set_check(json_t *check, const char *state, const char *message, int64_t wall_ms)
{
    if (!jx_is(check, "state", state)) {
        jx_set(check, "lastTransitionTime", json_string(timestamp(wall_ms).text));
    }
    jx_set(check, "state", json_string(state));
    jx_set(check, "message", jx_text(message));
}

static bool check_applies(const json_t *rule, const json_t *status)
{
    const json_t *on_flavors = jx_get(rule, "onFlavors");
    AUTO_PLACEMENT *placement = json_array_size(on_flavors) ? placement_from_status(status) : NULL;
    return !json_array_size(on_flavors) || placement_uses_any(placement, on_flavors);
}

void status_sync_checks(json_t *status, const struct route *route, int64_t wall_ms)
{
    json_auto_t *checks = json_array();
    JX_EACH (jx_get(route->cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), rule) {
        const char *name = jx_str(rule, "name");
        if (!name || !check_applies(rule, status) || jx_find(checks, "name", name)) {
            continue;
        }
        json_t *check = json_incref(jx_find(jx_get(status, "admissionChecks"), "name", name));
        if (!check) {
            check = json_pack("{ss}", "name", name);
            status_set_check(check, "Pending", "", wall_ms);
        }
        json_array_append_new(checks, check);
    }
    jx_set(status, "admissionChecks", json_array_size(checks) ? json_incref(checks) : NULL);
}

const json_t *status_check_in(const json_t *status, const char *state)
{
    return jx_find(jx_get(status, "admissionChecks"), "state", state);
}

bool status_checks_ready(const json_t *status, const struct route *route)
{
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        const char *name = jx_str(check, "name");
        bool follows_placement = route->dispatch_check && (text_is(name, route->dispatch_check) ||
                                                           check_provisions(route->catalog, name));
        if (!jx_is(check, "state", "Ready") && !follows_placement) {
            return false;
        }
    }
    return true;
}

void status_wait(json_t *status, const char *reason, const char *message, int64_t wall_ms)
{
    condition_set(status, "QuotaReserved", false, reason, message, wall_ms);
}

static void lapse(json_t *status, const char *type, int64_t wall_ms)
{
    if (condition_true(status, type)) {
        AUTO_FREE char *message =
            xasprintf("Previously: %s", text_or(jx_str(condition_find(status, type), "message"), ""));
        condition_set(status, type, false, "QuotaReserved", message, wall_ms);
    }
}

void status_reserve(json_t *status, const struct placement *placement, const struct route *route,
                    int64_t wall_ms)
{
    AUTO_FREE char *message = xasprintf("Quota reserved in ClusterQueue %s", placement->cluster_queue);
    jx_set(status, "admission", placement_to_admission(placement));
    jx_set(status, "resourceRequests", NULL);
    condition_set(status, "QuotaReserved", true, "QuotaReserved", message, wall_ms);
    status_requeue(status, wall_ms);
    lapse(status, "Evicted", wall_ms);
    lapse(status, "Preempted", wall_ms);
    status_sync_checks(status, route, wall_ms);
}

void status_admit(json_t *status, const char *worker, const struct route *route, int64_t wall_ms)
{
    json_t *check = jx_find(jx_get(status, "admissionChecks"), "name", route->dispatch_check);
    if (worker && check) {
        AUTO_FREE char *message = xasprintf("Placed on \"%s\"", worker);
        status_set_check(check, "Ready", message, wall_ms);
    }
    if (worker) {
        /* From now on they are counted from its admission, which has left them out. */
        jx_set(status, "reclaimablePods", NULL);
    }
    /* MultiKueue leaves this until a worker is chosen, and takes no such Workload for admitted. */
    JX_EACH (jx_get(status, "admission.podSetAssignments"), assignment) {
        if (jx_is(assignment, "delayedTopologyRequest", "Pending")) {
            jx_set(assignment, "delayedTopologyRequest", json_string("Ready"));
        }
    }
    condition_remove(status, CONDITION_ADOPTED);
    condition_remove(status, CONDITION_WAITS_ON_WORKER);
    jx_set(status, "clusterName", jx_text(worker));
    jx_set(status, "nominatedClusterNames", NULL);
    condition_set(status, "Admitted", true, "Admitted", "", wall_ms);
    condition_set(status, "PodsReady", false, "WaitForStart", "", wall_ms);
}

void status_evict(json_t *status, const char *reason, const char *message, int64_t wall_ms)
{
    condition_set(status, "Evicted", true, reason, message, wall_ms);
    jx_set(status, "nominatedClusterNames", NULL);
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        if (jx_is(check, "state", "Retry")) {
            jx_set(check, "retryCount", json_integer((int32_t)jx_int(check, "retryCount", 0) + INT64_C(1)));
        }
        if (!jx_is(check, "state", "Pending")) {
            status_set_check(check, "Pending", CHECK_WAS_RESET, wall_ms);
        }
        jx_set(check, "podSetUpdates", NULL);
    }
}

static void count_eviction(json_t *status, const char *reason)
{
    const char *cause = text_starts(reason, DEACTIVATED_DUE_TO) ? reason + strlen(DEACTIVATED_DUE_TO) : "";
    reason = *cause ? "Deactivated" : reason;
    json_t *entries = jx_array(status, "schedulingStats.evictions");
    JX_EACH (entries, entry) {
        if (jx_is(entry, "reason", reason) && text_is(text_or(jx_str(entry, "underlyingCause"), ""), cause)) {
            jx_set(entry, "count", json_integer((int32_t)jx_int(entry, "count", 0) + INT64_C(1)));
            return;
        }
    }
    json_array_append_new(entries,
                          json_pack("{ss ss si}", "reason", reason, "underlyingCause", cause, "count", 1));
}

void status_count_eviction(json_t *status)
{
    count_eviction(status, text_or(jx_str(condition_find(status, "Evicted"), "reason"), "Evicted"));
}

void status_drop_admission(json_t *status)
{
    jx_set(status, "admission", NULL);
    jx_set(status, "unhealthyNodes", NULL); /* Kueue's note on the domains that go with it. */
}

void status_stamp(json_t *status, const json_t *workload)
{
    JX_EACH (jx_get(status, "conditions"), condition) {
        if (!json_equal(condition, condition_find(jx_get(workload, "status"), jx_str(condition, "type")))) {
            jx_set(condition, "observedGeneration", jx_ref(jx_get(workload, "metadata.generation")));
        }
    }
}

void status_begin_worker_wait(json_t *status, int64_t wall_ms)
{
    condition_set(status, CONDITION_WAITS_ON_WORKER, true, "WorkerQuota", "v1", wall_ms);
    condition_set(status, "PodsReady", false, "WaitForStart",
                  "Its copy is waiting for the worker's own quota", wall_ms);
}

void status_begin_provisioning(json_t *status, const char *message, int64_t wall_ms)
{
    condition_set(status, CONDITION_WAITS_ON_WORKER, true, "Provisioning", "v1", wall_ms);
    condition_set(status, "PodsReady", false, "WaitForStart", message, wall_ms);
}

bool status_provisions(const json_t *status)
{
    return jx_is(condition_find(status, CONDITION_WAITS_ON_WORKER), "reason", "Provisioning");
}

bool status_waits_on_worker(const json_t *status)
{
    const json_t *ready = condition_find(status, "PodsReady");
    /* 09ac257 stored the wait only in these words. */
    bool in_version_1 = jx_is(ready, "reason", "WaitForStart") &&
                        jx_is(ready, "message", "Its copy is waiting for the worker's own quota");
    return condition_true(status, CONDITION_WAITS_ON_WORKER) || in_version_1;
}

bool status_awaits_start(const json_t *status)
{
    const json_t *ready = condition_find(status, "PodsReady");
    return !ready || jx_is(ready, "reason", "WaitForStart");
}

void status_end_worker_wait(json_t *status, int64_t wall_ms)
{
    condition_remove(status, CONDITION_WAITS_ON_WORKER);
    condition_remove(status, "PodsReady");
    condition_set(status, "PodsReady", false, "WaitForStart", "", wall_ms);
    jx_set(condition_find(status, "Admitted"), "lastTransitionTime", json_string(timestamp(wall_ms).text));
}

void status_release(json_t *status, int64_t wall_ms)
{
    const json_t *eviction = condition_find(status, "Evicted");
    const char *reason = text_or(jx_str(eviction, "reason"), "Evicted");
    const char *message = jx_str(eviction, "message");
    status_count_eviction(status);
    if (text_is(reason, DEACTIVATED_DUE_TO "MaximumExecutionTimeExceeded")) {
        jx_set(status, "accumulatedPastExecutionTimeSeconds", NULL);
    } else if (condition_true(status, "Admitted") && !status_waits_on_worker(status)) {
        int64_t ran_s = (wall_ms - condition_since_ms(status, "Admitted")) / 1000;
        int64_t total_s = saturating_add(jx_int(status, "accumulatedPastExecutionTimeSeconds", 0), ran_s);
        jx_set(status, "accumulatedPastExecutionTimeSeconds",
               json_integer(total_s < INT32_MAX ? total_s : INT32_MAX));
    }
    bool kept_out = text_starts(reason, "Deactivated") || text_ends(reason, "QueueStopped") ||
                    text_is(reason, "Suspended") ||
                    timestamp_parse(jx_str(status, "requeueState.requeueAt")) > wall_ms;
    if (jx_get(status, "clusterName")) {
        /* They were counted from its admission. */
        jx_set(status, "reclaimablePods", NULL);
    }
    status_drop_admission(status);
    jx_set(status, "clusterName", NULL);
    condition_remove(status, CONDITION_GROWING);
    condition_remove(status, CONDITION_ADOPTED);
    condition_remove(status, CONDITION_WAITS_ON_WORKER);
    jx_set(condition_find(status, CONDITION_RECLAIMED), "status", json_string("False"));
    status_wait(status, "Pending", message, wall_ms);
    condition_set(status, "Admitted", false, "NoReservation", "", wall_ms);
    condition_set(status, "Requeued", !kept_out, reason, message, wall_ms);
    if (condition_find(status, "PodsReady")) {
        condition_set(status, "PodsReady", false, "WaitForStart", "", wall_ms);
    }
}

void status_reinstate(json_t *status, const char *worker, int64_t wall_ms)
{
    json_t *entries = jx_get(status, "schedulingStats.evictions");
    json_t *last = jx_find(entries, "reason", jx_str(condition_find(status, "Requeued"), "reason"));
    size_t index = json_array_size(entries) - 1;
    JX_EACH (entries, entry) {
        index = entry == last ? JX_INDEX(entry) : index;
    }
    /* The attempt is named by the count. */
    last = json_array_get(entries, index);
    if (jx_int(last, "count", 0) > 1) {
        jx_set(last, "count", json_integer(jx_int(last, "count", 0) - 1));
    } else {
        json_array_remove(entries, index);
    }
    jx_set(status, "clusterName", jx_text(worker));
    jx_set(status, "nominatedClusterNames", NULL);
    if (!condition_true(status, "Evicted")) {
        status_evict(status, "WorkerLost", "Its worker came back with the job's result", wall_ms);
    }
}

void status_reclaim(json_t *status, const char *attempt, int64_t evictions, int64_t wall_ms)
{
    AUTO_FREE char *stored = xasprintf("v1 %s", attempt);
    condition_set(status, CONDITION_RECLAIMED, true, "CopyFound", stored, wall_ms);
    for (int64_t i = 0; i < evictions; i++) {
        count_eviction(status, "LostInRestore");
    }
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        status_set_check(check, "Ready", "The job had started before the manager was restored", wall_ms);
    }
    jx_set(status, "reclaimablePods", NULL);
}

bool status_has_started(const json_t *status)
{
    return condition_true(status, "PodsReady") ||
           jx_is(condition_find(status, "PodsReady"), "reason", "WaitForRecovery");
}

void status_requeue(json_t *status, int64_t wall_ms)
{
    const json_t *requeued = condition_find(status, "Requeued");
    jx_set(status, "requeueState.requeueAt", NULL);
    if (!jx_is(requeued, "status", "False")) {
        return;
    }
    const char *was = jx_str(requeued, "reason");
    const char *reason = text_is(was, "ClusterQueueStopped") ? "ClusterQueueRestarted"
                         : text_is(was, "LocalQueueStopped") ? "LocalQueueRestarted"
                         : text_starts(was, "Deactivated") || text_is(was, "Suspended") ? "Reactivated"
                                                                                        : "BackoffFinished";
    condition_set(status, "Requeued", true, reason, "", wall_ms);
}

bool status_back_off(json_t *status, const struct settings *settings, int64_t wall_ms)
{
    int64_t count = (int32_t)jx_int(status, "requeueState.count", 0) + INT64_C(1);
    if (count > settings->pods_ready.backoff_limit) {
        return false;
    }
    int64_t wait_ms = backoff_ms((unsigned)count, settings->pods_ready.backoff_base_ms,
                                 settings->pods_ready.backoff_max_ms, 0);
    jx_set(status, "requeueState",
           json_pack("{sI ss}", "count", (json_int_t)count, "requeueAt", timestamp(wall_ms + wait_ms).text));
    return true;
}
