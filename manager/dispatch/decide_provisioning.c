/* What follows from the answers of a Workload's provisioning checks. */
#include <sys/param.h>

#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

void decide_checks(const struct workload_view *view, json_t *status)
{
    static const char *const states[] = {[CHECK_PENDING] = "Pending",
                                         [CHECK_READY] = "Ready",
                                         [CHECK_RETRY] = "Retry",
                                         [CHECK_REJECTED] = "Rejected",
                                         [CHECK_MOVE] = NULL};
    for (size_t i = 0; i < view->answer_count; i++) {
        const struct check_answer *answer = &view->answers[i];
        json_t *check = jx_find(jx_get(status, "admissionChecks"), "name", answer->check);
        if (!check || !states[answer->verdict]) {
            continue;
        }
        status_set_check(check, states[answer->verdict], answer->message, view->wall_ms);
        jx_set(check, "podSetUpdates", jx_clone(answer->updates));
        if (answer->verdict == CHECK_RETRY) {
            jx_set(check, "requeueAfterSeconds", json_integer(answer->retry_after_ms / 1000));
        }
    }
}

bool decide_unprovisioned_eviction(const struct workload_view *view, json_t *status)
{
    for (size_t i = 0; i < view->answer_count; i++) {
        if (view->answers[i].verdict == CHECK_MOVE) {
            AUTO_FREE char *message =
                xasprintf("On worker %s, %s", workload_cluster(view->workload), view->answers[i].message);
            status_evict(status, REASON_NOT_PROVISIONED, message, view->wall_ms);
            return true;
        }
    }
    return false;
}

bool decide_nodeless_eviction(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    json_auto_t *stalled = jx_clone(status);
    if (!decide_stall_eviction(view, stalled, step)) {
        return false;
    }
    const json_t *evicted = condition_find(stalled, "Evicted");
    status_evict(status,
                 jx_is(evicted, "reason", REASON_NODE_FAILURES) ? REASON_NODE_FAILURES
                                                                : REASON_NOT_PROVISIONED,
                 text_or(jx_str(evicted, "message"), ""), view->wall_ms);
    return true;
}

int64_t waits_anew_since_ms(const json_t *status)
{
    bool evicted = condition_true(status, "Evicted");
    const char *reason = jx_str(condition_find(status, evicted ? "Evicted" : "Requeued"), "reason");
    /* A job that got no nodes goes on to the next flavor or worker at once. */
    if (text_is(reason, REASON_NOT_PROVISIONED) || text_is(reason, REASON_NODE_FAILURES) ||
        text_is(reason, "StartDeadline")) {
        return 0;
    }
    /* Requeued stays true, and keeps its time, from one eviction to the next. */
    return MAX(condition_since_ms(status, "Requeued"), evicted ? condition_since_ms(status, "Evicted") : 0);
}

const json_t *awaited_provisioning(const struct route *route, const json_t *status)
{
    JX_EACH (jx_get(status, "admissionChecks"), check) {
        if (!jx_is(check, "state", "Ready") && check_provisions(route->catalog, jx_str(check, "name"))) {
            return check;
        }
    }
    return NULL;
}

void decide_provisioning_wait(const struct workload_view *view, json_t *status)
{
    const json_t *check = awaited_provisioning(&view->route, status);
    if (!check && !view->awaits_siblings) {
        status_end_worker_wait(status, view->wall_ms);
        return;
    }
    const char *said = jx_is(check, "message", CHECK_WAS_RESET) ? "" : text_or(jx_str(check, "message"), "");
    AUTO_FREE char *message = check ? xasprintf("Waiting for nodes on worker %s%s%s",
                                                jx_str(status, "clusterName"), *said ? ": " : "", said)
                                    : xstrdup("Waiting for the nodes of the job's other parts");
    status_begin_provisioning(status, message, view->wall_ms);
}
