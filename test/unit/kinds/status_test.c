#include "test/unit/kinds/samples.h"

#define TRUE(type) "{type: " type ", status: 'True'}"
#define AT(hour) "'1970-01-01T" hour ":00:00Z'"
#define NOW(type)                                                                                            \
    "{type: " type ", status: 'True', lastTransitionTime: " AT("12") ", lastProbeTime: " AT("12") "}"
#define FAILED_NOW NOW("FailureTarget") ", " NOW("Failed")
#define COMPLETE_NOW NOW("SuccessCriteriaMet") ", " NOW("Complete")
#define DEPLOYED TRUE("QuotaReserved") ", " TRUE("PodsReady") ", " TRUE("ResourcesDeployed")
#define INDEXED "completionMode: Indexed, completions: 5"

static const struct mirror_case {
    const char *name;
    const char *spec;
    const char *stored;
    const char *copy;
    const char *want;
} mirrored[] = {
    {"a second attempt's lower counters and later start", "",
     "{failed: 2, succeeded: 3, startTime: " AT("01") "}",
     "{active: 1, ready: 2, succeeded: 1, startTime: " AT("02") "}",
     "{active: 1, ready: 1, failed: 2, succeeded: 3, startTime: " AT("01") "}"},
    {"interim conditions wait for the final one", "", "{}",
     "{active: 1, conditions: [" TRUE("FailureTarget") "], uncountedTerminatedPods: {failed: [a, a]}}",
     "{active: 1}"},
    {"Failed without FailureTarget, a start or an end of pods", "", "{}",
     "{active: 2, ready: 1, terminating: 1, completionTime: " AT("03") ", conditions: [" TRUE("Failed") "]}",
     "{ready: 0, terminating: 0, startTime: " AT("12") ", conditions: [" FAILED_NOW "]}"},
    {"Complete without SuccessCriteriaMet, on a slow clock", "", "{startTime: " AT("05") "}",
     "{completionTime: " AT("04") ", conditions: [" TRUE("FailureTarget") ", " TRUE("Complete") "]}",
     "{startTime: " AT("05") ", completionTime: " AT("05") ", conditions: [" COMPLETE_NOW "]}"},
    {"a stored FailureTarget decides", "",
     "{startTime: " AT("05") ", conditions: [" NOW("FailureTarget") "]}",
     "{conditions: [" TRUE("Complete") "]}", "{startTime: " AT("05") ", conditions: [" FAILED_NOW "]}"},
    {"a result is final", "", "{conditions: [" TRUE("Complete") "]}", "{active: 1}",
     "{conditions: [" TRUE("Complete") "]}"},
    {"no start time while suspended", "suspend: true", "{}", "{active: 1, startTime: " AT("02") "}",
     "{active: 1}"},
    {"Suspended goes on resuming", "", "{conditions: [" NOW("Suspended") "]}", "{active: -1}", "{}"},
    {"indexes of a plain Job", "", "{}", "{completedIndexes: '1'}", "{}"},
    {"good indexes", INDEXED ", backoffLimitPerIndex: 1", "{}",
     "{completedIndexes: '0,2-3', failedIndexes: '1,4'}",
     "{completedIndexes: '0,2-3', failedIndexes: '1,4'}"},
    {"overlapping indexes", INDEXED ", backoffLimitPerIndex: 1", "{}",
     "{completedIndexes: '0,2-4', failedIndexes: '3'}", "{completedIndexes: '0,2-4'}"},
    {"indexes out of range or not allowed", INDEXED, "{}", "{completedIndexes: '4-5', failedIndexes: ''}",
     "{}"},
    {"descending indexes", INDEXED, "{}", "{completedIndexes: '3,1'}", "{}"},
};

static void check_mirrored(void **state)
{
    const struct mirror_case *c = *state;
    AUTO_FREE char *text =
        xasprintf("{apiVersion: batch/v1, kind: Job, spec: {%s}, status: %s}", c->spec, c->stored);
    json_auto_t *job = from_yaml(text);
    json_auto_t *copy = from_yaml(c->copy);
    json_auto_t *status = job_status_mirrored(kind_of(job), job, copy, NOON_MS);
    assert_json(status, c->want);
    json_object_set(job, "status", status);
    json_auto_t *again = job_status_mirrored(kind_of(job), job, copy, NOON_MS + 5000);
    assert_true(json_equal(again, status));
}

