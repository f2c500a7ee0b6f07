#include "common/kinds/train_runtime.h"

#include "common/base/object.h"
#include "common/kinds/roles.h"

#define LABEL_STEP "trainer.kubeflow.org/trainjob-ancestor-step"

const json_t *train_runtime_find(const json_t *job, const struct kind_lookup *lookup, struct error *err)
{
    const char *kind = text_or(jx_str(job, "spec.runtimeRef.kind"), "ClusterTrainingRuntime");
    const char *name = text_or(jx_str(job, "spec.runtimeRef.name"), NULL);
    bool namespaced = text_is(kind, "TrainingRuntime");
    if (!name) {
        field_error(err, "spec.runtimeRef.name", "", "is required");
        return NULL;
    }
    if (!namespaced && !text_is(kind, "ClusterTrainingRuntime")) {
        field_error(err, "spec.runtimeRef.kind", "", "must be ClusterTrainingRuntime or TrainingRuntime");
        return NULL;
    }
    const json_t *runtime =
        lookup ? lookup->find(lookup->arg, kind, namespaced ? object_namespace(job) : NULL, name) : NULL;
    if (!runtime) {
        error_set(
            err, ERROR_NOT_FOUND,
            "spec.runtimeRef: %s \"%s\" does not exist on the manager cluster, where it is needed to count "
            "the job's pods; create it there too",
            kind, name);
    }
    return runtime;
}

static void merge_by_name(json_t *target, const json_t *patch);

static void merge_lists(json_t *list, const json_t *changes)
{
    json_auto_t *by_name = json_object();
    for (size_t i = json_array_size(list); i-- > 0;) {
        json_object_set(by_name, jx_str(json_array_get(list, i), "name"), json_array_get(list, i));
    }
    JX_EACH (changes, change) {
        const char *name = jx_str(change, "name");
        json_t *same = name ? json_object_get(by_name, name) : NULL;
        if (same) {
            merge_by_name(same, change);
        } else {
            json_t *added = jx_clone(change);
            json_array_append_new(list, added);
            json_object_set(by_name, name, added);
        }
    }
}

/* A strategic merge, as far as these objects need one: lists of named things merge by name. */
static void merge_by_name(json_t *target, const json_t *patch)
{
    JX_EACH_KEY (patch, key, value) {
        json_t *old = json_object_get(target, key);
        if (json_is_object(old) && json_is_object(value)) {
            merge_by_name(old, value);
        } else if (json_is_array(old) && jx_str(value, "0.name")) {
            merge_lists(old, value);
        } else {
            json_object_set_new(target, key, jx_clone(value));
        }
    }
}

static void apply_patches(json_t *children, const json_t *job)
{
    JX_EACH (jx_get(job, "spec.runtimePatches"), patch) {
        JX_EACH (jx_get(patch, "trainingRuntimeSpec.template.spec.replicatedJobs"), change) {
            merge_by_name(jx_find(children, "name", jx_str(change, "name")), change);
        }
    }
    /* Trainer 2.1 has this field instead. */
    JX_EACH (jx_get(job, "spec.podTemplateOverrides"), override) {
        JX_EACH (jx_get(override, "targetJobs"), target) {
            json_t *child = jx_find(children, "name", jx_str(target, "name"));
            merge_by_name(jx_get(child, "template.spec.template"), override);
        }
    }
}

static json_t *container_of(json_t *child, const char *name)
{
    return jx_find(jx_get(child, "template.spec.template.spec.containers"), "name", name);
}

static void set_count(json_t *child, int64_t count)
{
    jx_set(child, "template.spec.parallelism", json_integer(count));
    jx_set(child, "template.spec.completions", json_integer(count));
}

static void set_resources(json_t *child, const json_t *job)
{
    json_auto_t *change = json_pack("{sO*}", "resources", jx_get(job, "spec.trainer.resourcesPerNode"));
    merge_by_name(container_of(child, "node"), change);
}

/* Only so that the Secrets and ConfigMaps which the job names are found among its pods' dependencies. */
static void add_environment(json_t *container, const json_t *source)
{
    json_auto_t *change = json_pack("{sO*}", "env", jx_get(source, "env"));
    merge_by_name(container, change);
    if (json_is_object(container) && jx_get(source, "secretRef")) {
        json_array_append_new(jx_array(container, "envFrom"),
                              json_pack("{sO}", "secretRef", jx_get(source, "secretRef")));
    }
}

json_t *train_runtime_resolve(const json_t *job, const json_t *runtime, struct error *err)
{
    int64_t nodes = 0;
    if (!count_read(runtime, "spec.mlPolicy", "numNodes", 1, &nodes, err) ||
        !count_read(job, "spec.trainer", "numNodes", nodes, &nodes, err)) {
        return NULL;
    }
    json_t *jobset = json_pack("{so*}", "spec", jx_clone(jx_get(runtime, "spec.template.spec")));
    json_t *children = jx_get(jobset, "spec.replicatedJobs");
    apply_patches(children, job);
    const json_t *mpi = jx_get(runtime, "spec.mlPolicy.mpi");
    bool launcher_is_node = jx_true(mpi, "runLauncherAsNode");
    JX_EACH (children, child) {
        const char *step = object_label(jx_get(child, "template"), LABEL_STEP);
        if (step) {
            jx_set(child, "replicas", json_integer(1));
        }
        if (text_is(step, "trainer")) {
            add_environment(container_of(child, "node"), jx_get(job, "spec.trainer"));
        } else if (step) {
            bool of_model = text_is(step, "model-initializer");
            add_environment(container_of(child, step),
                            jx_get(job, of_model ? "spec.initializer.model" : "spec.initializer.dataset"));
        }
        if (mpi ? jx_is(child, "name", "node") : text_is(step, "trainer")) {
            set_count(child, launcher_is_node && nodes > 1 ? nodes - 1 : nodes);
            set_resources(child, job);
        } else if (launcher_is_node && text_is(step, "trainer")) {
            set_resources(child, job);
        }
    }
    return jobset;
}
