/* One turn of one lane: admit it, preempt for it, or park it. */
#include "common/base/object.h"
#include "manager/scheduler/fit/best_fit.h"
#include "manager/scheduler/trial.h"

/* How often a preemptor's victims are checked to be still enough. */
#define REVIEW_MS 1000
/* How long it then keeps its hold, since the room that victims free may be reported after they have gone. */
#define PATIENCE_MS 10000
#define ANY_SHORTAGE (EVENT_QUOTA | EVENT_ROOM | EVENT_FLEET)

static void admit_part(struct scheduler *s, const struct plan_part *part, bool keeps_worker,
                       struct decision *decision)
{
    struct job *job = part->job;
    if (!keeps_worker || part->assignment->domains_later) {
        seating_leave(s, part->assignment);
    }
    if (!domains_pin(s, part->assignment)) {
        seating_fill(s, part->assignment);
    }
    if (part->piece < 0) {
        job_take_assignment(s, job, part->assignment);
    } else {
        job = job_cut_piece(s, job, part->piece, part->assignment);
    }
    decision_add_job(decision, job_id_of(job), assignment_placement(part->assignment));
}

static void tighten(const struct trial *trial, const struct plan *plan)
{
    ARRAY_EACH (plan->parts, part) {
        struct assignment *assignment = part->assignment;
        if (!assignment->placed || step_is_long(trial->s)) {
            continue;
        }
        /* No search has seen the worker with a lone set's seats taken, so to the memo they never were. */
        assignment->worker->probing = plan->parts.count == 1 && assignment->shape->set_count == 1;
        best_fit_tighten(trial->s, assignment, job_ends_by_ms(part->job, trial->s->wall_ms), trial->lane);
        assignment->worker->probing = false;
    }
}

static bool queue_or_cohort_borrows(const struct queue *queue)
{
    for (const struct branch *branch = &queue->branch; branch->parent; branch = branch->parent) {
        if (branch_borrows(branch, NULL)) {
            return true;
        }
    }
    return false;
}

/* The lane may be gone afterwards. */
static struct decision *admit(const struct trial *trial, struct plan *plan)
{
    struct scheduler *s = trial->s;
    bool keeps_worker = trial->lane->placing || !trial->queue->places_later;
    struct decision *decision = decision_new(DECISION_ADMIT);
    decision->group = trial->lane->group ? xstrdup(trial->lane->group->name) : NULL;
    ARRAY_EACH (plan->parts, part) {
        admit_part(s, part, keeps_worker, decision);
    }
    ARRAY_EACH (plan->parts, part) {
        if (part->piece == 0) {
            job_forget(s, part->job);
        }
    }
    plan->parts.count = 0;
    /* All jobs of a queue that borrows are open to reclaiming, and the more so the more it borrows. */
    if (queue_or_cohort_borrows(trial->queue)) {
        wakeups_victims_changed(s, trial->queue);
    }
    return decision;
}

static void evict(struct scheduler *s, struct job *job, const char *reason, struct decision *decision)
{
    if (!job->reservation || job->reservation->evicted) {
        return;
    }
    lane_leave(s, job);
    job_enrol(s, job, -1);
    job->reservation->evicted = true;
    job->reservation->wants_worker = false;
    job_enrol(s, job, 1);
    wakeups_victims_changed(s, job->local_queue->queue);
    decision_add_victim(decision, job_id_of(job), reason);
}

static int by_key(const void *a, const void *b)
{
    return job_compare_ids(*(struct job *const *)a, *(struct job *const *)b);
}

static struct decision *evict_all(struct scheduler *s, const struct job *preemptor,
                                  const struct victims *victims)
{
    struct decision *decision = decision_new(DECISION_PREEMPT);
    decision->subject = job_id_of(preemptor);
    ARRAY_EACH (*victims, victim) {
        struct group *group = victim->reservation->job->group;
        if (!group) {
            evict(s, victim->reservation->job, victim->reason, decision);
            continue;
        }
        ARRAY_SORT(group->members, by_key);
        ARRAY_EACH (group->members, member) {
            evict(s, *member, victim->reason, decision);
        }
    }
    return decision;
}

static void park(struct scheduler *s, struct lane *lane, const struct explanation *why, bool may_block)
{
    lane_park(s, lane, why->awaits, may_block && lane->local_queue->queue->rules.strict && !lane->placing);
    waits_record(s, lane, why);
}

