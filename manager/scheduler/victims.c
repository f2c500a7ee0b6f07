/* Which jobs to evict, by Kueue's rules. */
#include "manager/scheduler/trial.h"

/* So few are spared one by one, however long the step has been. */
#define FEW_VICTIMS 4

static bool policy_allows(enum preemption_policy policy, const struct job *job, const struct job *victim)
{
    if (policy == PREEMPT_LOWER_OR_NEWER && victim->priority == job->priority) {
        return victim->queued_ms > job->queued_ms;
    }
    return policy == PREEMPT_ANY || (policy != PREEMPT_NEVER && victim->priority < job->priority);
}

bool hunt_may_evict(const struct job *job, const struct job *victim)
{
    const struct queue *queue = job->source->queue;
    const struct queue *other = victim->source->queue;
    return other->branch.root == queue->branch.root && victim != job &&
           !(victim->holding && victim->holding->unstoppable) &&
           (!job->group || victim->group != job->group) &&
           policy_allows(other == queue ? queue->rules.within : queue->rules.reclaim, job, victim);
}

/* A job that only wants a worker has its demand counted already. */
static wide still_needed(const struct hunt *hunt, const struct tally_entry *entry)
{
    return hunt->trial->lane->placing ? 0 : entry->amount;
}

void hunt_add_demand(const struct hunt *hunt, int sign)
{
    if (!hunt->trial->lane->placing) {
        queue_charge_all(hunt->trial->s, hunt->trial->queue, hunt->demand, sign);
    }
}

static bool uses_any(const struct grant *grant, const struct tally *pairs)
{
    ARRAY_EACH (grant->charges, charge) {
        if (tally_get(pairs, charge->flavor, charge->resource)) {
            return true;
        }
    }
    return false;
}

static void gather_queue(struct hunt *hunt, const struct queue *queue, enum candidate_class class)
{
    const struct job *job = hunt->trial->lane->head;
    const struct queue_rules *rules = &hunt->trial->queue->rules;
    /* For room, any job of the queue's own may be in the way, whatever quota it uses. */
    bool any_pair = class == CLASS_OWN && hunt->has_room;
    ORDERED_EACH (&queue->holdings, struct holding, in_queue, holding) {
        const struct job *victim = holding->job;
        if (!policy_allows(class == CLASS_OWN ? rules->within : rules->reclaim, job, victim)) {
            break;
        }
        bool outranked = class == CLASS_RECLAIMED && rules->preempts_while_borrowing &&
                         victim->priority < job->priority && victim->priority <= rules->victim_priority_limit;
        if (hunt_may_evict(job, victim) && (any_pair || uses_any(holding->grant, &hunt->contested))) {
            ARRAY_ADD(hunt->candidates, (struct candidate){holding, outranked ? CLASS_OUTRANKED : class});
        }
        hunt->trial->s->work += 20;
    }
}

static void gather_borrowers(struct hunt *hunt, const struct branch *branch, enum candidate_class class)
{
    hunt->trial->s->work += 3;
    if (!branch_borrows(branch, &hunt->contested)) {
        return;
    }
    if (branch->queue) {
        gather_queue(hunt, branch->queue, class);
    }
    for (const struct branch *child = branch->child; child; child = child->sibling) {
        gather_borrowers(hunt, child, class);
    }
}

static void gather_others(struct hunt *hunt)
{
    /* Under fair sharing there are no classes. */
    bool entitled = hunt->trial->s->fair_sharing;
    for (const struct branch *side = &hunt->trial->queue->branch; side->parent; side = side->parent) {
        hunt_add_demand(hunt, 1);
        entitled = entitled || !branch_borrows(side, hunt->demand);
        hunt_add_demand(hunt, -1);
        for (const struct branch *other = side->parent->child; other; other = other->sibling) {
            if (other != side) {
                gather_borrowers(hunt, other, entitled ? CLASS_ENTITLED : CLASS_RECLAIMED);
            }
        }
    }
}

static int by_victim_order(const void *left, const void *right)
{
    static const int tiers[] = {
        [CLASS_ENTITLED] = 0, [CLASS_OUTRANKED] = 1, [CLASS_RECLAIMED] = 1, [CLASS_OWN] = 2};
    const struct candidate *a = left;
    const struct candidate *b = right;
    const struct job *first = a->holding->job;
    const struct job *second = b->holding->job;
    int order = COMPARE(tiers[a->class], tiers[b->class]);
    order = order ? order : COMPARE(first->priority, second->priority);
    order = order ? order : COMPARE(b->holding->reserved_ms, a->holding->reserved_ms);
    order = order ? order : strcmp(first->uid, second->uid);
    return order ? order : job_compare_ids(first, second);
}

