/* Whether a worker has room for a job, on its nodes or on those that it may grow. */
#include "manager/scheduler/state.h"

static bool fits_on_nodes(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    if (!seating_each_set_fits(s, grant, worker, ROOM_NOW)) {
        return false;
    }
    if (grant->shape->set_count < 2) {
        return true;
    }
    struct worker *proposed = grant->worker;
    grant->worker = worker;
    worker->probing = true;
    bool fits = seating_fill_together(s, grant);
    seating_vacate(s, grant);
    worker->probing = false;
    grant->worker = proposed;
    return fits;
}

static bool is_optional(const struct shape *shape, const struct symbol *resource)
{
    for (const struct pod_set *set = shape->sets; set < shape->sets + shape->set_count; set++) {
        ARRAY_EACH (set->usual.of_node, request) {
            if (request->resource == resource) {
                return request->optional;
            }
        }
    }
    return false;
}

/* New nodes bring CPU, memory and the like without bound unless one is given, but only the devices named. */
const struct symbol *seating_beyond_elastic(struct scheduler *s, const struct grant *grant,
                                            const struct worker *worker, enum room_view view)
{
    struct tally needs = {0};
    const struct symbol *beyond = NULL;
    grant_tally_unbound(s, grant, worker, &needs, 1);
    ARRAY_EACH (needs, need) {
        const json_t *limit = json_object_get(worker->elastic, need->resource->text);
        int column = worker_column(worker, need->resource);
        wide taken = tally_get(&worker->promised, NULL, need->resource) +
                     (column < 0 ? 0 : worker->columns.at[column].in_use);
        if (limit ? need->amount + (view == ROOM_NOW ? taken : 0) > json_integer_value(limit)
                  : need->resource->extended && (column >= 0 || !is_optional(grant->shape, need->resource))) {
            beyond = need->resource;
            break;
        }
    }
    tally_clear(&needs);
    return beyond;
}

static bool may_grow_for(struct scheduler *s, const struct grant *grant, const struct worker *worker,
                         enum room_view view)
{
    /* No autoscaler makes a node for a Pod that names one. */
    for (uint32_t set = 0; worker->elastic && set < grant->shape->set_count; set++) {
        if (grant_unbound(grant, set) &&
            json_object_get(grant->shape->sets[set].usual.filter->json, "node")) {
            return false;
        }
    }
    return worker->elastic && !seating_beyond_elastic(s, grant, worker, view);
}

/* What is promised to running jobs' pods that no node can take at present. */
static wide stranded_amount(struct scheduler *s, const struct worker *worker, const struct symbol *resource)
{
    wide amount = 0;
    for (const struct grant *other = worker->grants; other; other = other->next) {
        for (uint32_t set = 0;
             other->holding && !other->holding->room_lifted && set < other->shape->set_count; set++) {
            int32_t pods = grant_unbound(other, set) - other->sets[set].seated;
            if (pods > 0) {
                amount +=
                    (wide)requests_of(&admitted_on(s, other->shape, set, worker)->of_node, resource) * pods;
            }
        }
    }
    return amount;
}

bool seating_spoken_for(struct scheduler *s, const struct grant *grant, const struct worker *worker)
{
    /* On an elastic worker, such pods are waiting for nodes of their own. */
    if (!worker->crowded || worker->elastic) {
        return false;
    }
    struct tally needs = {0};
    bool spoken_for = false;
    grant_tally_unbound(s, grant, worker, &needs, 1);
    ARRAY_EACH (needs, need) {
        int column = worker_column(worker, need->resource);
        wide stranded = need->amount > 0 && column >= 0 ? stranded_amount(s, worker, need->resource) : 0;
        spoken_for |= stranded > 0 && need->amount > worker->columns.at[column].room - stranded;
    }
    tally_clear(&needs);
    return spoken_for;
}

enum room_fit seating_test(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    if (worker->nodes_unknown) {
        return FITS_ON_TRUST;
    }
    if (!seating_spoken_for(s, grant, worker) && fits_on_nodes(s, grant, worker)) {
        return FITS_ON_NODES;
    }
    return may_grow_for(s, grant, worker, ROOM_NOW) ? FITS_ON_TRUST : FITS_NOT;
}

bool seating_ruled_out(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    return !worker->nodes_unknown && !worker->elastic && !seating_each_set_fits(s, grant, worker, ROOM_NOW);
}

static bool each_set_fits_empty(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    uint64_t question = hash_mix('e', grant_question(grant));
    union memo_answer fits;
    s->work++;
    if (!memo_recall(&s->memo, question, worker->number, worker->layout_edition, &fits)) {
        fits = (union memo_answer){seating_each_set_fits(s, grant, worker, ROOM_EMPTY)};
        memo_keep(&s->memo, question, worker->number, worker->layout_edition, fits);
    }
    return fits.yes;
}

bool seating_conceivable(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    return worker->nodes_unknown || each_set_fits_empty(s, grant, worker) ||
           may_grow_for(s, grant, worker, ROOM_EMPTY);
}
