/* Chooses a worker by the queue's policy. */
#include "manager/scheduler/fit/best_fit.h"
#include "manager/scheduler/trial.h"

/* Workers with room that PLACEMENT_AUTO compares. */
#define MAX_COMPARED 8

static bool in_scope(const struct trial *trial, const struct shape *shape, const struct worker_model *worker)
{
    return (!trial->only || worker == trial->only) &&
           (!trial->only_marked || worker->mark == trial->only_marked) && trial_span_allows(trial, worker) &&
           !trial_is_early_for(trial, worker) &&
           (!trial->priced_as ||
            admitted_price(trial->s, shape, worker) == admitted_price(trial->s, shape, trial->priced_as));
}

bool place_allowed(const struct trial *trial, const struct shape *shape, const struct worker_model *worker)
{
    return in_scope(trial, shape, worker) && match_worker(trial->s, shape, worker) <= WORKER_DISFAVOURED;
}

/* Lower is better; the queue's list breaks ties. */
struct merit {
    int tier;
    struct tightness tightness;
    wide room;
    int64_t jobs;
};

enum {
    TIER_NOT_PREFERRED = 1,
    TIER_ON_TRUST = 2,
    TIER_OUTSIDE_SPAN = 4,
    TIER_DISFAVOURED = 8,
    TIER_NONE = 16,
};

static bool better(struct merit a, struct merit b)
{
    /* A job goes back to its last worker only if its pods are as close together there. */
    if ((a.tier ^ b.tier) <= TIER_NOT_PREFERRED && a.tightness.widened != b.tightness.widened) {
        return a.tightness.widened < b.tightness.widened;
    }
    if (a.tier != b.tier) {
        return a.tier < b.tier;
    }
    if (a.tightness.spare != b.tightness.spare) {
        return a.tightness.spare < b.tightness.spare;
    }
    return a.room != b.room ? a.room < b.room : a.jobs < b.jobs;
}

/* If it is not disfavoured. `column` is a guess at that of the main resource, and is fixed. */
static struct merit merit_of(const struct trial *trial, const struct shape *shape,
                             const struct worker_model *worker, enum placement_policy policy, int *column)
{
    struct merit merit = {trial->thrifty && !trial_spans(trial, worker) ? TIER_OUTSIDE_SPAN : 0};
    merit.tier |= shape->preferred && !text_is(shape->preferred, worker->name) ? TIER_NOT_PREFERRED : 0;
    if (policy != PLACEMENT_ORDERED) {
        int sign = policy == PLACEMENT_PACK ? 1 : -1;
        if ((uint32_t)*column >= worker->columns.count ||
            worker->columns.at[*column].resource != shape->main_resource) {
            *column = worker_column(worker, shape->main_resource);
        }
        merit.room = *column < 0 || worker->nodes_unknown ? 0 : worker->columns.at[*column].room * sign;
        merit.jobs = -worker->assignment_count * sign;
    }
    return merit;
}

/* How many workers at the start of the queue's list are full or barred. The memo has how many were and when,
 * so a fleet that fills up is not searched from its start each time. */
static uint32_t workers_ruled_out(const struct trial *trial, struct assignment *assignment)
{
    struct scheduler *s = trial->s;
    const struct queue *queue = trial->queue;
    uint64_t question = place_question(queue, assignment);
    union memo_answer known = {.ruled_out = 0, .as_of = 0};
    (void)memo_recall(&s->memo, question, 0, 0, &known);
    uint64_t when = known.as_of;
    uint32_t count = when == s->room_generation ? known.ruled_out : 0;
    for (; count < queue->workers.count; count++) {
        struct worker_model *worker = queue->workers.at[count];
        bool as_before =
            count < known.ruled_out && worker->generation <= when && worker->room_generation <= when;
        if (!as_before && match_worker(s, assignment->shape, worker) <= WORKER_DISFAVOURED &&
            !seating_ruled_out(s, assignment, worker)) {
            break;
        }
    }
    memo_keep(&s->memo, question, 0, 0, (union memo_answer){.ruled_out = count, .as_of = s->room_generation});
    return count;
}

/* The best of the workers from `first` on; with `untested`, as if all had room. */
static struct worker_model *best_worker(const struct trial *trial, struct assignment *assignment,
                                        enum placement_policy policy, uint32_t first, bool untested)
{
    struct merit best = {TIER_NONE};
    struct worker_model *chosen = NULL;
    int column = -1;
    bool by_domains = assignment->has_topology && !trial->thrifty;
    for (uint32_t i = first;
         i < trial->queue->workers.count && (policy != PLACEMENT_ORDERED || better((struct merit){0}, best));
         i++) {
        struct worker_model *worker = trial->queue->workers.at[i];
        struct merit merit = merit_of(trial, assignment->shape, worker, policy, &column);
        trial->s->work++;
        if (!better(merit, best)) {
            continue;
        }
        enum worker_match match = match_worker(trial->s, assignment->shape, worker);
        merit.tier |= match == WORKER_DISFAVOURED ? TIER_DISFAVOURED : 0;
        if (match > WORKER_DISFAVOURED || !in_scope(trial, assignment->shape, worker) ||
            (by_domains && !domains_tightness(trial->s, assignment, worker, &merit.tightness)) ||
            !better(merit, best)) {
            continue;
        }
        enum room_fit fit = untested ? FITS_ON_NODES : seating_test(trial->s, assignment, worker);
        merit.tier |= fit == FITS_ON_TRUST && (policy != PLACEMENT_ORDERED || !worker->nodes_unknown)
                          ? TIER_ON_TRUST
                          : 0;
        if (fit != FITS_NOT && better(merit, best)) {
            best = merit;
            chosen = worker;
        }
        /* Counting the domains of a vast fleet anew is not worth a tighter fit. */
        if (by_domains && !best.tier && !best.tightness.widened && step_is_long(trial->s)) {
            break;
        }
    }
    return chosen;
}

