/* The jobs within the limits that cost the scheduler most. Prints the CPU time of each one's longest call, as
 * JSON. Every node has a label of its own, so no two share a pool. */
#include <stdio.h>
#include <time.h>

#include "common/base/flags.h"
#include "common/base/jx.h"
#include "common/base/text.h"
#include "common/kinds/pod_admission.h"
#include "manager/scheduler/scheduler.h"

#define GPU "nvidia.com/gpu"
#define HOSTNAME "kubernetes.io/hostname"

enum {
    LABELS = 30,
    FLAVORS = 4,
    MOST_SETS = 18,
    MOST_PARTS = 256,
};

struct bench {
    struct scheduler *scheduler;
    int64_t workers;
    int64_t nodes; /* In all. */
    double longest_ms;
    size_t admitted;
    size_t victims;
    json_t *held; /* What the pod sets point to. */
};

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void note_call(struct bench *bench, double began_ms)
{
    double took_ms = cpu_ms() - began_ms;
    bench->longest_ms = took_ms > bench->longest_ms ? took_ms : bench->longest_ms;
}

static json_t *amounts(json_int_t cpus, json_int_t gpus, json_int_t pods)
{
    return json_pack("{sI sI sI sI sI sI sI}", "cpu", cpus * 1000, GPU, gpus, "pods", pods, "memory",
                     cpus << 30, "ephemeral-storage", cpus << 30, "hugepages-2Mi", cpus << 21,
                     "example.com/rdma", cpus);
}

static char *worker_of(const struct bench *bench, int64_t node)
{
    return xasprintf("worker-%d", (int)(node % bench->workers));
}

static void set_node(struct bench *bench, int number, bool full)
{
    AUTO_FREE char *name = xasprintf("node-%d", number);
    AUTO_FREE char *worker = worker_of(bench, number);
    json_t *labels = json_pack("{ss so}", HOSTNAME, name, "a-serial", jx_textf("%d", number));
    for (int i = 0; i < LABELS; i++) {
        AUTO_FREE char *key = xasprintf("label-%d", i);
        json_object_set_new(labels, key, jx_textf("%d", number % (i + 1)));
    }
    json_auto_t *node =
        json_pack("{so s[{ss so ss}] so so}", "labels", labels, "taints", "key", "pool", "value",
                  jx_textf("%d", number % 7), "effect", "NoSchedule", "allocatable", amounts(64, 8, 110),
                  "free", full ? amounts(63, 0, 109) : amounts(64, 8, 110));
    scheduler_set_node(bench->scheduler, worker, name, node);
}

static void add_queue(struct bench *bench, const json_t *workers)
{
    json_auto_t *resources = amounts(0, 0, 0);
    json_t *covered = json_array();
    json_auto_t *quotas = json_array();
    JX_EACH_KEY (resources, resource, ignored) {
        json_array_append_new(covered, json_string(resource));
        json_array_append_new(quotas, json_pack("{ss ss}", "name", resource, "nominalQuota", "1P"));
    }
    json_t *flavors = json_array();
    for (int i = 0; i < FLAVORS; i++) {
        AUTO_FREE char *name = xasprintf("flavor-%d", i);
        json_auto_t *flavor = json_pack("{s{s{ss}}}", "spec", "nodeLabels", "label-0", "0");
        scheduler_set_flavor(bench->scheduler, name, flavor);
        json_array_append_new(flavors, json_pack("{ss sO}", "name", name, "resources", quotas));
    }
    json_auto_t *queue = json_pack("{s{s{} s{ss} s[{so so}]}}", "spec", "namespaceSelector", "preemption",
                                   "withinClusterQueue", "LowerPriority", "resourceGroups",
                                   "coveredResources", covered, "flavors", flavors);
    scheduler_set_queue(bench->scheduler, "queue", queue,
                        &(struct queue_wiring){.dispatches = true, .workers = workers});
}

/* Each worker has rules of its own, so each makes its own Pod of a template. */
static void add_fleet(struct bench *bench)
{
    json_auto_t *workers = json_array();
    for (int i = 0; i < bench->workers; i++) {
        AUTO_FREE char *name = worker_of(bench, i);
        json_auto_t *rules = json_pack("{s{s{si}}}", "priorityClasses", name, "value", 1);
        json_array_append_new(workers, json_string(name));
        scheduler_set_worker(bench->scheduler, name, &(struct sched_worker){0});
        scheduler_set_rules(bench->scheduler, name, NULL, rules);
    }
    for (int i = 0; i < bench->nodes; i++) {
        set_node(bench, i, false);
    }
    add_queue(bench, workers);
}

