#include "manager/dispatch/counters.h"

#include <string.h>
#include <time.h>

#include "common/base/metrics.h"
#include "common/base/timestamp.h"
#include "manager/workload/transitions.h"

#define BY_QUEUE {"cluster_queue", "priority_class", ROLE_LABEL}
#define BY_LOCAL_QUEUE {"name", "namespace", "priority_class", ROLE_LABEL}
#define BY_WORKER {"cluster_queue", "cluster", ROLE_LABEL}

enum milestone {
    RESERVED,
    ADMITTED,
    READY,
    EVICTED,
    FINISHED,
    MILESTONES,
};
static const char *const conditions[MILESTONES] = {"QuotaReserved", "Admitted", "PodsReady", "Evicted",
                                                   "Finished"};

/* One series for a ClusterQueue, and its like for a LocalQueue. */
struct twins {
    struct metric cluster;
    struct metric local;
};
#define TWINS(variable, name, type, help)                                                                    \
    static const struct twins variable = {{"kueue_" name, type, help, BY_QUEUE},                             \
                                          {"kueue_local_queue_" name, type, help, BY_LOCAL_QUEUE}}

TWINS(reserved, "quota_reserved_workloads_total", METRIC_COUNTER, "Workloads that were given quota.");
TWINS(reserved_wait, "quota_reserved_wait_time_seconds", METRIC_HISTOGRAM,
      "Time from entering the queue to getting quota.");
TWINS(admitted, "admitted_workloads_total", METRIC_COUNTER, "Workloads that were admitted.");
TWINS(admitted_wait, "admission_wait_time_seconds", METRIC_HISTOGRAM,
      "Time from entering the queue to admission.");
TWINS(checks_wait, "admission_checks_wait_time_seconds", METRIC_HISTOGRAM,
      "Time from getting quota to admission.");
TWINS(ready_wait, "ready_wait_time_seconds", METRIC_HISTOGRAM,
      "Time from entering the queue until all pods were ready.");
TWINS(start_wait, "admitted_until_ready_wait_time_seconds", METRIC_HISTOGRAM,
      "Time from admission until all pods were ready.");
TWINS(finished, "finished_workloads_total", METRIC_COUNTER, "Workloads that ended, well or badly.");
TWINS(execution, "execution_time_seconds", METRIC_HISTOGRAM,
      "Time for which a finished Workload was admitted, over all attempts.");
static const struct metric cohort_admitted = {"kueue_cohort_subtree_admitted_workloads_total",
                                              METRIC_COUNTER,
                                              "Workloads that were admitted in the queues below the cohort.",
                                              {"cohort", "priority_class", ROLE_LABEL}};
static const struct metric evicted = {
    "kueue_evicted_workloads_total",
    METRIC_COUNTER,
    "Workloads that were evicted.",
    {"cluster_queue", "reason", "underlying_cause", "priority_class", ROLE_LABEL}};
static const struct metric local_evicted = {
    "kueue_local_queue_evicted_workloads_total",
    METRIC_COUNTER,
    "Workloads that were evicted.",
    {"name", "namespace", "reason", "underlying_cause", "priority_class", ROLE_LABEL}};
static const struct metric preempted = {"kueue_preempted_workloads_total",
                                        METRIC_COUNTER,
                                        "Workloads that were chosen to make room for another.",
                                        {"preempting_cluster_queue", "reason", ROLE_LABEL}};
static const struct metric attempts = {
    "kueue_admission_attempts_total", METRIC_COUNTER, "Decisions of the scheduler.", {"result", ROLE_LABEL}};
static const struct metric attempt_time = {"kueue_admission_attempt_duration_seconds",
                                           METRIC_HISTOGRAM,
                                           "Time that the scheduler took for a decision.",
                                           {"result", ROLE_LABEL}};
static const struct metric placed = {"multikueue_workloads_admitted_total", METRIC_COUNTER,
                                     "Workloads that were placed on a worker.", BY_WORKER};
static const struct metric dispatched = {"multikueue_workloads_dispatched_total", METRIC_COUNTER,
                                         "Copies that were created on a worker.", BY_WORKER};
static const struct metric latency = {"davit_dispatch_latency_seconds",
                                      METRIC_HISTOGRAM,
                                      "Time from choosing a worker until the copy existed there.",
                                      {"cluster"}};

unsigned milestones_between(const json_t *before, const json_t *after)
{
    unsigned milestones = 0;
    for (unsigned i = 0; i < MILESTONES; i++) {
        if (condition_true(after, conditions[i]) && !condition_true(before, conditions[i])) {
            milestones |= 1U << i;
        }
    }
    return milestones;
}

static double seconds_since(int64_t then_ms, int64_t wall_ms)
{
    return wall_ms > then_ms ? (double)(wall_ms - then_ms) / 1000 : 0;
}

/* The labels of one Workload's series. */
struct subject {
    const char *queue;
    const char *priority_class;
    const char *namespace;
    const char *local_queue; /* NULL if that gets no series. */
};

/* Adds to a counter, or observes for a histogram. */
static void count(const struct twins *twins, const struct subject *of, double value)
{
    void (*record)(const struct metric *, const char *const *, double) =
        twins->cluster.type == METRIC_COUNTER ? metric_add : metric_observe;
    record(&twins->cluster, LABELS(of->queue, of->priority_class, ROLE), value);
    if (of->local_queue) {
        record(&twins->local, LABELS(of->local_queue, of->namespace, of->priority_class, ROLE), value);
    }
}

