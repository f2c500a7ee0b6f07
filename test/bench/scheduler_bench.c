/* Measures the scheduler alone, and prints its figures as JSON. Times are CPU time. */
#include <malloc.h>
#include <stdio.h>
#include <time.h>

#include "common/base/flags.h"
#include "manager/scheduler/scheduler.h"

#define GPU "nvidia.com/gpu"
#define GIB ((json_int_t)1 << 30)
#define QUEUES_PER_COHORT 20
#define TURNOVER 200
#define NODES_PER_RACK 32
#define RACKS_PER_BLOCK 8
#define STARVATION_MS 300000
#define HOUR_MS 3600000

static const char *const levels[] = {"example.com/block", "example.com/rack", "kubernetes.io/hostname"};

/* Of every ten nodes, `share` are of this kind. */
static const struct node_kind {
    const char *name;
    int share;
    json_int_t cpus;
    json_int_t memory_gib;
    json_int_t gpus;
} kinds[] = {{"general", 4, 32, 128, 0},
             {"memory", 2, 64, 512, 0},
             {"training", 3, 96, 1024, 8},
             {"inference", 1, 48, 192, 4}};

struct bench {
    struct scheduler *scheduler;
    int64_t workers;
    int64_t nodes;
    int64_t queues;
    int64_t jobs;
    const char *policy;
    bool fair_sharing;
    bool preemption;
    bool topology;
    bool holds;
    int64_t wall_ms;
    uint64_t random;
    json_t *running; /* Keys, as they were admitted. */
    int64_t waits;
    int64_t victims;
    double longest_call_s;
};

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static double heap_mb(void)
{
    struct mallinfo2 heap = mallinfo2();
    return (double)(heap.uordblks + heap.hblkhd) / 1e6;
}

static int roll(struct bench *bench, int below)
{
    bench->random = bench->random * 6364136223846793005U + 1442695040888963407U;
    return (int)((bench->random >> 33) % (unsigned)below);
}

static const struct node_kind *random_kind(struct bench *bench)
{
    const struct node_kind *kind = kinds;
    for (int left = roll(bench, 10); left >= kind->share; kind++) {
        left -= kind->share;
    }
    return kind;
}

static json_t *amounts(json_int_t cpus, json_int_t memory_gib, json_int_t gpus, json_int_t pods)
{
    return json_pack("{sIsIsIsI}", "cpu", cpus * 1000, "memory", memory_gib * GIB, GPU, gpus, "pods", pods);
}

/* Other tenants use up to half of each node's CPU and memory. */
static void add_node(struct bench *bench, const char *worker, int64_t number)
{
    const struct node_kind *kind = random_kind(bench);
    json_int_t eighths = 8 - roll(bench, 5);
    AUTO_FREE char *name = xasprintf("%s-node-%lld", worker, (long long)number);
    json_auto_t *node = json_pack(
        "{s{sssssoss}s[]sbsoso}", "labels", "kind", kind->name, "kubernetes.io/hostname", name,
        "topology.kubernetes.io/zone", jx_textf("zone-%d", roll(bench, 3)), "kubernetes.io/os", "linux",
        "taints", "schedulable", true, "allocatable", amounts(kind->cpus, kind->memory_gib, kind->gpus, 110),
        "free", amounts(kind->cpus * eighths / 8, kind->memory_gib * eighths / 8, kind->gpus, 100));
    if (kind->gpus) {
        json_array_append_new(jx_get(node, "taints"),
                              json_pack("{ssss}", "key", GPU, "effect", "NoSchedule"));
    }
    if (bench->topology) {
        int64_t rack = number / NODES_PER_RACK;
        json_object_set_new(jx_get(node, "labels"), levels[0],
                            jx_textf("block-%lld", (long long)rack / RACKS_PER_BLOCK));
        json_object_set_new(jx_get(node, "labels"), levels[1],
                            jx_textf("rack-%lld", (long long)rack % RACKS_PER_BLOCK));
    }
    scheduler_set_node(bench->scheduler, worker, name, node);
}

