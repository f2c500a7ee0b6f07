/* Holds room for a job that has quota but has long lacked room, so that later jobs cannot take it bit by bit.
 * Each further period of waiting holds room for it once more, in case a job in its way never ends. */
#include "manager/scheduler/trial.h"

/* Workers on which holding is found useless before the rest are left for the next period. */
#define MAX_FAILURES 4
#define MAX_HOLDS 16

/* A worker holds room for one lane: the first in order. */
static bool may_hold_on(const struct trial *trial, const struct worker *worker)
{
    const struct lane *holder = worker->holder;
    return !holder || holder == trial->lane || job_goes_before(trial->lane->head, holder->head);
}

/* Other tenants' pods may never end, so only room that this manager's jobs will free is worth holding. */
static void lift_jobs(struct scheduler *s, const struct worker *worker, const struct group *except,
                      bool lifted)
{
    for (struct grant *grant = worker->grants; grant; grant = grant->next) {
        if (grant->holding && (!except || grant->holding->job->group != except)) {
            holding_lift_room(s, grant->holding, lifted);
        }
    }
}

static void lift_marked(const struct trial *trial, bool lifted)
{
    ARRAY_EACH (trial->queue->workers, worker) {
        if ((*worker)->mark == trial->only_marked) {
            lift_jobs(trial->s, *worker, trial->lane->group, lifted);
        }
    }
}

/* Holds room for the lane on the marked workers, up to this many times. Returns how many. */
static uint32_t hold_on_marked(struct trial *trial, uint32_t times)
{
    uint32_t done = 0;
    lift_marked(trial, true);
    for (struct plan plan = {0}; done < times; done++) {
        bool found = trial->lane->group ? members_plan(trial, &plan, true) : plan_lane(trial, NULL, &plan);
        ARRAY_EACH (plan.parts, part) {
            grant_set_charged(trial->s, part->grant, false);
            seating_move_nearest(trial->s, part->grant);
            claim_add(trial->s, trial->lane, CLAIM_STARVED, part->grant);
        }
        plan.parts.count = 0;
        plan_discard(trial, &plan);
        if (!found) {
            break;
        }
    }
    lift_marked(trial, false);
    return done;
}

struct prospect {
    struct worker *worker;
    wide room;
    uint32_t listed;
};

static int by_room(const void *left, const void *right)
{
    const struct prospect *a = left;
    const struct prospect *b = right;
    return a->room != b->room ? COMPARE(b->room, a->room) : COMPARE(a->listed, b->listed);
}

static bool could_ever_hold(const struct trial *trial, struct worker *worker)
{
    struct trial by_quota = *trial;
    by_quota.ignores_room = true;
    struct grant *grant = assign_flavors(&by_quota, trial->lane->head, NULL, REACH_FREE, NULL);
    if (grant) {
        /* Any flavor might be the one, so only sizes and the job's own selectors count here. */
        grant->charges.count = 0;
        grant_identify_filters(grant);
    }
    bool could = grant && seating_conceivable(trial->s, grant, worker);
    grant_free(trial->s, grant);
    return could;
}

static void hold_for_job(struct trial *trial, uint32_t times)
{
    const struct shape *shape = trial->lane->head->shape;
    ARRAY(struct prospect) prospects = {0};
    ARRAY_EACH (trial->queue->workers, worker) {
        int column = worker_column(*worker, shape->main_resource);
        if (may_hold_on(trial, *worker) && place_allowed(trial, shape, *worker) && (*worker)->grants) {
            ARRAY_ADD(prospects,
                      (struct prospect){*worker, column < 0 ? 0 : (*worker)->columns.at[column].room,
                                        prospects.count});
        }
    }
    ARRAY_SORT(prospects, by_room);
    uint32_t failures = 0;
    for (uint32_t i = 0; i < prospects.count && times && failures < MAX_FAILURES * trial->lane->holds; i++) {
        struct worker *worker = prospects.at[i].worker;
        worker->mark = trial->only_marked = next_serial(trial->s);
        uint32_t done = hold_on_marked(trial, times);
        times -= done;
        failures += !done && could_ever_hold(trial, worker);
    }
    free(prospects.at);
}

