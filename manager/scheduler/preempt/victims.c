/* Pretends that victims have left, to see what that would free. */
#include "manager/scheduler/trial.h"

/* A job that only wants a worker has its demand counted already. */
wide victim_search_still_needed(const struct victim_search *search, const struct tally_entry *entry)
{
    return search->trial->lane->placing ? 0 : entry->amount;
}

void victim_search_add_demand(const struct victim_search *search, int sign)
{
    if (!search->trial->lane->placing) {
        queue_charge_all(search->trial->s, search->trial->queue, search->demand, sign);
    }
}

void victim_search_end(struct victim_search *search)
{
    tally_clear(&search->contested);
    free(search->candidates.at);
    free(search->victims.at);
}

static void lift_one(struct scheduler *s, struct reservation *reservation, bool with_room, bool lifted)
{
    reservation_lift_quota(s, reservation, lifted);
    if (with_room) {
        reservation_lift_room(s, reservation, lifted);
    }
}

void victim_lift(struct scheduler *s, struct reservation *reservation, bool with_room, bool lifted)
{
    const struct group *group = reservation->job->group;
    if (!group) {
        lift_one(s, reservation, with_room, lifted);
        return;
    }
    ARRAY_EACH (group->members, member) {
        if ((*member)->reservation && !(*member)->reservation->evicted) {
            lift_one(s, (*member)->reservation, with_room, lifted);
        }
    }
}

void victims_lift(struct scheduler *s, const struct victims *victims, bool lifted)
{
    ARRAY_EACH (*victims, victim) {
        victim_lift(s, victim->reservation, true, lifted);
    }
}

void victim_search_lift(const struct victim_search *search, struct reservation *reservation, bool lifted)
{
    victim_lift(search->trial->s, reservation, search->has_room != NULL, lifted);
}

bool victim_search_quota_fits(const struct victim_search *search, bool may_borrow)
{
    if (search->seeks_room_only) {
        return true;
    }
    ARRAY_EACH (*search->demand, entry) {
        const struct cell *cell = branch_cell(&search->trial->queue->branch, entry->flavor, entry->resource);
        wide amount = victim_search_still_needed(search, entry);
        if (cell && ((!search->skips_quota && amount > cell_available(cell)) ||
                     (!may_borrow && cell->used + amount > cell->quota))) {
            return false;
        }
    }
    return true;
}

bool victim_search_take(struct victim_search *search, const struct candidate *candidate, const char *reason,
                        bool may_borrow)
{
    victim_search_lift(search, candidate->reservation, true);
    ARRAY_ADD(search->victims, (struct victim){candidate->reservation, reason});
    if (!victim_search_quota_fits(search, may_borrow) || search->victims.count < search->next_check) {
        return false;
    }
    /* Looking for room is dear, so a long search looks less often. Victims too many are spared afterwards. */
    search->next_check =
        search->victims.count + 1 + search->victims.count / (step_is_long(search->trial->s) ? 1 : 16);
    return !search->has_room || search->has_room(search->arg);
}

bool victim_search_in_scope(const struct victim_search *search, const struct candidate *candidate)
{
    return !search->seeks_room_only || candidate->reservation->assignment->worker == search->worker;
}

void victims_copy(struct victims *to, const struct victims *from)
{
    to->count = 0;
    ARRAY_EACH (*from, victim) {
        ARRAY_ADD(*to, *victim);
    }
}
