#include "test/unit/kinds/samples.h"

#include "common/kinds/additions.h"
#include "common/kinds/copy.h"
#include "common/kinds/review.h"

#define MARKS "davit.dev/origin: o, davit.dev/job-uid: u, davit.dev/attempt: a-0"

static void a_copy_has_our_marks_and_nothing_of_the_managers(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml(JOB(", uid: x, resourceVersion: '7', finalizers: [f], ownerReferences: [{name: cron}], "
                      "labels: {team: a, kueue.x-k8s.io/queue-name: q, davit.dev/fence: 'true', "
                      "davit.dev/origin: other}, "
                      "annotations: {note: n, davit.dev/started: s, "
                      "kubectl.kubernetes.io/last-applied-configuration: x}",
                      "managedBy: m, suspend: true, ttlSecondsAfterFinished: 0, selector: {}, template: "
                      "{metadata: "
                      "{labels: "
                      "{job-name: demo, batch.kubernetes.io/controller-uid: x, davit.dev/attempt: z, "
                      "davit.dev/format: "
                      "'9'}}, "
                      "spec: {containers: [{name: c}]}}"));
    jx_set(job, "status.active", json_integer(1));
    json_auto_t *objects =
        build_sample(job, "{name: derived, infos: {main: {nodeSelector: {pool: a}}}}", NULL);
    assert_json(objects,
                "[{apiVersion: batch/v1, kind: Job, metadata: {name: derived, namespace: team, "
                "labels: {team: a, " MARKS ", davit.dev/format: '1'}, annotations: {note: n}}, "
                "spec: {suspend: false, template: {metadata: {labels: {" MARKS ", davit.dev/pod-set: main}}, "
                "spec: {containers: [{name: c}], nodeSelector: {pool: a}}}}}]");
}

static void a_flavor_never_overrides_a_selector(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB("", "template: " POD_WITH("{}", ", nodeSelector: {pool: b}")));
    struct error err = {0};
    assert_null(build_sample(job, "{infos: {main: {nodeSelector: {pool: a}}}}", &err));
    assert_contains(err.message, "spec.template.spec.nodeSelector: pool is \"b\"");
}

#define DEVICE_POD(fields)                                                                                   \
    "{spec: {containers: [{name: c, resources: {limits: {a.example/gpu: 1, a.example/none: 0}}}]" fields "}" \
    "}"
#define DEVICE_TOLERATION "{key: a.example/gpu, operator: Exists, effect: NoSchedule}"

static void an_edit_adds_no_toleration_of_devices_to_a_running_template(UNUSED void **state)
{
    json_auto_t *copy = from_yaml("groups: [{template: " DEVICE_POD("") "}, {template: " DEVICE_POD("") "}]");
    json_auto_t *edited = from_yaml("groups: [{template: " DEVICE_POD(
        ", tolerations: [" DEVICE_TOLERATION
        "]") "}, {template: " DEVICE_POD(", tolerations: [{key: new}]") "}]");
    copy_keep_additions(edited, copy);
    assert_json(jx_get(edited, "groups.0.template"), DEVICE_POD(""));
    assert_json(jx_get(edited, "groups.1.template.spec.tolerations"), "[{key: new}]");
}

