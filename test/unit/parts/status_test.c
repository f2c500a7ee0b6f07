#include "test/unit/parts/samples.h"

#include "manager/hyperjob/parts/status.h"

#define THREE ONE_JOB("replicas: 3", TASK("w", 2, 1))
#define TWO_OF_THREE "minAvailable: 2, " THREE

static const struct outcome_case {
    const char *name;
    const char *spec;
    const char *phases;
    enum job_outcome want;
    const char *reason;
} outcomes[] = {
    {"all completed", THREE, "Completed,Completed,Completed", JOB_SUCCEEDED, "AllChildVCJobsCompleted"},
    {"no parts", ONE_JOB("replicas: 0", TASK("w", 1, 1)), "", JOB_SUCCEEDED, "AllChildVCJobsCompleted"},
    {"one ends while another runs", THREE, "Completed,Running,Completed", JOB_UNFINISHED},
    {"a failure stops no other part", THREE, "Failed,Running,Pending", JOB_UNFINISHED},
    {"a failure fails the whole in the end", THREE, "Completed,Aborted,Completed", JOB_FAILED,
     "SomeChildVCJobsUnsuccessful"},
    {"a failure in a group fails the whole at once", TORCH_GROUP THREE, "Running,Failed,Pending", JOB_FAILED,
     "SomeChildVCJobsUnsuccessful"},
    {"an elastic group bears one", TORCH_GROUP TWO_OF_THREE, "Running,Failed,Running", JOB_UNFINISHED},
    {"minAvailable bears a failure", TWO_OF_THREE, "Completed,Failed,Completed", JOB_SUCCEEDED,
     "MinAvailableCompleted"},
    {"minAvailable lets a running part end", TWO_OF_THREE, "Completed,Running,Completed", JOB_UNFINISHED},
    {"minAvailable awaits no part that never started", TWO_OF_THREE, "Completed,Completed", JOB_SUCCEEDED,
     "MinAvailableCompleted"},
    {"minAvailable is still possible", TWO_OF_THREE, "Failed,Completed", JOB_UNFINISHED},
    {"minAvailable is impossible", TWO_OF_THREE, "Failed,Terminated,Running", JOB_FAILED,
     "SomeChildVCJobsUnsuccessful"},
};

