/* Seeded histories on fleets with blocks, racks and hosts, judged by arithmetic of their own. */
#include "test/unit/scheduler/seeded.h"

#define HOST "kubernetes.io/hostname"
#define DEPTH 3
#define STEPS 60

struct history {
    struct world world;
    uint64_t random;
    unsigned seed;
    int names;
};

static const char *const levels[DEPTH + 1] = {NULL, "block", "rack", HOST};

/* A node's name is its path, one character to a depth: A012 is on worker A, in block 0 and rack 1. So a
 * domain is a prefix. */
static bool share_domain(const char *a, const char *b, size_t depth)
{
    return strncmp(a, b, depth + 1) == 0;
}

static size_t depth_of(const char *level)
{
    size_t depth = DEPTH;
    while (depth && !text_is(levels[depth], level)) {
        depth--;
    }
    return depth;
}

static void add_node(struct history *h, const char *name, int gpus)
{
    act(h, "node %s worker: %c, gpu: %d, labels: {block: b%c, rack: r%c}", name, name[0], gpus, name[1],
        name[2]);
}

static void begin(struct history *h, unsigned seed, const char *preemption)
{
    *h = (struct history){.random = seed, .seed = seed};
    world_start(&h->world);
    act(h, "options starvation: 0; topology t levels: [block, rack, " HOST "]; flavor f topologyName: t;"
           "worker A; worker B");
    act(h,
        "queue q workers: [A, B], policy: %s, quota: {f: {gpu: 9999}}, preemption: {withinClusterQueue: %s}",
        PICK(h, "Ordered", "Pack", "Spread"), preemption);
    for (int i = 0; i < 2 * 2 * 3 * 4; i++) {
        char name[] = {(char)('A' + i / 24), (char)('0' + i / 12 % 2), (char)('0' + i / 4 % 3),
                       (char)('0' + i % 4), 0};
        if (roll(h, 3)) {
            add_node(h, name, 2 << roll(h, 3));
        }
    }
}

static void submit(struct history *h, int priority)
{
    const char *mode = PICK(h, "required: rack", "required: rack", "required: block", "preferred: rack",
                            "preferred: kubernetes.io/hostname", "unconstrained: true");
    int layers = strstr(mode, HOST) ? 0 : roll(h, 4);
    const char *slices = layers == 2   ? "{topology: " HOST ", size: 2}"
                         : layers == 3 ? "{topology: rack, size: 4}, {topology: " HOST ", size: 2}"
                                       : "";
    int pods = (1 + roll(h, 3)) * (layers == 3 ? 4 : layers == 2 ? 2 : 1 + roll(h, 2));
    AUTO_FREE char *request = xasprintf("%s, podSetGroupName: g", mode);
    AUTO_BUFFER sets = {0};
    buffer_printf(
        &sets, "{name: w, gpu: %d, pods: %d, topology: {%s, podsetSliceRequiredTopologyConstraints: [%s]}}",
        1 << roll(h, 3), pods, request, slices);
    if (pods > 1 && !roll(h, 4)) {
        buffer_printf(&sets, ", {name: l, gpu: %d, topology: {%s}}", 1 << roll(h, 3), request);
    }
    act(h, "job j%d priority: %d, sets: [%s]", h->names++, priority, sets.data);
}

/* The node of each of a set's ranks, as a new array. */
static json_t *ranks_of(const json_t *job, const json_t *set)
{
    AUTO_PLACEMENT *placement = placement_from_admission(jx_get(job, "admission"), NULL);
    const struct pod_set_placement *placed = placement_set(placement, jx_str(set, "name"));
    json_t *ranks = json_array();
    for (size_t i = 0; placed && i < placed->topology.count; i++) {
        for (int32_t pod = 0; pod < placed->topology.domains[i].pods; pod++) {
            json_array_append(ranks, jx_get(placed->topology.domains[i].values, "0"));
        }
    }
    return ranks;
}

static const char *node_of(const json_t *ranks, size_t rank)
{
    return json_string_value(json_array_get(ranks, rank));
}

/* By node: the GPUs that no job but the one left out is assigned. A new object. */
static json_t *unassigned(const struct history *h, const json_t *left_out)
{
    json_t *gpus = json_object();
    JX_EACH_KEY (h->world.nodes, name, node) {
        json_object_set(gpus, name, json_object_get(jx_get(node, "allocatable"), GPU));
    }
    JX_EACH_KEY (h->world.jobs, key, job) {
        JX_EACH (job == left_out ? NULL : jx_get(job, "sets"), set) {
            json_auto_t *ranks = ranks_of(job, set);
            JX_EACH (ranks, node) {
                const char *name = json_string_value(node);
                json_object_set_new(gpus, name, json_integer(jx_int(gpus, name, 0) - jx_int(set, "gpu", 0)));
            }
        }
    }
    return gpus;
}