static void park_preemptor(struct scheduler *s, struct lane *lane)
{
    struct explanation why = {.awaits = ANY_SHORTAGE, .cause = 1};
    if (lane->victims_due_ms) {
        why.awaits |= EVENT_VICTIMS;
        explanation_note_protection(&why, lane->victims_due_ms);
    }
    park(s, lane, &why, true);
    if (lane->victims_due_ms) {
        lane_wake_at(s, lane, s->protection_ends_ms);
    }
}

static bool same_workers(const struct hold *hold, const struct plan *plan)
{
    bool same = hold->kind == HOLD_FREED && hold->assignments.count == plan->parts.count;
    for (uint32_t i = 0; same && i < plan->parts.count; i++) {
        same = hold->assignments.at[i]->worker == plan->parts.at[i].assignment->worker &&
               assignment_same_admission(hold->assignments.at[i], plan->parts.at[i].assignment);
    }
    return same;
}

/* Holds the plan for the lane's head, which leaves its lane so that the jobs behind it get their own turns.
 */
static struct decision *hold_freed(const struct trial *trial, struct plan *plan, int64_t victims_due_ms)
{
    struct scheduler *s = trial->s;
    struct job *job = trial->lane->head;
    bool renewed = trial->lane->hold.kind == HOLD_FREED;
    hold_drop(s, trial->lane, !same_workers(&trial->lane->hold, plan));
    if (!renewed && !job->group) {
        lane_leave(s, job);
        lane_join(s, job, true);
    }
    ARRAY_EACH (plan->parts, part) {
        hold_add(s, job->lane, HOLD_FREED, part->assignment);
    }
    plan->parts.count = 0;
    job->lane->hold.review_ms = s->wall_ms + REVIEW_MS;
    job->lane->victims_due_ms = victims_due_ms;
    struct decision *decision = plan->victims.count ? evict_all(s, job, &plan->victims) : NULL;
    park_preemptor(s, job->lane);
    return decision;
}

/* Whether the job could have evicted one of those that are leaving, and so may hold what they free. */
static bool has_leaving_victim(const struct trial *trial)
{
    ORDERED_EACH (&trial->s->leaving, struct reservation, in_leaving, reservation) {
        if (victim_search_may_evict(trial->lane->head, reservation->job)) {
            return true;
        }
    }
    return false;
}

enum outcome {
    OUTCOME_NONE,
    OUTCOME_FITS,
    OUTCOME_PREEMPTS,
};

/* Members beyond those that a group must have take only what is unused. */
static bool is_required(const struct lane *lane)
{
    return !lane->group || members_lacking(lane, 0) > 0;
}

static bool preempts_eagerly(const struct trial *trial)
{
    const struct queue_rules *rules = &trial->queue->rules;
    return !trial->lane->group && !trial->lane->placing &&
           (!rules->preempting_tries_next || rules->prefers_preempting);
}

static enum outcome try_counts(struct trial *trial, const int32_t *counts, struct plan *plan)
{
    const struct reservation *reservation = trial->lane->head->reservation;
    bool preempts = queue_may_preempt(trial->queue) && is_required(trial->lane) &&
                    !(reservation && reservation->awaits_nodes);
    if (preempts && preempts_eagerly(trial)) {
        if (preempt_plan(trial, counts, REACH_QUOTA, plan) && plan->victims.count) {
            return OUTCOME_PREEMPTS;
        }
        plan_discard(trial, plan);
    }
    if (plan_lane(trial, counts, plan)) {
        return OUTCOME_FITS;
    }
    if (preempts && preempt_plan(trial, counts, REACH_ANY, plan) &&
        (plan->victims.count || trial->lane->head->awaited_victims || has_leaving_victim(trial))) {
        return OUTCOME_PREEMPTS;
    }
    plan_discard(trial, plan);
    return OUTCOME_NONE;
}

/* With `kept` of the `optional` pods, shared among the sets in proportion. */
static enum outcome try_keeping(struct trial *trial, int64_t kept, int64_t optional, struct plan *plan)
{
    const struct shape *shape = trial->lane->head->shape;
    AUTO_FREE int32_t *counts = xcalloc(shape->set_count, sizeof(*counts));
    for (uint32_t i = 0; i < shape->set_count; i++) {
        const struct pod_set *set = &shape->sets[i];
        counts[i] = set->min_count + (int32_t)((wide)(set->count - set->min_count) * kept / optional);
    }
    return try_counts(trial, counts, plan);
}

