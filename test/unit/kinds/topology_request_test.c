#include "test/unit/check.h"

#include "common/kinds/hooks.h"
#include "common/kinds/topology_request.h"

#define K "kueue.x-k8s.io/"
#define REQUIRED K "podset-required-topology"
#define PREFERRED K "podset-preferred-topology"
#define UNCONSTRAINED K "podset-unconstrained-topology"
#define GROUP K "podset-group-name"
#define SLICES(level, size) K "podset-slice-required-topology: " level ", " K "podset-slice-size: '" size "'"
#define LAYERS(list) K "podset-slice-required-topology-constraints: '" list "'"
#define LAYER(level, size) "{\"topology\": \"" level "\", \"size\": " size "}"
#define POD(notes) "{metadata: {annotations: {" notes "}}, spec: {containers: [{name: c}]}}"
#define JOB(notes) "{apiVersion: batch/v1, kind: Job, spec: {parallelism: 8, template: " POD(notes) "}}"
#define MPI(launcher, workers)                                                                               \
    "{apiVersion: kubeflow.org/v2beta1, kind: MPIJob, spec: {runLauncherAsWorker: true, mpiReplicaSpecs: "   \
    "{Launcher: {template: " POD(launcher) "}, Worker: {replicas: 4, template: " POD(workers) "}}}}"
#define JOBSET(notes)                                                                                        \
    "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, spec: {replicatedJobs: [{name: a, replicas: 3, "   \
    "template: {spec: {parallelism: 2, template: " POD(notes) "}}}]}}"
#define WRAPPED(component)                                                                                   \
    "{apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper, metadata: {name: w}, spec: "             \
    "{components: [" component "]}}"
#define BY_INDEX "podIndexLabel: " LABEL_COMPLETION_INDEX
#define BY_JOB BY_INDEX ", subGroupIndexLabel: jobset.sigs.k8s.io/job-index, subGroupCount: 3"
#define BY_REPLICA "podIndexLabel: training.kubeflow.org/replica-index"

static const struct request_case {
    const char *name;
    const char *job;
    const char *request; /* Of the last pod set; NULL for none. */
    const char *error;
} requests[] = {
    {"no annotation, no request", JOB("")},
    {"required", JOB(REQUIRED ": rack"), "{required: rack, " BY_INDEX "}"},
    {"unconstrained, as Go spells it", JOB(UNCONSTRAINED ": 'T'"), "{unconstrained: true, " BY_INDEX "}"},
    {"slices of a JobSet", JOBSET(PREFERRED ": block, " SLICES("rack", "2")),
     "{preferred: block, podSetSliceRequiredTopology: rack, podSetSliceSize: 2, " BY_JOB "}"},
    {"layers of slices", JOB(LAYERS("[" LAYER("rack", "4") "," LAYER("host", "2") "]")),
     "{podsetSliceRequiredTopologyConstraints: [{topology: rack, size: 4}, {topology: host, size: "
     "2}], " BY_INDEX "}"},
    {"a leader and its workers", MPI(REQUIRED ": rack, " GROUP ": g", REQUIRED ": rack, " GROUP ": g"),
     "{required: rack, podSetGroupName: g, " BY_REPLICA "}"},
    {"a wrapped JobSet", WRAPPED("{template: " JOBSET(REQUIRED ": rack") "}"),
     "{required: rack, " BY_JOB "}"},
    {"two modes", JOB(REQUIRED ": rack, " PREFERRED ": rack"), NULL,
     "spec.template.metadata.annotations[" PREFERRED "]: cannot be set together"},
    {"a level that is no label", JOB(REQUIRED ": 'a b'"), NULL, "[" REQUIRED "]: \"a b\" is not"},
    {"a flag that is none", JOB(UNCONSTRAINED ": 'yes'"), NULL, "[" UNCONSTRAINED "]: must be"},
    {"slices without a size", JOB(K "podset-slice-required-topology: rack"), NULL,
     "podset-slice-size]: must be set"},
    {"empty slices", JOB(SLICES("rack", "0")), NULL, "podset-slice-size]: must be a whole number"},
    {"a slice larger than its set", JOB(SLICES("rack", "9")),
     "{podSetSliceRequiredTopology: rack, podSetSliceSize: 9, " BY_INDEX "}", "more than the 8 pods"},
    {"layers that are no list", JOB(LAYERS("{}")), NULL, "constraints]: must be a JSON list"},
    {"layers that do not divide", JOB(LAYERS("[" LAYER("rack", "4") "," LAYER("host", "3") "]")), NULL,
     "entry 1: size: must divide"},
    {"a layer twice", JOB(LAYERS("[" LAYER("rack", "4") "," LAYER("rack", "2") "]")), NULL,
     "entry 1: topology: rack is repeated"},
    {"a group named by a number", JOB(REQUIRED ": rack, " GROUP ": '7'"), NULL, "not a number"},
    {"a group without a level", JOB(GROUP ": g"), NULL, "[" GROUP "]: needs"},
    {"a group of one", MPI(REQUIRED ": rack, " GROUP ": g", ""), NULL,
     "Launcher.template.metadata.annotations[" GROUP "]: a group must have 2"},
    {"a group of two minds", MPI(REQUIRED ": rack, " GROUP ": g", PREFERRED ": rack, " GROUP ": g"),
     "{preferred: rack, podSetGroupName: g, " BY_REPLICA "}", "must be the same for worker"},
    {"a negative offset", JOB(K "pod-index-offset: '-1'"), NULL, "pod-index-offset]: must be"},
};

