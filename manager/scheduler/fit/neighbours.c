#include "manager/scheduler/fit/neighbours.h"

#include "manager/scheduler/fit/domains.h"
#include "manager/scheduler/state.h"

/* After this much work in one search, no further domain is tried. */
#define MAX_WORK (LONG_STEP_WORK / 2)

const json_t *neighbours_rules_of(const struct shape *shape, uint32_t set, const char *sort)
{
    return shape->sets[set].neighbours ? jx_get(shape->sets[set].neighbours->json, sort) : NULL;
}

bool neighbours_bind(const struct assignment *assignment, uint32_t set)
{
    const struct shape *shape = assignment->shape;
    if (!shape->has_neighbours) {
        return false;
    }
    bool named = shape->sets[set].neighbours != NULL;
    for (uint32_t other = 0; other < shape->set_count; other++) {
        if (assignment->sets[other].bound) {
            return false;
        }
        named = named || jx_find(neighbours_rules_of(shape, other, "with"), "set", shape->sets[set].name);
    }
    return named && !set_has_domains(assignment, set);
}

const char *neighbours_domain_of(const struct node *node, const char *key)
{
    uint32_t place = 0;
    return text_is(key, HOSTNAME_LABEL) ? node->name : pool_label(node->pool, key, &place);
}

/* Sets whose pods are all in one domain of a key. */
struct huddle {
    const char *key;
    uint64_t sets; /* A bit for each. */
};

/* Rows, in their order. */
struct node_list {
    struct node **at;
    uint32_t count;
    uint32_t capacity;
};

struct neighbourhood {
    struct scheduler *s;
    struct assignment *assignment;
    struct worker_model *worker;
    uint64_t sets; /* Those that take part. */
    ARRAY(struct huddle) huddles;
    const struct node_list *nodes[MAX_NEIGHBOURING_SETS]; /* By set: those that it may use. */
    uint64_t work_limit;
    /* With one set and no seats: */
    bool counts;
    enum room_view view;
    int32_t most;
};

static bool has_set(uint64_t sets, int64_t set)
{
    return set >= 0 && sets >> set & 1;
}

bool neighbours_stays_with_itself(const struct shape *shape, uint32_t set, const char *key)
{
    JX_EACH (neighbours_rules_of(shape, set, "with"), rule) {
        if (jx_is(rule, "set", shape->sets[set].name) && jx_is(rule, "key", key)) {
            return true;
        }
    }
    return false;
}

static void add_huddle(struct neighbourhood *hood, struct huddle huddle)
{
    for (uint32_t i = hood->huddles.count; i-- > 0;) {
        if (text_is(hood->huddles.at[i].key, huddle.key) && (hood->huddles.at[i].sets & huddle.sets)) {
            huddle.sets |= hood->huddles.at[i].sets;
            hood->huddles.at[i] = hood->huddles.at[--hood->huddles.count];
        }
    }
    ARRAY_ADD(hood->huddles, huddle);
}

/* The first pod of a set that attracts itself may go anywhere, and the others follow it. Pods that follow
 * such a set, or a single pod, are in that domain too. */
static void find_huddles(struct neighbourhood *hood)
{
    const struct shape *shape = hood->assignment->shape;
    for (uint32_t set = 0; set < shape->set_count; set++) {
        JX_EACH (has_set(hood->sets, set) ? neighbours_rules_of(shape, set, "with") : NULL, rule) {
            int32_t other = shape_set_named(shape, jx_str(rule, "set"));
            const char *key = jx_str(rule, "key");
            if (has_set(hood->sets, other) && (assignment_pods(hood->assignment, (uint32_t)other) == 1 ||
                                               neighbours_stays_with_itself(shape, (uint32_t)other, key))) {
                add_huddle(hood, (struct huddle){key, UINT64_C(1) << set | UINT64_C(1) << other});
            }
        }
    }
}

