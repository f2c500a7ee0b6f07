#include "test/unit/kinds/samples.h"

#include "common/kinds/dependencies.h"

#define MPI_ROLES(launcher, worker)                                                                          \
    "mpiReplicaSpecs: {" ROLE("Launcher", launcher) ", " ROLE("Worker", worker) "}"

#define WRAPPED_RAY_JOB RAY_JOB("", "", "replicas: 2")
#define DEPLOYMENT OBJECT("apps/v1", "Deployment", "", "replicas: 3, template: " ONE_CPU)
#define DECLARED "{podSets: [{replicas: 4, path: 'template.pods[0]'}], template: {pods: [" TWO_CPUS "]}}"

struct pod_sets_case {
    const char *name;
    const char *job;
    const char *want;
};

static const struct pod_sets_case counted[] = {
    {"a Job runs no more than its completions", JOB("", "parallelism: 5, completions: 3, template: " ONE_CPU),
     "main 3x1"},
    {"a JobSet multiplies",
     JOBSET("",
            "replicatedJobs: [" CHILD("a", ", replicas: 2", "parallelism: 3, ") ", " CHILD("b", "", "") "]"),
     "a 6x1, b 1x1"},
    {"TFJob roles have a fixed order",
     KUBEFLOW("TFJob", "", "tfReplicaSpecs: {" FOUR_WORKERS ", " ROLE("ps", "") "}"), "ps 1x1, worker 4x1"},
    {"an autoscaled PyTorchJob counts its maximum",
     KUBEFLOW("PyTorchJob", "",
              "elasticPolicy: {maxReplicas: 7, metrics: [{}]}, pytorchReplicaSpecs: {" ONE_WORKER "}"),
     "worker 7x1"},
    {"an elastic PyTorchJob's minimum makes no pods",
     KUBEFLOW(
         "PyTorchJob", "",
         "elasticPolicy: {minReplicas: 2, maxReplicas: 4}, pytorchReplicaSpecs: {" ROLE("Worker", "") "}"),
     "worker 1x1"},
    {"MPIJob", MPI("", MPI_ROLES("", "replicas: 2, ")), "launcher 1x1, worker 2x1"},
    {"Ray raises replicas to the minimum",
     RAY("RayCluster", "", RAY_CLUSTER("minReplicas: 2, numOfHosts: 4")), "head 1x1, small 8x1"},
    {"Ray lowers replicas to the maximum", RAY("RayCluster", "", RAY_CLUSTER("replicas: 9, maxReplicas: 3")),
     "head 1x1, small 3x1"},
    {"a suspended Ray group is empty", RAY("RayCluster", "", RAY_CLUSTER("replicas: 9, suspend: true")),
     "head 1x1, small 0x1"},
    {"Ray autoscaling counts the autoscaler and the maximum",
     RAY("RayService", "",
         "rayClusterConfig: {enableInTreeAutoscaling: true, " RAY_CLUSTER("maxReplicas: 5") "}"),
     "head 1x1500m, small 5x1"},
    {"K8sJobMode", RAY_JOB("", "", "replicas: 1"), "head 1x1, small 1x1, submitter 1x500m"},
    {"an own submitter", RAY_JOB("", "submitterPodTemplate: " TWO_CPUS ", ", "replicas: 1"),
     "head 1x1, small 1x1, submitter 1x2"},
    {"SidecarMode", RAY_JOB("", "submissionMode: SidecarMode, ", "replicas: 1"), "head 1x1500m, small 1x1"},
    {"HTTPMode", RAY_JOB("", "submissionMode: HTTPMode, ", "replicas: 1"), "head 1x1, small 1x1"},
    {"InteractiveMode", RAY_JOB("", "submissionMode: InteractiveMode, ", "replicas: 1"),
     "head 1x1, small 1x1"},
    {"a TrainJob takes the runtime's size", TRAIN("", "runtimeRef: {name: torch}"), "node 2x1"},
    {"a TrainJob's own size and resources win",
     TRAIN("", "runtimeRef: {name: staged}, trainer: {numNodes: 5, resourcesPerNode: {requests: {cpu: 3}}}"),
     "data 1x0, node 5x3"},
    {"an MPI launcher is one of the nodes", TRAIN("", "runtimeRef: {name: mpi}, trainer: {numNodes: 4}"),
     "launcher 1x1, node 3x1"},
    {"an AppWrapper counts what it wraps",
     WRAPPER("", "components: [{template: " WRAPPED_RAY_JOB "}, {template: {kind: Service}}, "
                 "{template: " DEPLOYMENT "}, " DECLARED "]"),
     "demo-0 1x1, demo-1 2x1, demo-2 1x500m, demo-3 3x1, demo-4 4x2"},
    {"Volcano tasks",
     VOLCANO("", "tasks: [{replicas: 2, template: " ONE_CPU "}, {name: b, template: " ONE_CPU "}]"),
     "default0 2x1, b 0x1"},
};

