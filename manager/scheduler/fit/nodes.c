/* Workers and nodes as they are reported. */
#include "manager/scheduler/fit/stays.h"
#include "manager/scheduler/state.h"

/* A petabyte: sums over a node's pods stay far from overflow. */
#define MAX_NODE_AMOUNT ((int64_t)1 << 50)
#define CORDON_TAINT "node.kubernetes.io/unschedulable"

static bool replace_json(json_t **owned, const json_t *value)
{
    if (*owned == value || json_equal(*owned, value)) {
        return false;
    }
    json_decref(*owned);
    *owned = jx_clone(value);
    return true;
}

/* NULL if it cannot grow. */
static json_t *bounds_of(const struct sched_worker *worker)
{
    json_t *bounds =
        json_array_size(worker->node_pools) || json_object_size(worker->elastic) ? json_object() : NULL;
    JX_EACH (worker->node_pools, pool) {
        JX_EACH_KEY (jx_get(pool, "allocatable"), resource, amount) {
            json_object_set_new(bounds, resource, json_integer(INT64_MAX));
        }
    }
    json_object_update(bounds, (json_t *)worker->elastic);
    return bounds;
}

/* Returns whether they changed. */
static bool set_growth(struct scheduler *s, struct worker_model *kept, const struct sched_worker *now)
{
    json_auto_t *bounds = bounds_of(now);
    s->elastic_count += (size_t)(bounds != NULL) - (size_t)(kept->elastic != NULL);
    bool changed = replace_json(&kept->elastic, bounds);
    return replace_json(&kept->node_pools, json_array_size(now->node_pools) ? now->node_pools : NULL) ||
           changed;
}

bool scheduler_has_ready_node(const struct scheduler *s, const char *worker_name, const char *name)
{
    const struct worker_model *worker = map_get(&s->workers, worker_name);
    const struct node *node = worker ? map_get(&worker->nodes, name) : NULL;
    return node && (node->schedulable || node->cordoned);
}

void scheduler_set_worker(struct scheduler *s, const char *name, const struct sched_worker *worker)
{
    static const struct sched_worker absent;
    const struct sched_worker *now = worker ? worker : &absent;
    struct worker_model *kept = worker_ref_named(s, name);
    bool changed = kept->known != (worker != NULL) || kept->nodes_unknown != now->nodes_unknown;
    if (kept->nodes_unknown != now->nodes_unknown) {
        promises_evacuate(s, kept, NULL);
    }
    if (set_growth(s, kept, now)) {
        changed = true;
        worker_spoil_layout(s, kept);
    }
    /* These decide worker_may_have(). */
    if (changed || (!kept->columns.count && !kept->unavailable != !now->unavailable)) {
        workers_outdate_all(s);
    }
    changed |= kept->overflow_after_ms != now->overflow_after_ms;
    s->overflow_count += (size_t)(now->overflow_after_ms > 0) - (size_t)(kept->overflow_after_ms > 0);
    kept->overflow_after_ms = now->overflow_after_ms;
    changed |= text_replace(&kept->unavailable, now->unavailable);
    if (replace_json(&kept->abilities, now->abilities)) {
        changed = true;
        worker_spoil_layout(s, kept);
    }
    if (kept->known && !worker) {
        scheduler_clear_nodes(s, name);
        scheduler_clear_rules(s, name);
    }
    kept->known = worker != NULL;
    kept->nodes_unknown = now->nodes_unknown;
    if (changed) {
        s->fleet_generation = s->room_generation = kept->generation = next_serial(s);
        wakeups_post(s, EVENT_FLEET);
    }
    worker_unref(s, kept);
}

