/* Fits pods on a worker's nodes: first fit, over buckets that are passed over when they cannot help. */
#include <assert.h>

#include "manager/scheduler/state.h"

static void tighten(const struct worker_model *worker, struct bucket *bucket, const struct pod_need *pod_need)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        int64_t most = 0;
        for (uint32_t row = bucket->first; row < bucket->first + bucket->count; row++) {
            most = GREATER(most, worker->rows.at[row]->levels[pod_need->columns[i]].room);
        }
        bucket->most_room[pod_need->columns[i]] = most;
    }
}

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

bool seating_is_free(const struct assignment *assignment, uint32_t set)
{
    return !set_has_domains(assignment, set);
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
        if (pods > 0) {
            seating_take(s, assignment, &pod_need, (struct seat){seat->node, set, pods});
        }
    }
}

enum scan_purpose {
    SCAN_TEST,  /* May give any number below the one wanted once it is clear that there are fewer. */
    SCAN_COUNT, /* Gives the true number. */
    SCAN_TAKE,  /* Seats as many. */
};

struct scan {
    struct assignment *assignment;
    uint32_t set;
    struct worker_model *worker;
    enum room_view view;
    enum scan_purpose purpose;
};

static int32_t scan_bucket(struct scheduler *s, const struct scan *scan, const struct pod_need *pod_need,
                           struct bucket *bucket, bucket_bits suitable, int32_t wanted)
{
    struct node *const *rows = scan->worker->rows.at + bucket->first;
    bool now = scan->view == ROOM_NOW;

    int32_t found = 0;
    for (uint32_t i = 0; i < bucket->count && found < wanted; i++) {
        if (!rows_have(&suitable, i)) {
            continue;
        }
        int32_t pods = now ? pod_need_room(pod_need, rows[i], wanted - found)
                           : pod_need_pods(pod_need, rows[i]->levels, offsetof(struct level, allocatable),
                                           wanted - found);
        if (pods) {
            found += pods;
            if (scan->purpose == SCAN_TAKE) {
                seating_take(s, scan->assignment, pod_need, (struct seat){rows[i], scan->set, pods});
            }
        }
    }
    if (!found && now) {
        tighten(scan->worker, bucket, pod_need);
    }
    s->work += (uint64_t)bucket->count * (1 + pod_need->count / 4);
    return found;
}

static bool has_enough_in_all(const struct pod_need *pod_need, int32_t pods)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        if (pod_need->worker->columns.at[pod_need->columns[i]].spare < (wide)pod_need->amounts[i] * pods) {
            return false;
        }
    }
    return true;
}

/* Until room grows, the memo has the first bucket worth a look and the most pods that can fit. */
static int32_t scan_worker(struct scheduler *s, const struct scan *scan, int32_t wanted)
{
    struct worker_model *worker = scan->worker;
    const struct shape *shape = scan->assignment->shape;
    uint64_t question = pod_set_question(shape, scan->set) + scan->assignment->sets[scan->set].filter_id +
                        4099 * (uint64_t)scan->view;
    uint64_t generation = scan->view == ROOM_NOW ? worker->room_generation : worker->layout_generation;
    union memo_answer known = {.first_bucket = 0, .most_pods = INT32_MAX};
    s->work++;
    (void)memo_recall(&s->memo, question, worker->number, generation, &known);
    if (!wanted || !known.most_pods || (known.most_pods < wanted && scan->purpose == SCAN_TEST)) {
        return 0;
    }
    struct pod_need pod_need;
    int32_t found = 0;
    s->work += 20;
    uint32_t end = pod_need_of(s, shape, scan->set, worker, &pod_need) ? worker->buckets.count : 0;
    if (scan->view == ROOM_NOW && scan->purpose == SCAN_TEST && !has_enough_in_all(&pod_need, wanted)) {
        return 0;
    }
    const bucket_bits *suitable = NULL;
    for (uint32_t i = known.first_bucket; i < end && found < wanted; i++, s->work++) {
        struct bucket *bucket = &worker->buckets.at[i];
        if (bucket_may_hold(&pod_need,
                            scan->view == ROOM_NOW ? bucket->most_room : bucket->most_allocatable)) {
            suitable =
                suitable ? suitable : suitable_rows(s, scan->assignment, scan->set, pod_need.pod, worker);
            found += suitable[i] ? scan_bucket(s, scan, &pod_need, bucket, suitable[i], wanted - found) : 0;
        }
        known.first_bucket += !found;
    }
    known.most_pods = found < wanted ? found : known.most_pods;
    if (!worker->probing) {
        memo_keep(&s->memo, question, worker->number, generation, known);
    }
    return found;
}

int32_t seating_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                      struct worker_model *worker, enum room_view view)
{
    return scan_worker(s, &(struct scan){assignment, set, worker, view, SCAN_COUNT},
                       assignment_unbound(assignment, set));
}

bool seating_any_new(struct scheduler *s, const struct shape *shape, uint32_t set,
                     const struct worker_model *worker, uint64_t since)
{
    struct pod_need pod_need;
    if (!pod_need_of(s, shape, set, worker, &pod_need)) {
        return false;
    }
    ARRAY_EACH (worker->buckets, bucket) {
        uint32_t count = bucket->room_generation > since && bucket_may_hold(&pod_need, bucket->most_room)
                             ? bucket->count
                             : 0;
        s->work += 1 + count;
        for (uint32_t i = 0; i < count; i++) {
            const struct node *node = worker->rows.at[bucket->first + i];
            if (node->room_generation > since && pod_need_room(&pod_need, node, 1)) {
                return true;
            }
        }
    }
    return false;
}

bool seating_each_set_fits(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                           enum room_view view)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        int32_t wanted = assignment_unbound(assignment, set);
        if (set_chooses_domains(assignment, set)
                ? !domains_set_fits(s, assignment, set, worker, view)
                : scan_worker(s, &(struct scan){assignment, set, worker, view, SCAN_TEST}, wanted) < wanted) {
            return false;
        }
    }
    return true;
}

bool seating_fill_set(struct scheduler *s, struct assignment *assignment, uint32_t set)
{
    if (set_has_domains(assignment, set)) {
        return assignment->reservation ? domains_seat_pinned(s, assignment, set)
                                       : domains_choose(s, assignment, set);
    }
    int32_t wanted = assignment_unbound(assignment, set) - assignment->sets[set].seated;
    return scan_worker(s, &(struct scan){assignment, set, assignment->worker, ROOM_NOW, SCAN_TAKE}, wanted) ==
           wanted;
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
