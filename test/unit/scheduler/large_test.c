/* Jobs and workers that are large enough for the index of labels, and for the coarser searches. */
#include "test/unit/scheduler/world.h"

#include "common/base/object.h"
#include "common/kinds/pod_admission.h"
#include "manager/scheduler/state.h"

#define HOSTNAME "kubernetes.io/hostname"

static unsigned roll(uint64_t *seed, unsigned below)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (unsigned)(*seed >> 33) % below;
}

static struct scheduler *scheduler_with_queue(void)
{
    struct scheduler *s = scheduler_new(&(struct scheduler_options){0});
    json_auto_t *workers = from_yaml("[w]");
    json_auto_t *flavor = json_object();
    json_auto_t *queue = from_yaml(
        "spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, resourceGroups: "
        "[{coveredResources: [cpu], flavors: [{name: f, resources: [{name: cpu, nominalQuota: 1M}]}]}]}");
    scheduler_set_flavor(s, "f", flavor);
    scheduler_set_worker(s, "w", &(struct sched_worker){0});
    scheduler_set_queue(s, "q", queue, &(struct queue_wiring){.dispatches = true, .workers = workers});
    return s;
}

static void set_node(struct scheduler *s, const char *name, json_t *labels, int cpus, int free_cpus)
{
    json_auto_t *node = json_pack("{sO* s{si si} s{si si}}", "labels", labels, "allocatable", "cpu",
                                  cpus * 1000, "pods", 9, "free", "cpu", free_cpus * 1000, "pods", 9);
    scheduler_set_node(s, "w", name, node);
}

static void put(struct scheduler *s, struct sched_job job, struct sched_pod_set set, int cpus)
{
    json_auto_t *requests = json_pack("{si}", "cpu", cpus * 1000);
    set.requests = requests;
    job.cluster_queue = "q";
    job.pod_sets = &set;
    job.pod_set_count = 1;
    scheduler_put(s, &job);
}

static json_t *next_decision(struct scheduler *s)
{
    json_t *decision = NULL;
    do {
        json_decref(decision);
        decision = world_next(s, 1);
    } while (jx_is(decision, "type", "busy"));
    return decision;
}

static json_t *random_terms(uint64_t *seed)
{
    static const char *const keys[] = {"few", "many", "rare", "absent", HOSTNAME, "metadata.name"};
    static const char *const operators[] = {"In",           "NotIn", "NotIn", "Exists",
                                            "DoesNotExist", "Gt",    "Lt",    "Like"};
    json_t *terms = json_array();
    for (unsigned left = 1 + roll(seed, 3); left--;) {
        json_t *term = json_object();
        for (unsigned count = roll(seed, 4); count--;) {
            const char *key = keys[roll(seed, COUNT_OF(keys))];
            json_t *expression =
                json_pack("{ss ss}", "key", key, "operator", operators[roll(seed, COUNT_OF(operators))]);
            for (unsigned values = roll(seed, 4); values--;) {
                json_array_append_new(jx_array(expression, "values"),
                                      jx_textf("%u", roll(seed, roll(seed, 2) ? 3 : 100)));
            }
            json_array_append_new(
                jx_array(term, text_is(key, "metadata.name") ? "matchFields" : "matchExpressions"),
                expression);
        }
        json_array_append_new(terms, term);
    }
    return terms;
}

static bool terms_match(const json_t *terms, const char *name, const json_t *labels)
{
    bool any = false;
    JX_EACH (terms, term) {
        bool all = json_object_size(term) > 0;
        JX_EACH (jx_get(term, "matchFields"), field) {
            all &= selector_term_matches(field, name);
        }
        json_auto_t *selector = json_pack("{sO*}", "matchExpressions", jx_get(term, "matchExpressions"));
        any |= all && selector_matches(selector, labels);
    }
    return any;
}

