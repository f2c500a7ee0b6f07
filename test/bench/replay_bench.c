/* Runs jobs through the scheduler on a fake clock, and plays the workers' schedulers. replay.py drives it.
 * It reads the number of workers and each one's nodes, then "submit duration gpus limit" for each job, in the
 * order of submission; a limit of 0 is none. For each start it prints "job start worker node...". */
#include <inttypes.h>
#include <stdio.h>

#include "manager/scheduler/model/ordered.h"
#include "manager/scheduler/model/values.h"
#include "manager/scheduler/scheduler.h"
#include "manager/settings/settings.h"

#define GPU "nvidia.com/gpu"
#define NODE_GPUS 8
/* The scheduler takes a time of 0 for none. */
#define EPOCH_S 1000000

struct replayed_job {
    int64_t submit_s;
    int64_t duration_s;
    int64_t gpus;
    int64_t limit_s;
    int64_t end_s;
    struct ordered_link in_running;
    size_t worker;
    ARRAY(size_t) nodes;
};

struct replayed_worker {
    ARRAY(int64_t) free_gpus; /* By node. */
};

struct replay {
    struct scheduler *scheduler;
    ARRAY(struct replayed_worker) workers;
    ARRAY(struct replayed_job) jobs;
    struct ordered running;
    int64_t now_s;
    size_t started;
};

struct name {
    char text[24];
};

static struct name name_of(size_t number)
{
    struct name name;
    (void)snprintf(name.text, sizeof(name.text), "%09zu", number);
    return name;
}

static size_t number_of(const char *name)
{
    return strtoul(name, NULL, 10);
}

static int64_t wall_ms(int64_t seconds)
{
    return (EPOCH_S + seconds) * 1000;
}

static int64_t pod_gpus(const struct replayed_job *job)
{
    return LESSER(job->gpus, NODE_GPUS);
}

static int32_t pod_count(const struct replayed_job *job)
{
    return (int32_t)((job->gpus + NODE_GPUS - 1) / NODE_GPUS);
}

static json_t *amounts(int64_t gpus)
{
    return json_pack("{sIsi}", GPU, (json_int_t)gpus, "pods", 110);
}

static void add_free_gpus(struct replay *replay, size_t worker, size_t node, int64_t gpus)
{
    int64_t *unused = &replay->workers.at[worker].free_gpus.at[node];
    *unused += gpus;
    json_auto_t *report = json_pack("{soso}", "allocatable", amounts(NODE_GPUS), "free", amounts(*unused));
    scheduler_set_node(replay->scheduler, name_of(worker).text, name_of(node).text, report);
}

static void set_up(struct replay *replay)
{
    struct settings settings;
    settings_init(&settings);
    replay->scheduler = scheduler_new(&(struct scheduler_options){.starvation_ms = settings.starvation_ms});
    settings_clear(&settings);
    json_auto_t *names = json_array();
    json_int_t gpus = 0;
    for (size_t worker = 0; worker < replay->workers.count; worker++) {
        json_array_append_new(names, json_string(name_of(worker).text));
        scheduler_set_worker(replay->scheduler, name_of(worker).text, &(struct sched_worker){0});
        for (size_t node = 0; node < replay->workers.at[worker].free_gpus.count; node++) {
            add_free_gpus(replay, worker, node, NODE_GPUS);
            gpus += NODE_GPUS;
        }
    }
    json_auto_t *flavor = json_pack("{s{}}", "spec");
    json_auto_t *queue = json_pack("{s{s{}s[{s[s]s[{sss[{sssI}]}]}]}}", "spec", "namespaceSelector",
                                   "resourceGroups", "coveredResources", GPU, "flavors", "name", "gpus",
                                   "resources", "name", GPU, "nominalQuota", gpus);
    scheduler_set_flavor(replay->scheduler, "gpus", flavor);
    scheduler_set_queue(replay->scheduler, "fleet", queue,
                        &(struct queue_wiring){.dispatches = true, .workers = names});
}

static void submit(struct replay *replay, size_t number)
{
    const struct replayed_job *job = &replay->jobs.at[number];
    json_auto_t *requests = json_pack("{sI}", GPU, (json_int_t)pod_gpus(job));
    struct sched_pod_set set = {.name = "main", .count = pod_count(job), .requests = requests};
    struct name name = name_of(number);
    scheduler_put(replay->scheduler, &(struct sched_job){.key = name.text,
                                                         .uid = name.text,
                                                         .namespace = "default",
                                                         .local_queue = "default",
                                                         .cluster_queue = "fleet",
                                                         .queued_wall_ms = wall_ms(job->submit_s),
                                                         .time_limit_ms = job->limit_s * 1000,
                                                         .pod_sets = &set,
                                                         .pod_set_count = 1});
}

