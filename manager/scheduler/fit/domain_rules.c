/* Keeps the choice of domains to the job's own pod affinity, anti-affinity and host ports. A pod that is sent
 * to a node which these forbid can go nowhere else. Each rule only narrows the nodes that may be chosen. */
#include "manager/scheduler/fit/domain_room.h"
#include "manager/scheduler/fit/neighbours.h"

/* Of the label values that pods which stay together could share, no more are tried than this. */
#define MAX_TRIES 16

struct rule_search {
    struct scheduler *s;
    struct domain_need need;
    json_t *bindings;
    ARRAY(const char *) shared_keys; /* All the pods need one value of each, and have none yet. */
};

static void add_value(struct map *values, const struct node *node, const char *key)
{
    const char *value = node ? neighbours_domain_of(node, key) : NULL;
    if (value) {
        map_put(values, value, (void *)node);
    }
}

/* The values of the key on the nodes that have, or are promised, pods of the set. */
static struct map values_of(const struct rule_search *search, uint32_t set, const char *key)
{
    const struct domain_need *need = &search->need;
    const struct pod_set *asked = &need->assignment->shape->sets[set];
    struct map values = {0};
    ARRAY_EACH (need->assignment->seats, seat) {
        add_value(&values, seat->set == set ? seat->node : NULL, key);
    }
    JX_EACH_KEY (json_object_get(search->bindings, asked->name), name, count) {
        const struct node *node = map_get(&need->worker->nodes, name);
        add_value(&values, node && node->laid_out ? node : NULL, key);
    }
    if (asked->topology.beside.count) {
        struct rank_runs runs = rank_runs_of(search->s, need, &asked->topology.beside);
        ARRAY_EACH (runs, run) {
            /* In a leaf of several nodes, nothing tells which they run on. */
            const struct domain *leaf = run->leaf == NO_DOMAIN ? NULL : &need->tree->domains[run->leaf];
            add_value(&values, leaf && leaf->end == leaf->first + 1 ? need->tree->nodes[leaf->first] : NULL,
                      key);
        }
        free(runs.at);
    }
    return values;
}

static void bar_row(bucket_bits *rows, uint32_t position)
{
    rows[position / BUCKET_SIZE] &= ~((bucket_bits)1 << position % BUCKET_SIZE);
}

/* Keeps the rows that have one of the values, or with `wanted` false the others. */
static void narrow(const struct rule_search *search, bucket_bits *rows, const char *key,
                   const struct map *values, bool wanted)
{
    ARRAY_EACH (search->need.worker->rows, row) {
        if ((map_get(values, neighbours_domain_of(*row, key)) != NULL) != wanted) {
            bar_row(rows, (*row)->position);
        }
    }
    search->s->work += 8 * (uint64_t)search->need.worker->rows.count;
}

static void keep_apart(const struct rule_search *search, bucket_bits *rows, uint32_t other, const char *key)
{
    struct map values = values_of(search, other, key);
    if (map_size(&values)) {
        narrow(search, rows, key, &values, false);
    }
    map_clear(&values, NULL);
}

static bool is_placed_now(const struct domain_need *need, int32_t set)
{
    return set >= 0 && ((uint32_t)set == need->set || set == need->leader);
}

/* For a rule that the pods of `follower` go where some of `followed` are. */
static void keep_together(struct rule_search *search, bucket_bits *rows, uint32_t follower, uint32_t followed,
                          const char *key)
{
    const struct assignment *assignment = search->need.assignment;
    bool all_share = assignment_pods(assignment, followed) == 1 ||
                     neighbours_stays_with_itself(assignment->shape, followed, key);
    struct map values = values_of(search, followed, key);
    if (all_share && !map_size(&values)) {
        values = values_of(search, follower, key);
    }
    if (map_size(&values) && (all_share || is_placed_now(&search->need, (int32_t)follower))) {
        narrow(search, rows, key, &values, true);
    } else if (all_share) {
        ARRAY_ADD(search->shared_keys, key);
    }
    map_clear(&values, NULL);
}

static void apply_rules_of(struct rule_search *search, bucket_bits *rows, uint32_t set)
{
    struct domain_need *need = &search->need;
    const struct shape *shape = need->assignment->shape;
    bool placed_now = is_placed_now(need, (int32_t)set);
    if (placed_now && shape->sets[set].one_per_node) {
        keep_apart(search, rows, set, HOSTNAME_LABEL);
    }
    JX_EACH (placed_now ? neighbours_rules_of(shape, set, "apart") : NULL, rule) {
        int32_t other = shape_set_named(shape, jx_str(rule, "set"));
        need->leads_alone |= other != (int32_t)set && is_placed_now(need, other);
        if (other >= 0) {
            keep_apart(search, rows, (uint32_t)other, jx_str(rule, "key"));
        }
    }
    JX_EACH (neighbours_rules_of(shape, set, "with"), rule) {
        int32_t other = shape_set_named(shape, jx_str(rule, "set"));
        if (other >= 0 && (placed_now || is_placed_now(need, other))) {
            keep_together(search, rows, set, (uint32_t)other, jx_str(rule, "key"));
        }
    }
}

/* For pods that each need a value of their own, only the first node with room stands for a value, in each
 * domain that could be the required one. */
