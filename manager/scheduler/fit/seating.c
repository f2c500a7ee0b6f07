/* Fits pods on a worker's nodes: first fit, over racks that are passed over when they cannot help. */
#include <assert.h>

#include "manager/scheduler/state.h"

static bool rack_may_hold(const struct appetite *appetite, const int64_t *most)
{
    for (uint32_t i = 0; i < appetite->count; i++) {
        if (most[appetite->columns[i]] < appetite->amounts[i]) {
            return false;
        }
    }
    return true;
}

static void tighten(const struct worker *worker, struct rack *rack, const struct appetite *appetite)
{
    for (uint32_t i = 0; i < appetite->count; i++) {
        int64_t most = 0;
        for (uint32_t row = rack->first; row < rack->first + rack->count; row++) {
            most = GREATER(most, worker->rows.at[row]->levels[appetite->columns[i]].room);
        }
        rack->most_room[appetite->columns[i]] = most;
    }
}

static enum seat_use use_of(const struct grant *grant)
{
    return grant->held ? SEATS_HELD : SEATS_PROMISED;
}

static void weigh_seat(struct scheduler *s, const struct grant *grant, const struct appetite *appetite,
                       struct seat seat, int sign, enum seat_use use)
{
    for (uint32_t i = 0; i < appetite->count; i++) {
        int64_t amount = appetite->amounts[i] * seat.pods * sign;
        seat.node->levels[appetite->columns[i]].promised += use == SEATS_PROMISED ? amount : 0;
        grant->worker->columns.at[appetite->columns[i]].in_use += use == SEATS_BOUND ? amount : 0;
        worker_add_room(s, grant->worker, seat.node, appetite->columns[i], -amount);
    }
    s->work += 1 + appetite->count / 2;
}

void seats_weigh(struct scheduler *s, const struct grant *grant, const struct seats *seats, int sign,
                 enum seat_use use)
{
    struct appetite appetite;
    for (uint32_t i = 0; i < seats->count; i++) {
        if (i == 0 || seats->at[i].set != seats->at[i - 1].set) {
            appetite_of(s, grant->shape, seats->at[i].set, grant->worker, &appetite);
        }
        weigh_seat(s, grant, &appetite, seats->at[i], sign, use);
    }
}

void seating_take(struct scheduler *s, struct grant *grant, const struct appetite *appetite, struct seat seat)
{
    ARRAY_ADD(grant->seats, seat);
    grant->sets[seat.set].seated += seat.pods;
    weigh_seat(s, grant, appetite, seat, 1, use_of(grant));
}

void seating_vacate(struct scheduler *s, struct grant *grant)
{
    seats_weigh(s, grant, &grant->seats, -1, use_of(grant));
    grant->seats.count = 0;
    for (uint32_t i = 0; i < grant->shape->set_count; i++) {
        grant->sets[i].seated = 0;
    }
}

enum scan_purpose {
    SCAN_TEST,  /* May give any number below the one wanted once it is clear that there are fewer. */
    SCAN_COUNT, /* Gives the true number. */
    SCAN_TAKE,  /* Seats as many. */
};

struct scan {
    struct grant *grant;
    uint32_t set;
    struct worker *worker;
    enum room_view view;
    enum scan_purpose purpose;
};

static int32_t scan_rack(struct scheduler *s, const struct scan *scan, const struct appetite *appetite,
                         struct rack *rack, rack_bits suitable, int32_t wanted)
{
    struct node *const *rows = scan->worker->rows.at + rack->first;
    bool now = scan->view == ROOM_NOW;

    int32_t found = 0;
    for (uint32_t i = 0; i < rack->count && found < wanted; i++) {
        if (!rows_have(&suitable, i)) {
            continue;
        }
        int32_t pods = now ? appetite_room(appetite, rows[i], wanted - found)
                           : appetite_pods(appetite, rows[i]->levels, offsetof(struct level, allocatable),
                                           wanted - found);
        if (pods) {
            found += pods;
            if (scan->purpose == SCAN_TAKE) {
                seating_take(s, scan->grant, appetite, (struct seat){rows[i], scan->set, pods});
            }
        }
    }
    if (!found && now) {
        tighten(scan->worker, rack, appetite);
    }
    s->work += (uint64_t)rack->count * (1 + appetite->count / 4);
    return found;
}

static bool has_enough_in_all(const struct appetite *appetite, int32_t pods)
{
    for (uint32_t i = 0; i < appetite->count; i++) {
        if (appetite->worker->columns.at[appetite->columns[i]].spare < (wide)appetite->amounts[i] * pods) {
            return false;
        }
    }
    return true;
}