/* As kube-scheduler chooses: the emptiest that fits of the nodes that the pod prefers, or else of all. */
static size_t node_for_pod(const struct replayed_worker *worker, const json_t *preferred, int64_t gpus)
{
    const int64_t *unused = worker->free_gpus.at;
    size_t best = SIZE_MAX;
    JX_EACH (preferred, entry) {
        size_t node = number_of(jx_str(entry, "name"));
        best = unused[node] >= gpus && (best == SIZE_MAX || unused[node] > unused[best]) ? node : best;
    }
    if (best != SIZE_MAX) {
        return best;
    }
    for (size_t node = 0; node < worker->free_gpus.count; node++) {
        best = best == SIZE_MAX || unused[node] > unused[best] ? node : best;
    }
    return best;
}

static bool ends_before(const struct ordered_link *a, const struct ordered_link *b)
{
    return ORDERED_OWNER(a, struct replayed_job, in_running)->end_s <
           ORDERED_OWNER(b, struct replayed_job, in_running)->end_s;
}

static void start(struct replay *replay, const struct admitted_job *admitted)
{
    const char *key = admitted->id.key;
    struct replayed_job *job = &replay->jobs.at[number_of(key)];
    json_auto_t *preferred = scheduler_preferred_nodes(replay->scheduler, key);
    json_auto_t *bindings = json_object();
    job->worker = number_of(admitted->placement->worker);
    printf("%zu %" PRId64 " %zu", number_of(key), replay->now_s, job->worker);
    for (int32_t pod = 0; pod < pod_count(job); pod++) {
        size_t node =
            node_for_pod(&replay->workers.at[job->worker], jx_get(preferred, "main"), pod_gpus(job));
        ARRAY_ADD(job->nodes, node);
        add_free_gpus(replay, job->worker, node, -pod_gpus(job));
        json_object_set_new(jx_object(bindings, "main"), name_of(node).text, json_integer(1));
        printf(" %zu", node);
    }
    printf("\n");
    json_auto_t *bound = json_pack("{si}", "main", pod_count(job));
    scheduler_set_bound(replay->scheduler, key, bound);
    scheduler_set_bindings(replay->scheduler, key, bindings);
    job->end_s = replay->now_s + job->duration_s;
    ordered_add(&replay->running, &job->in_running, ends_before);
    replay->started++;
}

static void finish(struct replay *replay, struct replayed_job *job)
{
    ARRAY_EACH (job->nodes, node) {
        add_free_gpus(replay, job->worker, *node, pod_gpus(job));
    }
    free(job->nodes.at);
    ordered_remove(&replay->running, &job->in_running);
    scheduler_remove(replay->scheduler, name_of((size_t)(job - replay->jobs.at)).text);
}

static void decide(struct replay *replay)
{
    for (struct decision *decision; (decision = scheduler_next(replay->scheduler, wall_ms(replay->now_s)));) {
        for (size_t i = 0; i < decision->job_count; i++) {
            start(replay, &decision->jobs[i]);
        }
        decision_free(decision);
    }
}

static struct replayed_job *first_to_end(const struct replay *replay)
{
    return ORDERED_FIRST(&replay->running, struct replayed_job, in_running);
}

static void run(struct replay *replay)
{
    for (size_t next = 0; next < replay->jobs.count || first_to_end(replay);) {
        int64_t wake_ms = scheduler_wake_wall_ms(replay->scheduler);
        int64_t now_s = wake_ms ? GREATER((wake_ms + 999) / 1000 - EPOCH_S, replay->now_s) : INT64_MAX;
        now_s = next < replay->jobs.count ? LESSER(now_s, replay->jobs.at[next].submit_s) : now_s;
        replay->now_s = first_to_end(replay) ? LESSER(now_s, first_to_end(replay)->end_s) : now_s;
        while (first_to_end(replay) && first_to_end(replay)->end_s <= replay->now_s) {
            finish(replay, first_to_end(replay));
        }
        for (; next < replay->jobs.count && replay->jobs.at[next].submit_s <= replay->now_s; next++) {
            submit(replay, next);
        }
        decide(replay);
    }
}

/* -1 at the end of the input. */
static int64_t read_number(void)
{
    char word[24];
    int64_t number = 0;
    return scanf("%23s", word) == 1 && text_to_int(word, &number) ? number : -1;
}

static void read_input(struct replay *replay)
{
    for (int64_t workers = read_number(); workers > 0; workers--) {
        struct replayed_worker worker = {0};
        for (int64_t nodes = read_number(); nodes > 0; nodes--) {
            ARRAY_ADD(worker.free_gpus, 0);
        }
        ARRAY_ADD(replay->workers, worker);
    }
    for (struct replayed_job job = {0}; (job.submit_s = read_number()) >= 0;) {
        job.duration_s = read_number();
        job.gpus = read_number();
        job.limit_s = read_number();
        ARRAY_ADD(replay->jobs, job);
    }
}

int main(void)
{
    struct replay replay = {0};
    read_input(&replay);
    set_up(&replay);
    run(&replay);
    scheduler_free(replay.scheduler);
    ARRAY_EACH (replay.workers, worker) {
        free(worker->free_gpus.at);
    }
    free(replay.workers.at);
    free(replay.jobs.at);
    return replay.started == replay.jobs.count ? 0 : 1;
}
