#include "manager/scheduler/state.h"

int64_t reservation_ends_by_ms(const struct scheduler *s, const struct reservation *reservation)
{
    if (reservation->unstoppable) {
        return 0;
    }
    return reservation->evicted ? s->wall_ms : reservation->ends_by_ms;
}

static int64_t rank_by_end(const struct reservation *reservation)
{
    return reservation->evicted                                   ? 0
           : reservation->ends_by_ms && !reservation->unstoppable ? reservation->ends_by_ms
                                                                  : INT64_MAX;
}

/* Of those without a limit, the youngest are the likeliest to end soon. */
static int by_end(const void *left, const void *right)
{
    const struct reservation *a = *(struct reservation *const *)left;
    const struct reservation *b = *(struct reservation *const *)right;
    int order = COMPARE(rank_by_end(a), rank_by_end(b));
    order = order ? order : COMPARE(b->reserved_ms, a->reserved_ms);
    return order ? order : job_compare_ids(a->job, b->job);
}

static void await(const struct scheduler *s, struct awaited *awaited, struct reservation *reservation)
{
    int64_t ends_by_ms = reservation_ends_by_ms(s, reservation);
    ARRAY_ADD(awaited->jobs, reservation);
    awaited->end_by_ms = GREATER(awaited->end_by_ms, ends_by_ms);
    awaited->doubt = ends_by_ms ? awaited->doubt : GREATER(awaited->doubt, DOUBT_NO_LIMIT);
}

/* Returns whether it must be worked out anew. */
static bool outdate(struct awaited *awaited, uint64_t revision)
{
    if (awaited->revision == revision) {
        return false;
    }
    *awaited = (struct awaited){.jobs = {awaited->jobs.at, 0, awaited->jobs.capacity}, .revision = revision};
    return true;
}

/* What the held pods lack on one worker's nodes, by the node's `slot` and by column. */
struct shortfall {
    struct scheduler *s;
    struct worker_model *worker;
    uint64_t mark;
    ARRAY(int64_t) amounts;
};

static int64_t *shortfall_on(struct shortfall *shortfall, struct node *node)
{
    if (node->mark != shortfall->mark) {
        node->mark = shortfall->mark;
        node->slot = shortfall->amounts.count;
        for (uint32_t i = 0; i < shortfall->worker->columns.count; i++) {
            ARRAY_ADD(shortfall->amounts, node->levels[i].promised - node->levels[i].free);
        }
    }
    return shortfall->amounts.at + node->slot;
}

/* Adds what the seats take, or with -1 takes it off the held nodes. Returns whether any of that was lacking.
 */
static bool weigh_seats(struct shortfall *shortfall, const struct shape *shape, const struct seats *seats,
                        int sign)
{
    bool lacked = false;
    ARRAY_EACH (*seats, seat) {
        struct pod_need pod_need;
        if (sign < 0 && seat->node->mark != shortfall->mark) {
            continue;
        }
        int64_t *lacking = shortfall_on(shortfall, seat->node);
        pod_need_of(shortfall->s, shape, seat->set, shortfall->worker, &pod_need);
        for (uint32_t i = 0; i < pod_need.count; i++) {
            lacked |= lacking[pod_need.columns[i]] > 0;
            lacking[pod_need.columns[i]] += pod_need.amounts[i] * seat->pods * sign;
        }
    }
    return lacked;
}

static bool weigh_job(struct shortfall *shortfall, const struct reservation *reservation, int sign)
{
    const struct assignment *assignment = reservation->assignment;
    bool lacked = weigh_seats(shortfall, assignment->shape, &assignment->seats, sign);
    return weigh_seats(shortfall, assignment->shape, &reservation->bound_pods, sign) || lacked;
}

static bool has_marked_seat(const struct seats *seats, uint64_t mark)
{
    ARRAY_EACH (*seats, seat) {
        if (seat->node->mark == mark) {
            return true;
        }
    }
    return false;
}