void hunt_gather(struct hunt *hunt)
{
    const struct queue *queue = hunt->trial->queue;
    ARRAY_EACH (*hunt->demand, entry) {
        const struct cell *cell = branch_cell(&queue->branch, entry->flavor, entry->resource);
        if (cell && still_needed(hunt, entry) > cell_available(cell)) {
            tally_add(&hunt->contested, entry->flavor, entry->resource, 1);
        }
    }
    /* When only room is short, whoever borrows what the job asks for is in its way. */
    bool only_room = !hunt->contested.count;
    for (uint32_t i = 0; only_room && i < hunt->demand->count; i++) {
        tally_add(&hunt->contested, hunt->demand->at[i].flavor, hunt->demand->at[i].resource, 1);
    }
    gather_queue(hunt, queue, CLASS_OWN);
    if (queue->rules.reclaim != PREEMPT_NEVER) {
        gather_others(hunt);
    }
    ARRAY_SORT(hunt->candidates, by_victim_order);
}

void hunt_end(struct hunt *hunt)
{
    tally_clear(&hunt->contested);
    free(hunt->candidates.at);
    free(hunt->victims.at);
}

static void lift_one(struct scheduler *s, struct holding *holding, bool with_room, bool lifted)
{
    holding_lift_quota(s, holding, lifted);
    if (with_room) {
        holding_lift_room(s, holding, lifted);
    }
}

void victim_lift(struct scheduler *s, struct holding *holding, bool with_room, bool lifted)
{
    const struct group *group = holding->job->group;
    if (!group) {
        lift_one(s, holding, with_room, lifted);
        return;
    }
    ARRAY_EACH (group->members, member) {
        if ((*member)->holding && !(*member)->holding->evicted) {
            lift_one(s, (*member)->holding, with_room, lifted);
        }
    }
}

void victims_lift(struct scheduler *s, const struct victims *victims, bool lifted)
{
    ARRAY_EACH (*victims, victim) {
        victim_lift(s, victim->holding, true, lifted);
    }
}

static void lift(const struct hunt *hunt, struct holding *holding, bool lifted)
{
    victim_lift(hunt->trial->s, holding, hunt->has_room != NULL, lifted);
}

static bool quota_fits(const struct hunt *hunt, bool may_borrow)
{
    ARRAY_EACH (*hunt->demand, entry) {
        const struct cell *cell = branch_cell(&hunt->trial->queue->branch, entry->flavor, entry->resource);
        wide amount = still_needed(hunt, entry);
        if (cell && ((!hunt->skips_quota && amount > cell_available(cell)) ||
                     (!may_borrow && cell->used + amount > cell->quota))) {
            return false;
        }
    }
    return true;
}

static bool fits(const struct hunt *hunt, bool may_borrow)
{
    return quota_fits(hunt, may_borrow) && (!hunt->has_room || hunt->has_room(hunt->arg));
}

bool hunt_take(struct hunt *hunt, const struct candidate *candidate, const char *reason, bool may_borrow)
{
    lift(hunt, candidate->holding, true);
    ARRAY_ADD(hunt->victims, (struct victim){candidate->holding, reason});
    if (!quota_fits(hunt, may_borrow) || hunt->victims.count < hunt->next_check) {
        return false;
    }
    /* Looking for room is dear, so a long search looks less often. Victims too many are spared afterwards. */
    hunt->next_check =
        hunt->victims.count + 1 + hunt->victims.count / (step_is_long(hunt->trial->s) ? 1 : 16);
    return !hunt->has_room || hunt->has_room(hunt->arg);
}

bool hunt_in_scope(const struct hunt *hunt, const struct candidate *candidate)
{
    return !hunt->worker || candidate->holding->grant->worker == hunt->worker;
}

static bool still_borrows(const struct hunt *hunt, const struct candidate *candidate)
{
    const struct branch *branch = &candidate->holding->grant->queue->branch;
    for (; !branch_is_under(&hunt->trial->queue->branch, branch); branch = branch->parent) {
        if (!branch_borrows(branch, &hunt->contested)) {
            return false;
        }
    }
    return true;
}

/* Returns whether the victims were seen to be enough. */
static bool take_in_order(struct hunt *hunt, bool may_borrow)
{
    static const char *const reasons[] = {
        [CLASS_ENTITLED] = "InCohortReclamation",
        [CLASS_OUTRANKED] = "InCohortReclaimWhileBorrowing",
        [CLASS_RECLAIMED] = "InCohortReclamation",
        [CLASS_OWN] = "InClusterQueue",
    };
    ARRAY_EACH (hunt->candidates, candidate) {
        if (hunt_in_scope(hunt, candidate) && !candidate->holding->quota_lifted &&
            !(may_borrow && candidate->class == CLASS_RECLAIMED) && still_borrows(hunt, candidate) &&
            hunt_take(hunt, candidate, reasons[candidate->class], may_borrow)) {
            return true;
        }
    }
    return false;
}

static bool overdraws(const struct worker *worker, const struct seats *seats)
{
    ARRAY_EACH (*seats, seat) {
        for (uint32_t i = 0; i < worker->columns.count; i++) {
            if (seat->node->levels[i].room < 0) {
                return true;
            }
        }
    }
    return false;
}