/* The last of its tolerations is the one that the nodes' taints need. */
static struct sched_pod_set pod_set(struct bench *bench, int index, int64_t count, json_t *requests,
                                    int tolerations)
{
    json_t *name = jx_textf("set-%d", index);
    json_t *limits = json_object();
    json_object_del(requests, "pods");
    JX_EACH_KEY (requests, resource, amount) {
        json_object_set_new(
            limits, resource,
            jx_textf("%lld%s", json_integer_value(amount), text_is(resource, "cpu") ? "m" : ""));
    }
    json_t *spec = json_pack("{s[{s{so}}]}", "containers", "resources", "limits", limits);
    while (tolerations--) {
        json_array_append_new(jx_array(spec, "tolerations"),
                              json_pack("{so ss}", "key",
                                        tolerations ? jx_textf("%d-%d", index, tolerations) : jx_text("pool"),
                                        "operator", "Exists"));
    }
    json_array_append_new(bench->held, json_pack("[ooo]", name, spec, requests));
    return (struct sched_pod_set){.name = json_string_value(name),
                                  .count = (int32_t)count,
                                  .template_spec = spec,
                                  .pod_spec = spec,
                                  .requests = requests};
}

static json_t *add_term(const struct sched_pod_set *set, const char *list)
{
    json_t *term = json_pack("{s[]}", list);
    json_array_append_new(jx_array((json_t *)set->pod_spec, REQUIRED_NODE_TERMS), term);
    return jx_get(term, list);
}

/* Steals the value. */
static json_t *expression(const char *key, const char *op, json_t *value)
{
    return json_pack("{ss ss s[o]}", "key", key, "operator", op, "values", value);
}

static void put(struct bench *bench, struct sched_job job)
{
    job.uid = job.key;
    job.cluster_queue = "queue";
    double began_ms = cpu_ms();
    scheduler_put(bench->scheduler, &job);
    note_call(bench, began_ms);
}

static void drain(struct bench *bench)
{
    for (bool more = true; more;) {
        double began_ms = cpu_ms();
        AUTO_DECISION *decision = scheduler_next(bench->scheduler, 1);
        note_call(bench, began_ms);
        bench->admitted += decision ? decision->job_count : 0;
        bench->victims += decision ? decision->victim_count : 0;
        more = decision != NULL;
    }
}

static void put_job(struct bench *bench, const struct sched_pod_set *sets, size_t count)
{
    put(bench, (struct sched_job){.key = "job", .priority = 1, .pod_sets = sets, .pod_set_count = count});
}

/* Most of these ask for more than there is, so that every node is looked at, and the wait is explained. */
static void node_names(struct bench *bench)
{
    struct sched_pod_set set = pod_set(bench, 0, bench->nodes + 1, amounts(1, 8, 1), 64);
    for (int i = 0; i < 1000; i++) {
        json_array_append_new(add_term(&set, "matchFields"),
                              expression("metadata.name", "In", jx_textf("node-%d", i * 5)));
    }
    put_job(bench, &set, 1);
}

static void host_names(struct bench *bench)
{
    struct sched_pod_set set = pod_set(bench, 0, bench->nodes + 1, amounts(1, 8, 1), 64);
    json_t *excluded = expression(HOSTNAME, "NotIn", jx_text("none"));
    for (int i = 1; i < 5000; i++) {
        json_array_append_new(jx_get(excluded, "values"), jx_textf("node-%d", i * 2));
    }
    json_array_append_new(add_term(&set, "matchExpressions"), excluded);
    put_job(bench, &set, 1);
}

static void expressions(struct bench *bench)
{
    struct sched_pod_set set = pod_set(bench, 0, bench->nodes + 1, amounts(1, 8, 1), 64);
    for (int i = 0; i < 1000; i++) {
        AUTO_FREE char *key = xasprintf("label-%d", i % LABELS);
        json_t *term = add_term(&set, "matchExpressions");
        json_array_append_new(term, expression("a-serial", "Gt", jx_textf("%d", i)));
        json_array_append_new(term, expression(key, "Lt", jx_textf("%d", i)));
    }
    put_job(bench, &set, 1);
}

/* Each set fits alone on a worker, and in no order or flavor do all fit together. */
static void pod_sets(struct bench *bench)
{
    struct sched_pod_set sets[MOST_SETS];
    for (int i = 0; i < MOST_SETS; i++) {
        sets[i] = pod_set(bench, i, bench->nodes / bench->workers * 8 / MOST_SETS + 1,
                          amounts(1 + i % 4, 1, 1), 64);
    }
    put_job(bench, sets, MOST_SETS);
}

static void partial_admission(struct bench *bench)
{
    struct sched_pod_set set = pod_set(bench, 0, 1000000, amounts(1, 1, 1), 64);
    set.min_count = 1;
    put_job(bench, &set, 1);
}

