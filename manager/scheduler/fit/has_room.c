/* Whether a worker has room for a job, on its nodes or on those that it may grow. */
#include "manager/scheduler/fit/growth.h"
#include "manager/scheduler/state.h"

static bool fits_on_nodes(struct scheduler *s, struct assignment *assignment, struct worker_model *worker)
{
    if (!seating_each_set_fits(s, assignment, worker, ROOM_NOW)) {
        return false;
    }
    if (assignment->shape->set_count < 2) {
        return true;
    }
    struct worker_model *proposed = assignment->worker;
    assignment->worker = worker;
    worker->probing = true;
    bool fits = seating_fill_together(s, assignment);
    seating_vacate(s, assignment);
    worker->probing = false;
    assignment->worker = proposed;
    return fits;
}

/* What is promised to running jobs' pods that no node can take at present. */
static wide stranded_amount(struct scheduler *s, const struct worker_model *worker,
                            const struct symbol *resource)
{
    wide amount = 0;
    for (const struct assignment *other = worker->assignments; other; other = other->next) {
        for (uint32_t set = 0;
             other->reservation && !other->reservation->room_lifted && set < other->shape->set_count; set++) {
            int32_t pods = assignment_unbound(other, set) - other->sets[set].seated;
            /* A pinned pod has no use for room elsewhere, and is the first to get any in its domain. */
            if (pods > 0 && !set_is_pinned(other, set)) {
                amount +=
                    (wide)requests_of(&admitted_on(s, other->shape, set, worker)->of_node, resource) * pods;
            }
        }
    }
    return amount;
}

bool seating_spoken_for(struct scheduler *s, const struct assignment *assignment,
                        const struct worker_model *worker)
{
    /* On an elastic worker, such pods are waiting for nodes of their own, as long as it may add any. */
    if (!worker->crowded || growth_is_within_bounds(s, assignment, worker)) {
        return false;
    }
    struct tally needs = {0};
    bool spoken_for = false;
    assignment_tally_unbound(s, assignment, worker, &needs, 1);
    ARRAY_EACH (needs, need) {
        int column = worker_column(worker, need->resource);
        wide stranded = need->amount > 0 && column >= 0 ? stranded_amount(s, worker, need->resource) : 0;
        spoken_for |= stranded > 0 && need->amount > worker->columns.at[column].room - stranded;
    }
    tally_clear(&needs);
    return spoken_for;
}

enum room_fit seating_test(struct scheduler *s, struct assignment *assignment, struct worker_model *worker)
{
    if (worker->nodes_unknown) {
        return domains_matter(assignment) || growth_set_back(assignment, worker) ? FITS_NOT : FITS_ON_TRUST;
    }
    if (!seating_spoken_for(s, assignment, worker) && fits_on_nodes(s, assignment, worker)) {
        return FITS_ON_NODES;
    }
    bool grows = !s->buys_nothing && growth_suffices(s, assignment, worker, ROOM_NOW, NULL);
    return grows ? FITS_ON_TRUST : FITS_NOT;
}

bool seating_ruled_out(struct scheduler *s, struct assignment *assignment, struct worker_model *worker)
{
    return !worker->nodes_unknown && !worker->elastic &&
           !seating_each_set_fits(s, assignment, worker, ROOM_NOW);
}

static bool each_set_fits_empty(struct scheduler *s, struct assignment *assignment,
                                struct worker_model *worker)
{
    uint64_t question = hash_mix('e', assignment_question(assignment));
    union memo_answer fits;
    s->work++;
    if (!memo_recall(&s->memo, question, worker->number, worker->layout_generation, &fits)) {
        fits = (union memo_answer){seating_each_set_fits(s, assignment, worker, ROOM_EMPTY)};
        memo_keep(&s->memo, question, worker->number, worker->layout_generation, fits);
    }
    return fits.yes;
}

bool seating_conceivable(struct scheduler *s, struct assignment *assignment, struct worker_model *worker)
{
    if (worker->nodes_unknown) {
        return !domains_matter(assignment) && !growth_set_back(assignment, worker);
    }
    return each_set_fits_empty(s, assignment, worker) ||
           growth_suffices(s, assignment, worker, ROOM_EMPTY, NULL);
}
