/* Looks after a copy that should be running: has it created, and notices when it is removed or stopped. */
#include "common/kinds/copy.h"
#include "manager/dispatch/internal.h"

/* How long a report may take to show a copy before the worker is asked. */
enum {
    REPORT_LAG_MS = 10000
};

static void lose_copy(const struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    /* MultiKueue leaves the time to live on its copies. */
    bool may_have_ended = workload_adopted(pass->workload) &&
                          copy_may_expire(tracked->owner->copy_kinds[0], pass->owner->object);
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
    if (left_ms > 0) {
        pass_again(pass, left_ms);
    } else if (!pass->view.worker->reachable) {
        if (!json_object_size(pass->view.worker->blind)) {
            lose_copy(pass);
        }
    } else if (census_take(pass)) {
        if (copy_jobs_in(run->census.found) < expected) {
            lose_copy(pass);
        }
        census_clear(&run->census);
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
    const json_t *ready = condition_find(jx_get(pass->workload, "status"), "PodsReady");
    bool suspended = false;
    JX_EACH (jx_get(pass->view.record, "objects"), object) {
        suspended |= jx_true(object, "suspended");
    }
    run->has_run |=
        (!suspended && (run->suspended_since_ms || jx_int(pass->view.record, "pods.live", 0) > 0)) ||
        (pass->view.copy_suspended && jx_int(pass->view.record, "pods.live", 0) > 0) ||
        (ready && !jx_is(ready, "reason", "WaitForStart"));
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
    JX_EACH (jx_get(pass->view.record, "pods.problems"), problem) {
        events_warning(pass->dispatch->env.events, pass->owner->object,
                       text_or(jx_str(problem, "reason"), "PodProblem"), "Pod %s on worker %s: %s",
                       text_or(jx_str(problem, "pod"), ""), pass->tracked->cluster,
                       text_or(jx_str(problem, "message"), text_or(jx_str(problem, "reason"), "")));
    }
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
    if (adopted && !pass->view.worker->shows_inherited) {
        events_warning(pass->dispatch->env.events, pass->owner->object, "Adopting",
                       "The agent of worker %s does not report MultiKueue's jobs; upgrade or stop that agent",
                       pass->tracked->cluster);
        return;
    }
    if (pass->view.copy_has_result) {
        return;
    }
    size_t present = copy_jobs_in(jx_get(pass->view.record, "objects"));
    if (present == 0 || present < run->copies) {
        check_missing(pass, run->copies ? run->copies : 1);
        return;
    }
    run->reported = true;
    run->copies = present;
    census_clear(&run->census);
    check_suspension(pass);
    if (waiting_move(pass, demand)) {
        return;
    }
    if (adopted) {
        /* It follows no edits: they would bring Davit's labels into its pod templates. */
        adopt_stamp(pass);
    } else if (!run->finding && !pass->owner->outdated && pass->view.worker->reachable && edits_carry(pass)) {
        resize_admission(pass, demand);
    }
}