static json_t *add_workers(struct bench *bench)
{
    json_t *names = json_array();
    json_auto_t *abilities = json_pack("[ss]", "agent", "batch/v1/jobs");
    for (int64_t w = 0; w < bench->workers; w++) {
        AUTO_FREE char *name = xasprintf("worker-%lld", (long long)w);
        json_array_append_new(names, json_string(name));
        scheduler_set_worker(bench->scheduler, name, &(struct sched_worker){.abilities = abilities});
        for (int64_t n = 0; n < bench->nodes; n++) {
            add_node(bench, name, n);
        }
    }
    return names;
}

/* Odd queues have a fifth of the quota of even ones, so they borrow. Together they have more than the fleet.
 */
static json_t *queue_object(const struct bench *bench, int64_t number)
{
    json_t *flavors = json_array();
    for (const struct node_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        json_int_t nodes =
            bench->workers * bench->nodes * kind->share * (number % 2 ? 1 : 5) / (20 * bench->queues) + 1;
        json_array_append_new(flavors, json_pack("{sss[{sssI}{sssI}{sssI}]}", "name", kind->name, "resources",
                                                 "name", "cpu", "nominalQuota", nodes * kind->cpus, "name",
                                                 "memory", "nominalQuota", nodes * kind->memory_gib * GIB,
                                                 "name", GPU, "nominalQuota", nodes * kind->gpus));
    }
    return json_pack("{s{sos{}s[{s[sss]so}]}}", "spec", "cohortName",
                     jx_textf("cohort-%lld", (long long)number / QUEUES_PER_COHORT), "namespaceSelector",
                     "resourceGroups", "coveredResources", "cpu", "memory", GPU, "flavors", flavors);
}

static void add_topology(struct bench *bench)
{
    json_auto_t *topology = json_object();
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        json_array_append_new(jx_array(topology, "spec.levels"), json_pack("{ss}", "nodeLabel", levels[i]));
    }
    scheduler_set_topology(bench->scheduler, "racks", topology);
}

static void add_queues(struct bench *bench, const json_t *workers)
{
    struct queue_wiring wiring = {.dispatches = true, .workers = workers};
    wiring.policy = text_is(bench->policy, "Pack")     ? PLACEMENT_PACK
                    : text_is(bench->policy, "Spread") ? PLACEMENT_SPREAD
                                                       : PLACEMENT_AUTO;
    for (const struct node_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        json_auto_t *flavor = json_pack("{s{s{ss}}}", "spec", "nodeLabels", "kind", kind->name);
        if (kind->gpus) {
            jx_set(flavor, "spec.nodeTaints", json_pack("[{ssss}]", "key", GPU, "effect", "NoSchedule"));
        }
        jx_set(flavor, "spec.topologyName", jx_text(bench->topology ? "racks" : NULL));
        scheduler_set_flavor(bench->scheduler, kind->name, flavor);
    }
    for (int64_t q = 0; q < bench->queues; q++) {
        AUTO_FREE char *name = xasprintf("queue-%lld", (long long)q);
        json_auto_t *queue = queue_object(bench, q);
        if (bench->preemption) {
            jx_set(queue, "spec.preemption",
                   json_pack("{ssss}", "withinClusterQueue", "LowerPriority", "reclaimWithinCohort",
                             "LowerPriority"));
        }
        scheduler_set_queue(bench->scheduler, name, queue, &wiring);
    }
}

static void put_job(struct bench *bench, int64_t number, int64_t queue, int32_t priority,
                    const struct sched_pod_set *sets, size_t set_count)
{
    AUTO_FREE char *team = xasprintf("team-%lld", (long long)queue);
    AUTO_FREE char *key = xasprintf("%s/job-training-%lld-c948a", team, (long long)number);
    AUTO_FREE char *uid = xasprintf("11111111-2222-3333-4444-%012lld", (long long)number);
    AUTO_FREE char *cluster_queue = xasprintf("queue-%lld", (long long)queue);
    AUTO_NEEDS needs = {0};
    need_allow(needs_add(&needs, "the Job API"), "batch/v1/jobs");
    int64_t limit_ms = bench->holds ? (int64_t)HOUR_MS << roll(bench, 3) : 0;
    scheduler_put(bench->scheduler, &(struct sched_job){.key = key,
                                                        .uid = uid,
                                                        .namespace = team,
                                                        .local_queue = "default",
                                                        .cluster_queue = cluster_queue,
                                                        .priority = priority,
                                                        .queued_wall_ms = number,
                                                        .time_limit_ms = limit_ms,
                                                        .pod_sets = sets,
                                                        .pod_set_count = set_count,
                                                        .needs = &needs});
}

