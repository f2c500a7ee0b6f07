/* Plans for a job or a group as if its victims had left. */
#include "manager/scheduler/trial.h"

static bool plan_for_job(struct trial *trial, const int32_t *counts, enum reach reach, struct plan *plan)
{
    struct job *job = trial->lane->head;
    struct assignment *assignment = assign_flavors(trial, job, counts, reach, &plan->victims);
    if (assignment) {
        victims_lift(trial->s, &plan->victims, true);
        plan_add(trial, plan, (struct plan_part){job, assignment, -1});
        victims_lift(trial->s, &plan->victims, false);
    }
    return assignment != NULL;
}

struct group_site {
    struct trial *trial;
    struct plan seated;
};

static bool group_fits(void *arg)
{
    const struct group_site *site = arg;
    struct plan plan = {0};
    bool fits = members_plan(site->trial, &plan, true);
    plan_discard(site->trial, &plan);
    return fits;
}

static bool group_seat(void *arg, struct tally *quota)
{
    struct group_site *site = arg;
    bool fits = members_plan(site->trial, &site->seated, true);
    ARRAY_EACH (site->seated.parts, part) {
        assignment_set_charged(site->trial->s, part->assignment, false);
        assignment_tally(part->assignment, quota, 1);
    }
    return fits;
}

static void group_unseat(void *arg)
{
    struct group_site *site = arg;
    plan_discard(site->trial, &site->seated);
}

/* What the group would ask for if all whom it might evict had gone; false if even that is not enough. */
static bool group_demand(struct trial *trial, struct tally *demand)
{
    struct tally every_pair = {0};
    ARRAY_EACH (trial->queue->terms.listed, cell) {
        tally_add(&every_pair, cell->flavor, cell->resource, INT64_MAX);
    }
    struct victim_search all = {.trial = trial, .demand = &every_pair, .has_room = group_fits};
    victim_search_gather(&all);
    ARRAY_EACH (all.candidates, candidate) {
        ARRAY_ADD(all.victims, (struct victim){candidate->reservation});
    }
    struct plan plan = {0};
    victims_lift(trial->s, &all.victims, true);
    bool fits = all.victims.count && members_plan(trial, &plan, true);
    ARRAY_EACH (plan.parts, part) {
        assignment_tally(part->assignment, demand, 1);
    }
    plan_discard(trial, &plan);
    victims_lift(trial->s, &all.victims, false);
    victim_search_end(&all);
    tally_clear(&every_pair);
    return fits;
}

static bool entitled_to(const struct trial *trial, const struct tally *demand)
{
    ARRAY_EACH (*demand, entry) {
        const struct cell *cell = branch_cell(&trial->queue->branch, entry->flavor, entry->resource);
        if (cell && !trial->lane->placing && entry->amount > cell_available(cell) &&
            !cell_may_preempt_for(trial->s, cell, entry->amount)) {
            return false;
        }
    }
    return true;
}

static bool find_group_victims(struct trial *trial, const struct tally *demand, struct plan *plan)
{
    struct victim_search search = {.trial = trial,
                                   .demand = demand,
                                   .has_room = group_fits,
                                   .seat = group_seat,
                                   .unseat = group_unseat,
                                   .arg = &(struct group_site){trial},
                                   .skips_quota = true,
                                   .leaves_lifted = true};
    bool found = entitled_to(trial, demand);
    if (found) {
        victim_search_gather(&search);
        found = victim_search_run(&search);
    }
    if (found) {
        victims_copy(&plan->victims, &search.victims);
        found = members_plan(trial, plan, true);
        victims_lift(trial->s, &plan->victims, false);
    }
    victim_search_end(&search);
    return found;
}

static bool plan_for_group(struct trial *trial, struct plan *plan)
{
    /* With nobody leaving, the caller has tried this. */
    if (trial->s->leaving.root && members_plan(trial, plan, true)) {
        return true;
    }
    /* The demand only guides the search, whose plan is checked in full. So it may be a moment old. */
    struct tally *earlier = &trial->lane->demand;
    if (earlier->count && find_group_victims(trial, earlier, plan)) {
        return true;
    }
    struct tally demand = {0};
    if (!group_demand(trial, &demand) || (earlier->count && tally_equals(earlier, &demand))) {
        tally_clear(&demand);
        return false;
    }
    if (trial->may_pause && !earlier->count && demand.count && step_is_long(trial->s)) {
        *earlier = demand;
        trial->paused = true;
        return false;
    }
    bool found = find_group_victims(trial, &demand, plan);
    tally_clear(&demand);
    return found;
}

static void lift_leaving(struct scheduler *s, bool lifted)
{
    ORDERED_EACH (&s->leaving, struct reservation, in_leaving, reservation) {
        reservation_lift_quota(s, reservation, lifted);
        reservation_lift_room(s, reservation, lifted);
    }
}

bool preempt_plan(struct trial *trial, const int32_t *counts, enum reach reach, struct plan *plan)
{
    struct trial quiet = *trial;
    quiet.why = NULL;
    lift_leaving(trial->s, true);
    bool found =
        trial->lane->group ? plan_for_group(&quiet, plan) : plan_for_job(&quiet, counts, reach, plan);
    lift_leaving(trial->s, false);
    trial->paused = quiet.paused;
    return found;
}
