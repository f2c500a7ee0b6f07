/* What follows from the judgement of a job's pods: its PodsReady condition, and its eviction if it stalls. */
#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"
#include <sys/param.h>

/* Long enough for a ServiceAccount or a quota that is on its way. */
enum {
    REFUSAL_PATIENCE_MS = 20000
};
/* Long enough for an autoscaler to bring a node in place of one that was lost. */
enum {
    REPLACEMENT_PATIENCE_MS = 5 * 60 * 1000
};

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
    /* Stored times are cut to whole seconds, and no deadline may come early. */
    return latest_ms + 999;
}

/* Whether trouble at least this bad has gone on, with no progress, for a timeout that is not turned off. */
static bool has_lasted(const struct workload_view *view, const json_t *status, enum trouble trouble,
                       int64_t timeout_ms, struct workload_step *step)
{
    const struct stall *stall = view->stall;
    int64_t since_ms = stall->since_ms[trouble];
    if (!status_has_started(status) && since_ms < free_to_start_ms(status)) {
        since_ms = free_to_start_ms(status);
    }
    /* A pod that waits for a node has been made already. */
    bool is_made = trouble == TROUBLE_UNSCHEDULED && stall->lost_node && view->report->pods.unbound;
    int64_t backoff_ms = trouble == TROUBLE_REFUSED || is_made ? 0 : stall->backoff_ms;
    return stall->trouble >= trouble && timeout_ms > 0 &&
           step_is_due(step, MAX(since_ms + backoff_ms - view->wall_ms + timeout_ms,
                                 stall->in_sight_since_ms + STALL_SETTLE_MS - view->wall_ms));
}

void decide_readiness(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const struct stall *stall = view->stall;
    if (!stall) {
        return;
    }
    if (!condition_true(status, "PodsReady")) {
        step_is_due(step, stall->ready_in_ms);
        if (stall->ready && !view->copy_suspended) {
            condition_set(status, "PodsReady", true, status_has_started(status) ? "Recovered" : "Started", "",
                          view->wall_ms);
        }
    } else if (stall->trouble != TROUBLE_NONE &&
               (stall->by_status ||
                step_is_due(step, stall->since_ms[TROUBLE_UNREADY] + STALL_SETTLE_MS - view->wall_ms))) {
        condition_set(status, "PodsReady", false, "WaitForRecovery", "A pod is no longer ready",
                      view->wall_ms);
    }
}

/* Another worker is tried at once, and counts for nothing against the job. Trying one again does. */
static bool evict_from_worker(const struct workload_view *view, json_t *status, const char *reason,
                              const char *message, bool may_count)
{
    if (may_count && (view->stalled_here_before || json_array_size(view->route.workers) == 1)) {
        return decide_backoff_eviction(view, status, reason, message);
    }
    status_evict(status, reason, message, view->wall_ms);
    return true;
}

static bool evict_unstarted(const struct workload_view *view, json_t *status, const char *cause,
                            struct workload_step *step)
{
    const struct stall *stall = view->stall;
    const char *cluster = workload_cluster(view->workload);
    int64_t deadline_ms = view->settings->start_deadline_ms;
    /* Under the worker's quota a job may get on with a few pods at a time. */
    bool only_waits = stall->trouble >= TROUBLE_UNSCHEDULED && stall->waits_for_quota;
    if (!(only_waits && stall->has_run) &&
        has_lasted(view, status, TROUBLE_REFUSED, REFUSAL_PATIENCE_MS, step)) {
        AUTO_FREE char *message = xasprintf("Worker %s refuses its pods%s", cluster, cause);
        return evict_from_worker(view, status, "PodsRefused", message, !only_waits);
    }
    if (!has_lasted(view, status, TROUBLE_UNSCHEDULED, deadline_ms, step)) {
        return false;
    }
    AUTO_FREE char *message = xasprintf("Its pods were not scheduled on worker %s within %s%s", cluster,
                                        duration_format(deadline_ms).text, cause);
    return evict_from_worker(view, status, "StartDeadline", message, !only_waits || stall->has_run);
}

/* That is no fault of the job's, so it moves at once and never backs off. */
static bool evict_for_lost_node(const struct workload_view *view, json_t *status, const char *cause,
                                struct workload_step *step)
{
    const struct settings *settings = view->settings;
    int64_t timeout_ms = MIN(MIN(REPLACEMENT_PATIENCE_MS, settings->start_deadline_ms),
                             settings->pods_ready.recovery_timeout_ms);
    if (!view->stall->lost_node || !has_lasted(view, status, TROUBLE_UNSCHEDULED, timeout_ms, step)) {
        return false;
    }
    AUTO_FREE char *message =
        xasprintf("It lost a node on worker %s, and got no other within %s%s",
                  workload_cluster(view->workload), duration_format(timeout_ms).text, cause);
    return evict_from_worker(view, status, REASON_NODE_FAILURES, message, false);
}

bool decide_stall_eviction(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const struct settings *settings = view->settings;
    bool started = status_has_started(status);
    /* An eviction would only cost a waiting copy its place in the worker's line, unless it holds up all
     * others. */
    bool in_line = !started && (view->copy_suspended || status_waits_on_worker(status));
    if (!view->stall || view->stall->trouble == TROUBLE_NONE ||
        (in_line && !settings->pods_ready.block_admission)) {
        return false;
    }
    AUTO_FREE char *cause = stall_cause(&view->report->pods);
    if (!started && workload_cluster(view->workload) && evict_unstarted(view, status, cause, step)) {
        return true;
    }
    if (started && evict_for_lost_node(view, status, cause, step)) {
        return true;
    }
    int64_t timeout_ms = started ? settings->pods_ready.recovery_timeout_ms : settings->pods_ready.timeout_ms;
    return has_lasted(view, status, settings->pods_ready.timeout_set ? TROUBLE_UNREADY : TROUBLE_STUCK,
                      timeout_ms, step) &&
           decide_readiness_timeout(view, status, timeout_ms, cause);
}

bool decide_readiness_timeout(const struct workload_view *view, json_t *status, int64_t timeout_ms,
                              const char *cause)
{
    AUTO_FREE char *message = xasprintf("Its pods %s within %s%s",
                                        status_has_started(status) ? "did not recover" : "were not ready",
                                        duration_format(timeout_ms).text, cause);
    return decide_backoff_eviction(view, status, "PodsReadyTimeout", message);
}
