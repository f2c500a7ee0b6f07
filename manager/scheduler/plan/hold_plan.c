/* Running jobs are lifted in the order in which they are expected to end, until the job fits. So whatever
 * decides a placement, such as topology, decides a hold too. */
#include "manager/scheduler/plan/hold_plan.h"

#include "manager/scheduler/fit/best_fit.h"

#define HOUR_MS 3600000.0
/* A guess ranks after any time limit that ends within this. */
#define GUESS_PENALTY_MS (24 * HOUR_MS)
/* Workers that could do are compared up to this many; as many more may turn out useless, for each placement.
 */
#define MAX_OFFERS 8
/* A group is planned among workers with about this many jobs, and among more only if those will not do. */
#define GROUP_LEAVERS 4000

/* A running job, and in how many milliseconds its nodes are expected to be rid of it and of those before it.
 */
struct leaver {
    struct reservation *reservation;
    double wait_ms;
};

/* The jobs of the workers that a hold may use, in the order in which they leave. */
struct leavers {
    struct leaver *at;
    uint32_t count;
    uint32_t capacity;
    uint32_t lifted;
};

struct planner {
    struct trial trial;
    struct hold_wish wish;
    uint64_t awaited_mark; /* On the jobs that the former hold waited for. */
};

static int by_wait(const void *left, const void *right)
{
    const struct leaver *a = left;
    const struct leaver *b = right;
    int order = COMPARE(a->wait_ms, b->wait_ms);
    return order ? order : job_compare_ids(a->reservation->job, b->reservation->job);
}

/* Run times have long tails: the longer a job has run, the longer it is likely to go on. What has been waited
 * for counts half, since a hold that moves loses what it had gathered. */
static double guess_left_ms(const struct planner *planner, const struct reservation *reservation)
{
    double left_ms = (double)GREATER(planner->trial.s->wall_ms - reservation->reserved_ms, 0) + HOUR_MS;
    return reservation->mark == planner->awaited_mark ? left_ms / 2 : left_ms;
}

static double add_to_nodes(double *waits_ms, const struct seats *seats, double left_ms)
{
    double longest_ms = 0;
    ARRAY_EACH (*seats, seat) {
        waits_ms[seat->node->position] += left_ms;
        longest_ms = GREATER(longest_ms, waits_ms[seat->node->position]);
    }
    return longest_ms;
}

/* Other tenants' pods may never end, so only room that this manager's jobs will free is worth holding. */
static void add_leavers(const struct planner *planner, struct worker_model *worker, struct leavers *leavers)
{
    struct scheduler *s = planner->trial.s;
    const struct group *group = planner->trial.lane->group;
    ARRAY(struct leaver) guessed = {0};
    promises_locate(s, worker);
    for (const struct assignment *other = worker->assignments; other; other = other->next, s->work += 30) {
        struct reservation *reservation = other->reservation;
        if (!reservation || (group && reservation->job->group == group)) {
            continue;
        }
        int64_t ends_by_ms = reservation_ends_by_ms(s, reservation);
        if (ends_by_ms) {
            ARRAY_ADD(*leavers, (struct leaver){reservation, (double)GREATER(ends_by_ms - s->wall_ms, 0)});
        } else {
            ARRAY_ADD(guessed, (struct leaver){reservation, guess_left_ms(planner, reservation)});
        }
    }
    /* The more jobs a node must lose, the likelier it is that one of them lasts. */
    AUTO_FREE double *waits_ms = xcalloc(worker->rows.count, sizeof(*waits_ms));
    ARRAY_SORT(guessed, by_wait);
    ARRAY_EACH (guessed, job) {
        double promised_ms = add_to_nodes(waits_ms, &job->reservation->assignment->seats, job->wait_ms);
        double bound_ms = add_to_nodes(waits_ms, &job->reservation->bound_pods, job->wait_ms);
        ARRAY_ADD(*leavers,
                  (struct leaver){job->reservation, GUESS_PENALTY_MS + GREATER(promised_ms, bound_ms)});
    }
    free(guessed.at);
}

static void lift_first(struct scheduler *s, struct leavers *leavers, uint32_t count)
{
    while (leavers->lifted < count) {
        reservation_lift_room(s, leavers->at[leavers->lifted++].reservation, true);
    }
    while (leavers->lifted > count) {
        reservation_lift_room(s, leavers->at[--leavers->lifted].reservation, false);
    }
}

static bool plan_barely(struct trial *trial, struct plan *plan)
{
    return trial->lane->group ? members_plan(trial, plan, true) : plan_lane(trial, NULL, plan);
}

static bool fits_without(struct trial *trial, struct leavers *leavers, uint32_t count)
{
    struct plan plan = {0};
    lift_first(trial->s, leavers, count);
    bool fits = plan_barely(trial, &plan);
    plan_discard(trial, &plan);
    return fits;
}