/* The domains in which the set of a rule has pods. */
struct presence {
    const char *key;
    struct map domains;
    bool wanted;
    bool is_own;
};

typedef ARRAY(struct presence) presences;

static void add_presences(const struct neighbourhood *hood, uint32_t set, const char *sort, presences *all)
{
    const struct assignment *assignment = hood->assignment;
    JX_EACH (neighbours_rules_of(assignment->shape, set, sort), rule) {
        int32_t other = shape_set_named(assignment->shape, jx_str(rule, "set"));
        struct presence presence = {jx_str(rule, "key"), .wanted = text_is(sort, "with"),
                                    .is_own = other == (int32_t)set};
        for (uint32_t i = 0; !hood->counts && i < assignment->seats.count; i++) {
            const struct seat *seat = &assignment->seats.at[i];
            const char *domain =
                (int32_t)seat->set == other ? neighbours_domain_of(seat->node, presence.key) : NULL;
            if (domain) {
                map_put(&presence.domains, domain, seat->node);
            }
        }
        if (!presence.wanted || map_size(&presence.domains)) {
            ARRAY_ADD(*all, presence);
        }
    }
}

/* How many more pods the rules allow on the node. */
static int32_t pods_allowed(const presences *all, const struct node *node, int32_t pods)
{
    ARRAY_EACH (*all, presence) {
        const char *domain = neighbours_domain_of(node, presence->key);
        if ((domain && map_get(&presence->domains, domain)) != presence->wanted) {
            return 0;
        }
        pods = domain && presence->is_own ? 1 : pods;
    }
    return pods;
}

/* Returns for how many pods there were nodes. */
static int32_t fill_set(struct neighbourhood *hood, uint32_t set)
{
    struct pod_need pod_need;
    presences all = {0};
    int32_t wanted = assignment_unbound(hood->assignment, set);
    int32_t found = 0;
    if (!pod_need_of(hood->s, hood->assignment->shape, set, hood->worker, &pod_need)) {
        return 0;
    }
    add_presences(hood, set, "apart", &all);
    add_presences(hood, set, "with", &all);
    const bucket_bits *suitable = suitable_rows(hood->s, hood->assignment, set, pod_need.pod, hood->worker);
    for (uint32_t i = 0; i < hood->nodes[set]->count && found < wanted; i++, hood->s->work += 2) {
        struct node *node = hood->nodes[set]->at[i];
        int32_t pods =
            !rows_have(suitable, node->position) ? 0
            : hood->view == ROOM_NOW
                ? pod_need_room(&pod_need, node, wanted - found)
                : pod_need_pods(&pod_need, node->levels, offsetof(struct level, allocatable), wanted - found);
        hood->s->work += pods ? 10 * all.count : 0;
        pods = pods ? pods_allowed(&all, node, pods) : 0;
        found += pods;
        if (pods && !hood->counts) {
            seating_take(hood->s, hood->assignment, &pod_need, (struct seat){node, set, pods});
        }
        ARRAY_EACH (all, presence) {
            if (pods && presence->is_own && neighbours_domain_of(node, presence->key)) {
                map_put(&presence->domains, neighbours_domain_of(node, presence->key), node);
            }
        }
    }
    ARRAY_EACH (all, presence) {
        map_clear(&presence->domains, NULL);
    }
    free(all.at);
    hood->s->work += 50;
    return found;
}

static void vacate(struct neighbourhood *hood)
{
    for (uint32_t set = 0; set < hood->assignment->shape->set_count; set++) {
        if (has_set(hood->sets, set) && hood->assignment->sets[set].seated) {
            seating_vacate_set(hood->s, hood->assignment, set);
        }
    }
}