/* Of every five, two require a rack, one prefers one, one requires a block with two pods to a rack, and one
 * is unconstrained. A launcher goes with the pods that ask for a rack. */
static json_t *random_topology_request(struct bench *bench)
{
    int kind = roll(bench, 5);
    if (kind < 3) {
        return json_pack("{ssss}", kind ? "required" : "preferred", levels[1], "podSetGroupName", "all");
    }
    return kind == 3 ? json_pack("{sssssi}", "required", levels[0], "podSetSliceRequiredTopology", levels[1],
                                 "podSetSliceSize", 2)
                     : NULL;
}

/* A third use GPUs, and of those a quarter have a launcher too. A tenth want one zone. */
static void add_mixed_job(struct bench *bench, int64_t number)
{
    json_int_t gpus = roll(bench, 3) ? 0 : 1 << roll(bench, 4);
    json_int_t cpus = gpus ? 4 * gpus : 1 << roll(bench, 5);
    json_auto_t *requests = amounts(cpus, cpus << (1 + roll(bench, 2)), gpus, 1);
    json_auto_t *small = amounts(1, 1, 0, 1);
    json_auto_t *spec =
        gpus ? json_pack("{s[{ssss}]}", "tolerations", "key", GPU, "operator", "Exists") : json_object();
    if (!roll(bench, 10)) {
        jx_set(spec, "nodeSelector", json_pack("{ss}", "topology.kubernetes.io/zone", "zone-1"));
    }
    struct sched_pod_set sets[] = {
        {.name = "main", .count = 1 << roll(bench, 3), .requests = requests, .pod_spec = spec},
        {.name = "launcher", .count = 1, .requests = small}};
    json_auto_t *request = bench->topology ? random_topology_request(bench) : NULL;
    sets[0].topology_request = request;
    sets[1].topology_request = jx_get(request, "podSetGroupName") ? request : NULL;
    int queue = roll(bench, (int)bench->queues);
    int priority = roll(bench, 3);
    put_job(bench, number, queue, priority, sets, gpus && !roll(bench, 4) ? 2 : 1);
}

/* Returns the CPU time that the scheduler took. */
static double drain(struct bench *bench)
{
    double total = 0;
    for (bool more = true; more;) {
        double start = cpu_seconds();
        AUTO_DECISION *decision = scheduler_next(bench->scheduler, bench->wall_ms);
        double took = cpu_seconds() - start;
        total += took;
        bench->longest_call_s = took > bench->longest_call_s ? took : bench->longest_call_s;
        bench->waits += decision && decision->kind == DECISION_WAIT;
        for (size_t i = 0; decision && i < decision->victim_count; i++) {
            scheduler_remove(bench->scheduler, decision->victims[i].id.key);
            bench->victims++;
        }
        for (size_t i = 0; decision && i < decision->job_count; i++) {
            json_array_append_new(bench->running, json_string(decision->jobs[i].id.key));
        }
        more = decision != NULL;
    }
    return total;
}

static void measure_burst(struct bench *bench, json_t *figures)
{
    double start = cpu_seconds();
    json_auto_t *workers = add_workers(bench);
    if (bench->topology) {
        add_topology(bench);
    }
    add_queues(bench, workers);
    for (int64_t i = 0; i < bench->jobs; i++) {
        add_mixed_job(bench, i);
    }
    jx_set(figures, "load_s", json_real(cpu_seconds() - start));
    jx_set(figures, "decide_s", json_real(drain(bench)));
    jx_set(figures, "placed", json_integer((json_int_t)json_array_size(bench->running)));
    jx_set(figures, "preempted", json_integer(bench->victims));
    jx_set(figures, "told_to_wait", json_integer(bench->waits));
    jx_set(figures, "heap_mb", json_real(heap_mb()));
}

