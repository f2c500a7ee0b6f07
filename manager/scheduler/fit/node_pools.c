#include "manager/scheduler/fit/node_pools.h"

#include "common/base/quantity.h"
#include "manager/scheduler/state.h"

#define OS_LABEL "kubernetes.io/os"
#define DEFAULT_POD_SLOTS 110
/* Shares of nodes are added up as fractions. */
#define ROUNDING 1e-6

bool growth_refusal(struct buffer *why, const char *format, ...)
{
    if (why) {
        va_list args;
        va_start(args, format);
        AUTO_FREE char *text = xvasprintf(format, args);
        va_end(args);
        buffer_printf(why, ", and %s", text);
    }
    return false;
}

static const json_t *flavor_spec_of(const struct scheduler *s, const json_t *pool)
{
    const struct flavor *flavor = map_get(&s->flavors, jx_str(pool, "flavor"));
    return flavor ? flavor->spec : NULL;
}

/* A new object: the pool's own, on top of its flavor's. */
static json_t *labels_of(const struct scheduler *s, const json_t *pool)
{
    json_t *labels = json_object();
    json_object_update(labels, jx_get(flavor_spec_of(s, pool), "nodeLabels"));
    json_object_update(labels, jx_get(pool, "labels"));
    return labels;
}

static bool has_all(const json_t *labels, const json_t *wanted)
{
    JX_EACH_KEY (wanted, key, value) {
        if (!json_equal(value, json_object_get(labels, key))) {
            return false;
        }
    }
    return true;
}

/* Accepts NULL. A new node's name is not known, so it is in no list of names. */
static bool meets_affinity(const json_t *labels, const struct affinity *affinity)
{
    bool met = !affinity;
    for (const char *code = met ? "" : affinity->code; *code && !met;) {
        bool empty = true;
        met = true;
        for (struct requirement requirement; affinity_read(&code, &requirement); empty = false) {
            const char *value =
                requirement.key ? json_string_value(json_object_get(labels, requirement.key)) : NULL;
            met = met && (value ? requirement_accepts(&requirement, value)
                                : requirement.op == SELECT_NOT_IN || requirement.op == SELECT_ABSENT);
        }
        met = met && !empty;
    }
    return met;
}

static bool can_mount(struct scheduler *s, const json_t *labels, const struct pod_set *set,
                      const char *worker)
{
    bool can = true;
    JX_EACH (set->mountable_on ? json_object_get(set->mountable_on->json, worker) : NULL, terms) {
        struct affinity *affinity = affinity_intern(&s->affinities, &s->documents, terms);
        can = can && meets_affinity(labels, affinity);
        affinity_unref(&s->affinities, affinity);
    }
    return can;
}

/* One set's pod on one pool's node. */
struct pairing {
    struct scheduler *s;
    const struct assignment *assignment;
    uint32_t set;
    const struct worker_model *worker;
    const json_t *pool;
};

static bool grows_its_flavor(const struct pairing *pair, const json_t *labels)
{
    const char *own = jx_str(pair->pool, "flavor");
    bool any = false;
    bool named = !own;
    ARRAY_EACH (pair->assignment->charges, charge) {
        const struct flavor *flavor = charge->flavor->flavor;
        if (charge->set == (int32_t)pair->set) {
            any = true;
            named = named || text_is(charge->flavor->text, own);
            if (flavor && !has_all(labels, jx_get(flavor->spec, "nodeLabels"))) {
                return false;
            }
        }
    }
    return named || !any;
}

/* CPU, memory and the like are unlimited unless the pool names them. */
static int32_t pods_by_size(const struct pairing *pair, const struct admitted_pod *pod, struct buffer *why)
{
    const json_t *allocatable = jx_get(pair->pool, "allocatable");
    int64_t pods = pair->assignment->shape->sets[pair->set].one_per_node ? 1 : INT32_MAX;
    ARRAY_EACH (pod->of_node, request) {
        const char *name = request->resource->text;
        const json_t *given = json_object_get(allocatable, name);
        bool is_slot = request->resource == pair->s->pods;
        if (!given && !is_slot && (request->optional || !request->resource->extended)) {
            continue;
        }
        int64_t amount = !given && is_slot ? DEFAULT_POD_SLOTS : json_integer_value(given);
        if (amount < request->amount) {
            return growth_refusal(why, "a node that it can grow has only %s %s",
                                  resource_format(name, amount).text, name);
        }
        pods = LESSER(pods, amount / request->amount);
    }
    return (int32_t)pods;
}