static void await_on_worker(struct scheduler *s, struct hold *hold, struct worker_model *worker)
{
    struct shortfall shortfall = {s, worker, next_serial(s)};
    struct reservations there = {0};
    for (uint32_t i = 0; i < hold->needed; i++) {
        const struct assignment *held = hold->assignments.at[i];
        if (held->worker == worker) {
            weigh_seats(&shortfall, held->shape, &held->seats, 1);
        }
    }
    promises_locate(s, worker);
    for (const struct assignment *other = worker->assignments; other; other = other->next, s->work += 2) {
        if (other->reservation && (has_marked_seat(&other->seats, shortfall.mark) ||
                                   has_marked_seat(&other->reservation->bound_pods, shortfall.mark))) {
            ARRAY_ADD(there, other->reservation);
        }
    }
    ARRAY_SORT(there, by_end);
    ARRAY_EACH (there, reservation) {
        if (weigh_job(&shortfall, *reservation, -1)) {
            await(s, &hold->forecast.room, *reservation);
        }
    }
    ARRAY_EACH (shortfall.amounts, amount) {
        hold->forecast.room.doubt = *amount > 0 ? DOUBT_OTHER_PODS : hold->forecast.room.doubt;
    }
    free(there.at);
    free(shortfall.amounts.at);
}

/* A job that only wants a worker has its quota. */
static void tally_demand(const struct lane *holder, struct tally *demand)
{
    for (uint32_t i = 0; !holder->placing && i < holder->hold.needed; i++) {
        assignment_tally(holder->hold.assignments.at[i], demand, 1);
    }
}

void forecast_charge(struct scheduler *s, const struct lane *holder, int sign)
{
    struct tally demand = {0};
    tally_demand(holder, &demand);
    queue_charge_listed(s, holder->local_queue->queue, &demand, sign);
    tally_clear(&demand);
}

static bool is_beyond_quota(const struct lane *lane)
{
    const struct queue *queue = lane->local_queue->queue;
    struct tally growth = {0};
    bool beyond = false;
    tally_demand(lane, &growth);
    ARRAY_EACH (lane->hold.forecast.room.jobs, reservation) {
        if ((*reservation)->assignment->queue == queue) {
            assignment_tally((*reservation)->assignment, &growth, -1);
        }
    }
    ARRAY_EACH (growth, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        beyond |= entry->amount > 0 && (!cell || cell->used + entry->amount > cell->quota);
    }
    tally_clear(&growth);
    return beyond;
}

void forecast_room(struct scheduler *s, struct lane *lane)
{
    struct hold *hold = &lane->hold;
    uint64_t revision = 1;
    for (uint32_t i = 0; i < hold->needed; i++) {
        const struct worker_model *worker = hold->assignments.at[i]->worker;
        revision = GREATER(revision, worker ? worker->jobs_revision : 0);
    }
    if (outdate(&hold->forecast.room, revision)) {
        uint64_t seen = next_serial(s);
        for (uint32_t i = 0; i < hold->needed; i++) {
            struct worker_model *worker = hold->assignments.at[i]->worker;
            if (worker && worker->mark != seen) {
                worker->mark = seen;
                await_on_worker(s, hold, worker);
            }
        }
        hold->forecast.room.doubt = hold->quota_only ? DOUBT_NO_ROOM_HELD : hold->forecast.room.doubt;
    }
    revision = GREATER(revision, GREATER(lane->local_queue->queue->revision, s->forest_revision));
    if (hold->forecast.beyond_revision != revision) {
        bool beyond = is_beyond_quota(lane);
        /* It binds other lanes now. */
        if (hold->forecast.beyond_revision && beyond != hold->forecast.beyond_quota) {
            s->wakeups.everywhere |= EVENT_FLEET;
            wakeups_quota_freed(s, lane->local_queue->queue);
        }
        hold->forecast.beyond_quota = beyond;
        hold->forecast.beyond_revision = revision;
    }
}