static enum outcome try_in_part(const struct trial *whole, struct plan *plan)
{
    const struct shape *shape = whole->lane->head->shape;
    struct trial trial = trial_of(whole->s, whole->lane, NULL);
    int64_t optional = 0;
    for (uint32_t i = 0; i < shape->set_count && !trial.lane->group && !trial.lane->placing; i++) {
        optional += shape->sets[i].count - shape->sets[i].min_count;
    }
    whole->why->awaits |= optional ? ANY_SHORTAGE : 0;
    int64_t works = -1;
    for (int64_t fails = optional; fails - works > 1;) {
        int64_t kept = works < 0 ? 0 : works + (fails - works) / 2;
        if (try_keeping(&trial, kept, optional, plan) == OUTCOME_NONE) {
            fails = kept;
        } else {
            works = kept;
        }
        plan_discard(&trial, plan);
    }
    return works < 0 ? OUTCOME_NONE : try_keeping(&trial, works, optional, plan);
}

/* As after a cut in quota. No late report of room can help then. */
static bool exceeds_any_quota(const struct trial *trial, const struct assignment *planned)
{
    ARRAY_EACH (planned->charges, charge) {
        const struct cell *cell = branch_cell(&trial->queue->branch, charge->flavor, charge->resource);
        if (!cell || charge->amount > cell_most(cell)) {
            return true;
        }
    }
    return false;
}

/* A preemptor starts as soon as it fits. It evicts again only once its victims have long been too few. */
static enum outcome try_preemptor(struct trial *trial, struct plan *plan, bool *keeps_hold)
{
    struct scheduler *s = trial->s;
    struct lane *lane = trial->lane;
    struct hold *held = &lane->hold;
    const struct assignment *planned = held->assignments.at[0];
    AUTO_FREE int32_t *counts = lane->group ? NULL : xcalloc(planned->shape->set_count, sizeof(*counts));
    for (uint32_t i = 0; counts && i < planned->shape->set_count; i++) {
        counts[i] = planned->sets[i].count;
    }
    /* It passed over flavors that it fits in, and must not go back to them now that it has evicted. */
    trial->flavors_of = preempts_eagerly(trial) ? planned : NULL;
    bool fits = plan_lane(trial, counts, plan);
    trial->flavors_of = NULL;
    if (fits) {
        return OUTCOME_FITS;
    }
    *keeps_hold = true;
    if (s->wall_ms < held->review_ms) {
        return OUTCOME_NONE;
    }
    bool could_fit = preempt_plan(trial, counts, REACH_ANY, plan);
    if (could_fit && !plan->victims.count) {
        return OUTCOME_PREEMPTS;
    }
    plan_discard(trial, plan);
    if (!could_fit && !lane->group && !lane->placing && exceeds_any_quota(trial, planned)) {
        *keeps_hold = false;
        return OUTCOME_NONE;
    }
    held->lapses_ms = held->lapses_ms ? held->lapses_ms : s->wall_ms + PATIENCE_MS;
    held->review_ms = LESSER(s->wall_ms + REVIEW_MS, held->lapses_ms);
    *keeps_hold = s->wall_ms < held->lapses_ms;
    return OUTCOME_NONE;
}

/* A StrictFIFO head that has no victims keeps later heads in its cohort from borrowing what it waits for. */
static void update_quota_hold(const struct trial *trial)
{
    struct queue *queue = trial->queue;
    struct tally demand = {0};
    struct tally quota_hold = {0};
    bool contested = false;
    int level = 0;
    if (trial->lane->blocks && queue->branch.parent && queue->rules.reclaim != PREEMPT_ANY) {
        level = assign_estimate(trial->s, trial->lane, &demand, &contested);
    }
    for (uint32_t i = 0; contested && i < demand.count; i++) {
        const struct tally_entry *entry = &demand.at[i];
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        wide cap = level && cell->borrowing_limit == NO_LIMIT
                       ? entry->amount
                       : cell->nominal - cell->used + (level ? cell->borrowing_limit : 0);
        tally_add(&quota_hold, entry->flavor, entry->resource, GREATER(LESSER(entry->amount, cap), 0));
    }
    tally_clear(&demand);
    lane_set_quota_hold(trial->s, trial->lane, quota_hold, level);
}

/* Plans as if no job had a minimum run time, and returns when the victims will have had it; 0 if that is no
 * help. */