static void count_eviction(const json_t *status, const struct subject *of)
{
    const char *reason = text_or(jx_str(condition_find(status, "Evicted"), "reason"), "");
    const char *cause = text_starts(reason, DEACTIVATED_DUE_TO) ? reason + strlen(DEACTIVATED_DUE_TO) : "";
    reason = *cause ? "Deactivated" : reason;
    metric_add(&evicted, LABELS(of->queue, reason, cause, of->priority_class, ROLE), 1);
    if (of->local_queue) {
        metric_add(&local_evicted,
                   LABELS(of->local_queue, of->namespace, reason, cause, of->priority_class, ROLE), 1);
    }
}

static void count_in_cohorts(const struct catalog *catalog, const struct subject *of)
{
    const char *cohort =
        jx_str(catalog_get(catalog, CATALOG_CLUSTER_QUEUE, NULL, of->queue), "spec.cohortName");
    json_auto_t *visited = text_or(cohort, NULL) ? json_array() : NULL;
    while (text_or(cohort, NULL) && !jx_has(visited, cohort)) {
        metric_add(&cohort_admitted, LABELS(cohort, of->priority_class, ROLE), 1);
        json_array_append_new(visited, jx_text(cohort));
        cohort = jx_str(catalog_get(catalog, CATALOG_COHORT, NULL, cohort), "spec.parentName");
    }
}

void count_milestones(const struct catalog *catalog, const json_t *workload, unsigned milestones,
                      int64_t wall_ms)
{
    const json_t *status = jx_get(workload, "status");
    const json_t *local_queue = catalog_get(catalog, CATALOG_LOCAL_QUEUE, object_namespace(workload),
                                            jx_str(workload, "spec.queueName"));
    struct subject of = {placement_queue_in(status), jx_str(workload, "spec.priorityClassRef.name"),
                         object_namespace(workload),
                         settings_measures(catalog_settings(catalog), local_queue) ? object_name(local_queue)
                                                                                   : NULL};
    int64_t queued_ms = condition_true(status, "Requeued")
                            ? condition_since_ms(status, "Requeued")
                            : timestamp_parse(jx_str(workload, "metadata.creationTimestamp"));
    double waited = seconds_since(queued_ms, wall_ms);
    if (milestones & 1U << RESERVED) {
        count(&reserved, &of, 1);
        count(&reserved_wait, &of, waited);
    }
    if (milestones & 1U << ADMITTED) {
        count(&admitted, &of, 1);
        count(&admitted_wait, &of, waited);
        count(&checks_wait, &of,
              milestones & 1U << RESERVED
                  ? 0
                  : seconds_since(condition_since_ms(status, "QuotaReserved"), wall_ms));
        count_in_cohorts(catalog, &of);
    }
    if (milestones & 1U << ADMITTED && workload_cluster(workload)) {
        metric_add(&placed, LABELS(of.queue, workload_cluster(workload), ROLE), 1);
    }
    if (milestones & 1U << READY && jx_is(condition_find(status, "PodsReady"), "reason", "Started")) {
        count(&ready_wait, &of, waited);
        count(&start_wait, &of, seconds_since(condition_since_ms(status, "Admitted"), wall_ms));
    }
    if (milestones & 1U << EVICTED) {
        count_eviction(status, &of);
    }
    if (milestones & 1U << FINISHED) {
        count(&finished, &of, 1);
    }
    if (milestones & 1U << FINISHED && condition_true(status, "Admitted")) {
        count(&execution, &of,
              seconds_since(condition_since_ms(status, "Admitted"), wall_ms) +
                  (double)jx_int(status, "accumulatedPastExecutionTimeSeconds", 0));
    }
}

static char *tally_key(const char *namespace, const char *local_queue)
{
    return xasprintf("%s/%s", namespace, text_or(local_queue, ""));
}

struct finished_count {
    const char *key;
    size_t count;
};

void tally_finished(struct map *tallies, struct finished_count **counted_in, const json_t *workload)
{
    struct finished_count *before = *counted_in;
    *counted_in = NULL;
    if (workload_is(workload, "Finished")) {
        AUTO_FREE char *key = tally_key(object_namespace(workload), jx_str(workload, "spec.queueName"));
        struct finished_count *tally = map_get(tallies, key);
        if (!tally) {
            tally = NEW(struct finished_count);
            tally->key = map_put(tallies, key, tally);
        }
        tally->count++;
        *counted_in = tally;
    }
    if (before && !--before->count) {
        free(map_remove(tallies, before->key));
    }
}

size_t tally_of(const struct map *tallies, const char *namespace, const char *local_queue)
{
    AUTO_FREE char *key = tally_key(namespace, local_queue);
    const struct finished_count *tally = map_get(tallies, key);
    return tally ? tally->count : 0;
}

void count_preemption(const char *cluster_queue, const char *reason)
{
    metric_add(&preempted, LABELS(cluster_queue, reason, ROLE), 1);
}

void count_copy_created(const json_t *workload, int64_t since_decision_ms)
{
    const char *cluster = workload_cluster(workload);
    metric_add(&dispatched, LABELS(workload_cluster_queue(workload), cluster, ROLE), 1);
    metric_observe(&latency, LABELS(cluster), (double)since_decision_ms / 1000);
}

double stopwatch_seconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void count_admission_attempt(bool was_admitted, double seconds)
{
    const char *const *labels = LABELS(was_admitted ? "success" : "inadmissible", ROLE);
    metric_add(&attempts, labels, 1);
    metric_observe(&attempt_time, labels, seconds);
}
