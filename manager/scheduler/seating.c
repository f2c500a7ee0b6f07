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
    struct memo_answer known = {0, INT32_MAX};
    s->work++;
    (void)memo_recall(&s->memo, question, worker->number, edition, &known);
    if (!wanted || !known.b || (known.b < wanted && scan->purpose == SCAN_TEST)) {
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
    for (uint32_t i = (uint32_t)known.a; i < end && found < wanted; i++, s->work++) {
        struct rack *rack = &worker->racks.at[i];
        if (rack_may_hold(&appetite, scan->view == ROOM_NOW ? rack->most_room : rack->most_allocatable)) {
            suitable = suitable ? suitable : suitable_rows(s, scan->grant, scan->set, appetite.pod, worker);
            found += suitable[i] ? scan_rack(s, scan, &appetite, rack, suitable[i], wanted - found) : 0;
        }
        known.a += !found;
    }
    known.b = found < wanted ? found : known.b;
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

static bool each_set_fits(struct scheduler *s, struct grant *grant, struct worker *worker,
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

static bool fits_on_nodes(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    if (!each_set_fits(s, grant, worker, ROOM_NOW)) {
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
    return !worker->nodes_unknown && !worker->elastic && !each_set_fits(s, grant, worker, ROOM_NOW);
}

static bool each_set_fits_empty(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    uint64_t question = hash_mix('e', grant_question(grant));
    struct memo_answer fits;
    s->work++;
    if (!memo_recall(&s->memo, question, worker->number, worker->layout_edition, &fits)) {
        fits = (struct memo_answer){each_set_fits(s, grant, worker, ROOM_EMPTY)};
        memo_keep(&s->memo, question, worker->number, worker->layout_edition, fits);
    }
    return fits.a;
}

bool seating_conceivable(struct scheduler *s, struct grant *grant, struct worker *worker)
{
    return worker->nodes_unknown || each_set_fits_empty(s, grant, worker) ||
           may_grow_for(s, grant, worker, ROOM_EMPTY);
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

bool seating_fill(struct scheduler *s, struct grant *grant)
{
    if (grant->worker->nodes_unknown ||
        (grant->shape->set_count > 1 && !grant->seats.count && seating_fill_together(s, grant))) {
        return true;
    }
    bool all = true;
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        all &= seating_fill_set(s, grant, set);
    }
    grant->worker->crowded |= !all;
    return all;
}

struct vacancy {
    struct node *node;
    double readiness; /* How much of one pod would fit today. */
};

static int by_readiness(const void *left, const void *right)
{
    const struct vacancy *a = left;
    const struct vacancy *b = right;
    return a->readiness != b->readiness ? COMPARE(b->readiness, a->readiness)
                                        : COMPARE(a->node->position, b->node->position);
}

static bool seat_nearest(struct scheduler *s, struct grant *grant, uint32_t set)
{
    struct appetite appetite;
    ARRAY(struct vacancy) vacancies = {0};
    int32_t wanted = grant_unbound(grant, set);
    if (!appetite_of(s, grant->shape, set, grant->worker, &appetite)) {
        return !wanted;
    }
    const rack_bits *suitable = suitable_rows(s, grant, set, appetite.pod, grant->worker);
    ARRAY_EACH (grant->worker->rows, row) {
        if (rows_have(suitable, (*row)->position) && appetite_room(&appetite, *row, 1)) {
            struct vacancy vacancy = {*row, INT32_MAX};
            for (uint32_t i = 0; i < appetite.count; i++) {
                double part = (double)(*row)->levels[appetite.columns[i]].free / (double)appetite.amounts[i];
                vacancy.readiness = LESSER(vacancy.readiness, part);
            }
            ARRAY_ADD(vacancies, vacancy);
        }
    }
    s->work += 20 * (uint64_t)grant->worker->rows.count;
    ARRAY_SORT(vacancies, by_readiness);
    for (uint32_t i = 0; i < vacancies.count && wanted; i++) {
        struct node *node = vacancies.at[i].node;
        int32_t pods = appetite_room(&appetite, node, wanted);
        seating_take(s, grant, &appetite, (struct seat){node, set, pods});
        wanted -= pods;
    }
    free(vacancies.at);
    return !wanted;
}

void seating_move_nearest(struct scheduler *s, struct grant *grant)
{
    seating_vacate(s, grant);
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        if (!seat_nearest(s, grant, set)) {
            seating_vacate(s, grant);
            seating_fill(s, grant);
            return;
        }
    }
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
