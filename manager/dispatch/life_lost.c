/* When the copy on a silent worker may be given up. */
#include <stdio.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/observer/report.h"
#include "manager/dispatch/life.h"

/* Covers the agent's delete and the garbage collector's, between the lease's end and the start of the pods'
 * grace. */
enum {
    FENCE_MARGIN_MS = 5000
};

enum {
    SHORT_SILENCE_MS = 10000
};

enum lost_policy life_lost_policy(const json_t *owner, const json_t *local_queue)
{
    const char *policy = text_or(object_annotation(owner, ANNOTATION_ON_WORKER_LOST),
                                 text_or(object_annotation(local_queue, ANNOTATION_ON_WORKER_LOST), NULL));
    if (!policy) {
        return LOST_DEFAULT;
    }
    /* A misspelt policy must not be the reason that a job runs twice. */
    return text_is(policy, "Move") ? LOST_MOVE : text_is(policy, "Fence") ? LOST_FENCE : LOST_WAIT;
}

int64_t life_lost_at_ms(const struct worker *worker, enum lost_policy policy, const struct settings *settings)
{
    if (!worker->silent_since_ms) {
        return INT64_MAX;
    }
    /* Every worker is silent when a leader starts, until it has been tried and its agent could report. */
    if (worker->declared_dead && !worker->untried) {
        return worker->silent_since_ms + REPORT_SILENCE_MS;
    }
    bool waits = policy == LOST_WAIT || (policy == LOST_DEFAULT && !settings->moves_lost_jobs);
    return waits ? INT64_MAX : saturating_add(worker->silent_since_ms, settings->worker_lost_timeout_ms);
}

/* An adopted copy was not made to be fenced, so its job waits instead. */
static enum lost_policy policy_of(const struct life_view *view)
{
    enum lost_policy policy = life_lost_policy(view->owner->object, view->route.local_queue);
    return policy == LOST_FENCE && workload_adopted(view->workload) ? LOST_WAIT : policy;
}

bool life_is_silent(const struct life_view *view, struct life_step *step)
{
    int64_t since_ms = view->worker->silent_since_ms;
    return since_ms && life_due(step, since_ms + SHORT_SILENCE_MS - view->now_ms);
}

bool life_is_lost(const struct life_view *view, struct life_step *step)
{
    const struct worker *worker = view->worker;
    int64_t lost_at_ms = life_lost_at_ms(worker, policy_of(view), view->settings);
    if (!worker->silent_since_ms || (lost_at_ms < INT64_MAX && life_due(step, lost_at_ms - view->now_ms))) {
        return worker->silent_since_ms != 0;
    }
    /* The moment for which every worker is silent when a leader starts is not worth an Event on every job. */
    if (!life_is_silent(view, step)) {
        return false;
    }
    step->awaits_worker = lost_at_ms == INT64_MAX;
    if (step->awaits_worker) {
        (void)snprintf(step->delay, sizeof(step->delay),
                       "Worker %s is silent, and the job may still run there, so it waits. If the worker is "
                       "gone for good, move its jobs with: kubectl davit drain --force %s",
                       worker->name, worker->name);
    } else {
        (void)snprintf(step->delay, sizeof(step->delay),
                       "Worker %s is silent. The job moves if that lasts for %s", worker->name,
                       duration_format(lost_at_ms - worker->silent_since_ms).text);
    }
    return false;
}

int64_t life_grace_ms(const json_t *workload)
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
    if (!worker || worker->removed ? worker && worker->reachable : !life_is_lost(view, step)) {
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
    return life_due(step, lease_ends_ms + life_grace_ms(view->workload) + FENCE_MARGIN_MS - view->now_ms);
}
