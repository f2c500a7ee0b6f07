/* Which results stand for an edited job, which edits a copy takes, and which pods a status awaits. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/result.h"
#include "test/unit/kinds/samples.h"

#define INDEXED(parallelism, completions)                                                                    \
    JOB("", "completionMode: Indexed, parallelism: " #parallelism ", completions: " #completions)
#define ENDED(type, reason) "conditions: [{type: " type ", status: 'True', reason: " reason "}]"

static const struct doubt_case {
    const char *name;
    const char *copy; /* NULL for one without a stamp. */
    const char *job;
    const char *status;
    const char *want;
} doubts[] = {
    {"half of a grown Job is not the whole", INDEXED(2, 2), INDEXED(4, 4),
     ENDED("Complete", "CompletionsReached"), "completions"},
    {"also where the copy has no stamp", NULL, INDEXED(4, 4), "{succeeded: 2, " ENDED("Complete", "x") "}",
     "completions"},
    {"a success policy that is met stands", INDEXED(2, 2), INDEXED(4, 4), ENDED("Complete", "SuccessPolicy")},
    {"so does more work than is asked", INDEXED(4, 4), INDEXED(2, 2),
     ENDED("Complete", "CompletionsReached")},
    {"a failure may be of an index that was cut", INDEXED(4, 4), INDEXED(2, 2),
     ENDED("Failed", "FailedIndexes"), "completions"},
    {"a deadline that was lifted fails nothing", JOB("", "activeDeadlineSeconds: 5"),
     JOB("", "suspend: false"), ENDED("Failed", "DeadlineExceeded"), "activeDeadlineSeconds"},
    {"a failure of another cause stands", JOB("", "activeDeadlineSeconds: 5"), JOB("", "suspend: false"),
     ENDED("Failed", "BackoffLimitExceeded")},
    {"and one under a deadline that the worker added", JOB("", "backoffLimit: 6"), JOB("", "backoffLimit: 6"),
     ENDED("Failed", "DeadlineExceeded")},
    {"retries that were added are used", KUBEFLOW("TFJob", "", "runPolicy: {backoffLimit: 1}"),
     KUBEFLOW("TFJob", "", "runPolicy: {backoffLimit: 3}"),
     ENDED("Failed", "reached the specified backoff limit"), "backoffLimit"},
};

static void check_doubt(void **state)
{
    const struct doubt_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *copy = c->copy ? from_yaml(c->copy) : NULL;
    json_auto_t *status = from_yaml(c->status);
    if (copy) {
        result_stamp(kind_of(job), copy);
    }
    const char *doubt = result_doubt(kind_of(job), job, status, object_annotation(copy, ANNOTATION_LIMITS));
    if (c->want) {
        assert_contains(doubt, c->want);
    } else {
        assert_null(doubt);
    }
}

static const struct step_case {
    const char *name;
    const char *copy;
    const char *edited;
    const char *want;
    bool want_more;
    const char *status;
} steps[] = {
    {"growth that has its quota goes whole", INDEXED(2, 2), INDEXED(4, 4), INDEXED(4, 4)},
    {"growth that waits for quota does not go", INDEXED(2, 2), INDEXED(2, 4), INDEXED(2, 2)},
    {"two cuts go one by one", INDEXED(6, 6), INDEXED(2, 4), INDEXED(4, 4), true},
    {"a copy that has met its goal does not grow", INDEXED(2, 2), INDEXED(4, 4), INDEXED(2, 2),
     .status = ENDED("SuccessCriteriaMet", "CompletionsReached")},
    {"nor does one that is failing", INDEXED(2, 2), INDEXED(4, 4), INDEXED(2, 2),
     .status = ENDED("FailureTarget", "FailedIndexes")},
};

static void check_step(void **state)
{
    const struct step_case *c = *state;
    json_auto_t *copy = from_yaml(c->copy);
    json_auto_t *edited = from_yaml(c->edited);
    jx_set(copy, "status", c->status ? from_yaml(c->status) : NULL);
    assert_int_equal(copy_edit_step(kind_of(copy), copy, edited), c->want_more);
    assert_json(edited, c->want);
}

#define STAGES JOBSET("", "replicatedJobs: [{name: a}, {name: b, dependsOn: [{name: a}]}]")
#define TORCH KUBEFLOW("PyTorchJob", "", "pytorchReplicaSpecs: {Master: {}, Worker: {replicas: 2}}")

static const struct due_case {
    const char *name;
    const char *job;
    const char *status;
    bool want_ready;
} dues[] = {
    {"an index that has failed for good is not awaited", INDEXED(3, 3),
     "{ready: 1, completedIndexes: '0', failedIndexes: '1'}", true},
    {"one that is yet to run is", INDEXED(3, 3), "{ready: 1, completedIndexes: '0'}"},
    {"a later stage is not awaited", STAGES,
     "replicatedJobsStatus: [{name: a, active: 1, ready: 1}, {name: b}]", true},
    {"until it has pods", STAGES, "replicatedJobsStatus: [{name: a, succeeded: 1}, {name: b, active: 1}]"},
    {"a trainer is not awaited during its initializer", TRAIN("", ""),
     "jobsStatus: [{active: 1, ready: 1}, {}]", true},
    {"an interactive RayJob may wait for its user", RAY("RayJob", "", ""), "jobDeploymentStatus: Waiting",
     true},
    {"a master alone is not the job", TORCH,
     "{replicaStatuses: {Master: {active: 1}, Worker: {}}, " ENDED("Running", "x") "}"},
    {"with its workers it is", TORCH,
     "{replicaStatuses: {Master: {active: 1}, Worker: {active: 2}}, " ENDED("Running", "x") "}", true},
};

static void check_due(void **state)
{
    const struct due_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *status = from_yaml(c->status);
    assert_int_equal(job_state(kind_of(job), job, status).pods_ready, c->want_ready);
}

int main(void)
{
    return RUN_CASES(doubts, check_doubt) + RUN_CASES(steps, check_step) + RUN_CASES(dues, check_due);
}
