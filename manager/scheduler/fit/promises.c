/* A seat is a forecast: the worker's own scheduler may bind the pod elsewhere, or give the node to another.
 * This keeps the forecast in step with the reports, and works out where bound pods are. */
#include "manager/scheduler/state.h"

typedef ARRAY(struct grant *) grant_array;

static int by_seniority(const void *left, const void *right)
{
    const struct holding *a = (*(struct grant *const *)left)->holding;
    const struct holding *b = (*(struct grant *const *)right)->holding;
    return a->reserved_ms != b->reserved_ms ? COMPARE(a->reserved_ms, b->reserved_ms)
                                            : job_compare_ids(a->job, b->job);
}

/* The given grants on the worker that pass the test, oldest first. */
static grant_array grants_where(struct scheduler *s, const struct worker *worker,
                                bool (*test)(struct scheduler *, const struct grant *))
{
    grant_array found = {0};
    for (struct grant *grant = worker->grants; grant; grant = grant->next, s->work++) {
        if (grant->holding && test(s, grant)) {
            ARRAY_ADD(found, grant);
        }
    }
    ARRAY_SORT(found, by_seniority);
    return found;
}

static bool is_overdrawn(struct scheduler *s, const struct grant *grant)
{
    ARRAY_EACH (grant->seats, seat) {
        const struct admitted_pod *pod = admitted_on(s, grant->shape, seat->set, grant->worker);
        for (int i = 0; i < (int)grant->worker->columns.count; i++) {
            const struct level *level = &seat->node->levels[i];
            if (level->promised > level->free - node_withheld(grant->worker, seat->node, i, pod)) {
                return true;
            }
        }
    }
    return false;
}

static bool lacks_seats(UNUSED struct scheduler *s, const struct grant *grant)
{
    for (uint32_t set = 0; set < grant->shape->set_count; set++) {
        if (grant->sets[set].seated < grant_unbound(grant, set)) {
            return true;
        }
    }
    return false;
}

static void vacate_overdrawn(struct scheduler *s, struct worker *worker)
{
    grant_array grants = grants_where(s, worker, is_overdrawn);
    while (grants.count--) {
        if (is_overdrawn(s, grants.at[grants.count])) {
            seating_vacate(s, grants.at[grants.count]);
            worker->crowded = worker->grew = true;
        }
    }
    free(grants.at);
}

static void seat_the_unseated(struct scheduler *s, struct worker *worker)
{
    grant_array grants = grants_where(s, worker, lacks_seats);
    worker->crowded = false;
    ARRAY_EACH (grants, grant) {
        seating_fill(s, *grant);
    }
    free(grants.at);
}

static bool has_unbound(struct scheduler *s, const struct grant *grant)
{
    return grant->seats.count || lacks_seats(s, grant);
}

struct party {
    struct grant *grant;
    uint32_t set;
    uint32_t seniority;
};

static int by_pod_size(const void *left, const void *right)
{
    const struct party *a = left;
    const struct party *b = right;
    int order = pod_size_compare(&b->grant->shape->sets[b->set], &a->grant->shape->sets[a->set]);
    return order ? order : COMPARE(a->seniority, b->seniority);
}

/* Small pods that were seated first may have broken up the nodes that large ones need. */
static void seat_all_anew(struct scheduler *s, struct worker *worker)
{
    grant_array grants = grants_where(s, worker, has_unbound);
    ARRAY(struct party) parties = {0};
    ARRAY_EACH (grants, grant) {
        seating_vacate(s, *grant);
        for (uint32_t set = 0; set < (*grant)->shape->set_count; set++) {
            ARRAY_ADD(parties, (struct party){*grant, set, parties.count});
        }
    }
    ARRAY_SORT(parties, by_pod_size);
    worker->crowded = false;
    worker->grew = true;
    ARRAY_EACH (parties, party) {
        worker->crowded |= !seating_fill_set(s, party->grant, party->set);
    }
    free(parties.at);
    free(grants.at);
}

static void weigh_held(struct scheduler *s, const struct worker *worker, int sign)
{
    for (struct grant *grant = worker->grants; grant; grant = grant->next) {
        if (grant->held) {
            seating_weigh(s, grant, sign);
        }
    }
}

static void settle(struct scheduler *s, struct worker *worker)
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
        weigh_held(s, worker, -1);
        seat_the_unseated(s, worker);
        if (worker->crowded) {
            seat_all_anew(s, worker);
        }
        weigh_held(s, worker, 1);
    }
    if (worker->grew) {
        wakeups_room_grew(s, worker);
    }
    worker->unsettled = worker->overdrawn = worker->grew = false;
}

bool promises_settle(struct scheduler *s, uint64_t work_limit)
{
    while (s->unsettled.count && s->work < work_limit) {
        struct worker *worker = s->unsettled.at[--s->unsettled.count];
        settle(s, worker);
        worker_unref(s, worker);
    }
    return !s->unsettled.count;
}

static void unseat(struct scheduler *s, struct grant *grant)
{
    seating_vacate(s, grant);
    grant->worker->crowded = true;
    worker_unsettle(s, grant->worker, true);
}

