/* How the pods of an admitted job fare. */
#include <sys/param.h>

#include "common/observer/report.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/internal.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/transitions.h"

void tell_of_pods(const struct pass *pass)
{
    const struct stall *stall = &pass->tracked->run->stall;
    for (size_t i = 0; i < pass->view.report->pods.problem_count; i++) {
        const struct pod_problem *problem = &pass->view.report->pods.problems[i];
        const char *kind = problem->kind;
        const char *message = text_or(problem->message, text_or(problem->reason, ""));
        /* Every gang is unschedulable for a moment. */
        bool of_gang = kind ? text_is(kind, "PodGroup") : problem->waits;
        int64_t wait_ms =
            of_gang ? stall->since_ms[TROUBLE_UNSCHEDULED] + STALL_SETTLE_MS - pass->view.wall_ms : 0;
        if (kind && (stall->trouble == TROUBLE_NONE || pass->view.copy_has_result)) {
            continue;
        }
        if (wait_ms > 0) {
            pass_again(pass, wait_ms);
            continue;
        }
        events_warning(pass->dispatch->env.events, pass->owner->object,
                       text_or(problem->reason, "PodProblem"), "%s %s on worker %s: %s", text_or(kind, "Pod"),
                       text_or(problem->name, ""), pass->tracked->cluster, message);
        if (kind && text_replace(&pass->tracked->run->refusal, message)) {
            sweep_make_room(pass->dispatch->sweep, pass->tracked, message);
        }
    }
}

void supervise_observe(struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    const struct worker *worker = pass->view.worker;
    const struct pod_summary *pods = &pass->view.report->pods;
    if (!tracked->run || pass->owner->presence != OWNER_PRESENT || !workload_may_run(pass->workload)) {
        return;
    }
    if (tracked->cluster &&
        (!worker || !worker->fresh || (worker->agent_outdated && pass->view.report->record && !pods->sets))) {
        return;
    }
    /* A copy that has gone is lost, not stalled. */
    if (tracked->cluster && pass->owner->started && !json_object_size(worker->blind) &&
        !copy_report_jobs(pass->view.report)) {
        return;
    }
    struct stall_view view = {
        .pods = pods,
        .pods_show =
            worker && copy_traits(pass->workload)->has_marks && !json_object_get(worker->blind, BLIND_PODS),
        .ready_by_status = pass->owner->pods_ready,
        .started = status_has_started(jx_get(pass->workload, "status")),
        .wall_ms = pass->view.wall_ms,
    };
    JX_EACH (jx_get(pass->workload, "spec.podSets"), pod_set) {
        struct holding holding = holding_of(pass->workload, pod_set, pass->owner->reclaimable, pods);
        view.granted += MIN(holding.asked, holding.granted);
        view.needed += MIN(holding.needed, holding.granted);
    }
    stall_observe(&tracked->run->stall, &view);
    pass->view.stall = &tracked->run->stall;
    const char *stalled =
        tracked->cluster ? jx_str(json_object_get(tracked->setbacks, tracked->cluster), "stalled") : NULL;
    pass->view.stalled_here_before = stalled && !text_is(stalled, tracked->attempt);
}
