/* Quota and room that are kept for a waiting job, and whom they are kept from. */
#include "manager/scheduler/state.h"

/* While nobody knows when a starving job can start, jobs this short may use its hold. That is the most they
 * can delay it, since its start is known once only they are in its way. */
#define SHORT_JOB_MS 600000

void lanes_remove_from(struct lane **lanes, uint32_t *count, const struct lane *lane)
{
    for (uint32_t i = 0; i < *count; i++) {
        if (lanes[i] == lane) {
            lanes[i] = lanes[--*count];
            return;
        }
    }
}

void hold_drop(struct scheduler *s, struct lane *lane, bool wake)
{
    if (lane->hold.kind == HOLD_NONE) {
        return;
    }
    ARRAY_EACH (lane->hold.assignments, assignment) {
        struct worker_model *worker = (*assignment)->placed ? (*assignment)->worker : NULL;
        if (worker && worker->holder == lane) {
            worker->holder = NULL;
        }
        if (wake && worker) {
            worker_unsettle(s, worker, true);
        }
        if (wake && ((*assignment)->charged || lane->hold.kind == HOLD_STARVED)) {
            wakeups_quota_freed(s, (*assignment)->queue);
        }
        assignment_free(s, *assignment);
    }
    lane->local_queue->queue->branch.root->revision = next_serial(s);
    forecast_clear(&lane->hold.forecast);
    free(lane->hold.assignments.at);
    lane->hold = (struct hold){0};
    lanes_remove_from(s->holders.at, &s->holders.count, lane);
}

void hold_add(struct scheduler *s, struct lane *lane, enum hold_kind kind, struct assignment *assignment)
{
    if (lane->hold.kind == HOLD_NONE) {
        ARRAY_ADD(s->holders, lane);
    }
    lane->hold.kind = kind;
    lane->local_queue->queue->branch.root->revision = next_serial(s);
    ARRAY_ADD(lane->hold.assignments, assignment);
    seating_weigh(s, assignment, -1);
    assignment->held = true;
    seating_weigh(s, assignment, 1);
}

static void weigh_quota(struct scheduler *s, const struct lane *holder, int sign)
{
    for (uint32_t i = 0;
         holder->hold.quota_set_aside && !holder->placing && i < holder->hold.assignments.count; i++) {
        assignment_set_charged(s, holder->hold.assignments.at[i], sign > 0);
    }
}

/* On one worker, or with NULL on all. Returns how many assignments that changed. */
static uint32_t set_room_aside(struct scheduler *s, const struct lane *holder,
                               const struct worker_model *worker, bool aside)
{
    uint32_t changed = 0;
    for (uint32_t i = 0; holder->hold.room_set_aside && i < holder->hold.assignments.count; i++) {
        struct assignment *assignment = holder->hold.assignments.at[i];
        if (assignment->set_aside != aside && (!worker || assignment->worker == worker)) {
            assignment->set_aside = aside;
            seating_weigh(s, assignment, aside ? -1 : 1);
            changed++;
        }
    }
    return changed;
}

/* What is held there for a preemptor is room to some lanes, and not to others. */
static bool is_held_for_preemptor(const struct scheduler *s, const struct worker_model *worker)
{
    ARRAY_EACH (s->holders, holder) {
        const struct hold *hold = &(*holder)->hold;
        for (uint32_t i = 0; hold->kind == HOLD_FREED && i < hold->assignments.count; i++) {
            if (hold->assignments.at[i]->worker == worker) {
                return true;
            }
        }
    }
    return false;
}

/* The memo has the workers that lack room for the proposal even with what is held there. */
static void yield_if_useful(struct scheduler *s, struct worker_model *worker, struct assignment *proposal,
                            uint64_t question)
{
    uint64_t revision = GREATER(worker->jobs_revision, worker->generation);
    union memo_answer useless;
    if (!memo_recall(&s->memo, question, worker->number, revision, &useless) &&
        set_room_aside(s, worker->holder, worker, true) && seating_ruled_out(s, proposal, worker) &&
        !is_held_for_preemptor(s, worker)) {
        memo_keep(&s->memo, question, worker->number, revision, (union memo_answer){true});
    }
}

