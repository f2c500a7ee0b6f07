/* When a job that has long lacked quota or room gets a hold, and when that is planned anew. */
#include "manager/scheduler/plan/hold_plan.h"

/* Between periods, planning takes at most a fiftieth of the time. */
#define WORK_PER_MS_OF_REST 2000

/* One more for each doubling of the periods that it has been held for. */
static uint32_t placements_to_hold(const struct lane *lane)
{
    return 32 - (uint32_t)__builtin_clz(GREATER(lane->times_held, 1));
}

static void replan(struct scheduler *s, struct lane *lane, int level, bool lacks_room, bool stays)
{
    uint64_t began = s->work;
    hold_plan(s, lane,
              (struct hold_wish){level, !lacks_room, lacks_room ? placements_to_hold(lane) : 1, stays});
    if (lane->hold.kind == HOLD_STARVED) {
        lane->hold.review_ms = s->wall_ms + (int64_t)((s->work - began) / WORK_PER_MS_OF_REST);
        lane->awaits |= EVENT_QUOTA | EVENT_ROOM | EVENT_FLEET;
    }
}

/* While quota is short, only the first job of a queue gets a hold. The others would wait for it anyway. */
static bool is_starving(const struct scheduler *s, const struct lane *lane, const struct explanation *why)
{
    if (s->starvation_ms <= 0 || why->lacks_room || !why->lacks_quota) {
        return s->starvation_ms > 0 && why->lacks_room;
    }
    ARRAY_EACH (s->holders, other) {
        if ((*other)->hold.kind == HOLD_STARVED && (*other)->local_queue->queue == lane->local_queue->queue &&
            job_waits_ahead((*other)->head, lane->head)) {
            return false;
        }
    }
    return true;
}

static bool would_starve(struct scheduler *s, struct lane *lane, int *level, struct explanation *why)
{
    const struct queue *queue = lane->local_queue->queue;
    struct trial trial = trial_of(s, lane, why);
    struct plan plan = {0};
    bool behind = queue->rules.strict && !lane->placing && queue_first_lane(queue);
    if (behind || !decide_may_try(&trial) || (lane->group && members_lacking(lane, 0) <= 0)) {
        return false;
    }
    *level = queue->branch.parent && !lane->placing ? assign_estimate(s, lane, NULL, NULL) : 0;
    holds_set_aside(s, lane, *level, true);
    bool fits = plan_lane(&trial, NULL, &plan);
    plan_discard(&trial, &plan);
    holds_restore(s, lane, *level);
    return !fits && is_starving(s, lane, why);
}

/* Since when it has starved is stored nowhere. Taking that for its whole wait may hold early, but never gives
 * away what was held. */
void starving_recover(struct scheduler *s, struct lane *lane)
{
    struct explanation why = {0};
    int level = 0;
    if (would_starve(s, lane, &level, &why)) {
        lane->short_since_ms = LESSER(GREATER(lane->head->queued_ms, 1), s->wall_ms);
        int64_t periods = (s->wall_ms - lane->short_since_ms) / s->starvation_ms;
        lane->next_hold_ms = lane->short_since_ms + (periods + 1) * s->starvation_ms;
        if (periods) {
            lane->times_held = (uint32_t)LESSER(periods, INT32_MAX);
            replan(s, lane, level, why.lacks_room, false);
        }
    }
    lane->inherited = false;
    lane_wake(s, lane);
}

/* Whether a node or worker that it holds is no longer of use. */
static bool is_broken(struct scheduler *s, const struct lane *lane)
{
    uint32_t seats = 0;
    ARRAY_EACH (lane->hold.assignments, each) {
        const struct assignment *assignment = *each;
        if (assignment->placed &&
            match_worker(s, assignment->shape, assignment->worker) > WORKER_DISFAVOURED) {
            return true;
        }
        seats += assignment->seats.count;
    }
    return seats != lane->hold.seats;
}

/* Whether one of its largest pods fits on a node that has come free beside the held ones. */
static bool could_gather_more(struct scheduler *s, const struct lane *lane)
{
    for (uint32_t i = 0; lane->hold.forecast.room.jobs.count && i < lane->hold.needed; i++) {
        const struct assignment *assignment = lane->hold.assignments.at[i];
        const struct shape *shape = assignment->shape;
        /* Trials make room look new, so the worker must really have changed. */
        bool changed =
            assignment->placed && assignment->worker->jobs_revision > lane->hold.planned_generation;
        for (uint32_t set = 0; changed && set < shape->set_count; set++) {
            if (shape->sets[set].main.resource == shape->main_resource &&
                seating_any_new(s, shape, set, assignment->worker, lane->hold.planned_generation)) {
                return true;
            }
        }
    }
    return false;
}

static void review_hold(struct scheduler *s, struct lane *lane, int level, bool lacks_room)
{
    lane->awaits |= EVENT_QUOTA | EVENT_ROOM | EVENT_FLEET;
    bool broken = is_broken(s, lane);
    if (!broken && !could_gather_more(s, lane)) {
        lane->hold.planned_generation = s->serial;
        return;
    }
    if (s->wall_ms < lane->hold.review_ms) {
        lane_wake_at(s, lane, lane->hold.review_ms);
    } else {
        replan(s, lane, level, lacks_room, !broken);
    }
}

void starving_review(struct scheduler *s, struct lane *lane, int level, const struct explanation *why)
{
    if (why && (why->lacks_room || why->lacks_quota) && s->starvation_ms > 0 && !lane->short_since_ms) {
        lane->short_since_ms = GREATER(s->wall_ms, 1);
        lane->next_hold_ms = s->wall_ms + s->starvation_ms;
    }
    if (!why || !is_starving(s, lane, why)) {
        if (lane->hold.kind == HOLD_STARVED) {
            hold_drop(s, lane, true);
            lane->next_hold_ms = s->wall_ms + 1;
            lane->times_held--;
        }
        return;
    }
    if (s->wall_ms >= lane->next_hold_ms) {
        lane->times_held++;
        replan(s, lane, level, why->lacks_room, false);
        lane->next_hold_ms = s->wall_ms + s->starvation_ms;
    } else if (lane->hold.kind == HOLD_STARVED) {
        review_hold(s, lane, level, why->lacks_room);
    }
    lane_wake_at(s, lane, lane->next_hold_ms);
}