static const struct pod_sets_case refused[] = {
    {"no template", JOB("", ""), "spec.template: a pod template is required"},
    {"no containers", JOB("", "template: {spec: {}}"), "spec.template.spec.containers: at least one"},
    {"a bad quantity", JOB("", "template: " POD("lots")),
     "spec.template.spec: containers[0]: resources.requests"},
    {"a minimum above the parallelism",
     JOB(", annotations: {kueue.x-k8s.io/job-min-parallelism: '3'}", "parallelism: 2, template: " ONE_CPU),
     "metadata.annotations[kueue.x-k8s.io/job-min-parallelism]: must be a whole number from 1"},
    {"no replicated jobs", JOBSET("", ""), "spec.replicatedJobs: at least one"},
    {"negative replicas", JOBSET("", "replicatedJobs: [" CHILD("a", ", replicas: -1", "") "]"),
     "spec.replicatedJobs[0].replicas: must be a whole number from 0 to 1000000, not -1"},
    {"a huge product",
     JOBSET("", "replicatedJobs: [" CHILD("a", ", replicas: 5000", "parallelism: 5000, ") "]"),
     "25000000 pods are asked for"},
    {"a repeated name", JOBSET("", "replicatedJobs: [" CHILD("a", "", "") ", " CHILD("a", "", "") "]"),
     "spec.replicatedJobs[1].template.spec.template: its name \"a\" is already used"},
    {"an unknown role", KUBEFLOW("JAXJob", "", "jaxReplicaSpecs: {" ROLE("Master", "") "}"),
     "spec.jaxReplicaSpecs.Master: a JAXJob has no such role; its roles are Worker"},
    {"no launcher", MPI("", "mpiReplicaSpecs: {" ROLE("Worker", "replicas: 1, ") "}"),
     "spec.mpiReplicaSpecs.Launcher: is required"},
    {"two launchers", MPI("", MPI_ROLES("replicas: 2, ", "replicas: 1, ")), "Launcher.replicas: must be 1"},
    {"no MPI workers", MPI("", MPI_ROLES("", "")), "Worker.replicas: must be at least 1"},
    {"an MPI restart policy", MPI("", MPI_ROLES("restartPolicy: Always, ", "replicas: 1, ")),
     "Launcher.restartPolicy: must be Never or OnFailure"},
    {"unbounded autoscaling",
     RAY("RayCluster", "", "enableInTreeAutoscaling: true, " RAY_CLUSTER("replicas: 1")),
     "spec.workerGroupSpecs[0].maxReplicas: must be set"},
    {"an unknown submission mode", RAY_JOB("", "submissionMode: Other, ", "replicas: 1"),
     "spec.submissionMode"},
    {"an existing Ray cluster", RAY("RayJob", "", "clusterSelector: {a: b}"), "so it cannot be queued"},
    {"a missing runtime", TRAIN("", "runtimeRef: {name: other}"),
     "ClusterTrainingRuntime \"other\" does not exist"},
    {"negative nodes", TRAIN("", "runtimeRef: {name: torch}, trainer: {numNodes: -2}"),
     "spec.trainer.numNodes"},
    {"a wrapper without pods", WRAPPER("", "components: [{template: {kind: Service}}]"),
     "spec.components: must hold 1 to 8 pod templates, not 0"},
    {"a wrapped wrapper", WRAPPER("", "components: [{template: " WRAPPER("", "") "}]"),
     "spec.components[0]: kind: a wrapped AppWrapper"},
};

static void check_counted(void **state)
{
    const struct pod_sets_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    struct error err = {0};
    json_auto_t *sets = job_pod_sets(kind_of(job), job, &sample_lookup, &err);
    assert_string_equal(err.message, "");
    AUTO_FREE char *summary = pod_sets_summary(sets);
    assert_string_equal(summary, c->want);

    /* Starting and stopping a job on the manager must not look like a change to its pods. */
    json_auto_t *infos = json_object();
    JX_EACH (sets, set) {
        json_object_set_new(infos, jx_str(set, "name"),
                            from_yaml("{nodeSelector: {pool: a}, tolerations: [{key: t}], labels: {l: v}}"));
    }
    assert_true(job_apply_infos(kind_of(job), job, infos, &sample_lookup, &err));
    job_restore(kind_of(job), job, sets);
    json_auto_t *again = job_pod_sets(kind_of(job), job, &sample_lookup, &err);
    assert_true(json_equal(again, sets));
}

static void check_refused(void **state)
{
    const struct pod_sets_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    struct error err = {0};
    assert_null(job_pod_sets(kind_of(job), job, &sample_lookup, &err));
    assert_contains(err.message, c->want);
}