void holds_yield_room(struct scheduler *s, const struct queue *queue, struct assignment *proposal)
{
    if (!s->holders.count) {
        return;
    }
    uint64_t question = proposal ? hash_mix('y', assignment_question(proposal)) : 0;
    ARRAY_EACH (queue->workers, worker) {
        const struct lane *holder = (*worker)->holder;
        if (holder && holder->hold.room_set_aside && proposal) {
            yield_if_useful(s, *worker, proposal, question);
        } else if (holder) {
            set_room_aside(s, holder, *worker, true);
        }
        s->work++;
    }
}

static bool reserve_binds(const struct lane *other, const struct lane *lane, int level)
{
    const struct queue *queue = lane->local_queue->queue;
    if (other->local_queue->queue == queue || other->local_queue->queue->branch.root != queue->branch.root) {
        return false;
    }
    return other->quota_hold_level != level ? other->quota_hold_level < level
                                            : job_goes_before(other->head, lane->head);
}

static void weigh_reserves(struct scheduler *s, const struct lane *lane, int level, int sign)
{
    ARRAY_EACH (s->quota_holders, other) {
        if (lane->hold.kind != HOLD_FREED && reserve_binds(*other, lane, level)) {
            queue_charge_listed(s, (*other)->local_queue->queue, &(*other)->quota_hold, sign);
        }
        s->work++;
    }
}

void quota_holds_outdate(struct scheduler *s, struct queue *queue)
{
    ARRAY_EACH (s->quota_holders, lane) {
        if ((*lane)->local_queue->queue->branch.root == queue->branch.root) {
            wakeups_quota_freed(s, queue);
        }
    }
}

/* A hold that awaits its victims' minimum run time may last long. It binds only those who would be its next
 * victims. */
static bool may_be_protected_from(const struct lane *holder, const struct lane *lane, int level)
{
    const struct queue *theirs = holder->local_queue->queue;
    const struct queue *own = lane->local_queue->queue;
    return own == theirs ||
           (level > 0 && own->branch.root == theirs->branch.root && theirs->rules.reclaim != PREEMPT_NEVER);
}

bool hold_outranks(const struct lane *holder, const struct lane *lane, bool borrows)
{
    if (holder->local_queue->queue != lane->local_queue->queue &&
        holder->hold.forecast.beyond_quota != borrows) {
        return borrows;
    }
    return holder != lane && job_waits_ahead(holder->head, lane->head);
}

/* A group lasts as long as its longest member. 0 if there is no limit. */
static int64_t lane_time_limit_ms(const struct lane *lane)
{
    int64_t longest_ms = lane->head->time_limit_ms;
    for (const struct job *job = lane->head; lane->group && job && longest_ms;
         job = ORDERED_NEXT(job, struct job, in_lane)) {
        longest_ms = job->time_limit_ms ? GREATER(longest_ms, job->time_limit_ms) : 0;
    }
    return longest_ms;
}

static bool share_a_tree(const struct queue *a, const struct queue *b)
{
    return a->branch.root == b->branch.root;
}

/* A job that has quota gives it back only once it has run, so the two would wait for each other. */
static bool may_await_quota_of(struct scheduler *s, struct lane *holder, const struct lane *lane)
{
    if (!lane->placing || !share_a_tree(holder->local_queue->queue, lane->local_queue->queue)) {
        return false;
    }
    forecast_all(s, holder);
    return holder->hold.forecast.quota.jobs.count || holder->hold.forecast.quota.doubt;
}

bool hold_lets_backfill(struct scheduler *s, struct lane *holder, const struct lane *lane)
{
    int64_t limit_ms = lane_time_limit_ms(lane);
    if (may_await_quota_of(s, holder, lane)) {
        return true;
    }
    /* No limit covers the time that other admission checks take. */
    const struct queue *queue = lane->local_queue->queue;
    if (!limit_ms || ((queue->places_later || queue->provisioned_flavors) && !lane->placing)) {
        return false;
    }
    forecast_all(s, holder);
    return forecast_is_in_time(&holder->hold.forecast, s->wall_ms + limit_ms) ||
           (forecast_doubt(&holder->hold.forecast) == DOUBT_NO_LIMIT && limit_ms <= SHORT_JOB_MS);
}