/* Lifts the fewest further jobs that let the lane's head fit. A long step lifts more than it must. */
static bool lift_until_it_fits(struct trial *trial, struct leavers *leavers)
{
    uint32_t enough = leavers->lifted;
    int64_t too_few = (int64_t)enough - 1;
    for (uint32_t stride = 2; !fits_without(trial, leavers, enough); stride *= 4) {
        if (enough == leavers->count) {
            return false;
        }
        too_few = enough;
        enough = step_is_long(trial->s) ? leavers->count : LESSER(enough + stride, leavers->count);
    }
    while (enough - too_few > 1 && !step_is_long(trial->s)) {
        uint32_t middle = (uint32_t)(too_few + (enough - too_few) / 2);
        if (fits_without(trial, leavers, middle)) {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    lift_first(trial->s, leavers, enough);
    return true;
}

static double wait_for_lifted_ms(const struct leavers *leavers)
{
    return leavers->lifted ? leavers->at[leavers->lifted - 1].wait_ms : 0;
}

static bool add_placement(struct trial *trial)
{
    struct plan plan = {0};
    struct hold *hold = &trial->lane->hold;
    bool found = plan_barely(trial, &plan);
    ARRAY_EACH (plan.parts, part) {
        assignment_set_charged(trial->s, part->assignment, false);
        if (part->assignment->placed) {
            best_fit_nearest(trial->s, part->assignment);
        }
        hold_add(trial->s, trial->lane, HOLD_STARVED, part->assignment);
    }
    hold->needed = hold->needed ? hold->needed : plan.parts.count;
    plan.parts.count = 0;
    plan_discard(trial, &plan);
    return found;
}

static void add_placements(struct planner *planner, struct leavers *leavers)
{
    struct trial *trial = &planner->trial;
    while (planner->wish.placements && (!trial->lane->hold.needed || !step_is_long(trial->s)) &&
           lift_until_it_fits(trial, leavers) && add_placement(trial)) {
        bool is_certain = wait_for_lifted_ms(leavers) < GUESS_PENALTY_MS;
        planner->wish.placements = is_certain ? 0 : planner->wish.placements - 1;
    }
    lift_first(trial->s, leavers, 0);
}

/* A worker holds room for one lane: the one whose hold would bind the others. */
static bool may_hold_on(const struct planner *planner, const struct worker_model *worker)
{
    return !worker->holder || !hold_outranks(worker->holder, planner->trial.lane,
                                             planner->wish.level > 0 || planner->wish.lacks_quota);
}

struct offer {
    struct worker_model *worker;
    bool disfavoured;
    double wait_ms;
    bool is_former;
    wide room;
    uint32_t listed;
    struct leavers leavers;
};

static int by_merit(const void *left, const void *right)
{
    const struct offer *a = left;
    const struct offer *b = right;
    int order = COMPARE(a->disfavoured, b->disfavoured);
    order = order ? order : COMPARE(a->wait_ms, b->wait_ms);
    order = order ? order : COMPARE(b->is_former, a->is_former);
    order = order ? order : COMPARE(b->room, a->room);
    return order ? order : COMPARE(a->listed, b->listed);
}

/* Whether it might fit on the empty worker, which is quick to tell. */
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

static bool size_offer(struct planner *planner, struct offer *offer)
{
    planner->trial.only = offer->worker;
    add_leavers(planner, offer->worker, &offer->leavers);
    ARRAY_SORT(offer->leavers, by_wait);
    bool fits = lift_until_it_fits(&planner->trial, &offer->leavers);
    offer->wait_ms = wait_for_lifted_ms(&offer->leavers);
    lift_first(planner->trial.s, &offer->leavers, 0);
    return fits;
}

static struct offer offer_of(const struct trial *trial, struct worker_model *worker, uint32_t listed)
{
    const struct shape *shape = trial->lane->head->shape;
    int column = worker_column(worker, shape->main_resource);
    return (struct offer){.worker = worker,
                          .disfavoured = match_worker(trial->s, shape, worker) >= WORKER_DISFAVOURED,
                          .room = column < 0 ? 0 : worker->columns.at[column].room,
                          .listed = listed};
}

static void hold_for_job(struct planner *planner, const struct worker_model *former)
{
    struct trial *trial = &planner->trial;
    const struct shape *shape = trial->lane->head->shape;
    ARRAY(struct offer) offers = {0};
    ARRAY_EACH (trial->queue->workers, each) {
        struct worker_model *worker = *each;
        if (may_hold_on(planner, worker) && (worker == former || !planner->wish.stays) &&
            place_allowed(trial, shape, worker)) {
            struct offer offer = offer_of(trial, worker, offers.count);
            offer.is_former = worker == former;
            ARRAY_ADD(offers, offer);
        }
    }
    ARRAY_SORT(offers, by_merit);
    uint32_t usable = 0;
    uint32_t useless = 0;
    for (uint32_t i = 0;
         i < offers.count && usable < MAX_OFFERS && useless < MAX_OFFERS * planner->wish.placements &&
         !(usable && step_is_long(trial->s));
         i++) {
        struct offer offer = offers.at[i];
        if (!could_ever_hold(trial, offer.worker)) {
            continue;
        }
        if (size_offer(planner, &offer)) {
            offers.at[usable++] = offer;
        } else {
            useless++;
            free(offer.leavers.at);
        }
    }
    offers.count = usable;
    ARRAY_SORT(offers, by_merit);
    ARRAY_EACH (offers, offer) {
        trial->only = offer->worker;
        add_placements(planner, &offer->leavers);
        free(offer->leavers.at);
    }
    trial->only = NULL;
    free(offers.at);
}

static void hold_for_group(struct planner *planner)
{
    struct trial *trial = &planner->trial;
    struct leavers leavers = {0};
    ARRAY(struct offer) offers = {0};
    ARRAY_EACH (trial->queue->workers, worker) {
        if (may_hold_on(planner, *worker)) {
            struct offer offer = offer_of(trial, *worker, offers.count);
            ARRAY_ADD(offers, offer);
        }
    }
    ARRAY_SORT(offers, by_merit);
    trial->only_marked = next_serial(trial->s);
    for (uint32_t next = 0; next < offers.count && trial->lane->hold.kind == HOLD_NONE;) {
        for (uint32_t enough = GROUP_LEAVERS + 2 * leavers.count;
             next < offers.count && leavers.count < enough; next++) {
            offers.at[next].worker->mark = trial->only_marked;
            add_leavers(planner, offers.at[next].worker, &leavers);
        }
        ARRAY_SORT(leavers, by_wait);
        add_placements(planner, &leavers);
    }
    free(offers.at);
    trial->only_marked = 0;
    free(leavers.at);
}

/* Where other jobs hold all the workers that it could run on, it still gets its turn at the quota. */
static void hold_quota_alone(struct planner *planner)
{
    struct trial *trial = &planner->trial;
    bool is_wanted = false;
    ARRAY_EACH (trial->queue->workers, worker) {
        is_wanted = is_wanted || (!may_hold_on(planner, *worker) &&
                                  place_allowed(trial, trial->lane->head->shape, *worker) &&
                                  could_ever_hold(trial, *worker));
    }
    trial->ignores_room = is_wanted;
    if ((is_wanted || !trial->queue->dispatches) && add_placement(trial)) {
        trial->lane->hold.quota_only = is_wanted;
    }
}

static void plan_with_quota(struct planner *planner, const struct worker_model *former)
{
    struct lane *lane = planner->trial.lane;
    if (lane->group) {
        hold_for_group(planner);
    } else {
        hold_for_job(planner, former);
    }
    if (planner->wish.lacks_quota && lane->hold.kind == HOLD_NONE) {
        hold_quota_alone(planner);
    }
}

static void plan_without_quota(struct planner *planner, const struct worker_model *former)
{
    struct scheduler *s = planner->trial.s;
    const struct group *group = planner->trial.lane->group;
    struct reservations jobs = {0};
    forecast_add_outlasted(s, planner->trial.queue, &jobs);
    ARRAY_EACH (jobs, job) {
        if (forecast_outlasts(planner->trial.queue, *job) && (!group || (*job)->job->group != group)) {
            reservation_lift_quota(s, *job, true);
        }
    }
    plan_with_quota(planner, former);
    ARRAY_EACH (jobs, job) {
        reservation_lift_quota(s, *job, false);
    }
    free(jobs.at);
}

static void take_workers(struct scheduler *s, struct lane *lane)
{
    ARRAY_EACH (lane->hold.assignments, assignment) {
        struct worker_model *worker = (*assignment)->worker;
        if (worker && worker->holder && worker->holder != lane) {
            hold_drop(s, worker->holder, true);
        }
        if (worker) {
            worker->holder = lane;
        }
        lane->hold.seats += (*assignment)->seats.count;
    }
    lane->hold.planned_generation = s->serial;
}

void hold_plan(struct scheduler *s, struct lane *lane, struct hold_wish wish)
{
    struct planner planner = {trial_of(s, lane, NULL), wish, next_serial(s)};
    const struct worker_model *former = NULL;
    if (lane->hold.kind == HOLD_STARVED) {
        former = lane->hold.assignments.at[0]->worker;
        forecast_room(s, lane);
        ARRAY_EACH (lane->hold.forecast.room.jobs, reservation) {
            (*reservation)->mark = planner.awaited_mark;
        }
    }
    hold_drop(s, lane, true);
    holds_set_aside(s, lane, wish.level, false);
    if (wish.lacks_quota) {
        plan_without_quota(&planner, former);
    } else {
        plan_with_quota(&planner, former);
    }
    holds_restore(s, lane, wish.level);
    if (lane->hold.kind == HOLD_STARVED) {
        take_workers(s, lane);
        /* Later holds may start later now, which leaves longer gaps. */
        wakeups_quota_freed(s, planner.trial.queue);
        forecast_room(s, lane);
    }
}
