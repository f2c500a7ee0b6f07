#include "manager/scheduler/trial.h"

/* About a millisecond. */
#define WORK_PER_CALL 100000
#define WORK_BETWEEN_RESTS (UINT64_C(5) * WORK_PER_CALL)
#define FIRST_MEMO_SIZE 4096

struct scheduler *scheduler_new(const struct scheduler_options *options)
{
    struct scheduler *s = NEW(struct scheduler);
    s->fair_sharing = options->fair_sharing;
    s->starvation_ms = options->starvation_ms;
    s->ignores_undeclared = options->ignores_undeclared;
    s->usage = options->usage;
    s->usage.resource_weights = jx_clone(options->usage.resource_weights);
    bool final = jx_has(options->preemption_strategies, "LessThanOrEqualToFinalShare");
    bool initial = jx_has(options->preemption_strategies, "LessThanInitialShare");
    s->fair_rules[0] = initial && !final ? FAIR_INITIAL_SHARE : FAIR_FINAL_SHARE;
    s->fair_rules[1] = initial == final ? FAIR_INITIAL_SHARE : FAIR_NONE;
    s->pods = symbol_of(&s->symbols, "pods");
    s->early_pods = json_object();
    memo_reserve(&s->memo, FIRST_MEMO_SIZE);
    return s;
}

void scheduler_free(struct scheduler *s)
{
    if (!s) {
        return;
    }
    s->wake = NULL;
    MAP_EACH (&s->jobs, at) {
        job_forget(s, at.value);
    }
    MAP_EACH (&s->growths, at) {
        job_forget(s, at.value);
    }
    while (s->pieces.count) {
        job_forget(s, s->pieces.at[0]);
    }
    free(s->pieces.at);
    MAP_EACH (&s->groups, at) {
        scheduler_set_group(s, at.key, NULL);
    }
    usage_forget_all(s);
    cycle_clear(s);
    quota_forget_all(s);
    workers_forget_all(s);
    wakeups_clear(s);
    map_clear(&s->symbols, free);
    json_decref(s->early_pods);
    json_decref(s->message);
    free(s->unsettled.at);
    free(s->holders.at);
    free(s->quota_holders.at);
    free(s->memo.entries);
    free(s);
}

void scheduler_on_change(struct scheduler *s, void (*wake)(void *arg), void *arg)
{
    s->wake = wake;
    s->wake_arg = arg;
}

/* After a restart, preemptors get their holds back first, or a starving job's could take their place. */
static struct lane *most_urgent(struct scheduler *s)
{
    if (!s->preemptors_recovered) {
        ORDERED_EACH (&s->urgent, struct lane, in_line, lane) {
            if (lane->head->awaited_victims) {
                return lane;
            }
        }
        s->preemptors_recovered = true;
    }
    return ORDERED_FIRST(&s->urgent, struct lane, in_line);
}

/* Sets `idle` if there is nothing left to do. */
static struct decision *step(struct scheduler *s, bool *idle)
{
    step_begin(s);
    cycle_refresh_forest(s);
    if (!promises_settle(s, WORK_PER_CALL) || !wakeups_deliver(s, WORK_PER_CALL)) {
        return NULL;
    }
    step_begin(s);
    struct lane *urgent = most_urgent(s);
    if (!prepare_lane(s, urgent)) {
        return NULL;
    }
    if (urgent && urgent->inherited) {
        starving_recover(s, urgent);
        return NULL;
    }
    if (urgent) {
        return decide_lane(s, urgent, 0);
    }
    if (cycle_running(s)) {
        return cycle_step(s);
    }
    /* Telling goes on between cycles, so that steady admissions do not put it off for ever. */
    bool started = cycle_start(s);
    *idle = !started && !s->telling.root;
    return waits_step(s);
}

struct decision *scheduler_next(struct scheduler *s, int64_t wall_ms)
{
    /* The caller is asking already, and need not be woken by what asking sets off. */
    void (*wake)(void *arg) = s->wake;
    struct decision *decision = NULL;
    bool idle = false;
    s->wake = NULL;
    s->started = true;
    s->wall_ms = wall_ms;
    /* A caller takes decisions in a run, which must end early if they are dear. */
    bool rests = s->unrested_work >= WORK_BETWEEN_RESTS;
    for (s->work = 0; !rests && !decision && !idle && s->work < WORK_PER_CALL; s->work++) {
        decision = step(s, &idle);
    }
    s->unrested_work = decision ? s->unrested_work + s->work : 0;
    s->wake = wake;
    return decision || idle ? decision : decision_new(DECISION_BUSY);
}

int64_t scheduler_wake_wall_ms(const struct scheduler *s)
{
    const struct lane *first = ORDERED_FIRST(&s->timers, struct lane, in_timers);
    return first ? first->due_ms : 0;
}
