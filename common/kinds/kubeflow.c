/* The training operator's five kinds and MPIJob: replica specs by role, under one run policy. */
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/hooks.h"

struct framework {
    const char *specs_path;
    const char *roles[6]; /* In the order of their pod sets. */
};

static const char *known_role(const struct framework *framework, const char *key)
{
    for (const char *const *role = framework->roles; *role; role++) {
        if (strcasecmp(*role, key) == 0) {
            return *role;
        }
    }
    return NULL;
}

static bool check_role_names(const struct job_kind *kind, const json_t *job, struct error *err)
{
    const struct framework *framework = kind->hooks->data;
    const json_t *specs = jx_get(job, framework->specs_path);
    AUTO_BUFFER names = {0};
    for (const char *const *role = framework->roles; *role; role++) {
        buffer_join(&names, ", ", "%s", *role);
    }
    JX_EACH_KEY (specs, key, spec) {
        if (!known_role(framework, key)) {
            return field_error(err, framework->specs_path, key, "a %s has no such role; its roles are %s",
                               kind->name, buffer_text(&names));
        }
    }
    return json_object_size(specs) || field_error(err, framework->specs_path, "",
                                                  "at least one role is required: %s", buffer_text(&names));
}

static bool add_role(const struct job_kind *kind, const json_t *job, const char *key, struct roles *roles,
                     struct error *err)
{
    const struct framework *framework = kind->hooks->data;
    bool is_worker = strcasecmp(key, "Worker") == 0;
    AUTO_FREE char *base = path_join(framework->specs_path, key);
    int64_t default_count = is_worker && kind == &mpi_job_kind ? 0 : 1;
    struct role *role = roles_add_at(roles, key, job, base, "template", "replicas", default_count, err);
    if (role && is_worker && jx_get(job, "spec.elasticPolicy.metrics.0")) {
        /* An autoscaler on the worker may grow it, so quota must cover the most it can become. */
        int64_t most = 0;
        if (!count_read(job, "spec.elasticPolicy", "maxReplicas", role->count, &most, err)) {
            return false;
        }
        role->count = most > role->count ? most : role->count;
    }
    if (role) {
        /* An MPI launcher that is also a worker takes index 0. */
        role->ranks = (struct pod_ranks){"training.kubeflow.org/replica-index",
                                         is_worker && jx_true(job, "spec.runLauncherAsWorker")};
    }
    if (role && strcasecmp(key, "Launcher") == 0) {
        role->late = jx_is(job, "spec.launcherCreationPolicy", "WaitForWorkersReady");
    }
    return role != NULL;
}

static bool list_roles(const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    const struct framework *framework = kind->hooks->data;
    if (!check_role_names(kind, job, err)) {
        return false;
    }
    for (const char *const *role = framework->roles; *role; role++) {
        JX_EACH_KEY (jx_get(job, framework->specs_path), key, spec) {
            if (known_role(framework, key) == *role && !add_role(kind, job, key, roles, err)) {
                return false;
            }
        }
    }
    return true;
}

static bool check_mpi_role(const json_t *job, const char *base, struct error *err)
{
    const char *policy = text_or(jx_str(jx_get(job, base), "restartPolicy"), "Never");
    return text_is(policy, "Never") || text_is(policy, "OnFailure") ||
           field_error(err, base, "restartPolicy", "must be Never or OnFailure");
}