static const struct life_case {
    const char *name;
    const char *job;
    const char *running;
    const char *succeeded;
    const char *failed;
} lives[] = {
    {"Job", JOB("", "suspend: true"), "{active: 1, ready: 1, startTime: " AT("01") "}",
     "{conditions: [" TRUE("Complete") "]}", "{conditions: [" TRUE("Failed") "]}"},
    {"JobSet", JOBSET("", "replicatedJobs: [{name: a, replicas: 2}]"),
     "{replicatedJobsStatus: [{name: a, active: 1, ready: 1, succeeded: 1}]}",
     "{conditions: [" TRUE("Completed") "]}", "{conditions: [" TRUE("Failed") "]}"},
    {"PyTorchJob", KUBEFLOW("PyTorchJob", "", ""),
     "{replicaStatuses: {Worker: {active: 1}}, conditions: [" TRUE("Running") "]}",
     "{conditions: [" TRUE("Succeeded") "]}", "{conditions: [" TRUE("Failed") "]}"},
    {"TrainJob", TRAIN("", ""), "{jobsStatus: [{active: 1, ready: 1}]}",
     "{conditions: [" TRUE("Complete") "]}", "{conditions: [" TRUE("Failed") "]}"},
    {"RayJob that is stopped", RAY("RayJob", "", ""),
     "{jobDeploymentStatus: Running, jobStatus: SUCCEEDED, rayClusterStatus: {state: ready}}",
     "{jobDeploymentStatus: Complete, jobStatus: SUCCEEDED}",
     "{jobDeploymentStatus: Complete, jobStatus: STOPPED}"},
    {"RayJob that is invalid", RAY("RayJob", "", ""),
     "{jobDeploymentStatus: Retrying, jobStatus: FAILED, rayClusterStatus: {state: ready}}", NULL,
     "{jobDeploymentStatus: ValidationFailed}"},
    {"RayCluster", RAY("RayCluster", "", ""), "{state: ready}"},
    {"RayService", RAY("RayService", "", ""), "{conditions: [" TRUE("Ready") "]}", NULL,
     "{conditions: [{type: Ready, status: 'False', reason: ValidationFailed}]}"},
    {"AppWrapper", WRAPPER("", ""), "{phase: Failed, conditions: [" DEPLOYED "]}", "{phase: Succeeded}",
     "{phase: Failed}"},
};

static enum job_outcome outcome_of(const json_t *job, const char *copy_yaml)
{
    json_auto_t *copy = from_yaml(copy_yaml);
    json_auto_t *status = job_status_mirrored(kind_of(job), job, copy, NOON_MS);
    return job_state(kind_of(job), job, status).outcome;
}

static void check_life(void **state)
{
    const struct life_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    const struct job_kind *kind = kind_of(job);
    json_auto_t *untouched = job_status_stopped(kind, job, NOON_MS);
    assert_json(untouched, "{}");

    jx_set(job, "status", from_yaml(c->running));
    struct job_state running = job_state(kind, job, jx_get(job, "status"));
    assert_true(running.outcome == JOB_UNFINISHED && running.has_pods && running.pods_ready);
    assert_true(!c->succeeded || outcome_of(job, c->succeeded) == JOB_SUCCEEDED);
    assert_true(!c->failed || outcome_of(job, c->failed) == JOB_FAILED);

    jx_set(job, "status", job_status_stopped(kind, job, NOON_MS));
    struct job_state stopped = job_state(kind, job, jx_get(job, "status"));
    assert_true(stopped.outcome == JOB_UNFINISHED && !stopped.has_pods && !stopped.pods_ready);
    assert_null(jx_get(job, "status.startTime"));
    jx_set(job, "status.defaultedByItsCrd", json_integer(0));
    json_auto_t *again = job_status_stopped(kind, job, NOON_MS + 5000);
    assert_true(json_equal(again, jx_get(job, "status")));
}