/* How many of the set's pods a domain holds, in whole slices. */
static int64_t capacity(const json_t *gpus, const json_t *set, const char *path, size_t depth)
{
    int64_t pods = depth == DEPTH ? jx_int(gpus, path, 0) / jx_int(set, "gpu", 1) : 0;
    for (char child = '0'; depth < DEPTH && child < '4'; child++) {
        AUTO_FREE char *below = xasprintf("%.*s%c", (int)depth + 1, path, child);
        pods += capacity(gpus, set, below, depth + 1);
    }
    const json_t *layers = jx_get(set, "topology.podsetSliceRequiredTopologyConstraints");
    return depth ? pods - pods % jx_int(jx_find(layers, "topology", levels[depth]), "size", 1) : pods;
}

/* The least capacity among the domains of this depth that hold the set; 0 if none does. */
static int64_t tightest(const json_t *gpus, const json_t *set, size_t depth)
{
    int64_t least = 0;
    const char *last = "";
    JX_EACH_KEY (gpus, name, count) {
        int64_t pods = share_domain(name, last, depth) ? 0 : capacity(gpus, set, name, depth);
        least = pods >= jx_int(set, "pods", 1) && (!least || pods < least) ? pods : least;
        last = name;
    }
    return least;
}

/* Whether the first set fits, beside the leader if there is one, which is tried on every node. */
static bool could_start(const struct history *h, const json_t *job)
{
    json_auto_t *gpus = unassigned(h, NULL);
    const json_t *set = jx_get(job, "sets.0");
    size_t depth = depth_of(jx_str(set, "topology.required"));
    int64_t leader = jx_int(job, "sets.1.gpu", 0);
    if (!leader) {
        return tightest(gpus, set, depth) > 0;
    }
    JX_EACH_KEY (h->world.nodes, name, node) {
        json_auto_t *left = json_copy(gpus);
        jx_set(left, name, json_integer(jx_int(gpus, name, 0) - leader));
        if (jx_int(left, name, 0) >= 0 && capacity(left, set, name, depth) >= jx_int(set, "pods", 1)) {
            return true;
        }
    }
    return false;
}

static void check_request_is_met(const struct history *h, const json_t *job)
{
    json_auto_t *first = ranks_of(job, jx_get(job, "sets.0"));
    JX_EACH (jx_get(job, "sets"), set) {
        json_auto_t *ranks = ranks_of(job, set);
        REQUIRE(h, (int64_t)json_array_size(ranks) == jx_int(set, "pods", 1));
        JX_EACH (ranks, node) {
            const char *name = json_string_value(node);
            REQUIRE(h, name[0] == jx_str(job, "worker")[0]);
            REQUIRE(h, share_domain(name, node_of(first, 0), depth_of(jx_str(set, "topology.required"))));
            JX_EACH (jx_get(set, "topology.podsetSliceRequiredTopologyConstraints"), layer) {
                size_t start = JX_INDEX(node) - JX_INDEX(node) % (size_t)jx_int(layer, "size", 1);
                REQUIRE(h, share_domain(name, node_of(ranks, start), depth_of(jx_str(layer, "topology"))));
            }
        }
    }
}

static void check_fresh_choice(const struct history *h, const json_t *job)
{
    const json_t *set = jx_get(job, "sets.0");
    json_auto_t *ranks = ranks_of(job, set);
    for (size_t rank = 1; rank < json_array_size(ranks); rank++) {
        REQUIRE(h, strcmp(node_of(ranks, rank - 1), node_of(ranks, rank)) <= 0);
    }
    const char *level = text_or(jx_str(set, "topology.required"), jx_str(set, "topology.preferred"));
    if (!level || jx_get(job, "sets.1")) {
        return;
    }
    json_auto_t *gpus = unassigned(h, job);
    size_t depth = depth_of(level);
    while (depth && !tightest(gpus, set, depth)) {
        depth--;
    }
    REQUIRE(h, share_domain(node_of(ranks, 0), node_of(ranks, json_array_size(ranks) - 1), depth));
    REQUIRE(h, capacity(gpus, set, node_of(ranks, 0), depth) == tightest(gpus, set, depth));
}

static void settle(struct history *h)
{
    for (json_t *next; (next = world_step(&h->world));) {
        json_auto_t *decision = next;
        JX_EACH (jx_get(decision, "jobs"), entry) {
            check_fresh_choice(h, json_object_get(h->world.jobs, jx_str(entry, "key")));
        }
    }
    json_auto_t *gpus = unassigned(h, NULL);
    JX_EACH_KEY (gpus, name, count) {
        REQUIRE(h, json_integer_value(count) >= 0);
    }
    JX_EACH_KEY (h->world.jobs, key, job) {
        if (jx_get(job, "admission")) {
            check_request_is_met(h, job);
        } else {
            REQUIRE(h, !could_start(h, job));
        }
    }
}

