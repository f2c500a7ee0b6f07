#include "test/unit/kinds/samples.h"

#include "common/base/quantity.h"
#include "common/kinds/requests.h"

const struct job_kind *kind_of(const json_t *job)
{
    const struct job_kind *kind = kinds_find(jx_str(job, "apiVersion"), jx_str(job, "kind"));
    assert_non_null(kind);
    return kind;
}

static const char runtimes_yaml[] =
    "- metadata: {name: torch}\n"
    "  spec:\n"
    "    mlPolicy: {numNodes: 2}\n"
    "    template: &template {spec: {replicatedJobs: [{name: node, template: {\n"
    "      metadata: &trainer {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}},\n"
    "      spec: &job {template: {spec: {tolerations: [{key: own}],\n"
    "        containers: [{name: node, resources: {requests: {cpu: '1', memory: 1Gi}}}]}}}}}]}}\n"
    "- metadata: {name: grouped}\n"
    "  spec: {podGroupPolicy: {volcano: {}}, template: *template}\n"
    "- metadata: {name: mpi}\n"
    "  spec:\n"
    "    mlPolicy: {mpi: {runLauncherAsNode: true}}\n"
    "    template: {spec: {replicatedJobs: [{name: launcher, template: {metadata: *trainer, spec: *job}},\n"
    "                                       {name: node, template: {spec: *job}}]}}\n"
    "- metadata: {name: staged}\n"
    "  spec:\n"
    "    template: {spec: {replicatedJobs: [\n"
    "      {name: data, replicas: 3, template: {\n"
    "        metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}},\n"
    "        spec: {template: {spec: {containers: [{name: dataset-initializer}]}}}}},\n"
    "      {name: node, dependsOn: [{name: data}], template: {metadata: *trainer, spec: *job}}]}}\n";

static const json_t *find_runtime(UNUSED void *arg, const char *kind, UNUSED const char *namespace,
                                  const char *name)
{
    static json_t *runtimes;
    if (!runtimes) {
        runtimes = from_yaml(runtimes_yaml);
    }
    return text_is(kind, "ClusterTrainingRuntime") ? jx_find(runtimes, "metadata.name", name) : NULL;
}

const struct kind_lookup sample_lookup = {.find = find_runtime};

char *pod_sets_summary(const json_t *pod_sets)
{
    struct buffer summary = {0};
    JX_EACH (pod_sets, set) {
        json_auto_t *requests = pod_requests(jx_get(set, "template.spec"), NULL);
        buffer_join(&summary, ", ", "%s %dx%s", jx_str(set, "name"), (int)jx_int(set, "count", -1),
                    resource_format("cpu", jx_int(requests, "cpu", 0)).text);
    }
    return buffer_take(&summary);
}

json_t *build_sample(const json_t *job, const char *more, struct error *err)
{
    json_auto_t *given = from_yaml(more);
    json_auto_t *before = json_deep_copy(job);
    struct copy_options options = {.name = text_or(jx_str(given, "name"), object_name(job)),
                                   .origin = "o",
                                   .job_uid = "u",
                                   .attempt = "a-0",
                                   .infos = jx_get(given, "infos"),
                                   .abilities = jx_get(given, "abilities"),
                                   .worker_settings = jx_get(given, "settings"),
                                   .lookup = &sample_lookup};
    json_t *objects = copy_build(kind_of(job), job, &options, err);
    assert_true(json_equal(before, job));
    return objects;
}