static void keep_one_of_each(struct rule_search *search, bucket_bits *rows, const char *key)
{
    const struct domain_tree *tree = search->need.tree;
    uint32_t depth = search->need.mode == TOPOLOGY_REQUIRED ? search->need.depth : 0;
    struct map seen = {0};
    struct pod_fit fit;
    pod_fit_of(search->s, &search->need, search->need.set, &fit);
    ARRAY_EACH (search->need.worker->rows, row) {
        const char *value = neighbours_domain_of(*row, key);
        uint32_t leaf = tree->leaf_of[(*row)->position];
        if (!value || leaf == NO_DOMAIN || !pod_fit_on(&fit, *row)) {
            continue;
        }
        AUTO_FREE char *name = xasprintf("%u %s", domain_above(tree, leaf, depth), value);
        if (map_get(&seen, name)) {
            bar_row(rows, (*row)->position);
        }
        map_put(&seen, name, *row);
    }
    map_clear(&seen, NULL);
    search->s->work += 40 * (uint64_t)search->need.worker->rows.count;
    search->need.one_per_node = true;
}

static bucket_bits *rows_copy(const struct worker_model *worker, const bucket_bits *rows)
{
    bucket_bits *copy = xcalloc(worker->buckets.count, sizeof(*copy));
    return memcpy(copy, rows, worker->buckets.count * sizeof(*copy));
}

static bool seat_on(struct rule_search *search, const bucket_bits *allowed)
{
    const struct shape *shape = search->need.assignment->shape;
    AUTO_FREE bucket_bits *rows = rows_copy(search->need.worker, allowed);
    search->need.allowed = rows;
    JX_EACH (neighbours_rules_of(shape, search->need.set, "apart"), rule) {
        if (jx_is(rule, "set", shape->sets[search->need.set].name)) {
            keep_one_of_each(search, rows, jx_str(rule, "key"));
        }
    }
    bool seated = domain_need_seat_anywhere(search->s, &search->need);
    search->need.allowed = NULL;
    return seated;
}

struct value_room {
    const char *value;
    int64_t pods;
};

static int by_room(const void *left, const void *right)
{
    const struct value_room *a = left;
    const struct value_room *b = right;
    return a->pods != b->pods ? COMPARE(a->pods, b->pods) : strcmp(a->value, b->value);
}

typedef ARRAY(struct value_room) value_rooms;

/* The values whose nodes have room for all the pods, the tightest first. */
static value_rooms values_with_room(const struct rule_search *search, const bucket_bits *rows,
                                    const char *key)
{
    struct map sums = {0};
    struct pod_fit fit;
    pod_fit_of(search->s, &search->need, search->need.set, &fit);
    ARRAY_EACH (search->need.worker->rows, row) {
        const char *value = rows_have(rows, (*row)->position) ? neighbours_domain_of(*row, key) : NULL;
        struct value_room *sum = map_get(&sums, value);
        if (value && !sum) {
            sum = NEW(struct value_room);
            sum->value = value;
            map_put(&sums, value, sum);
        }
        if (sum) {
            sum->pods += pod_fit_on(&fit, *row);
        }
        search->s->work += 25;
    }
    value_rooms enough = {0};
    MAP_EACH (&sums, at) {
        const struct value_room *sum = at.value;
        if (sum->pods >= search->need.pods) {
            ARRAY_ADD(enough, *sum);
        }
    }
    map_clear(&sums, free);
    ARRAY_SORT(enough, by_room);
    return enough;
}

/* Tries values for this shared key, and within each for the later ones. The last try is of the roomiest. */
static bool seat_sharing(struct rule_search *search, const bucket_bits *allowed, uint32_t index)
{
    if (index == search->shared_keys.count) {
        return seat_on(search, allowed);
    }
    const char *key = search->shared_keys.at[index];
    value_rooms values = values_with_room(search, allowed, key);
    bool seated = false;
    for (uint32_t i = 0; i < values.count && !seated; i++) {
        i = i == MAX_TRIES || (i && step_is_long(search->s)) ? values.count - 1 : i;
        AUTO_FREE bucket_bits *rows = rows_copy(search->need.worker, allowed);
        struct map one = {0};
        map_put(&one, values.at[i].value, &values.at[i]);
        narrow(search, rows, key, &one, true);
        map_clear(&one, NULL);
        seated = seat_sharing(search, rows, index + 1);
    }
    free(values.at);
    return seated;
}

bool domain_need_seat(struct scheduler *s, const struct domain_need *need)
{
    const struct assignment *assignment = need->assignment;
    const struct shape *shape = assignment->shape;
    const struct pod_set *set = &shape->sets[need->set];
    bool joins_others = assignment->reservation || set->topology.beside.count;
    if (!shape->has_neighbours && !(set->one_per_node && joins_others)) {
        return domain_need_seat_anywhere(s, need);
    }
    const char *text = assignment->reservation ? assignment->reservation->bindings : NULL;
    json_auto_t *bindings = text ? jx_parse(text, strlen(text), NULL) : NULL;
    struct rule_search search = {s, *need, bindings};
    AUTO_FREE bucket_bits *rows = xcalloc(need->worker->buckets.count, sizeof(*rows));
    memset(rows, 0xff, need->worker->buckets.count * sizeof(*rows));
    for (uint32_t each = 0; each < shape->set_count; each++) {
        apply_rules_of(&search, rows, each);
    }
    bool seated = seat_sharing(&search, rows, 0);
    free(search.shared_keys.at);
    return seated;
}
