/* Preemption that frees room as well as quota. */
#include "manager/scheduler/trial.h"

/* Workers with enough victims that are compared before the best is taken. */
#define MAX_OFFERS 8

struct site {
    struct scheduler *s;
    struct grant *grant;
    struct worker *worker;
    bool room_elsewhere;
};

static bool site_has_room(void *arg)
{
    const struct site *site = arg;
    return site->room_elsewhere || seating_test(site->s, site->grant, site->worker) != FITS_NOT;
}

static bool site_seat(void *arg, UNUSED struct tally *quota)
{
    const struct site *site = arg;
    seating_enter(site->s, site->grant, site->worker);
    return !site->room_elsewhere && !site->worker->nodes_unknown && seating_fill(site->s, site->grant);
}

static void site_unseat(void *arg)
{
    const struct site *site = arg;
    seating_leave(site->s, site->grant);
}

static void copy_victims(struct victims *to, const struct victims *from)
{
    to->count = 0;
    ARRAY_EACH(*from, victim)
    {
        ARRAY_ADD(*to, *victim);
    }
}

/* Sets the proposal's worker to one that has room once the victims have gone. */
static bool place_after(const struct trial *trial, struct grant *grant, const struct victims *victims)
{
    victims_lift(trial->s, victims, true);
    bool placed = place_choose(trial, grant);
    victims_lift(trial->s, victims, false);
    return placed;
}

static bool on_one_worker(const struct victims *victims)
{
    const struct worker *first = NULL;
    ARRAY_EACH(*victims, victim)
    {
        const struct worker *worker = victim->holding->grant->worker;
        if (first && worker && worker != first) {
            return false;
        }
        first = worker ? worker : first;
    }
    return true;
}

/* Lower is better. */
struct harm {
    bool disfavoured;
    int32_t top_priority;
    uint32_t jobs;
    uint32_t listed;
};

static struct harm harm_of(const struct hunt *hunt, const struct site *site)
{
    const struct queue *queue = hunt->trial->queue;
    struct harm harm = {match_worker(site->s, site->grant->shape, site->worker) == WORKER_DISFAVOURED,
                        INT32_MIN};
    ARRAY_EACH(hunt->victims, victim)
    {
        const struct job *job = victim->holding->job;
        harm.top_priority = GREATER(harm.top_priority, job->priority);
        harm.jobs += job->group ? job->group->members.count : 1;
    }
    while (queue->workers.at[harm.listed] != site->worker) {
        harm.listed++;
    }
    return harm;
}

static bool less_harm(struct harm a, struct harm b)
{
    int order = COMPARE(a.disfavoured, b.disfavoured);
    order = order ? order : COMPARE(a.top_priority, b.top_priority);
    order = order ? order : COMPARE(a.jobs, b.jobs);
    return (order ? order : COMPARE(a.listed, b.listed)) < 0;
}

/* Tries the workers in the order of their first candidates. */
static bool best_worker_victims(struct hunt *hunt, struct site *site, struct victims *victims)
{
    const struct trial *trial = hunt->trial;
    uint64_t untried = next_serial(trial->s);
    ARRAY_EACH(trial->queue->workers, worker)
    {
        if (place_allowed(trial, site->grant->shape, *worker)) {
            (*worker)->mark = untried;
        }
    }
    struct harm least = {0};
    int offers = 0;
    for (uint32_t i = 0; i < hunt->candidates.count && offers < (step_is_long(trial->s) ? 1 : MAX_OFFERS);
         i++) {
        struct worker *worker = hunt->candidates.at[i].holding->grant->worker;
        if (!worker || worker->mark != untried) {
            continue;
        }
        worker->mark = 0;
        hunt->worker = site->worker = worker;
        if ((!site->room_elsewhere && !seating_conceivable(trial->s, site->grant, worker)) ||
            !hunt_run(hunt)) {
            continue;
        }
        struct harm harm = harm_of(hunt, site);
        if (!offers++ || less_harm(harm, least)) {
            least = harm;
            copy_victims(victims, &hunt->victims);
        }
    }
    return offers > 0;
}