static void add_columns(struct scheduler *s, struct worker_model *worker, const json_t *amounts)
{
    uint32_t before = worker->columns.count;
    JX_EACH_KEY (amounts, name, value) {
        if (json_integer_value(value) > 0 && worker->columns.count < MAX_COLUMNS) {
            const struct symbol *resource = symbol_of(&s->symbols, name);
            if (worker_column(worker, resource) < 0) {
                /* Pods that have seats may have asked for it while it needed no node. */
                promises_evacuate(s, worker, NULL);
                ARRAY_ADD(worker->columns, (struct column){resource});
            }
        }
    }
    if (worker->columns.count == before) {
        return;
    }
    worker_spoil_layout(s, worker);
    workers_outdate_all(s);
    MAP_EACH (&worker->nodes, at) {
        struct node *node = at.value;
        node->levels = xreallocarray(node->levels, worker->columns.count, sizeof(*node->levels));
        memset(node->levels + before, 0, (worker->columns.count - before) * sizeof(*node->levels));
    }
}

static int64_t amount_in(const json_t *amounts, const struct column *column)
{
    int64_t amount = json_integer_value(json_object_get(amounts, column->resource->text));
    return LESSER(GREATER(amount, 0), MAX_NODE_AMOUNT);
}

static void set_level(struct scheduler *s, struct worker_model *worker, struct node *node, int column,
                      int64_t allocatable, int64_t available)
{
    struct level *level = &node->levels[column];
    int64_t gain = available - level->free;
    if (allocatable != level->allocatable) {
        worker_spoil_layout(s, worker);
    } else if (!gain) {
        return;
    }
    worker->columns.at[column].in_use += allocatable - level->allocatable - gain;
    level->allocatable = allocatable;
    level->free = available;
    worker_add_room(s, worker, node, column, gain);
    worker->located = false;
    worker->overdrawn |= level->promised > available;
    if (gain > 0 || worker->overdrawn) {
        worker_unsettle(s, worker, gain > 0);
    }
}

/* Returns what is free to a pod that may preempt all that are preemptible. */
static const json_t *set_tiers(struct scheduler *s, struct worker_model *worker, struct node *node,
                               const json_t *available, const json_t *preemptible)
{
    json_auto_t *tiers = json_array_size(preemptible) ? json_pack("[{so}]", "free", jx_ref(available)) : NULL;
    JX_EACH (preemptible, tier) {
        json_array_append(tiers, tier);
    }
    if (replace_json(&node->tiers, tiers)) {
        /* Some pods have gained or lost room, even if the levels stay as they are. */
        if (node->laid_out) {
            worker_note_growth(s, worker, node);
        }
        worker->overdrawn = true;
        worker_unsettle(s, worker, true);
    }
    return tiers ? jx_get(json_array_get(preemptible, json_array_size(preemptible) - 1), "free") : available;
}

static void set_amounts(struct scheduler *s, struct worker_model *worker, struct node *node,
                        const json_t *given)
{
    const json_t *allocatable = json_object_get(given, "allocatable");
    const json_t *available = json_object_get(given, "free");
    if (available) {
        available = set_tiers(s, worker, node, available, json_object_get(given, "preemptible"));
    }
    add_columns(s, worker, allocatable);
    add_columns(s, worker, available);
    node->free_known |= available != NULL;
    for (int i = 0; i < (int)worker->columns.count; i++) {
        const struct column *column = &worker->columns.at[i];
        int64_t whole = allocatable ? amount_in(allocatable, column) : node->levels[i].allocatable;
        int64_t last_free = node->free_known ? node->levels[i].free : whole;
        set_level(s, worker, node, i, whole, available ? amount_in(available, column) : last_free);
    }
}

/* A cordon acts as its taint does, also before the node controller has added that. */
static json_t *taints_of(const json_t *node)
{
    json_t *taints = json_copy(json_object_get(node, "taints"));
    if (jx_true(node, "cordoned") && !jx_find(taints, "key", CORDON_TAINT)) {
        taints = taints ? taints : json_array();
        json_array_append_new(taints, json_pack("{ssss}", "key", CORDON_TAINT, "effect", "NoSchedule"));
    }
    return taints;
}