/* Jobs end one at a time, while the rest still wait. */
static void measure_turnover(struct bench *bench, json_t *figures)
{
    size_t ended = 0;
    double took = 0;
    bench->waits = 0;
    for (; ended < TURNOVER && ended < json_array_size(bench->running); ended++) {
        scheduler_remove(bench->scheduler, json_string_value(json_array_get(bench->running, ended)));
        took += drain(bench);
    }
    jx_set(figures, "finish_ms", json_real(ended ? took * 1e3 / (double)ended : 0));
    jx_set(figures, "told_again", json_integer(bench->waits));
}

/* Each queue gets a job that needs 64 whole nodes, and all that wait then starve together. */
static void measure_starving(struct bench *bench, json_t *figures)
{
    json_auto_t *requests = amounts(8, 8, 8, 1);
    json_auto_t *spec = json_pack("{s[{ssss}]}", "tolerations", "key", GPU, "operator", "Exists");
    json_auto_t *request = bench->topology ? json_pack("{ss}", "required", levels[0]) : NULL;
    struct sched_pod_set set = {
        .name = "main", .count = 64, .requests = requests, .pod_spec = spec, .topology_request = request};
    for (int64_t q = 0; q < bench->queues; q++) {
        put_job(bench, bench->jobs + q, q, 2, &set, 1);
    }
    drain(bench);
    bench->wall_ms += STARVATION_MS;
    jx_set(figures, "hold_s", json_real(drain(bench)));
    bench->wall_ms += STARVATION_MS;
    jx_set(figures, "hold_again_s", json_real(drain(bench)));
}

static void run(struct bench *bench)
{
    bench->scheduler = scheduler_new(
        &(struct scheduler_options){.fair_sharing = bench->fair_sharing, .starvation_ms = STARVATION_MS});
    bench->running = json_array();
    json_auto_t *figures = json_object();
    measure_burst(bench, figures);
    if (bench->holds) {
        measure_starving(bench, figures);
    }
    measure_turnover(bench, figures);
    jx_set(figures, "longest_call_ms", json_real(bench->longest_call_s * 1e3));
    (void)json_dumpf(figures, stdout, JSON_REAL_PRECISION(4));
    (void)putchar('\n');
    json_decref(bench->running);
    scheduler_free(bench->scheduler);
}

int main(int argc, char **argv)
{
    struct bench bench = {
        .workers = 100, .nodes = 1000, .queues = 1000, .jobs = 100000, .policy = "Auto", .wall_ms = 1};
    const struct flag flags[] = {
        {"workers", "N", "Workers.", .number = &bench.workers},
        {"nodes", "N", "Nodes of each worker.", .number = &bench.nodes},
        {"queues", "N", "ClusterQueues, twenty to a cohort.", .number = &bench.queues},
        {"jobs", "N", "Waiting jobs.", .number = &bench.jobs},
        {"policy", "NAME", "Auto, Pack or Spread.", .text = &bench.policy},
        {"fair-sharing", NULL, "Turn fair sharing on.", .on = &bench.fair_sharing},
        {"preemption", NULL, "Let jobs preempt lower priorities; victims end at once.",
         .on = &bench.preemption},
        {"topology", NULL, "Give every flavor a Topology of three levels, and most jobs a request.",
         .on = &bench.topology},
        {"holds", NULL, "Give jobs time limits, and let those that wait starve.", .on = &bench.holds},
    };
    struct command_line line = {"scheduler_bench", NULL, "Measures the scheduler alone.", flags,
                                COUNT_OF(flags)};
    int status = flags_read(&line, argc, argv);
    if (status >= 0) {
        return status;
    }
    if (bench.workers < 1 || bench.nodes < 1 || bench.queues < 1 || bench.jobs < 1) {
        (void)fputs("scheduler_bench: each number must be at least 1\n", stderr);
        return 2;
    }
    run(&bench);
    return 0;
}
