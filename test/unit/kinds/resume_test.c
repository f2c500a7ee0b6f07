#include "test/unit/check.h"

#include "common/kinds/resume.h"

#define INDEXED "spec: {completionMode: Indexed, completions: 6, parallelism: 4}"
#define PER_INDEX "spec: {completionMode: Indexed, completions: 6, backoffLimitPerIndex: 0}"
#define SUSPENDED "conditions: [{type: Suspended, status: 'True'}]"
#define DIVIDED_ANEW                                                                                         \
    "metadata: {annotations: {kueue.x-k8s.io/job-min-parallelism: '1', "                                     \
    "kueue.x-k8s.io/job-completions-equal-parallelism: 'true'}}"

static const struct job_kind *batch_job(void)
{
    return kinds_find("batch/v1", "Job");
}

static const struct progress_case {
    const char *name;
    const char *job;
    const char *status;
    const char *want; /* NULL for none. */
} progresses[] = {
    {"a job that has finished nothing has none", INDEXED, "{active: 4, completedIndexes: ''}"},
    {"successes and failures carry", "spec: {completions: 6}", "{succeeded: 2, failed: 1, active: 3}",
     "{succeeded: 2, failed: 1}"},
    {"indexes outrank a counter that could not fall", INDEXED, "{succeeded: 5, completedIndexes: '0,3'}",
     "{completedIndexes: '0,3', succeeded: 2}"},
    {"indexes that a shrink took away do not carry", INDEXED, "{completedIndexes: '1,5-7,9'}",
     "{completedIndexes: '1,5', succeeded: 2}"},
    {"failed indexes carry", PER_INDEX, "{failedIndexes: 2-4, failed: 3}", "{failedIndexes: 2-4, failed: 3}"},
    {"malformed indexes count for nothing", INDEXED, "{completedIndexes: '3,1'}"},
    {"a work queue's successes do not", "spec: {parallelism: 3}", "{succeeded: 1, failed: 2}", "{failed: 2}"},
    {"nor indexes that depend on the admission", "{" DIVIDED_ANEW ", " INDEXED "}",
     "{completedIndexes: '0'}"},
};

static void check_progress(void **state)
{
    const struct progress_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *status = from_yaml(c->status);
    json_auto_t *progress = resume_progress(batch_job(), job, status);
    if (c->want) {
        assert_json(progress, c->want);
    } else {
        assert_null(progress);
    }
}

static const struct stake_case {
    const char *name;
    const char *job;
    const char *copy_status;
    bool suspended;
    struct work_at_stake want;
} stakes[] = {
    {"a running copy is suspended first", INDEXED, "{active: 4}", false, {.runs = true}},
    {"but not a work queue", "spec: {parallelism: 3}", "{active: 3}"},
    {"its controller must have seen that", INDEXED, "{}", true, {.unsettled = true}},
    {"and counted every pod",
     INDEXED,
     "{" SUSPENDED ", uncountedTerminatedPods: {failed: [a]}}",
     true,
     {.unsettled = true}},
    {"its progress must be on the original",
     INDEXED,
     "{" SUSPENDED ", completedIndexes: '0'}",
     true,
     {.unstored = true}},
    {"then it may go", "{" INDEXED ", status: {completedIndexes: '0', succeeded: 1}}",
     "{" SUSPENDED ", completedIndexes: '0'}", true},
    {"pods that a void failure stopped are not kept", INDEXED,
     "{conditions: [{type: Failed, status: 'True'}], failed: 4}"},
};

static void check_stake(void **state)
{
    const struct stake_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *status = from_yaml(c->copy_status);
    struct work_at_stake work = resume_at_stake(batch_job(), job, status, c->suspended);
    assert_int_equal(work.runs, c->want.runs);
    assert_int_equal(work.unsettled, c->want.unsettled);
    assert_int_equal(work.unstored, c->want.unstored);
}

static void a_copy_gets_its_workers_queue_only_with_its_release(UNUSED void **state)
{
    json_auto_t *copy =
        from_yaml("{metadata: {labels: {kueue.x-k8s.io/queue-name: q, a: b}}, spec: {suspend: false}}");
    resume_hold_back(copy);
    assert_json(jx_get(copy, "metadata.labels"), "{a: b, kueue.x-k8s.io/queue-name: davit-resuming}");
    assert_true(jx_true(copy, "spec.suspend"));
    json_auto_t *release = resume_release(copy);
    assert_json(
        release,
        "metadata: {labels: {kueue.x-k8s.io/queue-name: q}, annotations: {davit.dev/resuming: null}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_copy_gets_its_workers_queue_only_with_its_release)};
    int failed = RUN_CASES(progresses, check_progress);
    failed += RUN_CASES(stakes, check_stake);
    return failed + cmocka_run_group_tests(tests, NULL, NULL);
}