void promises_evacuate(struct scheduler *s, struct worker *worker, const struct node *node)
{
    for (struct grant *grant = worker->grants; grant; grant = grant->next) {
        bool there = !node;
        ARRAY_EACH (grant->seats, seat) {
            there |= seat->node == node;
        }
        if (there) {
            unseat(s, grant);
        }
    }
}

void promises_flavor_changed(struct scheduler *s, const struct symbol *flavor)
{
    MAP_EACH (&s->workers, at) {
        struct worker *worker = at.value;
        worker->located = false;
        for (struct grant *grant = worker->grants; grant; grant = grant->next) {
            bool uses = false;
            ARRAY_EACH (grant->charges, charge) {
                uses |= charge->flavor == flavor;
            }
            if (uses) {
                grant_identify_filters(grant);
                unseat(s, grant);
            }
        }
    }
}

/* What is in use on each node and not yet put down to any job, in `room`, by row and column. */
struct census {
    struct scheduler *s;
    struct worker *worker;
    struct level *unexplained;
    uint64_t edition;
};

static struct level *unexplained_on(const struct census *census, const struct node *node)
{
    return census->unexplained + (size_t)node->position * census->worker->columns.count;
}

static void add_stand(const struct census *census, struct holding *holding, const struct appetite *appetite,
                      struct seat stand)
{
    ARRAY_ADD(holding->stands, stand);
    for (uint32_t i = 0; i < appetite->count; i++) {
        unexplained_on(census, stand.node)[appetite->columns[i]].room -= appetite->amounts[i] * stand.pods;
    }
}

static void stand_as_reported(const struct census *census, struct holding *holding)
{
    const struct shape *shape = holding->grant->shape;
    json_auto_t *bindings = jx_parse(holding->bindings, strlen(holding->bindings), NULL);
    census->s->work += 100;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        struct appetite appetite;
        if (!appetite_of(census->s, shape, set, census->worker, &appetite)) {
            continue;
        }
        JX_EACH_KEY (json_object_get(bindings, shape->sets[set].name), name, count) {
            struct node *node = map_get(&census->worker->nodes, name);
            int32_t pods = (int32_t)LESSER(GREATER(json_integer_value(count), 0), INT32_MAX);
            if (node && node->laid_out && pods) {
                pods = appetite_pods(&appetite, node->levels, offsetof(struct level, allocatable), pods);
                add_stand(census, holding, &appetite, (struct seat){node, set, pods});
            }
        }
    }
}

/* On the first suitable nodes with that much in use. The memo has where the last such pod was put. */
static void stand_by_estimate(const struct census *census, struct grant *grant, uint32_t set)
{
    struct scheduler *s = census->s;
    struct worker *worker = census->worker;
    int32_t wanted = LESSER(grant->sets[set].bound, grant_pods(grant, set));
    uint64_t question = hash_mix(pod_set_question(grant->shape, set), grant->sets[set].filter_id);
    union memo_answer row = {.next_row = 0};
    struct appetite appetite;
    if (!wanted || !appetite_of(s, grant->shape, set, worker, &appetite)) {
        return;
    }
    const rack_bits *suitable = suitable_rows(s, grant, set, appetite.pod, worker);
    (void)memo_recall(&s->memo, question, worker->number, census->edition, &row);
    for (; wanted && row.next_row < (int32_t)worker->rows.count; row.next_row += wanted > 0, s->work++) {
        struct node *node = worker->rows.at[row.next_row];
        int32_t pods =
            appetite_pods(&appetite, unexplained_on(census, node), offsetof(struct level, room), wanted);
        if (pods && rows_have(suitable, node->position)) {
            add_stand(census, grant->holding, &appetite, (struct seat){node, set, pods});
            wanted -= pods;
        }
    }
    memo_keep(&s->memo, question, worker->number, census->edition, row);
}

static bool lacks_bindings(UNUSED struct scheduler *s, const struct grant *grant)
{
    return !grant->holding->bindings;
}

void promises_locate(struct scheduler *s, struct worker *worker)
{
    if (worker->located) {
        return;
    }
    worker->located = true;
    AUTO_FREE struct level *unexplained =
        xcalloc((size_t)worker->rows.count * worker->columns.count, sizeof(*unexplained));
    struct census census = {s, worker, unexplained, next_serial(s)};
    ARRAY_EACH (worker->rows, row) {
        for (uint32_t i = 0; i < worker->columns.count; i++, s->work++) {
            unexplained_on(&census, *row)[i].room = (*row)->levels[i].allocatable - (*row)->levels[i].free;
        }
    }
    for (struct grant *grant = worker->grants; grant; grant = grant->next) {
        if (grant->holding) {
            grant->holding->stands.count = 0;
        }
        if (grant->holding && grant->holding->bindings) {
            stand_as_reported(&census, grant->holding);
        }
    }
    grant_array grants = grants_where(s, worker, lacks_bindings);
    ARRAY_EACH (grants, grant) {
        for (uint32_t set = 0; set < (*grant)->shape->set_count; set++) {
            stand_by_estimate(&census, *grant, set);
        }
    }
    free(grants.at);
}
