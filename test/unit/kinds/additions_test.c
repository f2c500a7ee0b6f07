#include "test/unit/check.h"

#include "common/kinds/additions.h"
#include "common/kinds/jobset_resume.h"
#include "common/kinds/pod_admission.h"
#include "common/kinds/resume.h"

#define NOT_BAD "{key: metadata.name, operator: NotIn, values: [bad]}"

static json_t *with_additions(const char *text, int64_t attempt)
{
    json_auto_t *pod = from_yaml(text);
    json_auto_t *nodes = from_yaml("[bad]");
    json_t *template = jx_clone(pod);
    additions_apply(template, pod, &(struct copy_options){.attempt_number = attempt, .avoided_nodes = nodes});
    return template;
}

static void each_term_of_a_pods_own_keeps_off_avoided_nodes(UNUSED void **state)
{
    json_auto_t *template =
        with_additions("spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
                       "{nodeSelectorTerms: "
                       "[{matchExpressions: [{key: a}]}, {}]}}}}",
                       0);
    assert_json(jx_get(template, "spec." REQUIRED_NODE_TERMS),
                "[{matchExpressions: [{key: a}], matchFields: [" NOT_BAD "]}, {}]");
}

static void a_containers_own_variable_wins(UNUSED void **state)
{
    json_auto_t *template =
        with_additions("spec: {containers: [{env: [{name: A}]}, {env: [{name: DAVIT_ATTEMPT}]}]}", 2);
    assert_json(jx_get(template, "spec.containers"),
                "[{env: [{name: DAVIT_ATTEMPT, value: '2'}, {name: A}]}, {env: [{name: DAVIT_ATTEMPT}]}]");
}

static void an_edit_adds_nothing_to_a_copy_that_an_earlier_release_made(UNUSED void **state)
{
    const char *running = "spec: {containers: [{name: main}]}";
    json_auto_t *copy = from_yaml(running);
    json_auto_t *edited = with_additions(running, 1);
    copy_keep_additions(edited, copy);
    assert_json(jx_get(edited, "spec"), "{containers: [{name: main}]}");
    assert_null(jx_get(edited, "metadata.annotations"));
}

static void an_edit_keeps_the_number_that_a_copy_has(UNUSED void **state)
{
    json_auto_t *copy = with_additions("spec: {containers: [{name: main}]}", 3);
    json_auto_t *edited = with_additions("spec: {containers: [{name: main}]}", 1);
    copy_keep_additions(edited, copy);
    assert_true(json_equal(edited, copy));
}

static void under_a_workers_kueue_containers_stay_as_they_are(UNUSED void **state)
{
    json_auto_t *template = from_yaml("spec: {containers: [{name: main}]}");
    additions_apply(template, template,
                    &(struct copy_options){.attempt_number = 2, .keep_queue_label = true});
    assert_json(
        template,
        "{metadata: {annotations: {davit.dev/attempt-number: '2'}}, spec: {containers: [{name: main}]}}");
}

#define STAGE(name)                                                                                          \
    "{name: " name                                                                                           \
    ", replicas: 2, template: {spec: {template: {spec: {containers: [{volumeMounts: [{name: v}]}]}}}}}"
#define JOBSET                                                                                               \
    "{metadata: {name: set}, spec: {replicatedJobs: [" STAGE("a") ", " STAGE(                                \
        "b") "], volumeClaimPolicies: [{templates: [{metadata: {name: v}}]}]}, "                             \
             "status: {replicatedJobsStatus: [{name: a, succeeded: 2}, {name: b, succeeded: 1}]}}"

static void a_jobset_skips_whole_stages_only_where_its_claims_are(UNUSED void **state)
{
    const struct job_kind *kind = kinds_find("jobset.x-k8s.io/v1alpha2", "JobSet");
    json_auto_t *job = from_yaml(JOBSET);
    json_auto_t *kept = from_yaml("[v-set]");
    json_auto_t *elsewhere = resume_skip(kind, job, &(struct copy_options){0});
    assert_json(elsewhere, JOBSET);

    json_auto_t *rest = resume_skip(kind, job, &(struct copy_options){.kept_claims = kept});
    assert_int_equal(jx_int(rest, "spec.replicatedJobs.0.template.spec.completions", -1), 0);
    assert_null(jx_get(rest, "spec.replicatedJobs.1.template.spec.completions"));
    jobset_finish_copy(rest, &(struct copy_options){.kept_claims = kept}, NULL);
    assert_null(jx_get(rest, "spec.volumeClaimPolicies"));
    assert_json(jx_get(rest, "spec.replicatedJobs.1.template.spec.template.spec.volumes"),
                "[{name: v, persistentVolumeClaim: {claimName: v-set}}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_term_of_a_pods_own_keeps_off_avoided_nodes),
        cmocka_unit_test(a_containers_own_variable_wins),
        cmocka_unit_test(an_edit_adds_nothing_to_a_copy_that_an_earlier_release_made),
        cmocka_unit_test(an_edit_keeps_the_number_that_a_copy_has),
        cmocka_unit_test(under_a_workers_kueue_containers_stay_as_they_are),
        cmocka_unit_test(a_jobset_skips_whole_stages_only_where_its_claims_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
