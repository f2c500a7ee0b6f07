#include "common/base/quantity.h"
#include "common/kinds/ray.h"

#define SUBMITTER_PATH "spec.submitterPodTemplate"

static const char *submission_mode(const json_t *job)
{
    return text_or(jx_str(job, "spec.submissionMode"), "K8sJobMode");
}

static json_t *submitter_container(const json_t *job)
{
    return json_pack("{ss sO* s{s{ss ss} s{ss ss}}}", "name", "ray-job-submitter", "image",
                     jx_get(job, "spec.rayClusterSpec.headGroupSpec.template.spec.containers.0.image"),
                     "resources", "requests", "cpu", "500m", "memory", "200Mi", "limits", "cpu", "1",
                     "memory", "1Gi");
}

/* The user's template replaces KubeRay's default whole, so to add one label the default is written out. */
static json_t *submitter_template(const json_t *job)
{
    const json_t *own = jx_get(job, SUBMITTER_PATH);
    if (json_is_object(own)) {
        return jx_ref(own);
    }
    const json_t *secrets = jx_get(job, "spec.rayClusterSpec.headGroupSpec.template.spec.imagePullSecrets");
    return json_pack("{s{s[o] ss so*}}", "spec", "containers", submitter_container(job), "restartPolicy",
                     "Never", "imagePullSecrets", jx_clone(secrets));
}

static bool list_roles(const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    const char *mode = submission_mode(job);
    bool in_sidecar = text_is(mode, "SidecarMode");
    bool in_own_pod = text_is(mode, "K8sJobMode");
    if (!in_sidecar && !in_own_pod && !text_is(mode, "HTTPMode") && !text_is(mode, "InteractiveMode")) {
        return field_error(err, "spec.submissionMode", "",
                           "must be K8sJobMode, HTTPMode, SidecarMode or InteractiveMode");
    }
    if (in_sidecar && jx_get(job, SUBMITTER_PATH)) {
        return field_error(err, SUBMITTER_PATH, "", "cannot be used in SidecarMode");
    }
    json_auto_t *sidecar = in_sidecar ? submitter_container(job) : NULL;
    if (!ray_cluster_roles(kind, job, sidecar, roles, err)) {
        return false;
    }
    if (!in_own_pod) {
        return true;
    }
    json_auto_t *template = submitter_template(job);
    struct role *submitter = roles_add(roles, "submitter", SUBMITTER_PATH, template, 1, err);
    if (submitter) {
        text_replace(&submitter->task_group, "submittergroup");
        submitter->late = true;
    }
    return submitter != NULL;
}

static void open_templates(json_t *job, UNUSED const struct kind_lookup *lookup)
{
    if (text_is(submission_mode(job), "K8sJobMode")) {
        jx_set(job, SUBMITTER_PATH, submitter_template(job));
    }
}

static const char *unqueueable(const json_t *job)
{
    if (!json_object_size(jx_get(job, "spec.clusterSelector"))) {
        return NULL;
    }
    return job_asks_for_gang(&ray_job_kind, job)
               ? "spec.clusterSelector: gang scheduling cannot be used with an existing Ray cluster, whose "
                 "pods "
                 "already run; give the job its own spec.rayClusterSpec, or do not ask for a gang"
               : "spec.clusterSelector: the job runs in an existing Ray cluster, so it cannot be queued or "
                 "sent "
                 "to a worker; give it its own spec.rayClusterSpec, or remove its queue label";
}

static void review(const struct job_kind *kind, json_t *job, const struct job_review *review)
{
    ray_review(kind, job, review);
    if (jx_true(job, "spec.shutdownAfterJobFinishes")) {
        return;
    }
    json_array_append_new(review->warnings,
                          json_string("spec.shutdownAfterJobFinishes is not set, but the Ray cluster will be "
                                      "removed when the job ends, because its quota is given back"));
    /* KubeRay refuses to suspend a job without it. A dispatched original is not KubeRay's to judge. */
    if (!review->dispatched) {
        jx_set(job, "spec.shutdownAfterJobFinishes", json_true());
        jx_set(job, "spec.deletionStrategy", NULL);
    }
}

static int64_t rule_ttl_seconds(const json_t *job)
{
    int64_t soonest = -1;
    JX_EACH (jx_get(job, "spec.deletionStrategy.deletionRules"), rule) {
        int64_t seconds = jx_int(rule, "condition.ttlSeconds", 0);
        bool applies =
            jx_is(rule, "condition.jobStatus", jx_str(job, "status.jobStatus")) ||
            jx_is(rule, "condition.jobDeploymentStatus", jx_str(job, "status.jobDeploymentStatus"));
        if (applies && jx_is(rule, "policy", "DeleteSelf") && (soonest < 0 || seconds < soonest)) {
            soonest = seconds;
        }
    }
    return soonest;
}

/* The time to live is the Ray cluster's. The job itself goes only where a policy says so. */
static int64_t ttl_ms(const json_t *job)
{
    const char *policy =
        jx_is(job, "status.jobStatus", "SUCCEEDED") ? "onSuccess.policy" : "onFailure.policy";
    int64_t seconds = jx_is(jx_get(job, "spec.deletionStrategy"), policy, "DeleteSelf")
                          ? jx_int(job, "spec.ttlSecondsAfterFinished", 0)
                          : rule_ttl_seconds(job);
    return seconds < 0 ? -1 : saturating_mul(seconds, 1000);
}

static void prepare_copy(json_t *copy)
{
    jx_set(copy, "spec.deletionStrategy", NULL);
    jx_set(copy, "spec.shutdownAfterJobFinishes", json_true());
}

static void read_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    const char *phase = text_or(jx_str(status, "jobDeploymentStatus"), NULL);
    const char *result = text_or(jx_str(status, "jobStatus"), NULL);
    if (text_is(phase, "Complete") || text_is(phase, "Failed") || text_is(phase, "ValidationFailed")) {
        state_finish(state,
                     text_is(phase, "Complete") && text_is(result, "SUCCEEDED") ? JOB_SUCCEEDED : JOB_FAILED,
                     jx_str(status, "endTime"), text_or(jx_str(status, "reason"), text_or(result, phase)),
                     jx_str(status, "message"));
    } else {
        state->has_pods = phase && !text_is(phase, "Suspended");
    }
    /* An interactive job waits for its user once its cluster is ready, and shows nothing of that cluster. */
    state->pods_ready = jx_is(status, "rayClusterStatus.state", "ready") || text_is(phase, "Waiting");
}

static void stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                 UNUSED int64_t wall_ms)
{
    json_object_clear(status);
    jx_set(status, "jobDeploymentStatus", json_string("Suspended"));
}

static const char *const edit_paths[] = {"spec.jobId", "spec.activeDeadlineSeconds", NULL};

static const struct kind_hooks hooks = {
    .data = "spec.rayClusterSpec",
    .own_controller = RAY_OPERATOR,
    .ttl_path = "spec.ttlSecondsAfterFinished",
    .edit_paths = edit_paths,
    .roles = list_roles,
    .open_templates = open_templates,
    .review = review,
    .unqueueable = unqueueable,
    .ttl_ms = ttl_ms,
    .prepare_copy = prepare_copy,
    .gang_wish = ray_gang_wish,
    .gang_inputs = ray_gang_inputs,
    .state = read_state,
    .stop = stop,
};

const struct job_kind ray_job_kind = {RAY_API, "RayJob", "rayjobs", "spec.managedBy", "spec.suspend", &hooks};
