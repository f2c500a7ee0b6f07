/* Takes the scheduler's decisions and hands each to the Workload concerned, whose pass stores it. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "manager/dispatch/internal.h"

enum {
    DECISIONS_PER_TURN = 64,
    MS_PER_TURN = 5 /* a decision about a large Workload takes milliseconds to hand over */
};

bool decisions_blocked(const struct dispatch *dispatch)
{
    return dispatch->env.settings->pods_ready.block_admission && dispatch->unready > 0;
}

/* The Workload whose further pods a key stands for, if it does. */
static struct tracked *growing(const struct dispatch *dispatch, const char *key)
{
    AUTO_FREE char *base =
        text_ends(key, GROWTH_SUFFIX) ? xstrndup(key, strlen(key) - strlen(GROWTH_SUFFIX)) : NULL;
    struct tracked *tracked = map_get(&dispatch->tracked, base);
    return tracked && tracked->run ? tracked : NULL;
}

static void admit(struct dispatch *dispatch, json_t *placement)
{
    const char *key = jx_str(placement, "key");
    struct tracked *tracked = growing(dispatch, key);
    if (tracked) {
        json_decref(tracked->run->growth);
        tracked->run->growth = json_incref(jx_get(placement, "admission"));
    } else if ((tracked = map_get(&dispatch->tracked, key))) {
        json_auto_t *workload = cache_get(dispatch->workloads, key);
        struct run *run = run_for(dispatch, tracked, workload);
        json_decref(run->decision);
        run->decision = json_incref(placement);
        run->decided_generation = tracked->fed_generation;
        tracked_set_unready(dispatch, tracked, true);
    } else {
        return;
    }
    dispatch_touch(dispatch, tracked->key);
}

static void on_admit(struct dispatch *dispatch, const json_t *decision)
{
    const json_t *first = jx_get(decision, "jobs.0");
    const struct tracked *tracked =
        map_get(&dispatch->tracked, text_or(jx_str(first, "of"), jx_str(first, "key")));
    /* A member that only lacked a worker has been committed before. */
    if (jx_str(decision, "group") && tracked && !tracked->holds && tracked->owner &&
        tracked->owner->ops->admit_group) {
        tracked->owner->ops->admit_group(tracked->owner, decision);
        return;
    }
    JX_EACH (jx_get(decision, "jobs"), placement) {
        admit(dispatch, placement);
    }
}

static void on_preempt(struct dispatch *dispatch, const json_t *decision)
{
    const char *preemptor = text_or(jx_str(decision, "key"), "");
    AUTO_FREE char *preemptor_key = xstrndup(preemptor, strcspn(preemptor, GROWTH_SUFFIX));
    json_auto_t *winner = cache_get(dispatch->workloads, preemptor_key);
    struct route route = catalog_route(dispatch->env.catalog, object_namespace(winner),
                                       text_or(jx_str(winner, "spec.queueName"), ""));
    JX_EACH (jx_get(decision, "victims"), victim) {
        struct tracked *tracked = map_get(&dispatch->tracked, jx_str(victim, "key"));
        if (!tracked) {
            continue;
        }
        json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
        struct run *run = run_for(dispatch, tracked, workload);
        if (!run->finding) {
            const char *reason = text_or(jx_str(victim, "reason"), "InClusterQueue");
            /* Another tenant's names are its own business. */
            AUTO_FREE char *whom = text_is(object_namespace(winner), object_namespace(workload))
                                       ? xasprintf("Workload %s", preemptor_key)
                                       : xasprintf("a Workload of ClusterQueue %s (UID %s)",
                                                   object_name(route.cluster_queue), object_uid(winner));
            run_find(dispatch, tracked, "Preempted", "Preempted (%s) to make room for %s", reason, whom);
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

static void on_wait(struct dispatch *dispatch, const json_t *decision)
{
    const char *key = jx_str(decision, "key");
    const char *message = text_or(jx_str(decision, "message"), "");
    struct tracked *grower = growing(dispatch, key);
    struct tracked *tracked = grower ? grower : map_get(&dispatch->tracked, key);
    if (!tracked) {
        return;
    }
    if (!grower && !tracked->explained) {
        /* A new leader finds the same cause with other amounts, and must not rewrite every waiting Workload.
         */
        json_auto_t *workload = cache_get(dispatch->workloads, key);
        const char *stored = jx_str(condition_find(jx_get(workload, "status"), "QuotaReserved"), "message");
        tracked->explained = true;
        if (stored && same_but_for_amounts(stored, message)) {
            return;
        }
    }
    tracked->awaits_victims = jx_true(decision, "claims");
    text_replace(grower ? &tracked->run->growth_waits : &tracked->wait_message, message);
    dispatch_touch(dispatch, tracked->key);
}

void decisions_pump(void *arg)
{
    struct dispatch *dispatch = arg;
    struct scheduler *scheduler = dispatch->env.scheduler;
    int64_t wall_ms = clock_wall_ms(dispatch->env.clock);
    int64_t until_ms = clock_now_ms(dispatch->env.clock) + MS_PER_TURN;
    for (int turn = 0; dispatch->running && !decisions_blocked(dispatch); turn++) {
        double began = stopwatch_seconds();
        json_auto_t *decision = scheduler_next(scheduler, wall_ms);
        if (decision && !jx_is(decision, "type", "busy")) {
            count_admission_attempt(jx_is(decision, "type", "admit"), stopwatch_seconds() - began);
        }
        if (!decision) {
            int64_t wake_ms = scheduler_wake_wall_ms(scheduler);
            if (wake_ms) {
                timer_ensure(dispatch->pump, wake_ms > wall_ms ? wake_ms - wall_ms : 1);
            }
            break;
        }
        if (jx_is(decision, "type", "admit")) {
            on_admit(dispatch, decision);
        } else if (jx_is(decision, "type", "preempt")) {
            on_preempt(dispatch, decision);
        } else if (jx_is(decision, "type", "wait")) {
            on_wait(dispatch, decision);
        }
        if (jx_is(decision, "type", "busy") || turn == DECISIONS_PER_TURN ||
            clock_now_ms(dispatch->env.clock) >= until_ms) {
            timer_start(dispatch->pump, 0);
            break;
        }
    }
    if (dispatch->loaded) {
        queues_usage_changed(dispatch->env.queues);
    }
}
