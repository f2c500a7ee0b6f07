/* Takes candidates until the job fits, then spares those that it can do without. */
#include "manager/scheduler/trial.h"

/* So few are spared one by one, however long the step has been. */
#define FEW_VICTIMS 4

static bool fits(const struct victim_search *search, bool may_borrow)
{
    return victim_search_quota_fits(search, may_borrow) &&
           (!search->has_room || search->has_room(search->arg));
}

static bool still_borrows(const struct victim_search *search, const struct candidate *candidate)
{
    const struct branch *branch = &candidate->reservation->assignment->queue->branch;
    for (; !branch_is_under(&search->trial->queue->branch, branch); branch = branch->parent) {
        if (!branch_borrows(branch, &search->contested)) {
            return false;
        }
    }
    return true;
}

/* Returns whether the victims were seen to be enough. */
static bool take_in_order(struct victim_search *search, bool may_borrow)
{
    static const char *const reasons[] = {
        [CLASS_ENTITLED] = "InCohortReclamation",
        [CLASS_OUTRANKED] = "InCohortReclaimWhileBorrowing",
        [CLASS_RECLAIMED] = "InCohortReclamation",
        [CLASS_OWN] = "InClusterQueue",
    };
    ARRAY_EACH (search->candidates, candidate) {
        if (victim_search_in_scope(search, candidate) && !candidate->reservation->quota_lifted &&
            !(may_borrow && candidate->class == CLASS_RECLAIMED) && still_borrows(search, candidate) &&
            victim_search_take(search, candidate, reasons[candidate->class], may_borrow)) {
            return true;
        }
    }
    return false;
}

static bool overdraws(const struct worker_model *worker, const struct seats *seats)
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

static bool is_in_the_way(const struct reservation *reservation)
{
    const struct assignment *assignment = reservation->assignment;
    return assignment->placed && (overdraws(assignment->worker, &reservation->bound_pods) ||
                                  overdraws(assignment->worker, &assignment->seats));
}

/* Whether a job that is back, or a member of its group, takes what the seated pods need. */
static bool is_needed(const struct victim_search *search, const struct reservation *reservation,
                      const struct tally *quota, bool may_borrow)
{
    bool needed = !victim_search_quota_fits(search, may_borrow) || is_in_the_way(reservation);
    ARRAY_EACH (*quota, entry) {
        const struct cell *cell = branch_cell(&search->trial->queue->branch, entry->flavor, entry->resource);
        needed = needed || (cell && victim_search_still_needed(search, entry) > cell_available(cell));
    }
    const struct group *group = reservation->job->group;
    for (uint32_t i = 0; group && !needed && i < group->members.count; i++) {
        const struct reservation *member = group->members.at[i]->reservation;
        needed = member && !member->evicted && is_in_the_way(member);
    }
    return needed;
}

/* Spares those of the first `count` victims that one seating can do without, in place of a search for room
 * after each. Returns false, with nothing changed, if that leaves too few. */
static bool spare_beside_seats(struct victim_search *search, uint32_t count, bool may_borrow)
{
    struct tally quota = {0};
    struct victims needed = {0};
    struct victims spared = {0};
    bool seated = search->seat(search->arg, &quota);
    AUTO_FREE bool *stays = xcalloc(search->victims.count, sizeof(*stays));
    for (uint32_t i = count; seated && i-- > 0;) {
        struct reservation *reservation = search->victims.at[i].reservation;
        victim_search_lift(search, reservation, false);
        stays[i] = !is_needed(search, reservation, &quota, may_borrow);
        victim_search_lift(search, reservation, !stays[i]);
    }
    search->unseat(search->arg);
    tally_clear(&quota);
    for (uint32_t i = 0; i < search->victims.count; i++) {
        struct victims *side = stays[i] ? &spared : &needed;
        ARRAY_ADD(*side, search->victims.at[i]);
    }
    bool enough = seated && fits(search, may_borrow);
    if (enough) {
        free(search->victims.at);
        search->victims = needed;
    } else {
        victims_lift(search->trial->s, &spared, true);
        free(needed.at);
    }
    free(spared.at);
    return enough;
}

static void spare_the_needless(struct victim_search *search, bool may_borrow)
{
    struct victims *victims = &search->victims;
    bool may_hasten = search->seat != NULL;
    for (uint32_t i = victims->count; i-- > 0;) {
        if (may_hasten && i >= FEW_VICTIMS && step_is_long(search->trial->s)) {
            if (spare_beside_seats(search, i + 1, may_borrow)) {
                return;
            }
            may_hasten = false;
        }
        victim_search_lift(search, victims->at[i].reservation, false);
        if (fits(search, may_borrow)) {
            memmove(victims->at + i, victims->at + i + 1, (--victims->count - i) * sizeof(*victims->at));
        } else {
            victim_search_lift(search, victims->at[i].reservation, true);
        }
    }
}

static bool take_enough(struct victim_search *search, bool may_borrow)
{
    search->next_check = 0;
    if (search->trial->s->fair_sharing) {
        victim_search_take_fairly(search);
    } else if (take_in_order(search, may_borrow)) {
        return true;
    }
    return fits(search, may_borrow);
}

/* Room comes first, since a queue whose jobs elsewhere were taken for quota may borrow no more. */
static bool take_room_then_quota(struct victim_search *search, bool may_borrow)
{
    search->seeks_room_only = true;
    bool has_room = fits(search, may_borrow) || take_enough(search, may_borrow);
    search->seeks_room_only = false;
    return has_room && (victim_search_quota_fits(search, may_borrow) || take_enough(search, may_borrow));
}

static bool search_once(struct victim_search *search, bool may_borrow)
{
    search->victims.count = 0;
    bool found = search->worker ? take_room_then_quota(search, may_borrow) : take_enough(search, may_borrow);
    if (found) {
        spare_the_needless(search, may_borrow);
        search->level = demand_level(search->trial->queue, search->demand);
    }
    for (uint32_t i = 0; i < search->victims.count && !(found && search->leaves_lifted); i++) {
        victim_search_lift(search, search->victims.at[i].reservation, false);
    }
    return found;
}

bool victim_search_run(struct victim_search *search)
{
    const struct queue *queue = search->trial->queue;
    bool others = false;
    bool entitled = false;
    bool at_nominal = false;
    search->trial->s->work += search->candidates.count;
    ARRAY_EACH (search->candidates, candidate) {
        others |= candidate->class != CLASS_OWN;
        entitled |= candidate->class == CLASS_ENTITLED;
    }
    ARRAY_EACH (search->contested, pair) {
        const struct cell *cell = branch_cell(&queue->branch, pair->flavor, pair->resource);
        at_nominal |= cell && cell->used >= cell->quota;
    }
    bool outranks = queue->rules.preempts_while_borrowing;
    if (search->trial->s->fair_sharing || !others || (!outranks && at_nominal)) {
        return search_once(search, true);
    }
    bool borrow_first = outranks || entitled;
    return search_once(search, borrow_first) || search_once(search, !borrow_first);
}
