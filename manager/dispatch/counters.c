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

static const struct metric reserved = {"kueue_quota_reserved_workloads_total", METRIC_COUNTER,
                                       "Workloads that were given quota.", BY_QUEUE};
static const struct metric reserved_wait = {"kueue_quota_reserved_wait_time_seconds", METRIC_HISTOGRAM,
                                            "Time from entering the queue to getting quota.", BY_QUEUE};
static const struct metric admitted = {"kueue_admitted_workloads_total", METRIC_COUNTER,
                                       "Workloads that were admitted.", BY_QUEUE};
static const struct metric admitted_wait = {"kueue_admission_wait_time_seconds", METRIC_HISTOGRAM,
                                            "Time from entering the queue to admission.", BY_QUEUE};
static const struct metric checks_wait = {"kueue_admission_checks_wait_time_seconds", METRIC_HISTOGRAM,
                                          "Time from getting quota to admission.", BY_QUEUE};
static const struct metric ready_wait = {"kueue_ready_wait_time_seconds", METRIC_HISTOGRAM,
                                         "Time from entering the queue until all pods were ready.", BY_QUEUE};
static const struct metric finished = {"kueue_finished_workloads_total", METRIC_COUNTER,
                                       "Workloads that ended, well or badly.", BY_QUEUE};
static const struct metric evicted = {
    "kueue_evicted_workloads_total",
    METRIC_COUNTER,
    "Workloads that were evicted.",
    {"cluster_queue", "reason", "underlying_cause", "priority_class", ROLE_LABEL}};
static const struct metric local_reserved = {"kueue_local_queue_quota_reserved_workloads_total",
                                             METRIC_COUNTER, "Workloads that were given quota.",
                                             BY_LOCAL_QUEUE};
static const struct metric local_admitted = {"kueue_local_queue_admitted_workloads_total", METRIC_COUNTER,
                                             "Workloads that were admitted.", BY_LOCAL_QUEUE};
static const struct metric local_finished = {"kueue_local_queue_finished_workloads_total", METRIC_COUNTER,
                                             "Workloads that ended, well or badly.", BY_LOCAL_QUEUE};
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

static void count_eviction(const json_t *workload, const char *queue, const char *priority_class)
{
    const json_t *status = jx_get(workload, "status");
    const char *reason = text_or(jx_str(condition_find(status, "Evicted"), "reason"), "");
    const char *cause = text_starts(reason, DEACTIVATED_DUE_TO) ? reason + strlen(DEACTIVATED_DUE_TO) : "";
    reason = *cause ? "Deactivated" : reason;
    metric_add(&evicted, LABELS(queue, reason, cause, priority_class, ROLE), 1);
    metric_add(&local_evicted,
               LABELS(jx_str(workload, "spec.queueName"), object_namespace(workload), reason, cause,
                      priority_class, ROLE),
               1);
}

void count_milestones(const json_t *workload, unsigned milestones, int64_t wall_ms)
{
    const json_t *status = jx_get(workload, "status");
    const char *queue = placement_queue_in(status);
    const char *priority_class = jx_str(workload, "spec.priorityClassRef.name");
    const char *const *labels = LABELS(queue, priority_class, ROLE);
    const char *const *local_labels =
        LABELS(jx_str(workload, "spec.queueName"), object_namespace(workload), priority_class, ROLE);
    int64_t queued_ms = condition_true(status, "Requeued")
                            ? condition_since_ms(status, "Requeued")
                            : timestamp_parse(jx_str(workload, "metadata.creationTimestamp"));
    double waited = seconds_since(queued_ms, wall_ms);
    if (milestones & 1U << RESERVED) {
        metric_add(&reserved, labels, 1);
        metric_add(&local_reserved, local_labels, 1);
        metric_observe(&reserved_wait, labels, waited);
    }
    if (milestones & 1U << ADMITTED) {
        metric_add(&admitted, labels, 1);
        metric_add(&local_admitted, local_labels, 1);
        metric_observe(&admitted_wait, labels, waited);
        metric_observe(&checks_wait, labels,
                       milestones & 1U << RESERVED
                           ? 0
                           : seconds_since(condition_since_ms(status, "QuotaReserved"), wall_ms));
    }
    if (milestones & 1U << ADMITTED && workload_cluster(workload)) {
        metric_add(&placed, LABELS(queue, workload_cluster(workload), ROLE), 1);
    }
    if (milestones & 1U << READY && jx_is(condition_find(status, "PodsReady"), "reason", "Started")) {
        metric_observe(&ready_wait, labels, waited);
    }
    if (milestones & 1U << EVICTED) {
        count_eviction(workload, queue, priority_class);
    }
    if (milestones & 1U << FINISHED) {
        metric_add(&finished, labels, 1);
        metric_add(&local_finished, local_labels, 1);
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
