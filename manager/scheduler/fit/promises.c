/* A seat is a forecast: the worker's own scheduler may bind the pod elsewhere, or give the node to another.
 * This keeps the forecast in step with the reports, and works out where bound pods are. */
#include "manager/scheduler/state.h"

typedef ARRAY(struct assignment *) assignment_array;

static int by_seniority(const void *left, const void *right)
{
    const struct reservation *a = (*(struct assignment *const *)left)->reservation;
    const struct reservation *b = (*(struct assignment *const *)right)->reservation;
    return a->reserved_ms != b->reserved_ms ? COMPARE(a->reserved_ms, b->reserved_ms)
                                            : job_compare_ids(a->job, b->job);
}

/* The given assignments on the worker that pass the test, oldest first. */
static assignment_array assignments_where(struct scheduler *s, const struct worker_model *worker,
                                          bool (*test)(struct scheduler *, const struct assignment *))
{
    assignment_array found = {0};
    for (struct assignment *assignment = worker->assignments; assignment;
         assignment = assignment->next, s->work++) {
        if (assignment->reservation && test(s, assignment)) {
            ARRAY_ADD(found, assignment);
        }
    }
    ARRAY_SORT(found, by_seniority);
    return found;
}

static bool is_overdrawn(struct scheduler *s, const struct assignment *assignment)
{
    ARRAY_EACH (assignment->seats, seat) {
        const struct admitted_pod *pod = admitted_on(s, assignment->shape, seat->set, assignment->worker);
        for (int i = 0; i < (int)assignment->worker->columns.count; i++) {
            const struct level *level = &seat->node->levels[i];
            if (level->promised > level->free - node_withheld(assignment->worker, seat->node, i, pod)) {
                return true;
            }
        }
    }
    return false;
}

static bool lacks_seats(UNUSED struct scheduler *s, const struct assignment *assignment)
{
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        if (assignment->sets[set].seated < assignment_unbound(assignment, set) ||
            (set_is_pinned(assignment, set) && !assignment->sets[set].strays_counted)) {
            return true;
        }
    }
    return false;
}

static void vacate_overdrawn(struct scheduler *s, struct worker_model *worker)
{
    assignment_array assignments = assignments_where(s, worker, is_overdrawn);
    while (assignments.count--) {
        if (is_overdrawn(s, assignments.at[assignments.count])) {
            seating_vacate(s, assignments.at[assignments.count]);
            worker->crowded = worker->grew = true;
        }
    }
    free(assignments.at);
}

static void seat_the_unseated(struct scheduler *s, struct worker_model *worker)
{
    assignment_array assignments = assignments_where(s, worker, lacks_seats);
    worker->crowded = false;
    /* Pinned pods have no other nodes to go to. */
    for (int pinned = 1; pinned >= 0; pinned--) {
        ARRAY_EACH (assignments, assignment) {
            if (assignment_has_domains(*assignment) == pinned) {
                seating_fill(s, *assignment);
            }
        }
    }
    free(assignments.at);
}

static bool has_unbound(struct scheduler *s, const struct assignment *assignment)
{
    return assignment->seats.count || lacks_seats(s, assignment);
}

struct party {
    struct assignment *assignment;
    uint32_t set;
    uint32_t seniority;
};

static int by_pod_size(const void *left, const void *right)
{
    const struct party *a = left;
    const struct party *b = right;
    int order = COMPARE(set_is_pinned(b->assignment, b->set), set_is_pinned(a->assignment, a->set));
    order = order
                ? order
                : pod_size_compare(&b->assignment->shape->sets[b->set], &a->assignment->shape->sets[a->set]);
    return order ? order : COMPARE(a->seniority, b->seniority);
}

/* Small pods that were seated first may have broken up the nodes that large ones need. */
static void seat_all_anew(struct scheduler *s, struct worker_model *worker)
{
    assignment_array assignments = assignments_where(s, worker, has_unbound);
    ARRAY(struct party) parties = {0};
    ARRAY_EACH (assignments, assignment) {
        seating_vacate(s, *assignment);
        for (uint32_t set = 0; set < (*assignment)->shape->set_count; set++) {
            ARRAY_ADD(parties, (struct party){*assignment, set, parties.count});
        }
    }
    ARRAY_SORT(parties, by_pod_size);
    worker->crowded = false;
    worker->grew = true;
    ARRAY_EACH (parties, party) {
        worker->crowded |= !seating_fill_set(s, party->assignment, party->set);
    }
    free(parties.at);
    free(assignments.at);
}

