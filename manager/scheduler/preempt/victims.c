/* Pretends that victims have left, to see what that would free. */
#include "manager/scheduler/trial.h"

/* A job that only wants a worker has its demand counted already. */
wide hunt_still_needed(const struct hunt *hunt, const struct tally_entry *entry)
{
    return hunt->trial->lane->placing ? 0 : entry->amount;
}

void hunt_add_demand(const struct hunt *hunt, int sign)
{
    if (!hunt->trial->lane->placing) {
        queue_charge_all(hunt->trial->s, hunt->trial->queue, hunt->demand, sign);
    }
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

void hunt_lift(const struct hunt *hunt, struct holding *holding, bool lifted)
{
    victim_lift(hunt->trial->s, holding, hunt->has_room != NULL, lifted);
}

bool hunt_quota_fits(const struct hunt *hunt, bool may_borrow)
{
    ARRAY_EACH (*hunt->demand, entry) {
        const struct cell *cell = branch_cell(&hunt->trial->queue->branch, entry->flavor, entry->resource);
        wide amount = hunt_still_needed(hunt, entry);
        if (cell && ((!hunt->skips_quota && amount > cell_available(cell)) ||
                     (!may_borrow && cell->used + amount > cell->quota))) {
            return false;
        }
    }
    return true;
}

bool hunt_take(struct hunt *hunt, const struct candidate *candidate, const char *reason, bool may_borrow)
{
    hunt_lift(hunt, candidate->holding, true);
    ARRAY_ADD(hunt->victims, (struct victim){candidate->holding, reason});
    if (!hunt_quota_fits(hunt, may_borrow) || hunt->victims.count < hunt->next_check) {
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

void victims_copy(struct victims *to, const struct victims *from)
{
    to->count = 0;
    ARRAY_EACH (*from, victim) {
        ARRAY_ADD(*to, *victim);
    }
}