static void a_pod_set_keeps_only_what_decides(UNUSED void **state)
{
    json_auto_t *job =
        from_yaml(JOB("", "template: {metadata: {labels: {job-name: demo}}, spec: {"
                          "volumes: [{name: v}], nodeSelector: {a: b}, priorityClassName: high, "
                          "containers: [{name: c, image: i, env: [{name: TOKEN, value: x}], "
                          "resources: {requests: {cpu: 0.5}, limits: {}}}]}}"));
    json_auto_t *sets = job_pod_sets(kind_of(job), job, NULL, NULL);
    assert_json(sets,
                "[{name: main, count: 1, template: {spec: {nodeSelector: {a: b}, priorityClassName: high, "
                "containers: [{name: c, resources: {requests: {cpu: '0.5'}}}]}}}]");
    assert_string_equal(job_priority_class(kind_of(job), job, sets), "high");
}

static void a_partial_admission_is_applied_and_undone(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB(", annotations: {kueue.x-k8s.io/job-min-parallelism: '2', "
                                     "kueue.x-k8s.io/job-completions-equal-parallelism: 'true'}",
                                     "parallelism: 6, completions: 6, template: {metadata: {labels: "
                                     "{controller-uid: x}}, spec: {containers: [{name: c}]}}"));
    json_auto_t *original = json_deep_copy(job);
    json_auto_t *sets = job_pod_sets(kind_of(job), job, NULL, NULL);
    assert_int_equal(jx_int(sets, "0.minCount", 0), 2);
    json_auto_t *infos = from_yaml("{main: {count: 4, labels: {a: b}, tolerations: [{key: t}]}}");
    assert_true(job_apply_infos(kind_of(job), job, infos, NULL, NULL));
    assert_true(job_apply_infos(kind_of(job), job, infos, NULL, NULL));
    assert_json(jx_get(job, "spec"),
                "{parallelism: 4, completions: 4, template: {metadata: {labels: {a: b, "
                "controller-uid: x}}, spec: {containers: [{name: c}], tolerations: [{key: t}]}}}");
    job_restore(kind_of(job), job, sets);
    assert_true(json_equal(job, original));
}

static void an_app_wrapper_takes_infos_beside_its_templates(UNUSED void **state)
{
    json_auto_t *job = from_yaml(WRAPPER("", "components: [{podSets: [{path: template.spec.template}], "
                                             "template: " PLAIN_JOB "}]"));
    json_auto_t *infos = from_yaml("{demo-0: {nodeSelector: {pool: a}}}");
    assert_true(job_apply_infos(kind_of(job), job, infos, NULL, NULL));
    assert_json(jx_get(job, "spec.components.0.podSetInfos"), "[{nodeSelector: {pool: a}}]");
    assert_json(jx_get(job, "spec.components.0.template.spec.template"), ONE_CPU);
    AUTO_NEEDS needs = {0};
    assert_true(job_needs(kind_of(job), job, NULL, &needs, NULL));
    assert_int_equal(needs.at[1].count, 1);
    assert_string_equal(needs.at[1].any_of[0], "batch/v1/jobs");
}

static void dependencies_are_found_everywhere_once(UNUSED void **state)
{
    json_auto_t *job = from_yaml(JOB("", "template: {spec: {imagePullSecrets: [{name: pull}], volumes: "
                                         "[{configMap: {name: a, optional: "
                                         "true}}, "
                                         "{secret: {secretName: b}}, {projected: {sources: [{configMap: "
                                         "{name: kube-root-ca.crt}}, "
                                         "{secret: {name: c, optional: true}}]}}], initContainers: "
                                         "[{envFrom: [{configMapRef: {name: a}}]}], "
                                         "containers: [{env: [{valueFrom: {secretKeyRef: {name: a}}}]}]}}"));
    json_auto_t *found = job_dependencies(kind_of(job), job, NULL, NULL);
    dependencies_record(job, found);
    assert_string_equal(object_annotation(job, ANNOTATION_DEPENDENCIES),
                        "v1 configmaps/a,secrets/b,secrets/c?,secrets/a,secrets/pull?");
    json_auto_t *recorded = dependencies_recorded(job);
    assert_true(json_equal(recorded, found));

    json_auto_t *train =
        from_yaml(TRAIN("", "runtimeRef: {name: staged}, initializer: {dataset: {secretRef: {name: s3}}}"));
    json_auto_t *of_train = job_dependencies(kind_of(train), train, &sample_lookup, NULL);
    assert_json(of_train, "[{kind: Secret, resource: secrets, name: s3, optional: false}]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_pod_set_keeps_only_what_decides),
                                       cmocka_unit_test(a_partial_admission_is_applied_and_undone),
                                       cmocka_unit_test(an_app_wrapper_takes_infos_beside_its_templates),
                                       cmocka_unit_test(dependencies_are_found_everywhere_once)};
    int failures = RUN_CASES(counted, check_counted);
    failures += RUN_CASES(refused, check_refused);
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