static bool some_job_starves_for_room(const struct trial *trial)
{
    for (uint32_t i = 0; trial->s->holders.count && i < trial->queue->workers.count; i++) {
        const struct lane *holder = trial->queue->workers.at[i]->holder;
        if (holder && holder->hold.forecast.room.jobs.count) {
            return true;
        }
    }
    return false;
}

static bool suits_on_nodes(const struct trial *trial, struct assignment *assignment,
                           struct worker_model *worker)
{
    return match_worker(trial->s, assignment->shape, worker) == WORKER_SUITS &&
           in_scope(trial, assignment->shape, worker) &&
           seating_test(trial->s, assignment, worker) == FITS_ON_NODES;
}

/* Small jobs go to nodes that are in use, and whole nodes are taken where few are left, so that elsewhere
 * enough come free together. */
static struct worker_model *tightest_worker(const struct trial *trial, struct assignment *assignment,
                                            struct worker_model *earliest, uint32_t first)
{
    struct scheduler *s = trial->s;
    int64_t ends_by_ms = job_ends_by_ms(trial->lane->head, s->wall_ms);
    struct worker_model *chosen = earliest;
    double least = best_fit_cost(s, assignment, earliest, ends_by_ms);
    for (uint32_t i = first, compared = 1; i < trial->queue->workers.count && compared < MAX_COMPARED; i++) {
        struct worker_model *worker = trial->queue->workers.at[i];
        if (worker != earliest && suits_on_nodes(trial, assignment, worker)) {
            double cost = best_fit_cost(s, assignment, worker, ends_by_ms);
            chosen = cost < least ? worker : chosen;
            least = LESSER(cost, least);
            compared++;
        }
    }
    return chosen;
}

/* Topology and a job's last worker have the say, and a group is tried in too many ways to compare nodes. */
static struct worker_model *auto_worker(const struct trial *trial, struct assignment *assignment,
                                        uint32_t first)
{
    struct worker_model *earliest = best_worker(trial, assignment, PLACEMENT_ORDERED, first, false);
    bool tightens = earliest && !assignment->has_topology && !trial->lane->group &&
                    !text_is(assignment->shape->preferred, earliest->name) &&
                    some_job_starves_for_room(trial) && suits_on_nodes(trial, assignment, earliest);
    return tightens ? tightest_worker(trial, assignment, earliest, first) : earliest;
}

static struct worker_model *worker_for(const struct trial *trial, struct assignment *assignment)
{
    if (trial->only) {
        bool fits = place_allowed(trial, assignment->shape, trial->only) &&
                    seating_test(trial->s, assignment, trial->only) != FITS_NOT;
        return fits ? trial->only : NULL;
    }
    enum placement_policy policy = trial->thrifty ? PLACEMENT_SPREAD : trial->queue->policy;
    uint32_t first = workers_ruled_out(trial, assignment);
    if (policy == PLACEMENT_AUTO) {
        return auto_worker(trial, assignment, first);
    }
    /* The emptiest worker nearly always has room, which spares looking at any other's nodes. */
    struct worker_model *emptiest =
        policy == PLACEMENT_SPREAD ? best_worker(trial, assignment, policy, first, true) : NULL;
    if (emptiest && seating_test(trial->s, assignment, emptiest) == FITS_ON_NODES) {
        return emptiest;
    }
    return best_worker(trial, assignment, policy, first, false);
}

bool place_choose(const struct trial *trial, struct assignment *assignment)
{
    assignment->worker = worker_for(trial, assignment);
    return assignment->worker != NULL;
}

json_t *scheduler_other_workers(struct scheduler *s, const struct sched_job *job)
{
    json_t *names = json_array();
    struct queue *queue = map_get(&s->queues, job->cluster_queue);
    if (!queue) {
        return names;
    }
    step_begin(s);
    promises_settle(s, UINT64_MAX);
    struct shape *shape = shape_intern(s, job);
    struct assignment *assignment = assignment_read(s, shape, queue, job->placement);
    ARRAY_EACH (queue->workers, worker) {
        if (!text_is((*worker)->name, job->placement->worker) &&
            (!(*worker)->overflow_after_ms ||
             s->wall_ms - GREATER(job->queued_wall_ms, job->waiting_since_wall_ms) >=
                 (*worker)->overflow_after_ms) &&
            match_worker(s, shape, *worker) <= WORKER_DISFAVOURED &&
            seating_test(s, assignment, *worker) != FITS_NOT) {
            json_array_append_new(names, jx_text((*worker)->name));
        }
    }
    assignment_free(s, assignment);
    shape_unref(s, shape);
    return names;
}
