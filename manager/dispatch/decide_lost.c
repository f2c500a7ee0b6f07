/* When the copy on a silent worker may be given up. */
#include <stdio.h>

#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"

/* Covers the agent's delete and the garbage collector's, between the lease's end and the start of the pods'
 * grace. */
enum {
    FENCE_MARGIN_MS = 5000
};

enum {
    SHORT_SILENCE_MS = 10000
};

static struct lost_answer ask(const struct workload_view *view)
{
    return lost_worker(&(struct lost_question){.worker = view->worker,
                                               .job = view->owner->object,
                                               .local_queue = view->route.local_queue,
                                               .settings = view->settings,
                                               .can_be_fenced = copy_traits(view->workload)->can_be_fenced});
}

bool worker_is_silent(const struct workload_view *view, struct workload_step *step)
{
    int64_t since_ms = view->worker->silent_since_ms;
    return since_ms && step_is_due(step, since_ms + SHORT_SILENCE_MS - view->now_ms);
}

bool worker_is_lost(const struct workload_view *view, struct workload_step *step)
{
    const struct worker *worker = view->worker;
    int64_t lost_at_ms = ask(view).at_ms;
    if (lost_at_ms < INT64_MAX && step_is_due(step, lost_at_ms - view->now_ms)) {
        return true;
    }
    /* The moment for which every worker is silent when a leader starts is not worth an Event on every job. */
    if (!worker_is_silent(view, step)) {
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

int64_t termination_grace_ms(const json_t *workload)
{
    int64_t longest_s = 0;
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        int64_t grace_s = jx_int(pod_set, "template.spec.terminationGracePeriodSeconds", 30);
        longest_s = grace_s > longest_s ? grace_s : longest_s;
    }
    return (longest_s < INT32_MAX ? longest_s : INT32_MAX) * 1000;
}

bool may_abandon_copy(const struct workload_view *view, struct workload_step *step)
{
    const struct worker *worker = view->worker;
    bool registered = worker && !worker->removed;
    bool out_of_reach = registered ? worker_is_lost(view, step) : !worker || !worker->reachable;
    if (!out_of_reach) {
        return false;
    }
    if (!ask(view).after_fence) {
        return true;
    }
    (void)snprintf(
        step->delay, sizeof(step->delay),
        "Waiting out the lease of worker %s and the pods' termination grace before starting elsewhere",
        workload_cluster(view->workload));
    int64_t lease_ends_ms =
        worker ? worker->lease_ends_ms : view->absent_since_ms + view->settings->fence_lease_ms;
    return step_is_due(step,
                       lease_ends_ms + termination_grace_ms(view->workload) + FENCE_MARGIN_MS - view->now_ms);
}
