/* Looks after a copy that should be running: has it created, and notices when it is removed or stopped. */
#include <sys/param.h>

#include "common/kinds/copy.h"
#include "common/observer/report.h"
#include "manager/dispatch/holding.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/sweep.h"
#include "manager/dispatch/transitions.h"

enum {
    REPORT_LAG_MS = 10000, /* How long a report may take to show a copy before the worker is asked. */
    STARTUP_POLL_MS = 200,
};

static void lose_copy(const struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    /* MultiKueue leaves the time to live on its copies. */
    bool may_have_ended = copy_traits(pass->workload)->may_expire &&
                          copy_may_expire(tracked->owner->copy_kinds[0], pass->owner->object);
    if (tracked->run->finding) {
        return;
    }
    tracked_set_back(pass->dispatch, tracked, 0, "removed its copy");
    run_find(pass->dispatch, tracked, "CopyLost", "Its copy was removed from worker %s%s", tracked->cluster,
             may_have_ended ? ", perhaps by its time to live after it had ended" : "");
    tracked->run->finding->deactivates |= may_have_ended;
}

static void check_missing(const struct pass *pass, size_t expected)
{
    struct run *run = pass->tracked->run;
    int64_t left_ms =
        run->reported || !run->confirmed_ms ? 0 : run->confirmed_ms + REPORT_LAG_MS - pass->view.now_ms;
    /* After a restore it may have moved to a worker that has yet to report. */
    if (left_ms > 0 || !pass->dispatch->running) {
        pass_again(pass, left_ms > 0 ? left_ms : STARTUP_POLL_MS);
    } else if (!pass->view.worker->reachable) {
        if (!json_object_size(pass->view.worker->blind)) {
            lose_copy(pass);
        }
    } else {
        AUTO_REPORT *listed = census_take(pass);
        if (!listed) {
            return;
        }
        if (copy_report_jobs(listed) < expected) {
            lose_copy(pass);
        }
        run->reported = false;
        run->confirmed_ms = pass->view.now_ms;
        pass_again(pass, REPORT_LAG_MS);
    }
}

/* A worker's own Kueue suspends a copy while it waits for that worker's quota, and again to evict it. */
static void check_suspension(const struct pass *pass)
{
    struct run *run = pass->tracked->run;
    const char *cluster = pass->tracked->cluster;
    bool suspended = copy_report_suspended(pass->view.report);
    run->has_run |= (!suspended && (run->suspended_since_ms || pass->view.report->pods.live > 0)) ||
                    (pass->view.copy_suspended && pass->view.report->pods.live > 0) ||
                    !status_awaits_start(jx_get(pass->workload, "status"));
    if (suspended && run->has_run) {
        tracked_set_back(pass->dispatch, pass->tracked, 0, "suspended its copy");
        run_find(pass->dispatch, pass->tracked, "CopySuspended",
                 "Its copy was suspended or evicted on worker %s", cluster);
    } else if (suspended) {
        events_waiting(pass->dispatch->env.events, pass->owner->object, "WaitingOnWorker",
                       "Its copy is suspended on worker %s, waiting for that cluster's own quota", cluster);
    }
}

static void tell_of_pods(const struct pass *pass)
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

static bool is_being_deleted(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (object->deleting && object->job_kind) {
            return true;
        }
    }
    return false;
}

void supervise_copy(const struct pass *pass, const struct demand *demand)
{
    struct run *run = pass->tracked->run;
    if (pass->owner->presence != OWNER_PRESENT || !pass->view.worker) {
        return;
    }
    bool adopted = workload_adopted(pass->workload);
    if (run->progress == COPY_AWAITED && pass->owner->started && !run->placed_by_us) {
        run->progress = COPY_CREATED;
        if (adopted) {
            pass->tracked->owner->ops->wake(pass->tracked->owner, pass->tracked->owner_key);
        }
    }
    if (run->progress == COPY_AWAITED) {
        launch_copy(pass);
    }
    if (run->progress != COPY_CREATED || !pass->view.worker->fresh) {
        return;
    }
    tell_of_pods(pass);
    if (pass->view.copy_has_result) {
        return;
    }
    size_t present = copy_report_jobs(pass->view.report);
    bool missing = present == 0 || present < run->copies;
    if (missing && is_being_deleted(pass->view.report)) {
        lose_copy(pass);
        return;
    }
    if (missing) {
        check_missing(pass, run->copies ? run->copies : 1);
        return;
    }
    run->reported = true;
    run->copies = present;
    census_clear(&run->census);
    check_suspension(pass);
    if (stand_aside(pass) || waiting_move(pass, demand)) {
        return;
    }
    if (adopted) {
        /* It follows no edits: they would bring Davit's labels into its pod templates. */
        adopt_stamp(pass);
    } else if (!run->finding && !pass->owner->outdated && pass->view.worker->reachable &&
               !resize_repay(pass, demand) && edits_carry(pass)) {
        resize_admission(pass, demand);
    }
}
