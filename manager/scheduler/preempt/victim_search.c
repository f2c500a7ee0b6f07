/* Takes candidates until the job fits, then spares those that it can do without. */
#include "manager/scheduler/trial.h"

/* So few are spared one by one, however long the step has been. */
#define FEW_VICTIMS 4

static bool fits(const struct hunt *hunt, bool may_borrow)
{
    return hunt_quota_fits(hunt, may_borrow) && (!hunt->has_room || hunt->has_room(hunt->arg));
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
    bool needed = !hunt_quota_fits(hunt, may_borrow) || is_in_the_way(holding);
    ARRAY_EACH (*quota, entry) {
        const struct cell *cell = branch_cell(&hunt->trial->queue->branch, entry->flavor, entry->resource);
        needed = needed || (cell && hunt_still_needed(hunt, entry) > cell_available(cell));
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
        hunt_lift(hunt, holding, false);
        stays[i] = !is_needed(hunt, holding, &quota, may_borrow);
        hunt_lift(hunt, holding, !stays[i]);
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
        hunt_lift(hunt, victims->at[i].holding, false);
        if (fits(hunt, may_borrow)) {
            memmove(victims->at + i, victims->at + i + 1, (--victims->count - i) * sizeof(*victims->at));
        } else {
            hunt_lift(hunt, victims->at[i].holding, true);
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
        hunt_lift(hunt, hunt->victims.at[i].holding, false);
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