/* Returns whether they changed. */
static bool set_labels_and_taints(struct scheduler *s, struct node *node, const json_t *given)
{
    const json_t *labels = json_object_get(given, "labels");
    json_auto_t *taints = taints_of(given);
    if (node->pool && !labels && !taints) {
        return false;
    }
    bool changed =
        labels && text_replace(&node->hostname, json_string_value(json_object_get(labels, HOSTNAME_LABEL)));
    struct pool *interned = pool_intern(&s->pools, &s->documents, node->pool, labels, taints);
    changed |= interned != node->pool;
    pool_unref(&s->pools, &s->documents, node->pool);
    node->pool = interned;
    return changed;
}

static void count_in_totals(struct worker_model *worker, const struct node *node, int sign)
{
    sign *= node->schedulable;
    worker->schedulable_count += sign;
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        worker->totals[i].allocatable += (wide)sign * node->levels[i].allocatable;
        worker->totals[i].free += (wide)sign * node->levels[i].free;
    }
}

static void remove_node(struct scheduler *s, struct worker_model *worker, struct node *node)
{
    count_in_totals(worker, node, -1);
    worker_spoil_layout(s, worker);
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        worker->columns.at[i].in_use -= node->levels[i].allocatable - node->levels[i].free;
    }
    map_remove(&worker->nodes, node->name);
    pool_unref(&s->pools, &s->documents, node->pool);
    stays_forget(node);
    json_decref(node->tiers);
    free(node->hostname);
    free(node->levels);
    free(node);
}

static void evacuate_if_seated(struct scheduler *s, struct worker_model *worker, const struct node *node)
{
    int slots = worker_column(worker, s->pods);
    if (slots >= 0 && node->levels[slots].room != node->levels[slots].free) {
        promises_evacuate(s, worker, node);
    }
}

void scheduler_set_node(struct scheduler *s, const char *worker_name, const char *name, const json_t *node)
{
    struct worker_model *worker = worker_ref_named(s, worker_name);
    struct node *kept = map_get(&worker->nodes, name);
    if (node && !kept) {
        kept = NEW(struct node);
        kept->name = map_put(&worker->nodes, name, kept);
        kept->levels = xcalloc(worker->columns.count, sizeof(*kept->levels));
        kept->schedulable = true;
    } else if (node) {
        count_in_totals(worker, kept, -1);
    }
    if (node) {
        const json_t *flag = json_object_get(node, "schedulable");
        bool schedulable = flag ? json_is_true(flag) : kept->schedulable;
        bool cordoned = flag ? !schedulable && jx_true(node, "cordoned") : kept->cordoned;
        if (set_labels_and_taints(s, kept, node) || schedulable != kept->schedulable ||
            cordoned != kept->cordoned) {
            evacuate_if_seated(s, worker, kept);
            worker_spoil_layout(s, worker);
        }
        kept->schedulable = schedulable;
        kept->cordoned = cordoned;
        set_amounts(s, worker, kept, node);
        count_in_totals(worker, kept, 1);
    } else if (kept) {
        evacuate_if_seated(s, worker, kept);
        remove_node(s, worker, kept);
    }
    worker_unref(s, worker);
}

void scheduler_clear_nodes(struct scheduler *s, const char *worker_name)
{
    struct worker_model *worker = worker_ref_named(s, worker_name);
    promises_evacuate(s, worker, NULL);
    MAP_EACH (&worker->nodes, at) {
        remove_node(s, worker, at.value);
    }
    worker->columns.count = 0;
    workers_outdate_all(s);
    worker_unref(s, worker);
}

void workers_forget_all(struct scheduler *s)
{
    MAP_EACH (&s->workers, at) {
        struct worker_model *worker = worker_ref_named(s, at.key);
        scheduler_clear_nodes(s, at.key);
        scheduler_clear_rules(s, at.key);
        scheduler_set_worker(s, at.key, NULL);
        worker_unref(s, worker);
    }
    promises_settle(s, UINT64_MAX);
}