static int64_t plan_past_protection(const struct trial *waiting, struct plan *plan)
{
    struct trial trial = trial_of(waiting->s, waiting->lane, NULL);
    int64_t due_ms = 0;
    trial.ignores_min_run_time = true;
    if (preempt_plan(&trial, NULL, REACH_ANY, plan)) {
        ARRAY_EACH (plan->victims, victim) {
            due_ms = GREATER(due_ms, victim_protected_until_ms(trial.s, victim->reservation->job));
        }
    }
    plan->victims.count = 0;
    if (!due_ms) {
        plan_discard(&trial, plan);
    }
    return due_ms;
}

static void wake_for_overflow(const struct trial *trial)
{
    for (uint32_t i = 0; trial->s->overflow_count && i < trial->queue->workers.count; i++) {
        int64_t from_ms = job_may_overflow_ms(trial->lane->head, trial->queue->workers.at[i]);
        if (from_ms > trial->s->wall_ms) {
            lane_wake_at(trial->s, trial->lane, from_ms);
        }
    }
}

static void keep_waiting(struct trial *trial, int level, bool keeps_hold)
{
    struct scheduler *s = trial->s;
    struct lane *lane = trial->lane;
    if (keeps_hold) {
        park_preemptor(s, lane);
        lane_wake_at(s, lane, lane->hold.lapses_ms ? lane->hold.lapses_ms : lane->hold.review_ms);
        return;
    }
    if (lane->hold.kind == HOLD_FREED) {
        hold_drop(s, lane, true);
        lane_wake(s, lane);
        return;
    }
    bool required = is_required(lane);
    trial->why->awaits |=
        queue_may_preempt(trial->queue) && trial->why->awaits ? ANY_SHORTAGE | EVENT_VICTIMS : 0;
    /* Which member of a group fails first, and for what, is a matter of order. */
    trial->why->awaits |= lane->group ? ANY_SHORTAGE : 0;
    /* Once it would not borrow, fewer holds bind it. */
    trial->why->awaits |= level > 0 && trial->why->awaits && s->holders.count ? EVENT_QUOTA : 0;
    park(s, lane, trial->why, required);
    if (s->protection_ends_ms) {
        lane_wake_at(s, lane, s->protection_ends_ms);
    }
    wake_for_overflow(trial);
    update_quota_hold(trial);
    starving_review(s, lane, level, required ? trial->why : NULL);
}

struct decision *decide_lane(struct scheduler *s, struct lane *lane, int level)
{
    struct explanation why = {0};
    struct trial trial = trial_of(s, lane, &why);
    s->work += 50;
    if (!decide_may_try(&trial)) {
        hold_drop(s, lane, true);
        lane_set_quota_hold(s, lane, (struct tally){0}, 0);
        park(s, lane, &why, false);
        return NULL;
    }
    struct plan plan = {0};
    bool keeps_hold = false;
    bool preemptor = lane->hold.kind == HOLD_FREED && !lane->victims_due_ms;
    trial.may_pause = !preemptor;
    s->protection_ends_ms = 0;
    holds_set_aside(s, lane, level, true);
    enum outcome outcome =
        preemptor ? try_preemptor(&trial, &plan, &keeps_hold) : try_counts(&trial, NULL, &plan);
    if (outcome == OUTCOME_NONE && !preemptor) {
        outcome = try_in_part(&trial, &plan);
    }
    bool awaits_time = outcome == OUTCOME_NONE && !preemptor && !trial.paused && s->protection_ends_ms;
    /* What it needs is held meanwhile, or jobs that start later would be protected in their turn. */
    int64_t victims_due_ms = awaits_time ? plan_past_protection(&trial, &plan) : 0;
    outcome = victims_due_ms ? OUTCOME_PREEMPTS : outcome;
    if (outcome == OUTCOME_FITS && (lane->placing || !trial.queue->places_later)) {
        tighten(&trial, &plan);
    }
    holds_restore(s, lane, level);
    if (trial.paused) {
        cycle_enlist(s, trial.queue);
        return NULL;
    }
    tally_clear(&lane->demand);
    lane->victims_due_ms = 0;
    lane->head->awaited_victims = false;
    struct decision *decision = NULL;
    if (outcome != OUTCOME_NONE && !preemptor) {
        quota_holds_outdate(s, trial.queue);
    }
    if (outcome == OUTCOME_FITS) {
        decision = admit(&trial, &plan);
    } else if (outcome == OUTCOME_PREEMPTS) {
        decision = hold_freed(&trial, &plan, victims_due_ms);
    } else {
        keep_waiting(&trial, level, keeps_hold);
    }
    plan_discard(&trial, &plan);
    return decision;
}