void promises_weigh_held(struct scheduler *s, const struct worker_model *worker, int sign)
{
    for (struct assignment *assignment = worker->assignments; assignment; assignment = assignment->next) {
        if (assignment->held) {
            seating_weigh(s, assignment, sign);
        }
    }
}

static void settle(struct scheduler *s, struct worker_model *worker)
{
    /* What pods without a seat leave to others depends on the whole worker, not on the nodes that grew. */
    if (worker->crowded && !worker->elastic && worker->grew) {
        wakeups_post(s, EVENT_FLEET);
    }
    if (worker->layout_stale) {
        worker_lay_out(s, worker);
        wakeups_post(s, EVENT_FLEET);
    }
    if (worker->overdrawn) {
        vacate_overdrawn(s, worker);
    }
    if (worker->crowded) {
        seat_the_unseated(s, worker);
    }
    /* Pods that are on their way will take held room if there is no other. */
    if (worker->crowded && worker->rows.count) {
        promises_weigh_held(s, worker, -1);
        seat_the_unseated(s, worker);
        if (worker->crowded) {
            seat_all_anew(s, worker);
        }
        promises_weigh_held(s, worker, 1);
    }
    if (worker->grew) {
        wakeups_room_grew(s, worker);
    }
    worker->unsettled = worker->overdrawn = worker->grew = false;
}

bool promises_settle(struct scheduler *s, uint64_t work_limit)
{
    while (s->unsettled.count && s->work < work_limit) {
        struct worker_model *worker = s->unsettled.at[--s->unsettled.count];
        settle(s, worker);
        worker_unref(s, worker);
    }
    return !s->unsettled.count;
}

static void unseat(struct scheduler *s, struct assignment *assignment)
{
    seating_vacate(s, assignment);
    assignment->worker->crowded = true;
    worker_unsettle(s, assignment->worker, true);
}

void promises_evacuate(struct scheduler *s, struct worker_model *worker, const struct node *node)
{
    for (struct assignment *assignment = worker->assignments; assignment; assignment = assignment->next) {
        bool there = !node;
        ARRAY_EACH (assignment->seats, seat) {
            there |= seat->node == node;
        }
        if (there) {
            unseat(s, assignment);
        }
    }
}

void promises_flavor_changed(struct scheduler *s, const struct symbol *flavor)
{
    MAP_EACH (&s->workers, at) {
        struct worker_model *worker = at.value;
        worker->located = false;
        for (struct assignment *assignment = worker->assignments; assignment; assignment = assignment->next) {
            bool uses = false;
            ARRAY_EACH (assignment->charges, charge) {
                uses |= charge->flavor == flavor;
            }
            if (uses) {
                assignment_identify_filters(assignment);
                unseat(s, assignment);
            }
        }
    }
}

/* What is in use on each node and not yet put down to any job, in `room`, by row and column. */
struct bound_estimate {
    struct scheduler *s;
    struct worker_model *worker;
    struct level *unexplained;
    uint64_t generation;
};

static struct level *unexplained_on(const struct bound_estimate *estimate, const struct node *node)
{
    return estimate->unexplained + (size_t)node->position * estimate->worker->columns.count;
}

static void explain_use(const struct bound_estimate *estimate, const struct pod_need *pod_need,
                        struct seat seat)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        unexplained_on(estimate, seat.node)[pod_need->columns[i]].room -= pod_need->amounts[i] * seat.pods;
    }
}

static void locate_as_reported(struct scheduler *s, struct worker_model *worker,
                               struct reservation *reservation)
{
    const struct shape *shape = reservation->assignment->shape;
    json_auto_t *bindings = jx_parse(reservation->bindings, strlen(reservation->bindings), NULL);
    s->work += 100;
    reservation->bound_pods.count = 0;
    reservation->located_generation = worker->layout_generation;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        struct pod_need pod_need;
        if (!pod_need_of(s, shape, set, worker, &pod_need)) {
            continue;
        }
        JX_EACH_KEY (json_object_get(bindings, shape->sets[set].name), name, count) {
            struct node *node = map_get(&worker->nodes, name);
            int32_t pods = (int32_t)LESSER(GREATER(json_integer_value(count), 0), INT32_MAX);
            if (node && node->laid_out && pods) {
                pods = pod_need_pods(&pod_need, node->levels, offsetof(struct level, allocatable), pods);
                ARRAY_ADD(reservation->bound_pods, (struct seat){node, set, pods});
            }
        }
    }
}

