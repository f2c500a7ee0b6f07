/* How the pods of an admitted job fare. */
#include <sys/param.h>

#include "common/base/timestamp.h"
#include "common/observer/report.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/internal.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/transitions.h"

enum {
    NODE_CHECK_MS = 10000
};

void tell_of_pods(const struct reconcile *reconcile)
{
    const struct stall *stall = &reconcile->tracked->run->stall;
    for (size_t i = 0; i < reconcile->view.report->pods.problem_count; i++) {
        const struct pod_problem *problem = &reconcile->view.report->pods.problems[i];
        const char *kind = problem->kind;
        const char *message = text_or(problem->message, text_or(problem->reason, ""));
        /* Every gang is unschedulable for a moment. */
        bool of_gang = kind ? text_is(kind, "PodGroup") : problem->waits;
        int64_t wait_ms =
            of_gang ? stall->since_ms[TROUBLE_UNSCHEDULED] + STALL_SETTLE_MS - reconcile->view.wall_ms : 0;
        if (kind ? stall->trouble == TROUBLE_NONE || reconcile->view.copy_has_result
                 : ungater_explains(reconcile, problem)) {
            continue;
        }
        if (wait_ms > 0) {
            reconcile_again(reconcile, wait_ms);
            continue;
        }
        events_warning(reconcile->dispatch->env.events, reconcile->owner->object,
                       text_or(problem->reason, "PodProblem"), "%s %s on worker %s: %s", text_or(kind, "Pod"),
                       text_or(problem->name, ""), reconcile->tracked->cluster, message);
        if (kind && text_replace(&reconcile->tracked->run->refusal, message)) {
            sweep_make_room(reconcile->dispatch->sweep, reconcile->tracked, message);
        }
    }
}

/* A spot node is often drained first, and goes only later. */
static bool has_lost_a_node(const struct reconcile *reconcile, int64_t needed)
{
    struct run *run = reconcile->tracked->run;
    const struct pod_summary *pods = &reconcile->view.report->pods;
    if (!run->used_nodes || pods->ready >= needed) {
        json_decref(run->used_nodes);
        run->used_nodes = json_object();
    }
    JX_EACH_KEY (pods->nodes, set, nodes) {
        JX_EACH_KEY (nodes, node, count) {
            json_object_set(run->used_nodes, node, json_true());
        }
    }
    if (!pods->unbound && pods->live) {
        return false;
    }
    JX_EACH_KEY (run->used_nodes, node, used) {
        if (!scheduler_has_ready_node(reconcile->dispatch->env.scheduler, reconcile->tracked->cluster,
                                      node)) {
            return true;
        }
    }
    /* No report about the copy tells of a node that goes. */
    if (json_object_size(run->used_nodes) && needed) {
        reconcile_again(reconcile, NODE_CHECK_MS);
    }
    return false;
}

void supervise_observe(struct reconcile *reconcile)
{
    struct tracked *tracked = reconcile->tracked;
    const struct worker *worker = reconcile->view.worker;
    const struct pod_summary *pods = &reconcile->view.report->pods;
    if (!tracked->run || reconcile->owner->presence != OWNER_PRESENT ||
        !workload_may_run(reconcile->workload) || status_provisions(jx_get(reconcile->workload, "status"))) {
        return;
    }
    if (tracked->cluster && (!worker || !worker->fresh ||
                             (worker->agent_outdated && reconcile->view.report->record && !pods->sets))) {
        tracked->run->stall.blinded = true;
        return;
    }
    /* A copy that has gone is lost, not stalled. */
    if (tracked->cluster && reconcile->owner->started && !json_object_size(worker->blind) &&
        !copy_report_jobs(reconcile->view.report)) {
        return;
    }
    if (pods->live > pods->unbound) {
        text_replace(&tracked->last_worker, tracked->cluster);
    }
    struct stall_view view = {
        .pods = pods,
        .pods_show = worker && copy_traits(reconcile->workload)->has_marks &&
                     !json_object_get(worker->blind, BLIND_PODS),
        .ready_by_status = reconcile->owner->pods_ready,
        .serves = reconcile->owner->serves,
        .gated = workload_has_topology(reconcile->workload),
        .started = status_has_started(jx_get(reconcile->workload, "status")),
        .wall_ms = reconcile->view.wall_ms,
    };
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        struct pod_counts pod_counts =
            pod_counts_of(reconcile->workload, pod_set, reconcile->owner->reclaimable, pods);
        view.granted += MIN(pod_counts.asked, pod_counts.granted);
        view.needed += MIN(pod_counts.needed, pod_counts.granted);
    }
    REPORT_EACH (reconcile->view.report, object) {
        int64_t created_ms = timestamp_parse(object->created);
        view.copy_created_ms = view.copy_created_ms ? MIN(view.copy_created_ms, created_ms) : created_ms;
    }
    /* A resumed copy's status looks ready with the work of earlier attempts alone. */
    if (view.pods_show && reconcile->owner->progress && workload_evictions(reconcile->workload)) {
        view.ready_by_status = false;
    }
    view.lost_node = view.pods_show && !json_object_get(worker->blind, BLIND_NODES) &&
                     has_lost_a_node(reconcile, view.needed);
    stall_observe(&tracked->run->stall, &view);
    reconcile->view.stall = &tracked->run->stall;
    const char *stalled =
        tracked->cluster ? jx_str(json_object_get(tracked->setbacks, tracked->cluster), "stalled") : NULL;
    reconcile->view.stalled_here_before = stalled && !text_is(stalled, tracked->attempt);
}