/* A job that may be admitted in part gets one pod for each node that suits it. */
static void affinity_selects_the_nodes_that_a_plain_reading_does(UNUSED void **state)
{
    struct scheduler *s = scheduler_with_queue();
    json_auto_t *nodes = json_object();
    uint64_t seed = 1;
    for (int round = 0; round < 400; round++) {
        for (int changed = 0; changed < (round ? round % 2 : 100); changed++) {
            AUTO_FREE char *name = xasprintf("%u", roll(&seed, 100));
            json_t *labels = json_pack("{so so so* so}", "few", jx_textf("%u", roll(&seed, 3)), "many",
                                       jx_textf("%u", roll(&seed, 100)), "rare",
                                       roll(&seed, 8) ? NULL : jx_text(roll(&seed, 2) ? "1" : "word"),
                                       HOSTNAME, jx_textf("%u", roll(&seed, 100)));
            json_object_set_new(nodes, name, labels);
            set_node(s, name, labels, 1, 1);
        }
        json_auto_t *spec = json_object();
        jx_set(spec, REQUIRED_NODE_TERMS, random_terms(&seed));
        int suited = 0;
        JX_EACH_KEY (nodes, name, labels) {
            suited += terms_match(jx_get(spec, REQUIRED_NODE_TERMS), name, labels);
        }
        put(s, (struct sched_job){.key = "j"},
            (struct sched_pod_set){.count = 200, .min_count = 1, .pod_spec = spec}, 1);
        json_auto_t *decision = next_decision(s);
        assert_int_equal(jx_int(decision, "jobs.0.admission.podSetAssignments.0.count", 0), suited);
        scheduler_remove(s, "j");
    }
    scheduler_free(s);
}

enum {
    NODES = 3000,
    WANTED = 1024
};

/* Every third node is too small for the preemptor's pods, so evicting its job would be needless. */
static struct scheduler *full_worker(void)
{
    struct scheduler *s = scheduler_with_queue();
    json_auto_t *admission = from_yaml(
        "{clusterQueue: q, podSetAssignments: [{count: 1, flavors: {cpu: f}, resourceUsage: {cpu: '1'}}]}");
    AUTO_PLACEMENT *placement = placement_from_admission(admission, "w");
    json_auto_t *bound = from_yaml("{main: 1}");
    for (int i = 0; i < NODES; i++) {
        AUTO_FREE char *name = xasprintf("%s-%d", i % 3 ? "large" : "small", i);
        json_auto_t *bindings = json_pack("{s{si}}", "main", name, 1);
        set_node(s, name, NULL, i % 3 ? 2 : 1, i % 3 ? 1 : 0);
        put(s, (struct sched_job){.key = name, .placement = placement, .reserved_wall_ms = i},
            (struct sched_pod_set){.count = 1}, 1);
        scheduler_set_bound(s, name, bound);
        scheduler_set_bindings(s, name, bindings);
    }
    return s;
}

static void check_victims(struct scheduler *s)
{
    json_auto_t *decision = next_decision(s);
    assert_int_equal(json_array_size(jx_get(decision, "victims")), WANTED);
    JX_EACH (jx_get(decision, "victims"), victim) {
        assert_contains(jx_str(victim, "key"), "large");
        scheduler_remove(s, jx_str(victim, "key"));
        set_node(s, jx_str(victim, "key"), NULL, 2, 2);
    }
    json_auto_t *next = next_decision(s);
    assert_true(jx_is(next, "type", "admit"));
    scheduler_free(s);
}

static void a_job_with_a_thousand_victims_has_no_needless_one(UNUSED void **state)
{
    struct scheduler *s = full_worker();
    put(s, (struct sched_job){.key = "j", .priority = 1}, (struct sched_pod_set){.count = WANTED}, 2);
    check_victims(s);
}

static void nor_has_a_group(UNUSED void **state)
{
    struct scheduler *s = full_worker();
    scheduler_set_group(s, "g", &(struct sched_group){.members = 256});
    for (int i = 0; i < 256; i++) {
        AUTO_FREE char *key = xasprintf("part-%d", i);
        put(s, (struct sched_job){.key = key, .priority = 1, .group = "g"},
            (struct sched_pod_set){.count = WANTED / 256}, 2);
    }
    check_victims(s);
}