/* On the first suitable nodes with that much in use. The memo has where the last such pod was put. */
static void locate_by_estimate(const struct bound_estimate *estimate, struct assignment *assignment,
                               uint32_t set)
{
    struct scheduler *s = estimate->s;
    struct worker_model *worker = estimate->worker;
    int32_t wanted = LESSER(assignment->sets[set].bound, assignment_pods(assignment, set));
    uint64_t question = hash_mix(pod_set_question(assignment->shape, set), assignment->sets[set].filter_id);
    union memo_answer row = {.next_row = 0};
    struct pod_need pod_need;
    if (!wanted || !pod_need_of(s, assignment->shape, set, worker, &pod_need)) {
        return;
    }
    AUTO_FREE bucket_bits *pinned =
        set_is_pinned(assignment, set) ? domains_pinned_rows(s, assignment, set) : NULL;
    const bucket_bits *suitable = pinned ? pinned : suitable_rows(s, assignment, set, pod_need.pod, worker);
    question += pinned ? next_serial(s) : 0;
    (void)memo_recall(&s->memo, question, worker->number, estimate->generation, &row);
    for (; wanted && row.next_row < (int32_t)worker->rows.count; row.next_row += wanted > 0, s->work++) {
        struct node *node = worker->rows.at[row.next_row];
        int32_t pods =
            pod_need_pods(&pod_need, unexplained_on(estimate, node), offsetof(struct level, room), wanted);
        if (pods && rows_have(suitable, node->position)) {
            ARRAY_ADD(assignment->reservation->bound_pods, (struct seat){node, set, pods});
            explain_use(estimate, &pod_need, (struct seat){node, set, pods});
            wanted -= pods;
        }
    }
    memo_keep(&s->memo, question, worker->number, estimate->generation, row);
}

static bool lacks_bindings(UNUSED struct scheduler *s, const struct assignment *assignment)
{
    return !assignment->reservation->bindings;
}

static void estimate_the_rest(struct scheduler *s, struct worker_model *worker)
{
    AUTO_FREE struct level *unexplained =
        xcalloc((size_t)worker->rows.count * worker->columns.count, sizeof(*unexplained));
    struct bound_estimate estimate = {s, worker, unexplained, next_serial(s)};
    ARRAY_EACH (worker->rows, row) {
        for (uint32_t i = 0; i < worker->columns.count; i++, s->work++) {
            unexplained_on(&estimate, *row)[i].room = (*row)->levels[i].allocatable - (*row)->levels[i].free;
        }
    }
    for (const struct assignment *other = worker->assignments; other; other = other->next) {
        for (uint32_t i = 0; other->reservation && i < other->reservation->bound_pods.count;
             i++, s->work += 3) {
            struct pod_need pod_need;
            pod_need_of(s, other->shape, other->reservation->bound_pods.at[i].set, worker, &pod_need);
            explain_use(&estimate, &pod_need, other->reservation->bound_pods.at[i]);
        }
    }
    assignment_array assignments = assignments_where(s, worker, lacks_bindings);
    ARRAY_EACH (assignments, assignment) {
        for (uint32_t set = 0; set < (*assignment)->shape->set_count; set++) {
            locate_by_estimate(&estimate, *assignment, set);
        }
    }
    free(assignments.at);
}

void promises_locate(struct scheduler *s, struct worker_model *worker)
{
    /* The pods on the manager's own nodes keep their seats. */
    if (worker->located || worker->own) {
        return;
    }
    worker->located = true;
    bool all_reported = true;
    for (struct assignment *other = worker->assignments; other; other = other->next, s->work++) {
        struct reservation *reservation = other->reservation;
        if (reservation && !reservation->bindings) {
            reservation->bound_pods.count = 0;
            all_reported = false;
        } else if (reservation &&
                   (worker->layout_stale || reservation->located_generation != worker->layout_generation)) {
            locate_as_reported(s, worker, reservation);
        }
    }
    if (!all_reported) {
        estimate_the_rest(s, worker);
    }
}