/* The largest pods go first, or in the second try the smallest, whose nodes may be the scarcer. */
static bool fill_sets(struct neighbourhood *hood, int direction)
{
    const struct shape *shape = hood->assignment->shape;
    for (uint64_t left = hood->sets; left;) {
        uint32_t next = (uint32_t)__builtin_ctzll(left);
        for (uint32_t set = next + 1; set < shape->set_count; set++) {
            next =
                has_set(left, set) && pod_size_compare(&shape->sets[set], &shape->sets[next]) * direction > 0
                    ? set
                    : next;
        }
        left &= ~(UINT64_C(1) << next);
        int32_t found = fill_set(hood, next);
        hood->most = GREATER(hood->most, found);
        if (found < assignment_unbound(hood->assignment, next)) {
            if (!hood->counts) {
                vacate(hood);
            }
            return false;
        }
    }
    return true;
}

static void node_list_free(void *list)
{
    free(((struct node_list *)list)->at);
    free(list);
}

/* The set's nodes by their domain, in the order of each domain's first. */
static struct map nodes_by_domain(const struct neighbourhood *hood, uint32_t set, const char *key)
{
    struct map domains = {0};
    ARRAY_EACH (*hood->nodes[set], node) {
        const char *domain = neighbours_domain_of(*node, key);
        struct node_list *list = domain ? map_get(&domains, domain) : NULL;
        if (domain && !list) {
            list = NEW(struct node_list);
            map_put(&domains, domain, list);
        }
        if (list) {
            ARRAY_ADD(*list, *node);
        }
        hood->s->work += 15;
    }
    return domains;
}

/* Tries each domain for this huddle, and within that for the later ones. */
static bool search(struct neighbourhood *hood, uint32_t depth)
{
    static const struct node_list none;
    if (depth == hood->huddles.count) {
        return fill_sets(hood, 1) || (!hood->counts && fill_sets(hood, -1));
    }
    const struct huddle *huddle = &hood->huddles.at[depth];
    uint32_t set_count = hood->assignment->shape->set_count;
    const struct node_list *before[COUNT_OF(hood->nodes)];
    struct map domains[COUNT_OF(hood->nodes)] = {0};
    memcpy(before, hood->nodes, sizeof(before));
    for (uint32_t set = 0; set < set_count; set++) {
        domains[set] = has_set(huddle->sets, set) ? nodes_by_domain(hood, set, huddle->key) : domains[set];
    }
    bool found = false;
    MAP_EACH (&domains[__builtin_ctzll(huddle->sets)], at) {
        for (uint32_t set = 0; set < set_count; set++) {
            const struct node_list *there = map_get(&domains[set], at.key);
            hood->nodes[set] = !has_set(huddle->sets, set) ? before[set] : there ? there : &none;
        }
        found = search(hood, depth + 1);
        if (found || hood->s->work > hood->work_limit) {
            break;
        }
    }
    memcpy(hood->nodes, before, sizeof(before));
    for (uint32_t set = 0; set < set_count; set++) {
        map_clear(&domains[set], node_list_free);
    }
    return found;
}

static bool run(struct neighbourhood *hood)
{
    struct node_list rows = {hood->worker->rows.at, hood->worker->rows.count};
    for (size_t set = 0; set < COUNT_OF(hood->nodes); set++) {
        hood->nodes[set] = &rows;
    }
    hood->work_limit = hood->s->work + MAX_WORK;
    find_huddles(hood);
    bool found = search(hood, 0);
    free(hood->huddles.at);
    memset(hood->nodes, 0, sizeof(hood->nodes));
    return found;
}

int32_t neighbours_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                         struct worker_model *worker, enum room_view view)
{
    struct neighbourhood hood = {s, assignment, worker, UINT64_C(1) << set, .counts = true, .view = view};
    run(&hood);
    return hood.most;
}

bool neighbours_fill(struct scheduler *s, struct assignment *assignment)
{
    struct neighbourhood hood = {s, assignment, assignment->worker, .view = ROOM_NOW};
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        hood.sets |=
            neighbours_bind(assignment, set) && assignment_unbound(assignment, set) ? UINT64_C(1) << set : 0;
    }
    vacate(&hood);
    return run(&hood);
}