static const struct copy_case {
    const char *name;
    const char *job;
    const char *path;
    const char *want; /* NULL for absent. */
    const char *options;
} cases[] = {
    {"pods tolerate the taints of their devices", JOB("", "template: " DEVICE_POD("")),
     "spec.template.spec.tolerations", "[" DEVICE_TOLERATION "]"},
    {"unless they do already", JOB("", "template: " DEVICE_POD(", tolerations: [{operator: Exists}]")),
     "spec.template.spec.tolerations", "[{operator: Exists}]"},
    {"a manual selector stays",
     JOB("", "manualSelector: true, selector: {matchLabels: {a: b}}, template: " ONE_CPU), "spec.selector",
     "{matchLabels: {a: b}}"},
    {"marks meant for child Jobs go",
     JOBSET("", "replicatedJobs: [{name: a, template: {metadata: {labels: {a: b, davit.dev/attempt: z}}, "
                "spec: {template: " ONE_CPU "}}}]"),
     "spec.replicatedJobs.0.template.metadata.labels", "{a: b}"},
    {"a run policy",
     KUBEFLOW("JAXJob", "",
              "runPolicy: {managedBy: m, suspend: true, ttlSecondsAfterFinished: 1}, "
              "jaxReplicaSpecs: {" ONE_WORKER "}"),
     "spec.runPolicy", "{suspend: false}"},
    {"the default submitter is written out", RAY_JOB("", "", "replicas: 1"), "spec.submitterPodTemplate",
     "{metadata: {labels: {" MARKS
     ", davit.dev/pod-set: submitter}}, spec: {restartPolicy: Never, containers: [{"
     "name: ray-job-submitter, image: i, resources: {requests: {cpu: 500m, memory: 200Mi}, "
     "limits: {cpu: '1', memory: 1Gi}}}]}}"},
    {"KubeRay adds the sidecar itself", RAY_JOB("", "submissionMode: SidecarMode, ", "replicas: 1"),
     "spec.rayClusterSpec.headGroupSpec.template.spec.containers.1"},
    {"a RayJob cannot delete itself",
     RAY_JOB("", "deletionStrategy: {onSuccess: {policy: DeleteSelf}}, ", "replicas: 1"),
     "spec.deletionStrategy"},
    {"a RayJob's cluster goes with its quota", RAY_JOB("", "", "replicas: 1"),
     "spec.shutdownAfterJobFinishes", "true"},
    {"a TrainJob is patched after its user's patches",
     TRAIN("",
           "runtimeRef: {name: torch}, runtimePatches: [{manager: kueue.x-k8s.io/manager}, {manager: mine}]"),
     "spec.runtimePatches",
     "[{manager: mine}, {manager: davit.dev/manager, trainingRuntimeSpec: {template: {spec: {replicatedJobs: "
     "[{"
     "name: node, template: {spec: {template: {metadata: {labels: {" MARKS ", davit.dev/pod-set: node}}, "
     "spec: {tolerations: [{key: own}, {key: gpu}]}}}}}]}}}}]",
     "{infos: {node: {tolerations: [{key: gpu}]}}}"},
    {"a wrapped Pod is marked under the original's name",
     WRAPPER("", "components: [{template: " OBJECT("v1", "Pod", "", "containers: [{name: c}]") "}]"),
     "spec.components.0.template.metadata.labels", "{" MARKS ", davit.dev/pod-set: demo-0}",
     "{name: derived}"},
    {"a wrapped Job cannot expire",
     WRAPPER("", "components: [{template: " JOB("", "ttlSecondsAfterFinished: 0, template: " ONE_CPU) "}]"),
     "spec.components.0.template.spec.ttlSecondsAfterFinished"},
    {"a Ray group has no more pods than were granted",
     RAY("RayCluster", "", RAY_CLUSTER("minReplicas: 5, numOfHosts: 2")),
     "spec.workerGroupSpecs.0.minReplicas", "3", "{infos: {small: {count: 6}}}"},
    {"a smaller Volcano Job has a smaller minimum",
     VOLCANO("", "minAvailable: 8, tasks: [{name: w, replicas: 8, template: " ONE_CPU "}]"),
     "spec.minAvailable", "3", "{infos: {w: {count: 3}}}"},
};

static void check_case(void **state)
{
    const struct copy_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *objects = build_sample(job, text_or(c->options, "{}"), NULL);
    assert_int_equal(json_array_size(objects), 1);
    const json_t *found = jx_get(json_array_get(objects, 0), c->path);
    if (c->want) {
        assert_json(found, c->want);
    } else {
        assert_null(found);
    }
}

static void edits_are_carried_or_named(UNUSED void **state)
{
    json_auto_t *old = from_yaml(RAY_JOB("", "entrypoint: a, activeDeadlineSeconds: 5, ", "replicas: 1"));
    json_auto_t *job =
        from_yaml(RAY_JOB("", "entrypoint: a, jobId: j, ttlSecondsAfterFinished: 1, ", "replicas: 1"));
    json_auto_t *patch = copy_editable(kind_of(job), job);
    assert_json(patch, "{spec: {jobId: j, activeDeadlineSeconds: null}}");
    assert_null(job_uncarried_edit(kind_of(job), old, job));
    jx_set(job, "spec.entrypoint", json_string("b"));
    AUTO_FREE char *field = job_uncarried_edit(kind_of(job), old, job);
    assert_string_equal(field, "spec.entrypoint");
}

static void an_autoscalers_counts_are_left_alone(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml(RAY("RayCluster", "", "enableInTreeAutoscaling: true, " RAY_CLUSTER("maxReplicas: 3")));
    json_auto_t *patch = copy_editable(kind_of(job), job);
    assert_json(patch, "{}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_has_our_marks_and_nothing_of_the_managers),
        cmocka_unit_test(a_flavor_never_overrides_a_selector),
        cmocka_unit_test(an_edit_adds_no_toleration_of_devices_to_a_running_template),
        cmocka_unit_test(edits_are_carried_or_named), cmocka_unit_test(an_autoscalers_counts_are_left_alone)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