void holds_note_job(struct scheduler *s, const struct reservation *reservation)
{
    const struct assignment *assignment = reservation->assignment;
    if (assignment->placed && assignment->worker->holder) {
        worker_unsettle(s, assignment->worker, true);
    }
    ARRAY_EACH (s->holders, holder) {
        if ((*holder)->hold.kind == HOLD_STARVED &&
            share_a_tree((*holder)->local_queue->queue, assignment->queue)) {
            wakeups_quota_freed(s, assignment->queue);
        }
    }
}

static void judge_freed(struct lane *holder, const struct lane *lane, int level)
{
    bool later = holder == lane || job_goes_before(lane->head, holder->head);
    bool yields = holder->victims_due_ms && (later || !may_be_protected_from(holder, lane, level));
    /* Until its victims have gone, a hold's quota counts twice. Preemptors take it in turn as it comes. */
    holder->hold.quota_set_aside = yields || (lane->hold.kind == HOLD_FREED && later);
    holder->hold.room_set_aside = yields || holder == lane;
}

static void judge_starved(struct scheduler *s, struct lane *holder, const struct lane *lane, int level,
                          bool may_backfill)
{
    const struct queue *theirs = holder->local_queue->queue;
    const struct queue *own = lane->local_queue->queue;
    /* Within its own quota, a queue takes none that another could wait for. */
    bool competes =
        lane->hold.kind != HOLD_FREED && (own == theirs || (level > 0 && share_a_tree(own, theirs)));
    if (!competes && !holder->hold.seats) {
        return;
    }
    forecast_room(s, holder);
    bool binds =
        hold_outranks(holder, lane, level > 0) && !(may_backfill && hold_lets_backfill(s, holder, lane));
    holder->hold.room_set_aside = !binds;
    holder->hold.withholds = binds && competes;
}

/* As it will be when the holders start: the jobs on their nodes have ended, and they have their quota. */
static void look_ahead(struct scheduler *s, int sign)
{
    ARRAY_EACH (s->holders, holder) {
        if ((*holder)->hold.withholds) {
            forecast_charge(s, *holder, sign);
            ARRAY_EACH ((*holder)->hold.forecast.room.jobs, reservation) {
                reservation_lift_quota(s, *reservation, sign > 0);
            }
        }
    }
}

/* The queue may use only what is available both now and then. */
static void withhold_quota(struct scheduler *s, struct queue *queue)
{
    ARRAY_EACH (queue->branch.cells, cell) {
        cell->withheld = cell_headroom(cell);
    }
    look_ahead(s, 1);
    ARRAY_EACH (queue->branch.cells, cell) {
        wide lost = cell->withheld - cell_headroom(cell);
        cell->withheld = GREATER(lost, 0);
    }
    look_ahead(s, -1);
}

void holds_set_aside(struct scheduler *s, struct lane *lane, int level, bool may_backfill)
{
    bool withholds = false;
    ARRAY_EACH (s->holders, holder) {
        if ((*holder)->hold.kind == HOLD_FREED) {
            judge_freed(*holder, lane, level);
        } else {
            judge_starved(s, *holder, lane, level, may_backfill);
        }
        withholds |= (*holder)->hold.withholds;
        s->work += 2;
    }
    ARRAY_EACH (s->holders, holder) {
        weigh_quota(s, *holder, -1);
        /* Groups and the planning of holds try too many things for it to pay to put this off. */
        if ((*holder)->hold.kind == HOLD_FREED || lane->group || !may_backfill) {
            set_room_aside(s, *holder, NULL, true);
        }
    }
    weigh_reserves(s, lane, level, 1);
    if (withholds) {
        withhold_quota(s, lane->local_queue->queue);
    }
}

void holds_restore(struct scheduler *s, struct lane *lane, int level)
{
    bool withheld = false;
    ARRAY_EACH (s->holders, holder) {
        struct hold *hold = &(*holder)->hold;
        weigh_quota(s, *holder, 1);
        set_room_aside(s, *holder, NULL, false);
        withheld |= hold->withholds;
        hold->quota_set_aside = hold->room_set_aside = hold->withholds = false;
    }
    weigh_reserves(s, lane, level, -1);
    for (uint32_t i = 0; withheld && i < lane->local_queue->queue->branch.cells.count; i++) {
        lane->local_queue->queue->branch.cells.at[i].withheld = 0;
    }
}
