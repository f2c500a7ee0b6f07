/* A Workload that another controller made, for pods that Davit does not see. That controller says whether
 * they are ready, and when they have stopped. */
#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

bool is_foreign(const struct workload_view *view)
{
    return view->owner->presence == OWNER_NONE && !object_label(view->workload, LABEL_FORMAT) &&
           !workload_cluster(view->workload);
}

bool foreign_awaits_pods(const struct workload_view *view)
{
    const json_t *status = jx_get(view->workload, "status");
    /* Not every controller reports on its pods, so nothing is asked of it by default. Nor of one that a
     * release without this rule admitted, which wrote no observedGeneration. */
    bool asked = view->settings->pods_ready.timeout_set || view->settings->pods_ready.block_admission;
    return asked && is_foreign(view) && condition_true(status, "Admitted") &&
           jx_get(condition_find(status, "Admitted"), "observedGeneration") &&
           !condition_true(status, "PodsReady") && !condition_true(status, "Finished");
}

bool decide_foreign_timeout(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    if (!foreign_awaits_pods(view)) {
        return false;
    }
    bool started = status_has_started(status);
    const struct settings *settings = view->settings;
    int64_t timeout_ms = started ? settings->pods_ready.recovery_timeout_ms : settings->pods_ready.timeout_ms;
    /* Stored times are cut to whole seconds. Neither the deadline nor the backoff after it may be cut short.
     */
    int64_t since_ms = condition_since_ms(status, started ? "PodsReady" : "Admitted") + 1000;
    return timeout_ms > 0 && step_is_due(step, since_ms + timeout_ms - view->wall_ms) &&
           decide_readiness_timeout(view, status, timeout_ms, "");
}

bool foreign_is_released(const struct workload_view *view)
{
    return is_foreign(view) &&
           jx_is(condition_find(jx_get(view->workload, "status"), "QuotaReserved"), "status", "False");
}

void decide_foreign_evicted(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const char *requeue_at = jx_str(status, "requeueState.requeueAt");
    if (!workload_active(view->workload)) {
        jx_set(status, "requeueState", NULL);
    } else if (requeue_at && jx_is(condition_find(status, "Requeued"), "status", "False") &&
               step_is_due(step, timestamp_parse(requeue_at) - view->wall_ms)) {
        status_requeue(status, view->wall_ms);
    }
}
