/* Takes and gives back the room of an assignment's seats. */
#include <assert.h>

#include "manager/scheduler/fit/domains.h"
#include "manager/scheduler/state.h"

static enum seat_use use_of(const struct assignment *assignment)
{
    return assignment->held ? SEATS_HELD : SEATS_PROMISED;
}

static void weigh_seat(struct scheduler *s, const struct assignment *assignment,
                       const struct pod_need *pod_need, struct seat seat, int sign, enum seat_use use)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        int64_t amount = pod_need->amounts[i] * seat.pods * sign;
        seat.node->levels[pod_need->columns[i]].promised += use == SEATS_PROMISED ? amount : 0;
        assignment->worker->columns.at[pod_need->columns[i]].in_use += use == SEATS_BOUND ? amount : 0;
        worker_add_room(s, assignment->worker, seat.node, pod_need->columns[i], -amount);
    }
    s->work += 1 + pod_need->count / 2;
}

void seats_weigh(struct scheduler *s, const struct assignment *assignment, const struct seats *seats,
                 int sign, enum seat_use use)
{
    struct pod_need pod_need;
    for (uint32_t i = 0; i < seats->count; i++) {
        if (i == 0 || seats->at[i].set != seats->at[i - 1].set) {
            pod_need_of(s, assignment->shape, seats->at[i].set, assignment->worker, &pod_need);
        }
        weigh_seat(s, assignment, &pod_need, seats->at[i], sign, use);
    }
}

void seating_take(struct scheduler *s, struct assignment *assignment, const struct pod_need *pod_need,
                  struct seat seat)
{
    ARRAY_ADD(assignment->seats, seat);
    assignment->sets[seat.set].seated += seat.pods;
    weigh_seat(s, assignment, pod_need, seat, 1, use_of(assignment));
}

void seating_vacate(struct scheduler *s, struct assignment *assignment)
{
    seats_weigh(s, assignment, &assignment->seats, -1, use_of(assignment));
    assignment->seats.count = 0;
    for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
        assignment->sets[i].seated = 0;
    }
}

void seating_vacate_set(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    struct pod_need pod_need;
    uint32_t kept = 0;
    pod_need_of(s, assignment->shape, set, assignment->worker, &pod_need);
    ARRAY_EACH (assignment->seats, seat) {
        if (seat->set == set) {
            weigh_seat(s, assignment, &pod_need, *seat, -1, use_of(assignment));
        } else {
            assignment->seats.at[kept++] = *seat;
        }
    }
    assignment->seats.count = kept;
    assignment->sets[set].seated = 0;
}

void seating_inherit(struct scheduler *s, struct assignment *assignment, const struct shape *shape,
                     const struct seats *seats)
{
    ARRAY_EACH (*seats, seat) {
        int32_t found = shape_set_named(assignment->shape, shape->sets[seat->set].name);
        uint32_t set = (uint32_t)found;
        struct pod_need pod_need;
        if (found < 0 || assignment->shape->sets[set].id != shape->sets[seat->set].id ||
            set_has_domains(assignment, set) ||
            !pod_need_of(s, assignment->shape, set, assignment->worker, &pod_need)) {
            continue;
        }
        int32_t pods = LESSER(seat->pods, assignment_unbound(assignment, set) - assignment->sets[set].seated);
        if (pods > 0 && seat->node->laid_out &&
            rows_have(suitable_rows(s, assignment, set, pod_need.pod, assignment->worker),
                      seat->node->position)) {
            seating_take(s, assignment, &pod_need, (struct seat){seat->node, set, pods});
        }
    }
}

void seating_enter(struct scheduler *s, struct assignment *assignment, struct worker_model *worker)
{
    assert(!assignment->placed);
    assignment->worker = worker;
    assignment->placed = true;
    worker->refs++;
    worker->assignment_count++;
    DL_APPEND(worker->assignments, assignment);
    assignment_tally_unbound(s, assignment, worker, &worker->promised, 1);
}

void seating_weigh(struct scheduler *s, struct assignment *assignment, int sign)
{
    if (assignment->placed) {
        assignment_tally_unbound(s, assignment, assignment->worker, &assignment->worker->promised, sign);
        seats_weigh(s, assignment, &assignment->seats, sign, use_of(assignment));
    }
}

void seating_leave(struct scheduler *s, struct assignment *assignment)
{
    if (!assignment->placed) {
        return;
    }
    struct worker_model *worker = assignment->worker;
    if (worker->crowded && assignment->reservation) {
        worker_unsettle(s, worker, true);
    }
    seating_vacate(s, assignment);
    assignment_tally_unbound(s, assignment, worker, &worker->promised, -1);
    DL_DELETE(worker->assignments, assignment);
    worker->assignment_count--;
    assignment->placed = false;
    assignment->worker = NULL;
    worker_unref(s, worker);
}

void assignment_free(struct scheduler *s, struct assignment *assignment)
{
    if (assignment) {
        assignment_set_charged(s, assignment, false);
        seating_leave(s, assignment);
        for (uint32_t i = 0; i < assignment->shape->set_count; i++) {
            topology_assignment_clear(&assignment->sets[i].domains);
        }
        free(assignment->charges.at);
        free(assignment->seats.at);
        free(assignment);
    }
}