/* A new string; NULL if the object is empty. */
static char *any_key(struct history *h, const json_t *object)
{
    int left = roll(h, (int)json_object_size(object) + 1);
    JX_EACH_KEY (object, key, value) {
        if (left-- <= 1) {
            return xstrdup(key);
        }
    }
    return NULL;
}

/* Only the ranks of the failed node may move. */
static void review_after_failure(struct history *h, const char *key, const char *failed)
{
    const json_t *job = json_object_get(h->world.jobs, key);
    json_auto_t *before = json_deep_copy(job);
    AUTO_BUFFER why = {0};
    enum domains_verdict verdict = world_review(&h->world, key, &why);
    REQUIRE(h, verdict == DOMAINS_HOLD || strstr(why.data, failed));
    if (verdict == DOMAINS_LOST) {
        act(h, "requeue %s", key);
        return;
    }
    JX_EACH (jx_get(job, "sets"), set) {
        json_auto_t *old = ranks_of(before, set);
        json_auto_t *new = ranks_of(job, set);
        JX_EACH (old, node) {
            const char *name = json_string_value(node);
            REQUIRE(h, text_is(name, node_of(new, JX_INDEX(node))) != text_is(name, failed));
        }
    }
}

static void fail_node(struct history *h)
{
    AUTO_FREE char *name = any_key(h, h->world.nodes);
    json_auto_t *jobs = json_copy(h->world.jobs);
    act(h, "drop node %s", name);
    JX_EACH_KEY (jobs, key, job) {
        if (jx_get(job, "admission")) {
            review_after_failure(h, key, name);
        }
    }
}

static void run_history(unsigned seed)
{
    struct history h;
    begin(&h, seed, "Never");
    for (int step = 0; step < STEPS; step++) {
        AUTO_FREE char *key = any_key(&h, h.world.jobs);
        const json_t *job = key ? json_object_get(h.world.jobs, key) : NULL;
        int kind = roll(&h, 16);
        if (kind < 7 || !job) {
            submit(&h, 0);
        } else if (kind < 11) {
            act(&h, "finish %s", key);
        } else if (kind < 14 && jx_get(job, "admission") && !jx_get(job, "bindings")) {
            act(&h, "bind %s", key);
        } else if (kind == 14) {
            fail_node(&h);
        } else if (kind == 15) {
            act(&h, "restart");
        }
        settle(&h);
    }
    world_end(&h.world);
}

static void jobs_get_the_tightest_domains_that_meet_their_requests_and_keep_to_them(UNUSED void **state)
{
    for_each_seed(40, run_history);
}

/* With the victims gone it must fit, and with any one of them back it must not. */
static void check_victims(struct history *h, const json_t *preemptor, const json_t *victims)
{
    json_auto_t *gone = json_object();
    JX_EACH (victims, victim) {
        const char *key = jx_str(victim, "key");
        json_object_set(gone, key, json_object_get(h->world.jobs, key));
        json_object_del(h->world.jobs, key);
    }
    REQUIRE(h, could_start(h, preemptor));
    JX_EACH_KEY (gone, key, job) {
        json_object_set(h->world.jobs, key, job);
        REQUIRE(h, !could_start(h, preemptor));
        json_object_del(h->world.jobs, key);
    }
    json_object_update(h->world.jobs, gone);
}

static void run_preemption(unsigned seed)
{
    struct history h;
    begin(&h, seed, "LowerPriority");
    for (int i = 0; i < 30; i++) {
        submit(&h, 0);
    }
    settle(&h);
    json_auto_t *jobs = json_copy(h.world.jobs);
    JX_EACH_KEY (jobs, key, job) {
        act(&h, !jx_get(job, "admission") ? "finish %s" : roll(&h, 4) ? "bind %s" : "edit %s", key);
    }
    AUTO_FREE char *key = xasprintf("j%d", h.names);
    submit(&h, 1);
    const json_t *job = json_object_get(h.world.jobs, key);
    bool preempted = false;
    for (json_t *next; (next = world_step(&h.world));) {
        json_auto_t *decision = next;
        if (jx_is(decision, "type", "preempt")) {
            REQUIRE(&h, !preempted);
            preempted = true;
            check_victims(&h, job, jx_get(decision, "victims"));
        }
        JX_EACH (jx_get(decision, "victims"), victim) {
            act(&h, "finish %s", jx_str(victim, "key"));
        }
    }
    JX_EACH_KEY (jobs, other, unused) {
        json_object_del(h.world.jobs, other);
    }
    if (jx_get(job, "admission")) {
        check_request_is_met(&h, job);
    } else {
        REQUIRE(&h, !preempted && !could_start(&h, job));
    }
    world_end(&h.world);
}

static void preemption_frees_a_domain_with_no_victim_to_spare(UNUSED void **state)
{
    for_each_seed(60, run_preemption);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_get_the_tightest_domains_that_meet_their_requests_and_keep_to_them),
        cmocka_unit_test(preemption_frees_a_domain_with_no_victim_to_spare),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