static void add_queue_jobs(struct scheduler *s, const struct queue *queue, struct reservations *jobs)
{
    ORDERED_EACH (&queue->reservations, struct reservation, in_queue, reservation) {
        ARRAY_ADD(*jobs, reservation);
        s->work += 5;
    }
}

static void add_borrowers(struct scheduler *s, const struct queue *own, const struct branch *branch,
                          struct reservations *jobs)
{
    if (branch->queue && (branch->queue == own || branch_borrows(branch, NULL))) {
        add_queue_jobs(s, branch->queue, jobs);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling, s->work++) {
        add_borrowers(s, own, child, jobs);
    }
}

void forecast_add_outlasted(struct scheduler *s, const struct queue *queue, struct reservations *jobs)
{
    add_borrowers(s, queue, queue->branch.root, jobs);
    ORDERED_EACH (&s->leaving, struct reservation, in_leaving, reservation) {
        if (reservation->assignment->queue->branch.root == queue->branch.root) {
            ARRAY_ADD(*jobs, reservation);
        }
    }
}

bool forecast_outlasts(const struct queue *queue, const struct reservation *reservation)
{
    const struct queue *other = reservation->assignment->queue;
    return other == queue || reservation->evicted || branch_borrows(&other->branch, NULL);
}

/* How much of the demand is not available, summed over resources: only its changes mean anything. */
static wide quota_lacking(const struct queue *queue, const struct tally *demand)
{
    wide lacking = 0;
    ARRAY_EACH (*demand, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        lacking += GREATER(entry->amount - (cell ? cell_headroom(cell) : 0), 0);
    }
    return lacking;
}

/* The holds that come first take their quota first. */
static void charge_earlier_holds(struct scheduler *s, const struct lane *lane, int sign)
{
    ARRAY_EACH (s->holders, other) {
        if ((*other)->hold.kind == HOLD_STARVED && job_waits_ahead((*other)->head, lane->head) &&
            (*other)->local_queue->queue->branch.root == lane->local_queue->queue->branch.root) {
            forecast_charge(s, *other, sign);
        }
    }
}

static void await_quota(struct scheduler *s, struct lane *lane, const struct tally *demand)
{
    const struct queue *queue = lane->local_queue->queue;
    struct awaited *awaited = &lane->hold.forecast.quota;
    struct reservations jobs = {0};
    wide lacking = quota_lacking(queue, demand);
    if (lacking) {
        forecast_add_outlasted(s, queue, &jobs);
    }
    ARRAY_SORT(jobs, by_end);
    s->work += 20 * (uint64_t)jobs.count;
    for (uint32_t i = 0; i < jobs.count && lacking; i++) {
        if (!forecast_outlasts(queue, jobs.at[i])) {
            continue;
        }
        reservation_lift_quota(s, jobs.at[i], true);
        wide left = quota_lacking(queue, demand);
        if (left < lacking) {
            await(s, awaited, jobs.at[i]);
        } else {
            reservation_lift_quota(s, jobs.at[i], false);
        }
        lacking = left;
    }
    ARRAY_EACH (awaited->jobs, reservation) {
        reservation_lift_quota(s, *reservation, false);
    }
    awaited->doubt = lacking ? DOUBT_OTHER_QUOTA : awaited->doubt;
    free(jobs.at);
}

void forecast_all(struct scheduler *s, struct lane *lane)
{
    forecast_room(s, lane);
    if (outdate(&lane->hold.forecast.quota,
                GREATER(lane->local_queue->queue->branch.root->revision, s->forest_revision))) {
        struct tally demand = {0};
        tally_demand(lane, &demand);
        charge_earlier_holds(s, lane, 1);
        await_quota(s, lane, &demand);
        charge_earlier_holds(s, lane, -1);
        tally_clear(&demand);
    }
}

void forecast_clear(struct forecast *forecast)
{
    free(forecast->room.jobs.at);
    free(forecast->quota.jobs.at);
}
