/* Preemption that frees room as well as quota. */
#include "manager/scheduler/trial.h"

/* Workers with enough victims that are compared before the best is taken. */
#define MAX_OFFERS 8

struct site {
    struct scheduler *s;
    struct assignment *assignment;
    struct worker_model *worker;
};

static bool site_has_room(void *arg)
{
    const struct site *site = arg;
    return seating_test(site->s, site->assignment, site->worker) != FITS_NOT;
}

static bool site_seat(void *arg, UNUSED struct tally *quota)
{
    const struct site *site = arg;
    seating_enter(site->s, site->assignment, site->worker);
    return !site->worker->nodes_unknown && seating_fill(site->s, site->assignment);
}

static void site_unseat(void *arg)
{
    const struct site *site = arg;
    seating_leave(site->s, site->assignment);
}

/* Sets the proposal's worker to one that has room once the victims have gone. */
static bool place_after(const struct trial *trial, struct assignment *assignment,
                        const struct victims *victims)
{
    holds_yield_room(trial->s, trial->queue, NULL);
    victims_lift(trial->s, victims, true);
    bool placed = place_choose(trial, assignment);
    victims_lift(trial->s, victims, false);
    return placed;
}

/* Lower is better. */
struct harm {
    bool disfavoured;
    int64_t protected_until_ms;
    int32_t top_priority;
    wide lost_work;
    uint32_t jobs;
    uint32_t listed;
};

/* In whole minutes of the resource that the preemptor mainly asks for, so that mere seconds decide nothing.
 */
static wide work_at_risk(const struct scheduler *s, const struct reservation *reservation,
                         const struct symbol *resource)
{
    const struct assignment *assignment = reservation ? reservation->assignment : NULL;
    wide amount = 0;
    for (uint32_t set = 0; assignment && set < assignment->shape->set_count; set++) {
        amount += (wide)requests_of(&assignment->shape->sets[set].usual.of_node, resource) *
                  assignment->sets[set].count;
    }
    return amount
               ? amount * LESSER(GREATER(s->wall_ms - reservation_at_risk_since_ms(reservation), 0) / 60000,
                                 INT32_MAX >> 8)
               : 0;
}

static struct harm harm_of(const struct victim_search *search, const struct site *site)
{
    const struct queue *queue = search->trial->queue;
    struct harm harm = {match_worker(site->s, site->assignment->shape, site->worker) == WORKER_DISFAVOURED,
                        .top_priority = INT32_MIN};
    ARRAY_EACH (search->victims, victim) {
        const struct job *job = victim->reservation->job;
        harm.top_priority = GREATER(harm.top_priority, job->priority);
        harm.protected_until_ms = GREATER(harm.protected_until_ms, victim_protected_until_ms(site->s, job));
        for (uint32_t i = 0; i < (job->group ? job->group->members.count : 1); i++, harm.jobs++) {
            const struct job *member = job->group ? job->group->members.at[i] : job;
            harm.lost_work +=
                work_at_risk(site->s, member->reservation, site->assignment->shape->main_resource);
        }
    }
    while (queue->workers.at[harm.listed] != site->worker) {
        harm.listed++;
    }
    return harm;
}

static bool less_harm(struct harm a, struct harm b)
{
    int order = COMPARE(a.disfavoured, b.disfavoured);
    order = order ? order : COMPARE(a.protected_until_ms, b.protected_until_ms);
    order = order ? order : COMPARE(a.top_priority, b.top_priority);
    order = order ? order : COMPARE(a.lost_work, b.lost_work);
    order = order ? order : COMPARE(a.jobs, b.jobs);
    return (order ? order : COMPARE(a.listed, b.listed)) < 0;
}

/* Tries the workers in the order of their first candidates. */
static bool best_worker_victims(struct victim_search *search, struct site *site, struct victims *victims)
{
    const struct trial *trial = search->trial;
    holds_yield_room(trial->s, trial->queue, NULL);
    uint64_t untried = next_serial(trial->s);
    ARRAY_EACH (trial->queue->workers, worker) {
        if (place_allowed(trial, site->assignment->shape, *worker)) {
            (*worker)->mark = untried;
        }
    }
    struct harm least = {0};
    int offers = 0;
    for (uint32_t i = 0; i < search->candidates.count && offers < (step_is_long(trial->s) ? 1 : MAX_OFFERS);
         i++) {
        struct worker_model *worker = search->candidates.at[i].reservation->assignment->worker;
        if (!worker || worker->mark != untried) {
            continue;
        }
        worker->mark = 0;
        search->worker = site->worker = worker;
        if (!seating_conceivable(trial->s, site->assignment, worker) || !victim_search_run(search)) {
            continue;
        }
        struct harm harm = harm_of(search, site);
        if (!offers++ || less_harm(harm, least)) {
            least = harm;
            victims_copy(victims, &search->victims);
        }
    }
    return offers > 0;
}

static bool victims_with_room(const struct trial *trial, struct assignment *assignment,
                              const struct tally *demand, const struct victims *for_quota,
                              struct victims *victims)
{
    if (for_quota->count && place_after(trial, assignment, for_quota)) {
        victims_copy(victims, for_quota);
        return true;
    }
    struct site site = {trial->s, assignment};
    struct victim_search search = {.trial = trial,
                                   .demand = demand,
                                   .has_room = site_has_room,
                                   .seat = site_seat,
                                   .unseat = site_unseat,
                                   .arg = &site};
    victim_search_gather(&search);
    bool found = search.candidates.count && best_worker_victims(&search, &site, victims);
    victim_search_end(&search);
    return found && place_after(trial, assignment, victims);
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

bool preempt_for(const struct trial *trial, struct assignment *assignment, struct victims *victims)
{
    struct tally demand = {0};
    assignment_tally(assignment, &demand, 1);
    struct victim_search for_quota = {.trial = trial, .demand = &demand};
    bool found = true;
    if (quota_is_short(trial, &demand)) {
        victim_search_gather(&for_quota);
        found = victim_search_run(&for_quota);
    }
    if (found && trial_needs_room(trial, assignment)) {
        found = victims_with_room(trial, assignment, &demand, &for_quota.victims, victims);
    } else if (found) {
        victims_copy(victims, &for_quota.victims);
    }
    victims->count = found ? victims->count : 0;
    victim_search_end(&for_quota);
    tally_clear(&demand);
    return found;
}