/* Its jobs began in no order, so nearly all are taken before one rack is free. */
static struct scheduler *full_racks(void)
{
    struct scheduler *s = scheduler_with_queue();
    json_auto_t *topology = from_yaml("spec: {levels: [{nodeLabel: rack}, {nodeLabel: " HOSTNAME "}]}");
    json_auto_t *flavor = from_yaml("spec: {topologyName: t}");
    scheduler_set_topology(s, "t", topology);
    scheduler_set_flavor(s, "f", flavor);
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *name = xasprintf("%d", i * 7919 % 5000);
        json_auto_t *labels = json_pack("{so ss}", "rack", jx_textf("%d", i / 50), HOSTNAME, name);
        set_node(s, name, labels, 1, 1);
    }
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *key = xasprintf("%d", i);
        json_auto_t *bindings = json_pack("{s{si}}", "main", key, 1);
        json_auto_t *bound = json_pack("{si}", "main", 1);
        AUTO_PLACEMENT *placement = placement_new("q", "w");
        struct pod_set_placement *set = placement_add_set(placement, "main", 1);
        placement_add_usage(set, "cpu", "f", 1000);
        set->topology.levels = json_pack("[s]", HOSTNAME);
        topology_assignment_add(&set->topology, json_pack("[s]", key), 1);
        set_node(s, key, NULL, 1, 0);
        put(s, (struct sched_job){.key = key, .placement = placement, .reserved_wall_ms = i},
            (struct sched_pod_set){.count = 1}, 1);
        scheduler_set_bound(s, key, bound);
        scheduler_set_bindings(s, key, bindings);
    }
    assert_null(next_decision(s));
    return s;
}

static void one_rack_of_a_hundred_is_freed_in_a_short_step(UNUSED void **state)
{
    struct scheduler *s = full_racks();
    json_auto_t *request = from_yaml("required: rack");
    put(s, (struct sched_job){.key = "j", .priority = 1},
        (struct sched_pod_set){.count = 50, .topology_request = request}, 1);
    json_auto_t *decision = next_decision(s);
    assert_int_equal(json_array_size(jx_get(decision, "victims")), 50);
    assert_in_range(s->work, 0, 3 * LONG_STEP_WORK);
    scheduler_free(s);
}

/* Returns the work that it took. */
static uint64_t decide_all(struct scheduler *s, int64_t wall_ms, uint64_t *longest)
{
    uint64_t work = 0;
    for (bool more = true; more;) {
        AUTO_DECISION *decision = scheduler_next(s, wall_ms);
        more = decision != NULL;
        work += s->work;
        *longest = GREATER(*longest, s->work);
    }
    return work;
}

/* Each node has one CPU, and the first `busy` of each worker have a job with a time limit. */
static struct scheduler *busy_fleet(int workers, int nodes, int busy)
{
    struct scheduler *s = scheduler_new(&(struct scheduler_options){.starvation_ms = 1000});
    json_auto_t *names = json_array();
    json_auto_t *flavor = json_object();
    json_auto_t *queue = from_yaml("spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], "
                                   "flavors: [{name: f, resources: [{name: cpu, nominalQuota: 1M}]}]}]}");
    json_auto_t *node = from_yaml("{allocatable: {cpu: 1000, pods: 9}, free: {cpu: 1000, pods: 9}}");
    for (int w = 0; w < workers; w++) {
        AUTO_FREE char *worker = xasprintf("w%d", w);
        json_array_append_new(names, jx_text(worker));
        scheduler_set_worker(s, worker, &(struct sched_worker){0});
        for (int i = 0; i < nodes; i++) {
            AUTO_FREE char *name = xasprintf("%s-%d", worker, i);
            AUTO_PLACEMENT *placement = placement_new("q", worker);
            placement_add_usage(placement_add_set(placement, "main", 1), "cpu", "f", 1000);
            scheduler_set_node(s, worker, name, node);
            if (i < busy) {
                put(s,
                    (struct sched_job){
                        .key = name, .placement = placement, .time_limit_ms = 3600000 + i * 7919 % 1000},
                    (struct sched_pod_set){.count = 1}, 1);
            }
        }
    }
    scheduler_set_flavor(s, "f", flavor);
    scheduler_set_queue(s, "q", queue, &(struct queue_wiring){.dispatches = true, .workers = names});
    return s;
}

