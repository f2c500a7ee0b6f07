#include "common/base/quantity.h"
#include "common/kinds/hooks.h"
#include "common/kinds/jobset_resume.h"
#include "common/kinds/topology_request.h"

static bool starts_late(const json_t *spec, const json_t *child, size_t index)
{
    return json_array_size(jx_get(child, "dependsOn")) ||
           (index > 0 && jx_is(spec, "startupPolicy.startupPolicyOrder", "InOrder"));
}

bool jobset_roles_at(const json_t *job, const char *base, struct roles *roles, struct error *err)
{
    const json_t *spec = jx_get(job, base);
    JX_EACH (jx_get(spec, "replicatedJobs"), child) {
        AUTO_FREE char *at = xasprintf("%s.replicatedJobs.%zu", base, JX_INDEX(child));
        AUTO_FREE char *job_spec = path_join(at, "template.spec");
        AUTO_FREE char *path = path_join(job_spec, "template");
        int64_t replicas = 0;
        int64_t each = 0;
        if (!count_read(job, at, "replicas", 1, &replicas, err) ||
            !batch_job_count(job, job_spec, &each, err)) {
            return false;
        }
        struct role *role =
            roles_add(roles, jx_str(child, "name"), path, jx_get(job, path), replicas * each, err);
        if (!role) {
            return false;
        }
        role->ranks = (struct pod_ranks){.index_label = LABEL_COMPLETION_INDEX,
                                         .sub_group_label = "jobset.sigs.k8s.io/job-index",
                                         .sub_group_count = replicas};
        role->late = starts_late(spec, child, JX_INDEX(child));
    }
    return roles->count || field_error(err, base, "replicatedJobs", "at least one is required");
}

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    return jobset_roles_at(job, "spec", roles, err);
}

static int64_t started_jobs(const json_t *child)
{
    return saturating_add(jx_int(child, "ready", 0), jx_int(child, "succeeded", 0));
}

void child_jobs_state(const json_t *children, struct job_state *state)
{
    bool some_started = false;
    bool rest_ready = true;
    JX_EACH (children, child) {
        state->has_pods |= jx_int(child, "active", 0) > 0;
        some_started |= started_jobs(child) > 0;
        rest_ready &= jx_int(child, "ready", 0) >= jx_int(child, "active", 0);
    }
    state->pods_ready = some_started && rest_ready;
}

void child_jobs_stop(json_t *children)
{
    JX_EACH (children, child) {
        jx_set(child, "active", json_integer(0));
        jx_set(child, "ready", json_integer(0));
    }
}

static void read_state(UNUSED const struct job_kind *kind, const json_t *job, const json_t *status,
                       struct job_state *state)
{
    const json_t *children = jx_get(status, "replicatedJobsStatus");
    child_jobs_state(children, state);
    JX_EACH (jx_get(job, "spec.replicatedJobs"), child) {
        if (!starts_late(jx_get(job, "spec"), child, JX_INDEX(child))) {
            state->pods_ready &= started_jobs(jx_find(children, "name", jx_str(child, "name"))) >=
                                 jx_int(child, "replicas", 1);
        }
    }
    state_from_conditions(state, status, "Completed", "Failed");
}

/* Only the pods of whole Jobs that have succeeded, and only if the set cannot restart and need them again. */
static json_t *reclaimable(const json_t *job, const json_t *status, const json_t *pod_sets)
{
    if (jx_int(job, "spec.failurePolicy.maxRestarts", 0) > 0 || jx_get(job, "spec.failurePolicy.rules.0")) {
        return NULL;
    }
    json_auto_t *freed = json_array();
    JX_EACH (jx_get(job, "spec.replicatedJobs"), child) {
        const char *name = jx_str(child, "name");
        int64_t replicas = jx_int(child, "replicas", 1);
        int64_t done = jx_int(jx_find(jx_get(status, "replicatedJobsStatus"), "name", name), "succeeded", 0);
        int64_t count = jx_int(jx_find(pod_sets, "name", name), "count", 0);
        if (done > 0 && done <= replicas && count >= replicas) {
            json_array_append_new(
                freed, json_pack("{ss sI}", "name", name, "count", (json_int_t)count / replicas * done));
        }
    }
    return json_array_size(freed) ? json_incref(freed) : NULL;
}

static void stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                 int64_t wall_ms)
{
    child_jobs_stop(jx_get(status, "replicatedJobsStatus"));
    status_set_suspended(status, wall_ms);
}

static const struct kind_hooks hooks = {
    .own_controller = "jobset.sigs.k8s.io/jobset-controller",
    .ttl_path = "spec.ttlSecondsAfterFinished",
    .roles = list_roles,
    .state = read_state,
    .reclaimable = reclaimable,
    .made_claims = jobset_made_claims,
    .add_made_mounts = jobset_add_made_mounts,
    .progress = jobset_progress,
    .keep_progress = jobset_keep_progress,
    .skip_progress = jobset_skip_progress,
    .finish_copy = jobset_finish_copy,
    .stop = stop,
};

const struct job_kind jobset_kind = {"jobset.x-k8s.io/v1alpha2", "JobSet",       "jobsets",
                                     "spec.managedBy",           "spec.suspend", &hooks};
