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

#define PREFERRED "preferredDuringSchedulingIgnoredDuringExecution"
#define PREFERS_A                                                                                            \
    PREFERRED ": [{weight: 100, preference: {matchExpressions: "                                             \
              "[{key: kubernetes.io/hostname, operator: In, values: [host-a]}]}}]"
#define REQUIRES(terms) "requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: " terms "}"
#define NODE_A "[{name: a, hostname: host-a}]"
#define IN_RACK "{key: rack, operator: In, values: [one]}"
#define GATE "{name: kueue.x-k8s.io/topology}"

/* The template starts empty, as a TrainJob's does, so all that the pod must keep has to be carried over. */
static const struct steering_case {
    const char *name;
    const char *pod_spec;
    const char *nodes; /* Or NULL for a set with a topology assignment. */
    bool under_kueue;
    const char *want;
} steering[] = {
    {"pods prefer their nodes, each named once", "{}",
     "[{name: a, hostname: host-a}, {name: a, hostname: host-a}]", false,
     "{spec: {affinity: {nodeAffinity: {" PREFERS_A "}}}}"},
    {"a node without a hostname label is preferred by its name", "{}", "[{name: a}]", false,
     "{spec: {affinity: {nodeAffinity: {" PREFERRED ": [{weight: 100, preference: {matchFields: "
     "[{key: metadata.name, operator: In, values: [a]}]}}]}}}}"},
    {"what the pod requires stays", "{affinity: {nodeAffinity: {" REQUIRES("[{}]") "}}}", NODE_A, false,
     "{spec: {affinity: {nodeAffinity: {" REQUIRES("[{}]") ", " PREFERS_A "}}}}"},
    {"its own preference for nodes is left alone", "{affinity: {nodeAffinity: {" PREFERRED ": [{}]}}}",
     NODE_A, false, "{}"},
    {"and that for pods", "{affinity: {podAffinity: {" PREFERRED ": [{}]}}}", NODE_A, false, "{}"},
    {"and that against pods", "{affinity: {podAntiAffinity: {" PREFERRED ": [{}]}}}", NODE_A, false, "{}"},
    {"and its spread", "{topologySpreadConstraints: [{}]}", NODE_A, false, "{}"},
    {"a pod that names its node gets no preference", "{nodeName: b}", NODE_A, false, "{}"},
    {"nor a gate", "{nodeName: b}", NULL, false, "{}"},
    {"the topology gate joins the pod's own", "{schedulingGates: [{name: theirs}]}", NULL, false,
     "{spec: {schedulingGates: [{name: theirs}, " GATE "]}}"},
    {"a worker's Kueue is held to the same domains",
     "{affinity: {nodeAffinity: {" REQUIRES("[{matchExpressions: [{key: a}]}]") "}}}", NULL, true,
     "{metadata: {annotations: {davit.dev/confined: v1}}, spec: {schedulingGates: [" GATE "],"
     " affinity: {nodeAffinity: {" REQUIRES("[{matchExpressions: [{key: a}, " IN_RACK "]}]") "}}}}"},
};

static json_t *steered(json_t *template, const json_t *pod, json_t *nodes, bool under_kueue)
{
    json_auto_t *preferred = json_pack("{so*}", "main", nodes);
    json_auto_t *domains = nodes ? NULL : from_yaml("{main: {rack: [one]}}");
    additions_steer(template, pod, "main",
                    &(struct copy_options){
                        .preferred_nodes = preferred, .domains = domains, .keep_queue_label = under_kueue});
    return template;
}

static void check_steering(void **state)
{
    const struct steering_case *c = *state;
    json_auto_t *pod = json_pack("{so}", "spec", from_yaml(c->pod_spec));
    json_auto_t *template =
        steered(json_object(), pod, c->nodes ? from_yaml(c->nodes) : NULL, c->under_kueue);
    assert_json(template, c->want);
    assert_json(jx_get(pod, "spec"), c->pod_spec);
}

static void a_preference_names_a_bounded_number_of_nodes(UNUSED void **state)
{
    json_t *nodes = json_array();
    for (int i = 0; i < 1000; i++) {
        json_array_append_new(nodes, json_pack("{so so*}", "name", jx_textf("n%d", i), "hostname",
                                               i % 2 ? jx_textf("h%d", i) : NULL));
    }
    json_auto_t *template = steered(json_object(), NULL, nodes, false);
    const json_t *terms = jx_get(template, "spec.affinity.nodeAffinity." PREFERRED);
    assert_int_equal(json_array_size(terms), 1 + 16);
    assert_int_equal(json_array_size(jx_get(terms, "0.preference.matchExpressions.0.values")), 128);
}

static void an_edit_changes_neither_a_preference_nor_a_gate(UNUSED void **state)
{
    json_auto_t *plain = from_yaml("{metadata: {}, spec: {containers: [{name: main}]}}");
    json_auto_t *forms = json_pack("[O o o o]", plain, steered(jx_clone(plain), plain, NULL, false),
                                   steered(jx_clone(plain), plain, from_yaml(NODE_A), false),
                                   steered(jx_clone(plain), plain, from_yaml("[{name: b}]"), false));
    JX_EACH (forms, copy) {
        JX_EACH (forms, built) {
            json_auto_t *edited = jx_clone(built);
            copy_keep_additions(edited, copy);
            assert_true(json_equal(edited, copy));
        }
    }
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
        cmocka_unit_test(a_preference_names_a_bounded_number_of_nodes),
        cmocka_unit_test(an_edit_changes_neither_a_preference_nor_a_gate),
        cmocka_unit_test(a_jobset_skips_whole_stages_only_where_its_claims_are),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_CASES(steering, check_steering);
}
