/* Davit changes a TrainJob's pods through one entry of spec.runtimePatches, which it keeps last. */
#include "common/base/object.h"
#include "common/kinds/additions.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/train_runtime.h"

#define PATCH_MANAGER "davit.dev/manager"
#define KUEUE_PATCH_MANAGER "kueue.x-k8s.io/manager"
#define PATCHED_JOBS "trainingRuntimeSpec.template.spec.replicatedJobs"
#define POD_TEMPLATE "template.spec.template"

static bool is_dispatchers(const json_t *patch)
{
    return jx_is(patch, "manager", PATCH_MANAGER) || jx_is(patch, "manager", KUEUE_PATCH_MANAGER);
}

static void restore(json_t *job)
{
    json_t *patches = jx_get(job, "spec.runtimePatches");
    for (size_t i = json_array_size(patches); i-- > 0;) {
        if (is_dispatchers(json_array_get(patches, i))) {
            json_array_remove(patches, i);
        }
    }
    if (!json_array_size(patches)) {
        jx_set(job, "spec.runtimePatches", NULL);
    }
}

/* The JobSet as the user asked for it. *own_patches is how many of the job's patches are the user's. */
static json_t *users_jobset(const json_t *job, const struct kind_lookup *lookup, size_t *own_patches,
                            struct error *err)
{
    const json_t *runtime = train_runtime_find(job, lookup, err);
    json_auto_t *plain = json_pack("{so*}", "spec", jx_clone(jx_get(job, "spec")));
    restore(plain);
    *own_patches = json_array_size(jx_get(plain, "spec.runtimePatches"));
    return runtime ? train_runtime_resolve(plain, runtime, err) : NULL;
}

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    size_t own_patches = 0;
    json_auto_t *jobset = users_jobset(job, lookup, &own_patches, err);
    if (!jobset) {
        return false;
    }
    if (!jobset_roles_at(jobset, "spec", roles, err)) {
        return error_wrap(err, "spec.runtimeRef: the JobSet made from runtime \"%s\"",
                          jx_str(job, "spec.runtimeRef.name"));
    }
    for (size_t i = 0; i < roles->count; i++) {
        free(roles->items[i].path);
        roles->items[i].path =
            xasprintf("spec.runtimePatches.%zu." PATCHED_JOBS ".%zu." POD_TEMPLATE, own_patches, i);
    }
    return true;
}

static void open_templates(json_t *job, const struct kind_lookup *lookup)
{
    size_t own_patches = 0;
    json_auto_t *jobset = users_jobset(job, lookup, &own_patches, NULL);
    json_t *patch = json_pack("{ss}", "manager", PATCH_MANAGER);
    JX_EACH (jx_get(jobset, "spec.replicatedJobs"), child) {
        json_t *change = json_pack("{sO*}", "name", jx_get(child, "name"));
        /* A patch's tolerations replace the runtime's, so they start from those. */
        jx_set(jx_object(change, POD_TEMPLATE), "spec.tolerations",
               jx_clone(jx_get(child, POD_TEMPLATE ".spec.tolerations")));
        json_array_append_new(jx_array(patch, PATCHED_JOBS), change);
    }
    restore(job);
    json_array_append_new(jx_array(job, "spec.runtimePatches"), patch);
}

/* Trainer's own group would count the pods of every stage, and so never start. */
static bool has_stages(const json_t *runtime)
{
    AUTO_ROLES roles = {0};
    bool late = false;
    jobset_roles_at(runtime, "spec.template.spec", &roles, NULL);
    ROLES_EACH (&roles, role) {
        late |= role->late;
    }
    return late;
}

/* A patch can neither set schedulerName nor turn Trainer's group off. For those the copy gets a runtime of
 * its own. */
static void finish_copy(json_t *copy, const struct copy_options *options, json_t *objects)
{
    const json_t *runtime = train_runtime_find(copy, options->lookup, NULL);
    json_auto_t *spec = jx_clone(jx_get(runtime, "spec"));
    const json_t *patch = jx_find(jx_get(copy, "spec.runtimePatches"), "manager", PATCH_MANAGER);
    bool differs = jx_get(spec, "podGroupPolicy") && has_stages(runtime);
    if (differs) {
        jx_set(spec, "podGroupPolicy", NULL);
    }
    JX_EACH (jx_get(patch, PATCHED_JOBS), change) {
        json_t *child = json_array_get(jx_get(spec, "template.spec.replicatedJobs"), JX_INDEX(change));
        const char *path = POD_TEMPLATE ".spec.schedulerName";
        const char *wanted = jx_str(change, path);
        if (wanted && !text_is(wanted, text_or(jx_str(child, path), "default-scheduler"))) {
            jx_set(child, path, jx_text(wanted));
            differs = true;
        }
        jx_set(change, path, NULL);
    }
    /* Nor may it give the trainer a variable. */
    if (options->attempt_number) {
        additions_tell_attempt(jx_object(copy, "spec.trainer"), options);
    }
    if (!differs) {
        return;
    }
    AUTO_FREE char *name = copy_derived_name(object_name(copy), options->attempt, 63);
    json_array_append_new(objects, json_pack("{ss ss s{so ss} sO}", "apiVersion", train_job_kind.api_version,
                                             "kind", "TrainingRuntime", "metadata", "name", jx_text(name),
                                             "namespace", object_namespace(copy), "spec", spec));
    jx_set(copy, "spec.runtimeRef.kind", json_string("TrainingRuntime"));
    jx_set(copy, "spec.runtimeRef.name", jx_text(name));
}

static void gang_wish(UNUSED const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                      struct gang_wish *wish)
{
    const json_t *runtime = train_runtime_find(job, lookup, NULL);
    const json_t *policy = jx_get(runtime, "spec.podGroupPolicy");
    if (jx_get(policy, "volcano") || jx_get(policy, "coscheduling")) {
        wish->name = jx_get(policy, "volcano") ? "volcano" : "coscheduling";
        wish->name_field = "the runtime's spec.podGroupPolicy";
        wish->own_group = has_stages(runtime) ? NULL : wish->name;
        wish->queue = object_annotation(jx_get(runtime, "spec.template"), VOLCANO_QUEUE_ANNOTATION);
        wish->timeout_seconds = jx_int(policy, "coscheduling.scheduleTimeoutSeconds", 0);
        wish->network_topology = jx_get(policy, "volcano.networkTopology");
    }
}

static void read_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    child_jobs_state(jx_get(status, "jobsStatus"), state);
    state_from_conditions(state, status, "Complete", "Failed");
}

static void stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                 int64_t wall_ms)
{
    child_jobs_stop(jx_get(status, "jobsStatus"));
    status_set_suspended(status, wall_ms);
}

static const struct kind_hooks hooks = {
    .own_controller = "trainer.kubeflow.org/trainjob-controller",
    .roles = list_roles,
    .template_source = train_runtime_find,
    .open_templates = open_templates,
    .restore = restore,
    .finish_copy = finish_copy,
    .gang_wish = gang_wish,
    .state = read_state,
    .stop = stop,
};

const struct job_kind train_job_kind = {
    "trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs", "spec.managedBy", "spec.suspend", &hooks};