/* How many such pods a new node holds. Says why none, unless the pool is of another flavor. */
static int32_t count_pods(const struct pairing *pair, struct buffer *why)
{
    struct scheduler *s = pair->s;
    const struct shape *shape = pair->assignment->shape;
    const struct admitted_pod *pod = admitted_on(s, shape, pair->set, pair->worker);
    json_auto_t *labels = labels_of(s, pair->pool);
    if (!json_object_get(labels, OS_LABEL)) {
        json_object_set_new(labels, OS_LABEL, json_string("linux"));
    }
    s->work += 200;
    if (!grows_its_flavor(pair, labels)) {
        return 0;
    }
    if (!has_all(labels, jx_get(pod->filter->json, "selector")) || !meets_affinity(labels, pod->affinity) ||
        !can_mount(s, labels, &shape->sets[pair->set], pair->worker->name)) {
        return growth_refusal(
            why, "a node that it can grow lacks the labels that its pods or their volumes select");
    }
    const struct flavor *flavors[MAX_SET_FLAVORS];
    size_t flavor_count = assignment_flavors(pair->assignment, pair->set, flavors);
    json_auto_t *taints = json_array();
    json_array_extend(taints, jx_get(flavor_spec_of(s, pair->pool), "nodeTaints"));
    json_array_extend(taints, jx_get(pair->pool, "taints"));
    const json_t *taint = json_array_get(taints, match_taints(taints, pod, flavors, flavor_count));
    if (taint) {
        return growth_refusal(why, "its pods do not tolerate the taint %s of a node that it can grow",
                              jx_str(taint, "key"));
    }
    return pods_by_size(pair, pod, why);
}

/* A pool's flavor may change without the worker. */
static uint64_t pool_question(const struct scheduler *s, const json_t *pool, size_t index)
{
    const struct flavor *flavor = map_get(&s->flavors, jx_str(pool, "flavor"));
    return hash_mix('p' + (index << 8), flavor ? flavor->id : 0);
}

static int32_t pods_per_node(const struct pairing *pair, size_t index)
{
    struct scheduler *s = pair->s;
    uint64_t question =
        hash_mix(pool_question(s, pair->pool, index), seat_question(pair->assignment, pair->set));
    union memo_answer known;
    s->work += 5;
    if (!memo_recall(&s->memo, question, pair->worker->number, pair->worker->generation, &known)) {
        known = (union memo_answer){.most_pods = count_pods(pair, NULL)};
        memo_keep(&s->memo, question, pair->worker->number, pair->worker->generation, known);
    }
    return known.most_pods;
}

/* Its devices tell it from another pool's of the same labels. One that is not ready may not list them yet. */
static bool is_of_pool(struct scheduler *s, const struct worker_model *worker, const struct node *node,
                       const json_t *labels, const json_t *allocatable)
{
    uint32_t place = 0;
    s->work += 10;
    JX_EACH_KEY (labels, key, value) {
        if (!text_is(pool_label(node->pool, key, &place), json_string_value(value))) {
            return false;
        }
    }
    bool lists_devices = false;
    bool same_devices = true;
    for (uint32_t i = 0; i < worker->columns.count; i++) {
        const struct symbol *resource = worker->columns.at[i].resource;
        const json_t *named = resource->extended ? json_object_get(allocatable, resource->text) : NULL;
        lists_devices |= named && node->levels[i].allocatable > 0;
        same_devices &= !named || node->levels[i].allocatable == json_integer_value(named);
    }
    return same_devices || (!lists_devices && json_object_size(labels));
}

