/* A Volcano Job cannot be delegated or suspended, so it exists only as the copy of a HyperJob's part. */
#include "common/kinds/hooks.h"

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    JX_EACH (jx_get(job, "spec.tasks"), task) {
        AUTO_FREE char *base = xasprintf("spec.tasks.%zu", JX_INDEX(task));
        AUTO_FREE char *default_name = xasprintf("default%zu", JX_INDEX(task));
        struct role *role = roles_add_at(roles, text_or(jx_str(task, "name"), default_name), job, base,
                                         "template", "replicas", 0, err);
        if (!role) {
            return false;
        }
        role->ranks.index_label = "volcano.sh/task-index";
        role->late = json_array_size(jx_get(task, "dependsOn.name")) > 0;
    }
    return roles->count || field_error(err, "spec.tasks", "", "at least one task is required");
}

static void lower_to(json_t *holder, const char *path, int64_t most)
{
    if (jx_int(holder, path, 0) > most) {
        jx_set(holder, path, json_integer(most));
    }
}

static void resized(json_t *job, UNUSED const struct role *role)
{
    int64_t total = 0;
    JX_EACH (jx_get(job, "spec.tasks"), task) {
        lower_to(task, "minAvailable", jx_int(task, "replicas", 0));
        total += jx_int(task, "replicas", 0);
    }
    lower_to(job, "spec.minAvailable", total);
}

static void prepare_copy(json_t *copy)
{
    JX_EACH (jx_get(copy, "spec.volumes"), volume) {
        if (jx_get(volume, "volumeClaim")) {
            json_object_del(volume, "volumeClaimName");
        }
    }
}

static void gang_wish(UNUSED const struct job_kind *kind, const json_t *job,
                      UNUSED const struct kind_lookup *lookup, struct gang_wish *wish)
{
    wish->own_group = "volcano";
    wish->min_members = jx_int(job, "spec.minAvailable", 0);
    const char *name = jx_str(job, "spec.schedulerName");
    if (gang_schedulers_find(name) && !text_is(name, "volcano")) {
        wish->name = name;
        wish->name_field = "spec.schedulerName";
    }
}

static void gang_inputs(json_t *copy, UNUSED const struct gang_wish *wish, const struct gang_choice *choice)
{
    jx_set(copy, "spec.schedulerName", jx_text(choice->scheduler_name));
}

static void read_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    const char *phase = jx_str(status, "state.phase");
    state->has_pods = jx_int(status, "pending", 0) > 0 || jx_int(status, "running", 0) > 0 ||
                      jx_int(status, "terminating", 0) > 0 || jx_int(status, "unknown", 0) > 0;
    state->pods_ready = text_is(phase, "Running");
    /* Volcano can resume an aborted job, but nobody would ask it to: it must give its quota back. */
    bool failed = text_is(phase, "Failed") || text_is(phase, "Terminated") || text_is(phase, "Aborted");
    if (failed || text_is(phase, "Completed")) {
        state_finish(state, failed ? JOB_FAILED : JOB_SUCCEEDED, jx_str(status, "state.lastTransitionTime"),
                     text_or(jx_str(status, "state.reason"), phase), jx_str(status, "state.message"));
    }
}

static const char *const edit_paths[] = {"spec.priorityClassName", NULL};

static const struct kind_hooks hooks = {
    .ttl_path = "spec.ttlSecondsAfterFinished",
    .priority_path = "spec.priorityClassName",
    .edit_paths = edit_paths,
    .roles = list_roles,
    .resized = resized,
    .prepare_copy = prepare_copy,
    .gang_wish = gang_wish,
    .gang_inputs = gang_inputs,
    .state = read_state,
};

const struct job_kind volcano_job_kind = {"batch.volcano.sh/v1alpha1", "Job", "jobs", NULL, NULL, &hooks};