static const struct reclaim_case {
    const char *name;
    const char *job;
    const char *status;
    int64_t want;
} reclaimed[] = {
    {"after 2 of 6 all 4 are needed", JOB("", "parallelism: 4, completions: 6, template: " ONE_CPU),
     "{succeeded: 2}", 0},
    {"after 3 of 6, 3", JOB("", "parallelism: 4, completions: 6, template: " ONE_CPU), "{succeeded: 3}", 1},
    {"after 5 of 6, 1", JOB("", "parallelism: 4, completions: 6, template: " ONE_CPU), "{succeeded: 5}", 3},
    {"parallelism above completions", JOB("", "parallelism: 9, completions: 3, template: " ONE_CPU),
     "{succeeded: 1}", 1},
    {"failed indexes are done too", JOB("", "parallelism: 5, " INDEXED ", template: " ONE_CPU),
     "{succeeded: 1, failedIndexes: '2-3'}", 3},
    {"a JobSet frees whole Jobs",
     JOBSET("", "replicatedJobs: [" CHILD("a", ", replicas: 3", "parallelism: 2, ") "]"),
     "{replicatedJobsStatus: [{name: a, succeeded: 2}]}", 4},
    {"a JobSet that may restart frees nothing",
     JOBSET("", "failurePolicy: {maxRestarts: 1}, replicatedJobs: [" CHILD("a", ", replicas: 3", "") "]"),
     "{replicatedJobsStatus: [{name: a, succeeded: 2}]}", 0},
};

static void check_reclaimed(void **state)
{
    const struct reclaim_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *status = from_yaml(c->status);
    json_auto_t *sets = job_pod_sets(kind_of(job), job, NULL, NULL);
    json_auto_t *freed = job_reclaimable(kind_of(job), job, status, sets);
    assert_int_equal(jx_int(freed, "0.count", 0), c->want);
}

static const struct ttl_case {
    const char *name;
    const char *job;
    int64_t want_ms;
} ttls[] = {
    {"Kubernetes deletes a Job", JOB("", "ttlSecondsAfterFinished: 5"), -1},
    {"JobSet", JOBSET("", "ttlSecondsAfterFinished: 0"), 0},
    {"no time-to-live", JOBSET("", ""), -1},
    {"TFJob", KUBEFLOW("TFJob", "", "runPolicy: {ttlSecondsAfterFinished: 5}"), 5000},
    {"a RayJob's default of 0", RAY("RayJob", "", "ttlSecondsAfterFinished: 0"), -1},
    {"a RayJob's own is its cluster's", RAY("RayJob", "", "ttlSecondsAfterFinished: 5"), -1},
    {"a RayJob's own delays its policy",
     RAY("RayJob", "", "ttlSecondsAfterFinished: 5, deletionStrategy: {onSuccess: {policy: DeleteSelf}}"),
     5000},
    {"a RayJob's policy", RAY("RayJob", "", "deletionStrategy: {onSuccess: {policy: DeleteSelf}}"), 0},
    {"a RayJob's other policy",
     RAY("RayJob", "", "ttlSecondsAfterFinished: 5, deletionStrategy: {onSuccess: {policy: DeleteWorkers}}"),
     -1},
    {"a RayJob's rules",
     RAY("RayJob", "",
         "deletionStrategy: {deletionRules: [{policy: DeleteSelf, condition: {jobStatus: FAILED}}, "
         "{policy: DeleteSelf, condition: {jobStatus: SUCCEEDED, ttlSeconds: 9}}]}"),
     9000},
};

static void check_ttl(void **state)
{
    const struct ttl_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    jx_set(job, "status.jobStatus", json_string("SUCCEEDED"));
    assert_int_equal(job_ttl_ms(kind_of(job), job), c->want_ms);
}

static void generations_become_the_originals(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOBSET(", generation: 4", ""));
    json_auto_t *copy =
        from_yaml("{observedGeneration: 1, conditions: [{type: A, observedGeneration: 1}, {type: B}]}");
    json_auto_t *status = job_status_mirrored(kind_of(job), job, copy, NOON_MS);
    assert_json(status, "{observedGeneration: 4, conditions: [{type: A, observedGeneration: 4}, {type: B}]}");
}

static void an_aborted_volcano_job_has_failed(UNUSED void **state)
{
    json_auto_t *job = from_yaml(VOLCANO("", ""));
    json_auto_t *status = from_yaml("{state: {phase: Aborted, message: by a policy}}");
    struct job_state aborted = job_state(kind_of(job), job, status);
    assert_int_equal(aborted.outcome, JOB_FAILED);
    assert_string_equal(aborted.message, "Aborted: by a policy");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(generations_become_the_originals),
                                       cmocka_unit_test(an_aborted_volcano_job_has_failed)};
    int failures = RUN_CASES(mirrored, check_mirrored);
    failures += RUN_CASES(lives, check_life);
    failures += RUN_CASES(reclaimed, check_reclaimed);
    failures += RUN_CASES(ttls, check_ttl);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