/* No two parts have the same affinity. */
static void put_group(struct bench *bench, int64_t pods, int32_t max_workers)
{
    scheduler_set_group(bench->scheduler, "group",
                        &(struct sched_group){.members = MOST_PARTS, .max_workers = max_workers});
    for (int i = 0; i < MOST_PARTS; i++) {
        struct sched_pod_set sets[] = {pod_set(bench, 0, pods, amounts(1, 8, 1), 1),
                                       pod_set(bench, 1, 1, amounts(1, 0, 1), 1)};
        json_array_append_new(add_term(sets, "matchExpressions"),
                              expression(HOSTNAME, "NotIn", jx_textf("gone-%d", i)));
        AUTO_FREE char *key = xasprintf("part-%d", i);
        put(bench, (struct sched_job){.key = key,
                                      .priority = 1,
                                      .group = "group",
                                      .pod_sets = sets,
                                      .pod_set_count = COUNT_OF(sets)});
    }
}

static void parts(struct bench *bench)
{
    put_group(bench, bench->nodes / MOST_PARTS + 1, (int32_t)bench->workers);
}

static void fill_with_victims(struct bench *bench)
{
    struct sched_pod_set set = pod_set(bench, 0, 1, amounts(1, 8, 1), 1);
    json_auto_t *admission =
        json_pack("{ss s[{ss si s{ss} s{ss}}]}", "clusterQueue", "queue", "podSetAssignments", "name",
                  set.name, "count", 1, "flavors", GPU, "flavor-0", "resourceUsage", GPU, "8");
    json_auto_t *bound = json_pack("{si}", set.name, 1);
    for (int i = 0; i < bench->nodes; i++) {
        AUTO_FREE char *node = xasprintf("node-%d", i);
        AUTO_FREE char *worker = worker_of(bench, i);
        AUTO_PLACEMENT *placement = placement_from_admission(admission, worker);
        json_auto_t *bindings = json_pack("{s{si}}", set.name, node, 1);
        put(bench,
            (struct sched_job){
                .key = node, .pod_sets = &set, .pod_set_count = 1, .placement = placement, .admitted = true});
        scheduler_set_bound(bench->scheduler, node, bound);
        scheduler_set_bindings(bench->scheduler, node, bindings);
        set_node(bench, i, true);
    }
    drain(bench);
}

static void victims_of_a_job(struct bench *bench)
{
    fill_with_victims(bench);
    struct sched_pod_set set = pod_set(bench, 0, bench->nodes / bench->workers * 4 / 5, amounts(1, 8, 1), 1);
    put_job(bench, &set, 1);
}

static void victims_of_parts(struct bench *bench)
{
    fill_with_victims(bench);
    put_group(bench, bench->nodes * 4 / 5 / MOST_PARTS, 0);
}

static const struct {
    const char *name;
    void (*submit)(struct bench *bench);
} cases[] = {
    {"node_names", node_names},
    {"host_names", host_names},
    {"expressions", expressions},
    {"pod_sets", pod_sets},
    {"partial_admission", partial_admission},
    {"parts", parts},
    {"victims_of_a_job", victims_of_a_job},
    {"victims_of_parts", victims_of_parts},
};

static json_t *measure(struct bench bench, void (*submit)(struct bench *bench))
{
    bench.scheduler = scheduler_new(&(struct scheduler_options){0});
    bench.held = json_array();
    add_fleet(&bench);
    drain(&bench);
    submit(&bench);
    drain(&bench);
    scheduler_free(bench.scheduler);
    json_decref(bench.held);
    return json_pack("{sf sI sI}", "longest_ms", bench.longest_ms, "admitted", (json_int_t)bench.admitted,
                     "victims", (json_int_t)bench.victims);
}

int main(int argc, char **argv)
{
    struct bench bench = {.workers = 1, .nodes = 5000};
    const char *only = NULL;
    const struct flag flags[] = {
        {"workers", "N", "Workers.", .number = &bench.workers},
        {"nodes", "N", "Nodes in all.", .number = &bench.nodes},
        {"case", "NAME", "Run only this case.", .text = &only},
    };
    struct command_line line = {"worst_bench", NULL, "Measures the scheduler's longest calls.", flags,
                                COUNT_OF(flags)};
    int status = flags_read(&line, argc, argv);
    if (status >= 0) {
        return status;
    }
    if (bench.workers < 1 || bench.nodes < bench.workers) {
        (void)fputs("worst_bench: there must be a worker, and a node for each\n", stderr);
        return 2;
    }
    json_auto_t *figures = json_object();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (!only || text_is(only, cases[i].name)) {
            json_object_set_new(figures, cases[i].name, measure(bench, cases[i].submit));
        }
    }
    (void)json_dumpf(figures, stdout, JSON_REAL_PRECISION(4));
    (void)putchar('\n');
    return 0;
}