/* Until room grows, the memo has the first rack worth a look and the most pods that can fit. */
static int32_t scan_worker(struct scheduler *s, const struct scan *scan, int32_t wanted)
{
    struct worker *worker = scan->worker;
    const struct shape *shape = scan->grant->shape;
    uint64_t question = pod_set_question(shape, scan->set) + scan->grant->sets[scan->set].filter_id +
                        4099 * (uint64_t)scan->view;
    uint64_t edition = scan->view == ROOM_NOW ? worker->room_edition : worker->layout_edition;
    union memo_answer known = {.first_bucket = 0, .most_pods = INT32_MAX};
    s->work++;
    (void)memo_recall(&s->memo, question, worker->number, edition, &known);
    if (!wanted || !known.most_pods || (known.most_pods < wanted && scan->purpose == SCAN_TEST)) {
        return 0;
    }
    struct appetite appetite;
    int32_t found = 0;
    s->work += 20;
    uint32_t end = appetite_of(s, shape, scan->set, worker, &appetite) ? worker->racks.count : 0;
    if (scan->view == ROOM_NOW && scan->purpose == SCAN_TEST && !has_enough_in_all(&appetite, wanted)) {
        return 0;
    }
    const rack_bits *suitable = NULL;
    for (uint32_t i = known.first_bucket; i < end && found < wanted; i++, s->work++) {
        struct rack *rack = &worker->racks.at[i];
        if (rack_may_hold(&appetite, scan->view == ROOM_NOW ? rack->most_room : rack->most_allocatable)) {
            suitable = suitable ? suitable : suitable_rows(s, scan->grant, scan->set, appetite.pod, worker);
            found += suitable[i] ? scan_rack(s, scan, &appetite, rack, suitable[i], wanted - found) : 0;
        }
        known.first_bucket += !found;
    }
    known.most_pods = found < wanted ? found : known.most_pods;
    if (!worker->probing) {
        memo_keep(&s->memo, question, worker->number, edition, known);
    }
    return found;
}

int32_t seating_count(struct scheduler *s, struct grant *grant, uint32_t set, struct worker *worker,
                      enum room_view view)
{
    return scan_worker(s, &(struct scan){grant, set, worker, view, SCAN_COUNT}, grant_unbound(grant, set));
}

bool seating_any_new(struct scheduler *s, const struct shape *shape, uint32_t set,
                     const struct worker *worker, uint64_t since)
{
    struct appetite appetite;
    if (!appetite_of(s, shape, set, worker, &appetite)) {
        return false;
    }
    ARRAY_EACH (worker->racks, rack) {
        uint32_t count =
            rack->room_edition > since && rack_may_hold(&appetite, rack->most_room) ? rack->count : 0;
        s->work += 1 + count;
        for (uint32_t i = 0; i < count; i++) {
            const struct node *node = worker->rows.at[rack->first + i];
            if (node->room_edition > since && appetite_room(&appetite, node, 1)) {
                return true;
            }
        }
    }
    return false;
}

bool seating_each_set_fits(struct scheduler *s, struct grant *grant, struct worker *worker,
                           enum room_view view)
{
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        int32_t wanted = grant_unbound(grant, set);
        if (scan_worker(s, &(struct scan){grant, set, worker, view, SCAN_TEST}, wanted) < wanted) {
            return false;
        }
    }
    return true;
}

bool seating_fill_set(struct scheduler *s, struct grant *grant, uint32_t set)
{
    int32_t wanted = grant_unbound(grant, set) - grant->sets[set].seated;
    return scan_worker(s, &(struct scan){grant, set, grant->worker, ROOM_NOW, SCAN_TAKE}, wanted) == wanted;
}

void seating_enter(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    assert(!grant->placed);
    grant->worker = worker;
    grant->placed = true;
    worker->refs++;
    worker->grant_count++;
    DL_APPEND(worker->grants, grant);
    grant_tally_unbound(s, grant, worker, &worker->promised, 1);
}

void seating_weigh(struct scheduler *s, struct grant *grant, int sign)
{
    if (grant->placed) {
        grant_tally_unbound(s, grant, grant->worker, &grant->worker->promised, sign);
        seats_weigh(s, grant, &grant->seats, sign, use_of(grant));
    }
}

void seating_leave(struct scheduler *s, struct grant *grant)
{
    if (!grant->placed) {
        return;
    }
    struct worker *worker = grant->worker;
    if (worker->crowded && grant->holding) {
        worker_unsettle(s, worker, true);
    }
    seating_vacate(s, grant);
    grant_tally_unbound(s, grant, worker, &worker->promised, -1);
    DL_DELETE(worker->grants, grant);
    worker->grant_count--;
    grant->placed = false;
    grant->worker = NULL;
    worker_unref(s, worker);
}

void grant_free(struct scheduler *s, struct grant *grant)
{
    if (grant) {
        grant_set_charged(s, grant, false);
        seating_leave(s, grant);
        for (uint32_t i = 0; i < grant->shape->set_count; i++) {
            document_unref(&s->documents, grant->sets[i].scope);
        }
        free(grant->charges.at);
        free(grant->seats.at);
        free(grant);
    }
}
