/* Holds room for a job that has quota but has long lacked room, so that later jobs cannot take it bit by bit.
 * Each further period of waiting holds room for it once more, in case a job in its way never ends. */
#include "manager/scheduler/trial.h"

/* Workers on which a hold is found useless before the rest are left for the next period. */
#define MAX_FAILURES 4
#define MAX_HOLDS 16

/* A worker holds room for one lane: the first in order. */
static bool may_hold_on(const struct trial *trial, const struct worker_model *worker)
{
    const struct lane *holder = worker->holder;
    return !holder || holder == trial->lane || job_goes_before(trial->lane->head, holder->head);
}

/* Other tenants' pods may never end, so only room that this manager's jobs will free is worth holding. */
static void lift_jobs(struct scheduler *s, const struct worker_model *worker, const struct group *except,
                      bool lifted)
{
    for (struct assignment *assignment = worker->assignments; assignment; assignment = assignment->next) {
        if (assignment->reservation && (!except || assignment->reservation->job->group != except)) {
            reservation_lift_room(s, assignment->reservation, lifted);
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
            /* In a queue without workers, a member without a topology needs no room. */
            if (!part->assignment->placed) {
                assignment_free(trial->s, part->assignment);
                continue;
            }
            assignment_set_charged(trial->s, part->assignment, false);
            seating_move_nearest(trial->s, part->assignment);
            hold_add(trial->s, trial->lane, HOLD_STARVED, part->assignment);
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
    struct worker_model *worker;
    wide room;
    uint32_t listed;
};

static int by_room(const void *left, const void *right)
{
    const struct prospect *a = left;
    const struct prospect *b = right;
    return a->room != b->room ? COMPARE(b->room, a->room) : COMPARE(a->listed, b->listed);
}

static bool could_ever_hold(const struct trial *trial, struct worker_model *worker)
{
    struct trial by_quota = *trial;
    by_quota.ignores_room = true;
    struct assignment *assignment = assign_flavors(&by_quota, trial->lane->head, NULL, REACH_FREE, NULL);
    if (assignment) {
        /* Any flavor might be the one, so only sizes and the job's own selectors count here. */
        assignment->charges.count = 0;
        assignment_identify_filters(assignment);
    }
    bool could = assignment && seating_conceivable(trial->s, assignment, worker);
    assignment_free(trial->s, assignment);
    return could;
}

static void hold_for_job(struct trial *trial, uint32_t times)
{
    const struct shape *shape = trial->lane->head->shape;
    ARRAY(struct prospect) prospects = {0};
    ARRAY_EACH (trial->queue->workers, worker) {
        int column = worker_column(*worker, shape->main_resource);
        if (may_hold_on(trial, *worker) && place_allowed(trial, shape, *worker) && (*worker)->assignments) {
            ARRAY_ADD(prospects,
                      (struct prospect){*worker, column < 0 ? 0 : (*worker)->columns.at[column].room,
                                        prospects.count});
        }
    }
    ARRAY_SORT(prospects, by_room);
    uint32_t failures = 0;
    for (uint32_t i = 0; i < prospects.count && times && failures < MAX_FAILURES * trial->lane->times_held;
         i++) {
        struct worker_model *worker = prospects.at[i].worker;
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
    hold_drop(s, lane, true);
    lane->times_held++;
    holds_weigh_for(s, lane, 0, -1);
    if (lane->group) {
        hold_for_group(trial, LESSER(lane->times_held, MAX_HOLDS));
    } else {
        hold_for_job(trial, LESSER(lane->times_held, MAX_HOLDS));
    }
    /* Restoring weighs the lane's own hold, which was not there to be set aside. */
    ARRAY_EACH (lane->hold.assignments, assignment) {
        seating_weigh(s, *assignment, -1);
    }
    holds_weigh_for(s, lane, 0, 1);
    ARRAY_EACH (lane->hold.assignments, assignment) {
        struct lane *displaced = (*assignment)->worker->holder;
        if (displaced && displaced != lane) {
            hold_drop(s, displaced, true);
        }
        (*assignment)->worker->holder = lane;
    }
}

static bool lacks_only_room(struct scheduler *s, struct lane *lane)
{
    const struct queue *queue = lane->local_queue->queue;
    struct explanation why = {0};
    struct trial trial = trial_of(s, lane, &why);
    struct plan plan = {0};
    bool behind = queue->rules.strict && !lane->placing && queue_first_lane(queue);
    if (behind || !queue->dispatches || !decide_may_try(&trial) ||
        (lane->group && members_lacking(lane, 0) <= 0)) {
        return false;
    }
    holds_weigh_for(s, lane, 0, -1);
    bool fits = plan_lane(&trial, NULL, &plan);
    plan_discard(&trial, &plan);
    holds_weigh_for(s, lane, 0, 1);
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
            lane->times_held = (uint32_t)LESSER(periods, MAX_HOLDS) - 1;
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
        if (lane->hold.kind == HOLD_STARVED) {
            hold_drop(s, lane, true);
            lane->next_hold_ms = s->wall_ms + 1;
            lane->times_held--;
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
