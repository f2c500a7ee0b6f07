/* Takes the scheduler's decisions and hands each to the Workload concerned, whose reconcile stores it. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "manager/dispatch/announce.h"
#include "manager/dispatch/internal.h"

enum {
    DECISIONS_PER_TURN = 64,
    MS_PER_TURN = 5 /* a decision about a large Workload takes milliseconds to hand over */
};

bool decisions_blocked(const struct dispatch *dispatch)
{
    return dispatch->env.settings->pods_ready.block_admission && dispatch->unready > 0;
}

/* NULL if the Workload, or its wish to grow, is gone. */
static struct tracked *find(const struct dispatch *dispatch, const struct job_id *id)
{
    struct tracked *tracked = id->share == JOB_PIECE ? NULL : map_get(&dispatch->tracked, id->key);
    return tracked && (id->share == JOB_WHOLE || tracked->run) ? tracked : NULL;
}

static void admit(struct dispatch *dispatch, const struct admitted_job *job)
{
    struct tracked *tracked = find(dispatch, &job->id);
    if (job->id.share == JOB_PIECE) {
        scheduler_name_piece(dispatch->env.scheduler, &job->id, NULL);
    }
    if (!tracked) {
        return;
    }
    if (job->id.share == JOB_GROWTH) {
        placement_replace(&tracked->run->growth.placement, placement_copy(job->placement));
    } else {
        json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
        struct run *run = run_for(dispatch, tracked, workload);
        placement_replace(&run->write.decision, placement_copy(job->placement));
        run->write.decided_generation = tracked->fed_generation;
        tracked_set_unready(dispatch, tracked, true);
    }
    dispatch_touch(dispatch, tracked->key);
}

static void on_admit(struct dispatch *dispatch, const struct decision *decision)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, decision->jobs[0].id.key);
    /* A member that only lacked a worker has been committed before. */
    if (decision->group && tracked && !tracked->holds && tracked->owner && tracked->owner->ops->admit_group) {
        tracked->owner->ops->admit_group(tracked->owner, decision);
        return;
    }
    for (size_t i = 0; i < decision->job_count; i++) {
        admit(dispatch, &decision->jobs[i]);
    }
}

static void on_preempt(struct dispatch *dispatch, const struct decision *decision)
{
    const char *preemptor_key = decision->subject.key;
    json_auto_t *winner = cache_get(dispatch->workloads, preemptor_key);
    struct route route = catalog_route(dispatch->env.catalog, object_namespace(winner),
                                       text_or(jx_str(winner, "spec.queueName"), ""));
    for (size_t i = 0; i < decision->victim_count; i++) {
        const struct preempted_job *victim = &decision->victims[i];
        struct tracked *tracked = victim->id.share == JOB_WHOLE ? find(dispatch, &victim->id) : NULL;
        if (!tracked) {
            continue;
        }
        json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
        struct run *run = run_for(dispatch, tracked, workload);
        if (!run->finding) {
            const char *reason = victim->reason;
            /* Another tenant's names are its own business. */
            AUTO_FREE char *whom = text_is(object_namespace(winner), object_namespace(workload))
                                       ? xasprintf("Workload %s", preemptor_key)
                                       : xasprintf("a Workload of ClusterQueue %s (UID %s)",
                                                   object_name(route.cluster_queue), object_uid(winner));
            run_find(dispatch, tracked, "Preempted", "Preempted (%s) to make room for %s", reason, whom);
            AUTO_FREE char *did =
                xasprintf("Preempted the Workload with UID %s (%s)", object_uid(workload), reason);
            announce_on_workload(dispatch->env.events, winner, EVENT_SPARE, "PreemptedWorkload", did);
            count_preemption(object_name(route.cluster_queue), reason);
            (void)snprintf(run->finding->preemption, sizeof(run->finding->preemption), "%s", reason);
        }
    }
}

static const char *skip_amount(const char *text)
{
    while (isalnum((unsigned char)*text)) {
        text++;
    }
    return text;
}

static bool same_but_for_amounts(const char *a, const char *b)
{
    for (char before = ' '; *a && *b; before = a[-1]) {
        if (before == ' ' && isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a = skip_amount(a);
            b = skip_amount(b);
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return *a == *b;
}

static void on_wait(struct dispatch *dispatch, const struct decision *decision)
{
    const char *message = decision->message;
    bool grower = decision->subject.share == JOB_GROWTH;
    struct tracked *tracked = find(dispatch, &decision->subject);
    if (!tracked) {
        return;
    }
    if (!grower && !tracked->explained) {
        /* A new leader finds the same cause with other amounts, and must not rewrite every waiting Workload.
         */
        json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
        const char *stored = jx_str(condition_find(jx_get(workload, "status"), "QuotaReserved"), "message");
        tracked->explained = true;
        if (stored && same_but_for_amounts(stored, message)) {
            return;
        }
    }
    tracked->wait_reason = decision->queue_inactive   ? "Inadmissible"
                           : decision->awaits_victims ? REASON_AWAITS_VICTIMS
                                                      : "Pending";
    text_replace(grower ? &tracked->run->growth.wait_message : &tracked->wait_message, message);
    dispatch_touch(dispatch, tracked->key);
}

void decisions_pump(void *arg)
{
    struct dispatch *dispatch = arg;
    struct scheduler *scheduler = dispatch->env.scheduler;
    int64_t wall_ms = clock_wall_ms(dispatch->env.clock);
    int64_t until_ms = clock_now_ms(dispatch->env.clock) + MS_PER_TURN;
    int64_t hold_ms =
        dispatch->entering ? dispatch->entering_until_ms - clock_now_ms(dispatch->env.clock) : 0;
    if (hold_ms > 0) {
        timer_ensure(dispatch->pump, hold_ms);
    }
    for (int turn = 0; dispatch->running && hold_ms <= 0 && !decisions_blocked(dispatch); turn++) {
        double began = stopwatch_seconds();
        AUTO_DECISION *decision = scheduler_next(scheduler, wall_ms);
        if (decision && decision->kind != DECISION_BUSY) {
            count_admission_attempt(decision->kind == DECISION_ADMIT, stopwatch_seconds() - began);
        }
        if (!decision) {
            int64_t wake_ms = scheduler_wake_wall_ms(scheduler);
            if (wake_ms) {
                timer_ensure(dispatch->pump, wake_ms > wall_ms ? wake_ms - wall_ms : 1);
            }
            break;
        }
        if (decision->kind == DECISION_ADMIT) {
            on_admit(dispatch, decision);
        } else if (decision->kind == DECISION_PREEMPT) {
            on_preempt(dispatch, decision);
        } else if (decision->kind == DECISION_WAIT) {
            on_wait(dispatch, decision);
        }
        if (decision->kind == DECISION_BUSY || turn == DECISIONS_PER_TURN ||
            clock_now_ms(dispatch->env.clock) >= until_ms) {
            timer_start(dispatch->pump, 0);
            break;
        }
    }
    if (dispatch->loaded) {
        queues_usage_changed(dispatch->env.queues);
    }
}