/* The MPI operator gives an invalid job one Event and no status, so it would hold its quota for ever. */
static bool list_mpi_roles(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup,
                           struct roles *roles, struct error *err)
{
    if (!list_roles(kind, job, lookup, roles, err)) {
        return false;
    }
    if (!jx_get(job, "spec.mpiReplicaSpecs.Launcher")) {
        return field_error(err, "spec.mpiReplicaSpecs.Launcher", "", "is required");
    }
    if (roles->items[0].count != 1) {
        return field_error(err, "spec.mpiReplicaSpecs.Launcher.replicas", "", "must be 1");
    }
    if (roles->count > 1 && !roles->items[1].count) {
        return field_error(err, "spec.mpiReplicaSpecs.Worker.replicas", "",
                           "must be at least 1; remove Worker for a job without workers");
    }
    static const char *const not_negative[] = {"spec.slotsPerWorker", "spec.runPolicy.activeDeadlineSeconds",
                                               "spec.runPolicy.backoffLimit",
                                               "spec.runPolicy.ttlSecondsAfterFinished"};
    for (size_t i = 0; i < COUNT_OF(not_negative); i++) {
        if (jx_int(job, not_negative[i], 0) < 0) {
            return field_error(err, not_negative[i], "", "must not be negative");
        }
    }
    const char *clean = text_or(jx_str(job, "spec.runPolicy.cleanPodPolicy"), "None");
    if (!text_is(clean, "None") && !text_is(clean, "Running") && !text_is(clean, "All")) {
        return field_error(err, "spec.runPolicy.cleanPodPolicy", "", "must be None, Running or All");
    }
    int64_t workers = roles->count > 1 ? roles->items[1].count : 1;
    AUTO_FREE char *host = xasprintf("%s-worker-%d", text_or(object_name(job), "x"), (int)(workers - 1));
    if (!text_is_dns_label(host) || host[0] < 'a') {
        return field_error(err, "metadata.name", "",
                           "the host name \"%s\" must be a DNS label that starts with a letter", host);
    }
    return check_mpi_role(job, "spec.mpiReplicaSpecs.Launcher", err) &&
           check_mpi_role(job, "spec.mpiReplicaSpecs.Worker", err);
}

static void gang_wish(UNUSED const struct job_kind *kind, const json_t *job,
                      UNUSED const struct kind_lookup *lookup, struct gang_wish *wish)
{
    const json_t *policy = jx_get(job, "spec.runPolicy.schedulingPolicy");
    const json_t *resources = jx_get(policy, "minResources");
    wish->priority_class = jx_str(policy, "priorityClass");
    /* A priority class alone is how these kinds state their priority, with or without a gang. */
    wish->wanted |= json_object_size(policy) > (wish->priority_class ? 1U : 0U);
    wish->min_members = jx_int(policy, "minAvailable", 0);
    wish->min_resources = json_object_size(resources) ? resources : NULL;
    wish->queue = jx_str(policy, "queue");
    wish->timeout_seconds = jx_int(policy, "scheduleTimeoutSeconds", 0);
}

static void gang_inputs(json_t *copy, const struct gang_wish *wish, const struct gang_choice *choice)
{
    if (choice->scheduler->style == GANG_VOLCANO && wish->queue) {
        jx_set(copy, "spec.runPolicy.schedulingPolicy.queue", jx_text(wish->queue));
    }
    /* The operator's own group would count a launcher that is not created until the workers run. */
    int64_t workers = jx_int(copy, "spec.mpiReplicaSpecs.Worker.replicas", 0);
    const char *path = "spec.runPolicy.schedulingPolicy.minAvailable";
    if (workers && jx_is(copy, "spec.launcherCreationPolicy", "WaitForWorkersReady") &&
        jx_int(copy, path, INT64_MAX) > workers) {
        jx_set(copy, path, json_integer(workers));
    }
}

static void read_state(const struct job_kind *kind, const json_t *job, const json_t *status,
                       struct job_state *state)
{
    const struct framework *framework = kind->hooks->data;
    /* Running means only that the first pod does. */
    state->pods_ready = condition_true(status, "Running");
    JX_EACH_KEY (jx_get(status, "replicaStatuses"), role, counts) {
        const json_t *spec = json_object_get(jx_get(job, framework->specs_path), role);
        int64_t due = jx_int(spec, "replicas", spec != NULL);
        if (strcasecmp(role, "Worker") == 0) {
            due = MIN(due, jx_int(job, "spec.elasticPolicy.minReplicas", due));
        }
        int64_t ended = saturating_add(jx_int(counts, "succeeded", 0), jx_int(counts, "failed", 0));
        state->has_pods |= jx_int(counts, "active", 0) > 0;
        state->pods_ready &= saturating_add(jx_int(counts, "active", 0), ended) >= due;
    }
    state_from_conditions(state, status, "Succeeded", "Failed");
}

static void stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                 int64_t wall_ms)
{
    JX_EACH_KEY (jx_get(status, "replicaStatuses"), role, counts) {
        json_object_del(counts, "active");
    }
    json_object_del(status, "startTime");
    status_withdraw(status, "Running", wall_ms);
    status_set_suspended(status, wall_ms);
}