static void check_outcome(void **state)
{
    const struct outcome_case *c = *state;
    AUTO_HYPERJOB *hyperjob = sample_read(c->spec, NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *phases = jx_split(c->phases);
    json_auto_t *progress = json_object();
    JX_EACH (phases, phase) {
        json_object_set_new(progress, layout.parts[JX_INDEX(phase)].name,
                            progress_new(json_string_value(phase), NULL, NULL));
    }
    assert_int_equal(status_judge(&layout, progress, jx_has(phases, "Running")), c->want);
    json_auto_t *status = status_make(&layout, progress, c->want, 0);
    assert_int_equal(status_outcome(status), c->want);
    assert_true(text_is(jx_str(status, "conditions.0.reason"), c->reason));
}

#define BATCH(task, status) "{apiVersion: batch/v1, kind: Job, name: h-r-0-" task ", status: {" status "}}"
#define ENDED(type) "conditions: [{type: " type ", status: 'True'}]"
#define M_DONE BATCH("m", "succeeded: 1, " ENDED("Complete"))
#define W_SHORT BATCH("w", "succeeded: 3, failed: 1, " ENDED("Failed"))
#define W_LIMPS BATCH("w", "active: 3, ready: 3, failed: 1")
#define TOO_FEW                                                                                              \
    "state: {phase: Failed, reason: PodsFailed, message: '1 of 5 pods failed, which leaves too few'}"

static const struct progress_case {
    const char *name;
    const char *objects;
    const char *want;
    int job_minimum;
    bool in_group;
} observations[] = {
    {"nothing created yet", "[]", "{state: {phase: Pending}}"},
    {"too few pods run", "[" BATCH("w", "active: 4, ready: 3") "]",
     "{state: {phase: Pending}, pending: 1, running: 3}"},
    {"enough pods run or have ended", "[" M_DONE "," BATCH("w", "active: 4, ready: 4") "]",
     "{state: {phase: Running}, running: 4, succeeded: 1}"},
    {"one task's end is not the part's", "[" M_DONE "]", "{state: {phase: Pending}, succeeded: 1}"},
    {"all tasks complete", "[" M_DONE "," BATCH("w", "succeeded: 4, " ENDED("Complete")) "]",
     "{state: {phase: Completed}, succeeded: 5}"},
    {"a failed pod fails the part", "[" M_DONE "," W_SHORT "]",
     "{state: {phase: Failed, reason: PodsFailed, message: \"4 of 5 pods succeeded, short of the job's "
     "minAvailable\"}, succeeded: 4, failed: 1}"},
    {"minAvailable bears a failed pod", "[" M_DONE "," W_SHORT "]",
     "{state: {phase: Completed}, succeeded: 4, failed: 1}", 4},
    {"a part runs on beside a failed pod", "[" M_DONE "," W_LIMPS "]",
     "{state: {phase: Running}, running: 3, succeeded: 1, failed: 1}"},
    {"a group's does not", "[" M_DONE "," W_LIMPS "]", "{" TOO_FEW ", running: 3, succeeded: 1, failed: 1}",
     0, true},
    {"unless its minAvailable bears that", "[" M_DONE "," W_LIMPS "]",
     "{state: {phase: Running}, running: 3, succeeded: 1, failed: 1}", 4, true},
    {"nor does it as a Volcano Job",
     "[{apiVersion: batch.volcano.sh/v1alpha1, status: {state: {phase: Running}, running: 4, failed: 1}}]",
     "{" TOO_FEW ", running: 4, failed: 1}", 0, true},
    {"a Volcano Job speaks for itself",
     "[{apiVersion: batch.volcano.sh/v1alpha1, status: {state: {phase: Restarting, reason: r}, running: 2, "
     "unknown: 1, pending: -4}}]",
     "{state: {phase: Restarting, reason: r}, running: 2, unknown: 1}"},
};

static void check_observation(void **state)
{
    const struct progress_case *c = *state;
    AUTO_HYPERJOB *hyperjob = sample_read(ONE_JOB("replicas: 1", TASK("m", 1, 0) "," TASK("w", 4, 1)), NULL);
    jx_set(hyperjob->object, "spec.replicatedJobs.0.templateSpec.minAvailable", json_integer(c->job_minimum));
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    layout.parts[0].tie = c->in_group ? TIE_RIGID : TIE_NONE;
    AUTO_REPORT *report = copy_report_read(json_pack("{so}", "objects", from_yaml(c->objects)));
    json_auto_t *progress = progress_observed(&layout.parts[0], report);
    assert_json(progress, c->want);
}

#define PHASE(phase) "state: {phase: " phase "}"

static const struct recount_case {
    const char *name;
    const char *progress;
    const char *evidence; /* "pods", "last", and a patch of the "template". */
    const char *want;
} recounts[] = {
    {"Pods give the counts that Volcano drops", "{" PHASE("Failed") "}", "{pods: {succeeded: 3, failed: 2}}",
     "{" PHASE("Failed") ", succeeded: 3, failed: 2}"},
    {"Volcano's own are believed", "{" PHASE("Failed") ", succeeded: 4, failed: 1}", "{pods: {failed: 2}}",
     "{" PHASE("Failed") ", succeeded: 4, failed: 1}"},
    {"the last Pod's news is not awaited", "{" PHASE("Completed") "}", "{pods: {succeeded: 4}}",
     "{" PHASE("Completed") ", succeeded: 5}"},
    {"without Pods the last counts serve", "{" PHASE("Failed") "}", "{last: {succeeded: 4, running: 1}}",
     "{" PHASE("Failed") ", succeeded: 4, failed: 1}"},
    {"pods that minSuccess stopped count as neither", "{" PHASE("Completed") "}",
     "{pods: {ended: 3, succeeded: 1}, template: {minSuccess: 1}}", "{" PHASE("Completed") ", succeeded: 1}"},
    {"nor do those that a policy stopped", "{" PHASE("Aborted") "}", "{pods: {ended: 3, failed: 1}}",
     "{" PHASE("Aborted") ", failed: 1}"},
    {"a job that is ending keeps its counts", "{" PHASE("Completing") "}", "{last: {succeeded: 1}}",
     "{" PHASE("Completing") ", succeeded: 1}"},
    {"one that restarts does not", "{" PHASE("Restarting") "}", "{last: {failed: 1}}",
     "{" PHASE("Restarting") "}"},
    {"success goes by the minimum as it was written", "{" PHASE("Completed") "}",
     "{pods: {succeeded: 4, failed: 1}}", "{" TOO_FEW ", succeeded: 4, failed: 1}"},
    {"which may bear a failure", "{" PHASE("Completed") "}",
     "{pods: {succeeded: 4, failed: 1}, template: {minAvailable: 4}}",
     "{" PHASE("Completed") ", succeeded: 4, failed: 1}"},
};

static void check_recount(void **state)
{
    const struct recount_case *c = *state;
    AUTO_HYPERJOB *hyperjob = sample_read(ONE_JOB("replicas: 1", TASK("w", 5, 1)), NULL);
    json_auto_t *evidence = from_yaml(c->evidence);
    json_object_update(jx_get(hyperjob->object, "spec.replicatedJobs.0.templateSpec"),
                       jx_get(evidence, "template"));
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *progress = from_yaml(c->progress);
    AUTO_REPORT *report = copy_report_read(json_incref(evidence));
    progress_recount(&layout.parts[0], progress, &report->pods, jx_get(evidence, "last"));
    assert_json(progress, c->want);
}

static void counts_add_up_and_times_move_with_phases(UNUSED void **state)
{
    AUTO_HYPERJOB *hyperjob = sample_read(THREE, NULL);
    AUTO_LAYOUT layout = layout_make(hyperjob, NULL);
    json_auto_t *progress = from_yaml("{h-r-0: {state: {phase: Running}, running: 2}, "
                                      "h-r-1: {state: {phase: Running}, running: 1, succeeded: 1}}");
    jx_set(hyperjob->object, "status", status_make(&layout, progress, JOB_UNFINISHED, 1000));
    json_auto_t *same = status_make(&layout, progress, JOB_UNFINISHED, 2000);
    jx_set(same, "summary", NULL);
    assert_false(status_differs(jx_get(hyperjob->object, "status"), same));

    jx_set(progress, "h-r-2", from_yaml("{state: {phase: Running}, running: 2}"));
    json_auto_t *status = status_make(&layout, progress, JOB_UNFINISHED, 2000);
    assert_json(status, "{observedGeneration: 1, splitCount: 3, summary: {phase: Running, runningPods: 5}, "
                        "replicatedJobsStatus: [{name: r, running: 5, succeeded: 1, jobStates: {"
                        "h-r-0: {phase: Running, lastTransitionTime: '1970-01-01T00:00:01Z'},"
                        "h-r-1: {phase: Running, lastTransitionTime: '1970-01-01T00:00:01Z'},"
                        "h-r-2: {phase: Running, lastTransitionTime: '1970-01-01T00:00:02Z'}}}]}");

    json_auto_t *failed = status_make(&layout, progress, JOB_FAILED, 3000);
    assert_string_equal(jx_str(failed, "replicatedJobsStatus.0.jobStates.h-r-1.phase"), "Terminated");
    assert_int_equal(jx_int(failed, "replicatedJobsStatus.0.running", 0), 0);
    assert_string_equal(jx_str(failed, "conditions.0.message"),
                        "0 of 3 parts completed and 0 failed; 3 were stopped");
    assert_int_equal(jx_int(failed, "replicatedJobsStatus.0.succeeded", 0), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(counts_add_up_and_times_move_with_phases)};
    return RUN_CASES(outcomes, check_outcome) + RUN_CASES(recounts, check_recount) +
           RUN_CASES(observations, check_observation) + cmocka_run_group_tests(tests, NULL, NULL);
}