static const struct job_kind *kind_of(const json_t *job)
{
    return kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind"));
}

static void check_request(void **state)
{
    const struct request_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *sets = job_pod_sets(kind_of(job), job, NULL, NULL);
    assert_non_null(sets);
    const json_t *request = jx_get(json_array_get(sets, json_array_size(sets) - 1), "topologyRequest");
    if (c->request) {
        assert_json(request, c->request);
    } else {
        assert_null(request);
    }
    AUTO_ROLES roles = {0};
    struct error err = {0};
    assert_true(job_roles(kind_of(job), job, NULL, &roles, NULL));
    assert_int_equal(roles_check_topology(&roles, &err), !c->error);
    assert_contains(err.message, text_or(c->error, ""));
}

static const struct rank_case {
    const char *name;
    const char *job;
    const char *labels;
} ranks[] = {
    {"a JobSet's pods count by Job, then by index", JOBSET(""), "{a: {" BY_JOB "}}"},
    {"a launcher that is a worker takes index 0", MPI("", ""),
     "{launcher: {" BY_REPLICA "}, worker: {" BY_REPLICA ", podIndexOffset: 1}}"},
    {"an offset may be given", JOB(K "pod-index-offset: '2'"), "{main: {" BY_INDEX ", podIndexOffset: 2}}"},
    {"Volcano numbers each task's pods",
     "{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, spec: {tasks: [{name: t, template: " POD("") "}]}}",
     "{t: {podIndexLabel: volcano.sh/task-index}}"},
    {"an AppWrapper may declare the label",
     WRAPPED("{podSets: [{path: template.pod, annotations: "
             "{workload.codeflare.dev.appwrapper/tas-pod-index-label: i}}], "
             "template: {kind: Other, pod: " POD("") "}}"),
     "{w-0: {podIndexLabel: i}}"},
};

static void check_ranks(void **state)
{
    const struct rank_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *labels = job_rank_labels(kind_of(job), job, NULL);
    assert_json(labels, c->labels);
}

/* A job that runs on the manager is gated from its start until its stop. */
static void check_gating(void **state)
{
    const struct rank_case *c = *state;
    json_auto_t *job = from_yaml(c->job);
    json_auto_t *sets = job_pod_sets(kind_of(job), job, NULL, NULL);
    json_auto_t *infos = json_object();
    JX_EACH (sets, set) {
        json_object_set_new(infos, jx_str(set, "name"),
                            from_yaml("{schedulingGates: [{name: " K "topology}]}"));
    }
    assert_true(job_apply_infos(kind_of(job), job, infos, NULL, NULL));
    AUTO_FREE char *started = jx_dump(job);
    assert_contains(started, "\"schedulingGates\":[{\"name\":\"" K "topology\"}]");
    job_restore(kind_of(job), job, sets);
    AUTO_FREE char *stopped = jx_dump(job);
    assert_null(strstr(stopped, "schedulingGates"));
}

int main(void)
{
    return RUN_CASES(requests, check_request) + RUN_CASES(ranks, check_ranks) +
           RUN_CASES(ranks, check_gating);
}