/* The operator calls a job done when its master is, and by default leaves the rest running. Parameter servers
 * and MPI's workers only serve the others, and never end. */
static bool pods_run_on(const struct job_kind *kind, const json_t *job, const char *pod_set)
{
    const char *policy = jx_str(job, "spec.runPolicy.cleanPodPolicy");
    return kind != &mpi_job_kind && !text_is(pod_set, "ps") &&
           (policy ? text_is(policy, "None") : condition_true(jx_get(job, "status"), "Succeeded"));
}

/* As the operator, which counts the pods that a job leaves running as having succeeded with it. */
static void settle(json_t *status)
{
    JX_EACH_KEY (jx_get(status, "replicaStatuses"), role, counts) {
        int64_t active = jx_int(counts, "active", 0);
        if (active > 0 && condition_true(status, "Succeeded")) {
            jx_set(counts, "succeeded", json_integer(saturating_add(jx_int(counts, "succeeded", 0), active)));
        }
        if (active > 0) {
            json_object_del(counts, "active");
        }
    }
}

#define ELASTIC_WORKERS "spec.pytorchReplicaSpecs.Worker.replicas"

/* With metrics, the count in the copy is an autoscaler's. */
static bool elastic(const json_t *job)
{
    return jx_get(job, "spec.elasticPolicy") && jx_get(job, "spec.pytorchReplicaSpecs.Worker") &&
           !jx_get(job, "spec.elasticPolicy.metrics.0");
}

static void editable(const json_t *copy, json_t *patch)
{
    if (!elastic(copy)) {
        jx_set(patch, "spec.pytorchReplicaSpecs", NULL);
    }
}

static const char *const edit_paths[] = {"spec.runPolicy.activeDeadlineSeconds",
                                         "spec.runPolicy.backoffLimit", ELASTIC_WORKERS, NULL};

#define SHARED_HOOKS                                                                                         \
    .ttl_path = "spec.runPolicy.ttlSecondsAfterFinished",                                                    \
    .priority_path = "spec.runPolicy.schedulingPolicy.priorityClass", .edit_paths = edit_paths,              \
    .elastic = elastic, .editable = editable, .gang_wish = gang_wish, .state = read_state, .stop = stop,     \
    .gang_inputs = gang_inputs, .pods_run_on = pods_run_on, .settle = settle

#define TRAINING_KIND(variable, name, resource, ignores, specs, ...)                                         \
    static const struct framework variable##_framework = {"spec." specs, {__VA_ARGS__}};                     \
    static const struct kind_hooks variable##_hooks = {.data = &variable##_framework,                        \
                                                       .own_controller = "kubeflow.org/training-operator",   \
                                                       .roles = list_roles,                                  \
                                                       .ignores_managed_by = (ignores),                      \
                                                       SHARED_HOOKS};                                        \
    const struct job_kind variable = {                                                                       \
        "kubeflow.org/v1", name, resource, "spec.runPolicy.managedBy", "spec.runPolicy.suspend",             \
        &variable##_hooks}

TRAINING_KIND(tf_job_kind, "TFJob", "tfjobs", false, "tfReplicaSpecs", "Chief", "Master", "PS", "Worker",
              "Evaluator");
TRAINING_KIND(pytorch_job_kind, "PyTorchJob", "pytorchjobs", false, "pytorchReplicaSpecs", "Master",
              "Worker");
TRAINING_KIND(xgboost_job_kind, "XGBoostJob", "xgboostjobs", false, "xgbReplicaSpecs", "Master", "Worker");
TRAINING_KIND(paddle_job_kind, "PaddleJob", "paddlejobs", false, "paddleReplicaSpecs", "Master", "Worker");
TRAINING_KIND(jax_job_kind, "JAXJob", "jaxjobs", true, "jaxReplicaSpecs", "Worker");

static const struct framework mpi = {"spec.mpiReplicaSpecs", {"Launcher", "Worker"}};
static const struct kind_hooks mpi_hooks = {
    .data = &mpi, .own_controller = "kubeflow.org/mpi-operator", .roles = list_mpi_roles, SHARED_HOOKS};
const struct job_kind mpi_job_kind = {
    "kubeflow.org/v2beta1",   "MPIJob",  "mpijobs", "spec.runPolicy.managedBy",
    "spec.runPolicy.suspend", &mpi_hooks};