static bool victims_with_room(const struct trial *trial, struct grant *grant, const struct tally *demand,
                              const struct victims *for_quota, struct victims *victims)
{
    if (for_quota->count && on_one_worker(for_quota) && place_after(trial, grant, for_quota)) {
        copy_victims(victims, for_quota);
        return true;
    }
    struct site site = {trial->s, grant, NULL, for_quota->count && place_choose(trial, grant)};
    struct hunt hunt = {.trial = trial,
                        .demand = demand,
                        .has_room = site_has_room,
                        .seat = site_seat,
                        .unseat = site_unseat,
                        .arg = &site};
    hunt_gather(&hunt);
    bool found = hunt.candidates.count && best_worker_victims(&hunt, &site, victims);
    hunt_end(&hunt);
    return found && place_after(trial, grant, victims);
}

static bool quota_is_short(const struct trial *trial, const struct tally *demand)
{
    ARRAY_EACH(*demand, entry)
    {
        const struct cell *cell = branch_cell(&trial->queue->branch, entry->flavor, entry->resource);
        if (!trial->lane->placing && cell && entry->amount > cell_available(cell)) {
            return true;
        }
    }
    return false;
}

bool preempt_for(const struct trial *trial, struct grant *grant, struct victims *victims)
{
    struct tally demand = {0};
    grant_tally(grant, &demand, 1);
    struct hunt for_quota = {.trial = trial, .demand = &demand};
    bool found = true;
    if (quota_is_short(trial, &demand)) {
        hunt_gather(&for_quota);
        found = hunt_run(&for_quota);
    }
    if (found && trial_needs_room(trial)) {
        found = victims_with_room(trial, grant, &demand, &for_quota.victims, victims);
    } else if (found) {
        copy_victims(victims, &for_quota.victims);
    }
    victims->count = found ? victims->count : 0;
    hunt_end(&for_quota);
    tally_clear(&demand);
    return found;
}

static bool plan_for_job(struct trial *trial, const int32_t *counts, enum reach reach, struct plan *plan)
{
    struct job *job = trial->lane->head;
    struct grant *grant = assign_flavors(trial, job, counts, reach, &plan->victims);
    if (grant) {
        victims_lift(trial->s, &plan->victims, true);
        plan_add(trial, plan, (struct part){job, grant, -1});
        victims_lift(trial->s, &plan->victims, false);
    }
    return grant != NULL;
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
    ARRAY_EACH(site->seated.parts, part)
    {
        grant_set_charged(site->trial->s, part->grant, false);
        grant_tally(part->grant, quota, 1);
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
    ARRAY_EACH(trial->queue->terms.listed, cell)
    {
        tally_add(&every_pair, cell->flavor, cell->resource, INT64_MAX);
    }
    struct hunt all = {.trial = trial, .demand = &every_pair, .has_room = group_fits};
    hunt_gather(&all);
    ARRAY_EACH(all.candidates, candidate)
    {
        ARRAY_ADD(all.victims, (struct victim){candidate->holding});
    }
    struct plan plan = {0};
    victims_lift(trial->s, &all.victims, true);
    bool fits = all.victims.count && members_plan(trial, &plan, true);
    ARRAY_EACH(plan.parts, part)
    {
        grant_tally(part->grant, demand, 1);
    }
    plan_discard(trial, &plan);
    victims_lift(trial->s, &all.victims, false);
    hunt_end(&all);
    tally_clear(&every_pair);
    return fits;
}

static bool entitled_to(const struct trial *trial, const struct tally *demand)
{
    ARRAY_EACH(*demand, entry)
    {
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
    struct hunt hunt = {.trial = trial,
                        .demand = demand,
                        .has_room = group_fits,
                        .seat = group_seat,
                        .unseat = group_unseat,
                        .arg = &(struct group_site){trial},
                        .skips_quota = true,
                        .leaves_lifted = true};
    bool found = entitled_to(trial, demand);
    if (found) {
        hunt_gather(&hunt);
        found = hunt_run(&hunt);
    }
    if (found) {
        copy_victims(&plan->victims, &hunt.victims);
        found = members_plan(trial, plan, true);
        victims_lift(trial->s, &plan->victims, false);
    }
    hunt_end(&hunt);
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
    ORDERED_EACH(&s->leaving, struct holding, in_leaving, holding)
    {
        holding_lift_quota(s, holding, lifted);
        holding_lift_room(s, holding, lifted);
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