static void hold_for_group(struct trial *trial, uint32_t times)
{
    trial->only_marked = next_serial(trial->s);
    ARRAY_EACH (trial->queue->workers, worker) {
        (*worker)->mark = may_hold_on(trial, *worker) ? trial->only_marked : 0;
    }
    hold_on_marked(trial, times);
}

static void replan(struct trial *trial)
{
    struct scheduler *s = trial->s;
    struct lane *lane = trial->lane;
    claim_drop(s, lane, true);
    lane->holds++;
    claims_weigh_for(s, lane, 0, -1);
    if (lane->group) {
        hold_for_group(trial, LESSER(lane->holds, MAX_HOLDS));
    } else {
        hold_for_job(trial, LESSER(lane->holds, MAX_HOLDS));
    }
    /* Restoring weighs the lane's own claim, which was not there to be set aside. */
    ARRAY_EACH (lane->claim.grants, grant) {
        seating_weigh(s, *grant, -1);
    }
    claims_weigh_for(s, lane, 0, 1);
    ARRAY_EACH (lane->claim.grants, grant) {
        struct lane *displaced = (*grant)->worker->holder;
        if (displaced && displaced != lane) {
            claim_drop(s, displaced, true);
        }
        (*grant)->worker->holder = lane;
    }
}

static bool lacks_only_room(struct scheduler *s, struct lane *lane)
{
    const struct queue *queue = lane->source->queue;
    struct account why = {0};
    struct trial trial = trial_of(s, lane, &why);
    struct plan plan = {0};
    bool behind = queue->rules.strict && !lane->placing && queue_first_lane(queue);
    if (behind || !queue->dispatches || !decide_may_try(&trial) ||
        (lane->group && members_lacking(lane, 0) <= 0)) {
        return false;
    }
    claims_weigh_for(s, lane, 0, -1);
    bool fits = plan_lane(&trial, NULL, &plan);
    plan_discard(&trial, &plan);
    claims_weigh_for(s, lane, 0, 1);
    return !fits && why.lacks_room;
}

/* Since when it has lacked room is stored nowhere. Taking that for its whole wait may hold room early, but
 * never gives away what was held. */
void starving_recover(struct scheduler *s, struct lane *lane)
{
    if (lacks_only_room(s, lane)) {
        lane->short_since_ms = LESSER(GREATER(lane->head->queued_ms, 1), s->wall_ms);
        int64_t periods = (s->wall_ms - lane->short_since_ms) / s->starvation_ms;
        lane->next_hold_ms = lane->short_since_ms + (periods + 1) * s->starvation_ms;
        if (periods) {
            struct trial quiet = trial_of(s, lane, NULL);
            lane->holds = (uint32_t)LESSER(periods, MAX_HOLDS) - 1;
            replan(&quiet);
        }
    }
    lane->inherited = false;
    lane_wake(s, lane);
}

void starving_review(struct trial *trial, bool lacks_room)
{
    struct scheduler *s = trial->s;
    struct lane *lane = trial->lane;
    if (!lacks_room || s->starvation_ms <= 0) {
        if (lane->claim.kind == CLAIM_STARVED) {
            claim_drop(s, lane, true);
            lane->next_hold_ms = s->wall_ms + 1;
            lane->holds--;
        }
        return;
    }
    if (!lane->short_since_ms) {
        lane->short_since_ms = GREATER(s->wall_ms, 1);
        lane->next_hold_ms = s->wall_ms + s->starvation_ms;
    }
    if (s->wall_ms >= lane->next_hold_ms) {
        struct trial quiet = trial_of(s, lane, NULL);
        replan(&quiet);
        lane->next_hold_ms = s->wall_ms + s->starvation_ms;
    }
    lane_wake_at(s, lane, lane->next_hold_ms);
}
