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
    ARRAY_EACH (*victims, victim) {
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
    ARRAY_EACH (hunt->victims, victim) {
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
    ARRAY_EACH (trial->queue->workers, worker) {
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
            victims_copy(victims, &hunt->victims);
        }
    }
    return offers > 0;
}

static bool victims_with_room(const struct trial *trial, struct grant *grant, const struct tally *demand,
                              const struct victims *for_quota, struct victims *victims)
{
    if (for_quota->count && on_one_worker(for_quota) && place_after(trial, grant, for_quota)) {
        victims_copy(victims, for_quota);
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
    ARRAY_EACH (*demand, entry) {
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
        victims_copy(victims, &for_quota.victims);
    }
    victims->count = found ? victims->count : 0;
    hunt_end(&for_quota);
    tally_clear(&demand);
    return found;
}
