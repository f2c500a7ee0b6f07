/* Seats several pod sets beside each other. */
#include "manager/scheduler/fit/neighbours.h"
#include "manager/scheduler/state.h"

static void move_to_front(uint32_t *order, uint32_t from, uint32_t front)
{
    uint32_t moved = order[from];
    memmove(order + front + 1, order + front, (from - front) * sizeof(*order));
    order[front] = moved;
}

static int64_t pods_above(const struct seats *capacities, int32_t level)
{
    int64_t pods = 0;
    ARRAY_EACH (*capacities, capacity) {
        pods += GREATER(capacity->pods - level, 0);
    }
    return pods;
}

/* Seats each pod on the node that has room for the most, as kube-scheduler does by default. */
static bool spread_set(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    if (set_has_domains(assignment, set) || neighbours_bind(assignment, set)) {
        return seating_fill_set(s, assignment, set);
    }
    struct worker_model *worker = assignment->worker;
    int32_t wanted = assignment_unbound(assignment, set);
    struct pod_need pod_need;
    struct seats capacities = {0};
    uint32_t rows =
        wanted && pod_need_of(s, assignment->shape, set, worker, &pod_need) ? worker->rows.count : 0;
    const bucket_bits *suitable = rows ? suitable_rows(s, assignment, set, pod_need.pod, worker) : NULL;
    int32_t level = 0;
    for (uint32_t i = 0; i < rows; i++) {
        struct node *node = worker->rows.at[i];
        int32_t pods = rows_have(suitable, i) ? pod_need_room(&pod_need, node, INT32_MAX) : 0;
        s->work += 2 + pod_need.count / 2;
        if (pods) {
            ARRAY_ADD(capacities, (struct seat){node, set, pods});
            level = GREATER(level, pods);
        }
    }
    /* The lowest level to which all nodes can be filled with no more than the wanted pods. */
    for (int64_t too_low = -1; level - too_low > 1;) {
        int32_t middle = (int32_t)(too_low + (level - too_low) / 2);
        if (pods_above(&capacities, middle) > wanted) {
            too_low = middle;
        } else {
            level = middle;
        }
    }
    int64_t left = wanted - pods_above(&capacities, level);
    ARRAY_EACH (capacities, capacity) {
        bool one_more = left > 0 && level > 0 && capacity->pods >= level;
        int32_t pods = GREATER(capacity->pods - level, 0) + one_more;
        left -= one_more;
        if (pods) {
            seating_take(s, assignment, &pod_need, (struct seat){capacity->node, set, pods});
        }
    }
    free(capacities.at);
    return left == 0;
}

static uint32_t *sets_by_size(const struct shape *shape)
{
    uint32_t *order = xcalloc(shape->set_count, sizeof(*order));
    for (uint32_t i = 0; i < shape->set_count; i++) {
        uint32_t place = i;
        while (place && pod_size_compare(&shape->sets[order[place - 1]], &shape->sets[i]) < 0) {
            place--;
        }
        order[i] = i;
        move_to_front(order, i, place);
    }
    return order;
}

/* What was found to fit must be found again when it is seated, so seating has a larger share than testing. */
static bool may_try_again(const struct scheduler *s, const struct assignment *assignment)
{
    return assignment->worker->probing ? !step_has_packed_enough(s) : s->misfit_work < 2 * LONG_STEP_WORK;
}

/* The largest pods go first. A set that then finds no room goes first in the next try. Seats all or none. */
static bool seat_in_some_order(struct scheduler *s, struct assignment *assignment,
                               bool (*seat_set)(struct scheduler *, struct assignment *, uint32_t))
{
    uint32_t count = assignment->shape->set_count;
    AUTO_FREE uint32_t *order = sets_by_size(assignment->shape);
    for (uint32_t tries = 0; tries < count && (!tries || may_try_again(s, assignment)); tries++) {
        uint64_t began = s->work;
        uint32_t done = 0;
        while (done < count && seat_set(s, assignment, order[done])) {
            done++;
        }
        if (done == count) {
            return true;
        }
        seating_vacate(s, assignment);
        s->misfit_work += s->work - began;
        if (!done) {
            break;
        }
        move_to_front(order, done, 0);
    }
    return false;
}

/* Packing keeps whole nodes free, but the worker's scheduler spreads, which fits some jobs that packing does
 * not. */
bool seating_fill_together(struct scheduler *s, struct assignment *assignment)
{
    return seat_in_some_order(s, assignment, seating_fill_set) ||
           (may_try_again(s, assignment) && seat_in_some_order(s, assignment, spread_set));
}

bool seating_fill(struct scheduler *s, struct assignment *assignment)
{
    if (assignment->worker->nodes_unknown || (assignment->shape->set_count > 1 && !assignment->seats.count &&
                                              seating_fill_together(s, assignment))) {
        return true;
    }
    bool all = true;
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        all &= seating_fill_set(s, assignment, set);
    }
    assignment->worker->crowded |= !all;
    return all;
}