static void put_large(struct scheduler *s, int number, int32_t priority, int pods)
{
    AUTO_FREE char *key = xasprintf("large-%d", number);
    put(s, (struct sched_job){.key = key, .local_queue = key, .priority = priority, .queued_wall_ms = number},
        (struct sched_pod_set){.count = pods}, 1);
}

static void a_job_that_held_room_cannot_help_does_not_walk_it_each_turn(UNUSED void **state)
{
    enum {
        WORKERS = 10,
        PODS = 300
    };
    struct scheduler *s = busy_fleet(WORKERS, PODS, 1);
    uint64_t longest = 0;
    for (int i = 0; i < WORKERS; i++) {
        put_large(s, i, 0, PODS);
    }
    decide_all(s, 1, &longest);
    decide_all(s, 1001, &longest);
    assert_int_equal(s->holders.count, WORKERS);
    put_large(s, WORKERS, 1, PODS);
    decide_all(s, 1002, &longest);
    lane_wake(s, ((struct job *)map_get(&s->jobs, "large-10"))->lane);
    assert_in_range(decide_all(s, 1003, &longest), 1, WORKERS * PODS);
    scheduler_free(s);
}

static void a_hold_for_a_group_is_planned_in_a_short_step(UNUSED void **state)
{
    struct scheduler *s = busy_fleet(60, 1000, 1000);
    uint64_t longest = 0;
    scheduler_set_group(s, "g", &(struct sched_group){.members = 4});
    for (int i = 0; i < 4; i++) {
        AUTO_FREE char *key = xasprintf("part-%d", i);
        put(s, (struct sched_job){.key = key, .group = "g"}, (struct sched_pod_set){.count = 500}, 1);
    }
    decide_all(s, 1, &longest);
    longest = 0;
    decide_all(s, 1001, &longest);
    assert_int_equal(s->holders.count, 1);
    assert_in_range(longest, 1, 2 * LONG_STEP_WORK);
    scheduler_free(s);
}

static void names_that_jobs_make_up_go_with_them(UNUSED void **state)
{
    struct scheduler *s = scheduler_with_queue();
    size_t before = map_size(&s->symbols);
    json_auto_t *requests = from_yaml("{cpu: 1, example.com/made-up: 1, example.com/no-room: 1}");
    json_auto_t *without_room = from_yaml("[example.com/no-room]");
    struct sched_pod_set set = {.count = 1, .requests = requests, .without_room = without_room};
    scheduler_put(
        s, &(struct sched_job){.key = "j", .cluster_queue = "q", .pod_sets = &set, .pod_set_count = 1});
    json_decref(next_decision(s));
    assert_int_equal(map_size(&s->symbols), before + 2);
    scheduler_remove(s, "j");
    assert_int_equal(map_size(&s->symbols), before);
    scheduler_free(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(affinity_selects_the_nodes_that_a_plain_reading_does),
        cmocka_unit_test(a_job_with_a_thousand_victims_has_no_needless_one),
        cmocka_unit_test(nor_has_a_group),
        cmocka_unit_test(one_rack_of_a_hundred_is_freed_in_a_short_step),
        cmocka_unit_test(a_job_that_held_room_cannot_help_does_not_walk_it_each_turn),
        cmocka_unit_test(a_hold_for_a_group_is_planned_in_a_short_step),
        cmocka_unit_test(names_that_jobs_make_up_go_with_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