static bool is_in_the_way(const struct holding *holding)
{
    const struct grant *grant = holding->grant;
    return grant->placed &&
           (overdraws(grant->worker, &holding->stands) || overdraws(grant->worker, &grant->seats));
}

/* Whether a job that is back, or a member of its group, takes what the seated pods need. */
static bool is_needed(const struct hunt *hunt, const struct holding *holding, const struct tally *quota,
                      bool may_borrow)
{
    bool needed = !quota_fits(hunt, may_borrow) || is_in_the_way(holding);
    ARRAY_EACH (*quota, entry) {
        const struct cell *cell = branch_cell(&hunt->trial->queue->branch, entry->flavor, entry->resource);
        needed = needed || (cell && still_needed(hunt, entry) > cell_available(cell));
    }
    const struct group *group = holding->job->group;
    for (uint32_t i = 0; group && !needed && i < group->members.count; i++) {
        const struct holding *member = group->members.at[i]->holding;
        needed = member && !member->evicted && is_in_the_way(member);
    }
    return needed;
}

/* Spares those of the first `count` victims that one seating can do without, in place of a search for room
 * after each. Returns false, with nothing changed, if that leaves too few. */
static bool spare_beside_seats(struct hunt *hunt, uint32_t count, bool may_borrow)
{
    struct tally quota = {0};
    struct victims needed = {0};
    struct victims spared = {0};
    bool seated = hunt->seat(hunt->arg, &quota);
    AUTO_FREE bool *stays = xcalloc(hunt->victims.count, sizeof(*stays));
    for (uint32_t i = count; seated && i-- > 0;) {
        struct holding *holding = hunt->victims.at[i].holding;
        lift(hunt, holding, false);
        stays[i] = !is_needed(hunt, holding, &quota, may_borrow);
        lift(hunt, holding, !stays[i]);
    }
    hunt->unseat(hunt->arg);
    tally_clear(&quota);
    for (uint32_t i = 0; i < hunt->victims.count; i++) {
        struct victims *side = stays[i] ? &spared : &needed;
        ARRAY_ADD(*side, hunt->victims.at[i]);
    }
    bool enough = seated && fits(hunt, may_borrow);
    if (enough) {
        free(hunt->victims.at);
        hunt->victims = needed;
    } else {
        victims_lift(hunt->trial->s, &spared, true);
        free(needed.at);
    }
    free(spared.at);
    return enough;
}

static void spare_the_needless(struct hunt *hunt, bool may_borrow)
{
    struct victims *victims = &hunt->victims;
    bool may_hasten = hunt->seat != NULL;
    for (uint32_t i = victims->count; i-- > 0;) {
        if (may_hasten && i >= FEW_VICTIMS && step_is_long(hunt->trial->s)) {
            if (spare_beside_seats(hunt, i + 1, may_borrow)) {
                return;
            }
            may_hasten = false;
        }
        lift(hunt, victims->at[i].holding, false);
        if (fits(hunt, may_borrow)) {
            memmove(victims->at + i, victims->at + i + 1, (--victims->count - i) * sizeof(*victims->at));
        } else {
            lift(hunt, victims->at[i].holding, true);
        }
    }
}

static bool run_pass(struct hunt *hunt, bool may_borrow)
{
    hunt->victims.count = hunt->next_check = 0;
    bool found = false;
    if (hunt->trial->s->fair_sharing) {
        hunt_take_fairly(hunt);
    } else {
        found = take_in_order(hunt, may_borrow);
    }
    found = found || fits(hunt, may_borrow);
    if (found) {
        spare_the_needless(hunt, may_borrow);
        hunt->level = demand_level(hunt->trial->queue, hunt->demand);
    }
    for (uint32_t i = 0; i < hunt->victims.count && !(found && hunt->leaves_lifted); i++) {
        lift(hunt, hunt->victims.at[i].holding, false);
    }
    return found;
}

bool hunt_run(struct hunt *hunt)
{
    const struct queue *queue = hunt->trial->queue;
    bool others = false;
    bool entitled = false;
    bool at_nominal = false;
    hunt->trial->s->work += hunt->candidates.count;
    ARRAY_EACH (hunt->candidates, candidate) {
        bool in_scope = hunt_in_scope(hunt, candidate);
        others |= in_scope && candidate->class != CLASS_OWN;
        entitled |= in_scope && candidate->class == CLASS_ENTITLED;
    }
    ARRAY_EACH (hunt->contested, pair) {
        const struct cell *cell = branch_cell(&queue->branch, pair->flavor, pair->resource);
        at_nominal |= cell && cell->used >= cell->quota;
    }
    bool outranks = queue->rules.preempts_while_borrowing;
    if (hunt->trial->s->fair_sharing || !others || (!outranks && at_nominal)) {
        return run_pass(hunt, true);
    }
    bool borrow_first = outranks || entitled;
    return run_pass(hunt, borrow_first) || run_pass(hunt, !borrow_first);
}