static int32_t nodes_of_pool(struct scheduler *s, const struct worker_model *worker, const json_t *pool,
                             size_t index)
{
    uint64_t question = hash_mix('n', pool_question(s, pool, index));
    union memo_answer known = {.most_pods = 0};
    if (!memo_recall(&s->memo, question, worker->number, worker->layout_generation, &known)) {
        json_auto_t *labels = labels_of(s, pool);
        MAP_EACH (&worker->nodes, at) {
            known.most_pods += is_of_pool(s, worker, at.value, labels, jx_get(pool, "allocatable"));
        }
        memo_keep(&s->memo, question, worker->number, worker->layout_generation, known);
    }
    return known.most_pods;
}

/* Takes shares of new nodes for the pods, from the first pools that suit them. Returns whether there were
 * enough.
 */
static bool take_nodes(struct pairing pair, int32_t pods, double *nodes_left)
{
    JX_EACH (pair.worker->node_pools, pool) {
        pair.pool = pool;
        int32_t per_node = pods ? pods_per_node(&pair, JX_INDEX(pool)) : 0;
        if (per_node) {
            int32_t taken = (int32_t)LESSER(nodes_left[JX_INDEX(pool)] * per_node + ROUNDING, pods);
            nodes_left[JX_INDEX(pool)] -= (double)taken / per_node;
            pods -= taken;
        }
    }
    return pods == 0;
}

static void take_for_others(struct scheduler *s, const struct assignment *own,
                            const struct worker_model *worker, double *nodes_left)
{
    for (const struct assignment *other = worker->crowded ? worker->assignments : NULL; other;
         other = other->next, s->work++) {
        bool counts =
            other != own && !other->held && !(other->reservation && other->reservation->room_lifted);
        for (uint32_t set = 0; counts && set < other->shape->set_count; set++) {
            int32_t pods = assignment_unbound(other, set) - other->sets[set].seated;
            if (pods > 0 && !other->sets[set].domains.count) {
                take_nodes((struct pairing){s, other, set, worker}, pods, nodes_left);
            }
        }
    }
}

static bool explain_lack(struct pairing pair, struct buffer *why)
{
    int64_t most_nodes = 0;
    bool suits = false;
    AUTO_BUFFER misfit = {0};
    JX_EACH (why ? pair.worker->node_pools : NULL, pool) {
        pair.pool = pool;
        bool fits = count_pods(&pair, misfit.length ? NULL : &misfit) > 0;
        most_nodes += fits ? jx_int(pool, "maxNodes", 0) : 0;
        suits |= fits;
    }
    if (suits) {
        return growth_refusal(why, "it cannot grow beyond %lld such nodes", (long long)most_nodes);
    }
    if (misfit.length) {
        buffer_printf(why, "%s", misfit.data);
        return false;
    }
    return growth_refusal(why, "it grows no nodes of that flavor");
}

bool node_pools_suffice(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                        enum room_view view, struct buffer *why)
{
    AUTO_FREE double *nodes_left = xcalloc(json_array_size(worker->node_pools), sizeof(*nodes_left));
    JX_EACH (worker->node_pools, pool) {
        int64_t left = jx_int(pool, "maxNodes", 0) - nodes_of_pool(s, worker, pool, JX_INDEX(pool));
        nodes_left[JX_INDEX(pool)] = (double)GREATER(left, 0);
    }
    if (view == ROOM_NOW) {
        take_for_others(s, assignment, worker, nodes_left);
    }
    AUTO_FREE int32_t *lacking = xcalloc(assignment->shape->set_count, sizeof(*lacking));
    bool any_lacks = false;
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        lacking[set] = assignment_unbound(assignment, set) - seating_count(s, assignment, set, worker, view);
        any_lacks |= lacking[set] > 0;
    }
    /* Sets that fit alone but not together: any one of them may move to new nodes. */
    for (uint32_t set = 0; !any_lacks && set < assignment->shape->set_count; set++) {
        int32_t pods = assignment_unbound(assignment, set);
        if (pods && take_nodes((struct pairing){s, assignment, set, worker}, pods, nodes_left)) {
            return true;
        }
    }
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        struct pairing pair = {s, assignment, set, worker};
        if (!any_lacks || !take_nodes(pair, lacking[set], nodes_left)) {
            return explain_lack(pair, why);
        }
    }
    return true;
}
