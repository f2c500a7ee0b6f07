/* RayCluster, and RayService, which keeps one. Neither ends, unless KubeRay gives up on a RayService. */
#include <string.h>

#include "common/base/object.h"
#include "common/kinds/ray.h"

#define LABEL_GANG "ray.io/gang-scheduling-enabled"
#define LABEL_SCHEDULER "ray.io/scheduler-name"

/* KubeRay derives the names of Services and child objects from the job's. */
static bool check_name(const struct job_kind *kind, const json_t *job, struct error *err)
{
    const char *name = object_name(job);
    size_t most = kind == &ray_cluster_kind ? 53 : 47;
    if (*name && (!text_is_dns_label(name) || name[0] < 'a' || strlen(name) > most)) {
        return field_error(
            err, "metadata.name", "",
            "a %s's name must be a DNS label of at most %zu characters that starts with a letter", kind->name,
            most);
    }
    return true;
}

static json_t *autoscaler_container(const json_t *cluster)
{
    const json_t *own = jx_get(cluster, "autoscalerOptions.resources");
    return json_pack(
        "{ss so sO* sO* sO*}", "name", "autoscaler", "resources",
        own ? jx_ref(own) : json_pack("{s{ss ss}}", "requests", "cpu", "500m", "memory", "512Mi"), "env",
        jx_get(cluster, "autoscalerOptions.env"), "envFrom", jx_get(cluster, "autoscalerOptions.envFrom"),
        "securityContext", jx_get(cluster, "autoscalerOptions.securityContext"));
}

static json_t *head_template(const json_t *cluster, const json_t *extra)
{
    json_t *template = jx_clone(jx_get(cluster, "headGroupSpec.template"));
    json_t *containers = jx_get(template, "spec.containers");
    if (json_array_size(containers) && jx_true(cluster, "enableInTreeAutoscaling")) {
        json_array_append_new(containers, autoscaler_container(cluster));
    }
    if (json_array_size(containers) && extra) {
        json_array_append_new(containers, jx_ref(extra));
    }
    return template;
}

/* An autoscaler may grow a group at any moment, so quota covers the most it can become. */
static bool add_group(const json_t *job, const char *base, bool autoscales, struct roles *roles,
                      struct error *err)
{
    const json_t *group = jx_get(job, base);
    int64_t replicas = 0;
    int64_t least = 0;
    int64_t hosts = 0;
    int64_t most = jx_int(group, "maxReplicas", INT32_MAX);
    if (!count_read(job, base, "replicas", 0, &replicas, err) ||
        !count_read(job, base, "minReplicas", 0, &least, err) ||
        !count_read(job, base, "numOfHosts", 1, &hosts, err)) {
        return false;
    }
    if (most < least) {
        return field_error(err, base, "maxReplicas", "must not be below minReplicas");
    }
    if (autoscales && most > ROLE_COUNT_MAX) {
        return field_error(
            err, base, "maxReplicas",
            "must be set with enableInTreeAutoscaling, because quota is reserved for that many");
    }
    replicas = replicas < least ? least : replicas;
    replicas = replicas > most ? most : replicas;
    hosts = jx_true(group, "suspend") ? 0 : hosts;
    AUTO_FREE char *path = path_join(base, "template");
    struct role *role = roles_add(roles, jx_str(group, "groupName"), path, jx_get(group, "template"),
                                  (autoscales ? most : replicas) * hosts, err);
    if (role) {
        text_replace(&role->task_group, jx_str(group, "groupName"));
        role->gang_count = (autoscales ? least : replicas) * hosts;
        role->count_path = hosts && !autoscales ? path_join(base, "replicas") : NULL;
        role->count_unit = hosts;
    }
    return role != NULL;
}

bool ray_cluster_roles(const struct job_kind *kind, const json_t *job, const json_t *head_extra,
                       struct roles *roles, struct error *err)
{
    const char *base = kind->hooks->data;
    const json_t *cluster = jx_get(job, base);
    json_auto_t *template = head_template(cluster, head_extra);
    AUTO_FREE char *path = path_join(base, "headGroupSpec.template");
    struct role *head = check_name(kind, job, err) ? roles_add(roles, "head", path, template, 1, err) : NULL;
    if (!head) {
        return false;
    }
    text_replace(&head->task_group, "headgroup");
    JX_EACH (jx_get(cluster, "workerGroupSpecs"), group) {
        AUTO_FREE char *at = xasprintf("%s.workerGroupSpecs.%zu", base, JX_INDEX(group));
        if (!add_group(job, at, jx_true(cluster, "enableInTreeAutoscaling"), roles, err)) {
            return false;
        }
    }
    return true;
}

void ray_review(const struct job_kind *kind, json_t *job, const struct job_review *review)
{
    if (jx_true(jx_get(job, kind->hooks->data), "enableInTreeAutoscaling")) {
        json_array_append_new(
            review->warnings,
            json_string("enableInTreeAutoscaling is set, so quota and room are reserved for "
                        "each worker group's maxReplicas"));
    }
}

void ray_gang_wish(UNUSED const struct job_kind *kind, const json_t *job,
                   UNUSED const struct kind_lookup *lookup, struct gang_wish *wish)
{
    const char *enabled = object_label(job, LABEL_GANG);
    wish->wanted |= enabled && !text_is(enabled, "false");
    wish->priority_class = object_label(job, "ray.io/priority-class-name");
    wish->name = object_label(job, LABEL_SCHEDULER);
    wish->name_field = "metadata.labels[" LABEL_SCHEDULER "]";
    if (text_is(wish->name, "default") || text_is(wish->name, "default-scheduler")) {
        wish->name = NULL;
    }
    /* KubeRay's scheduler is a flag of the operator, so a job shows only by its labels which one it expects.
     */
    if (wish->wanted && !wish->name && !wish->scheduler) {
        if (object_label(job, YUNIKORN_APP_ID) || object_label(job, YUNIKORN_QUEUE)) {
            wish->name = "yunikorn";
        } else if (object_label(job, VOLCANO_QUEUE)) {
            wish->name = "volcano";
        }
    }
}

/* KubeRay overwrites what the pod templates say with what the job does, and else with groups of its own
 * making, which may be empty. */
void ray_gang_inputs(json_t *copy, const struct gang_wish *wish, const struct gang_choice *choice)
{
    if (choice->by_operator) {
        object_set_label(copy, LABEL_GANG, "true");
    }
    if (choice->scheduler->style == GANG_VOLCANO && wish->queue) {
        object_set_label(copy, VOLCANO_QUEUE, wish->queue);
    }
    if (choice->scheduler->style == GANG_YUNIKORN) {
        const struct job_kind *kind = kinds_find(RAY_API, jx_str(copy, "kind"));
        const json_t *head = jx_get(jx_get(copy, kind->hooks->data), "headGroupSpec.template");
        object_set_label(copy, YUNIKORN_APP_ID, object_label(head, YUNIKORN_APP_ID));
        object_set_label(copy, YUNIKORN_QUEUE, object_label(head, YUNIKORN_QUEUE));
        object_set_annotation(copy, YUNIKORN_TASK_GROUPS, object_annotation(head, YUNIKORN_TASK_GROUPS));
    }
}

static bool list_roles(const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    return ray_cluster_roles(kind, job, NULL, roles, err);
}

/* With autoscaling the counts in the copy are the autoscaler's. */
static bool cluster_elastic(const json_t *job)
{
    return !jx_true(job, "spec.enableInTreeAutoscaling");
}

/* KubeRay would raise a group to its minimum before the further pods have quota. */
static void cluster_resized(json_t *job, const struct role *role)
{
    AUTO_FREE char *base = xstrndup(role->count_path, strlen(role->count_path) - strlen(".replicas"));
    json_t *group = jx_get(job, base);
    if (jx_int(group, "minReplicas", 0) > jx_int(group, "replicas", 0)) {
        jx_set(group, "minReplicas", json_integer(jx_int(group, "replicas", 0)));
    }
}

static void cluster_editable(const json_t *copy, json_t *patch)
{
    if (!cluster_elastic(copy)) {
        json_object_clear(patch);
    }
}

static void cluster_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                          struct job_state *state)
{
    state->pods_ready = jx_is(status, "state", "ready");
    state->has_pods = state->pods_ready || jx_get(status, "head.podName");
}

static void cluster_stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                         UNUSED int64_t wall_ms)
{
    json_object_clear(status);
    jx_set(status, "state", json_string("suspended"));
}

static void service_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                          struct job_state *state)
{
    state->pods_ready = condition_true(status, "Ready");
    state->has_pods = state->pods_ready || jx_get(status, "activeServiceStatus.rayClusterName") ||
                      jx_get(status, "pendingServiceStatus.rayClusterName");
    const json_t *ready = condition_find(status, "Ready");
    if (jx_is(ready, "reason", "ValidationFailed") || jx_is(ready, "reason", "InitializingTimeout")) {
        state_finish(state, JOB_FAILED, jx_str(ready, "lastTransitionTime"), jx_str(ready, "reason"),
                     jx_str(ready, "message"));
    }
}

static void service_stop(UNUSED const struct job_kind *kind, UNUSED const json_t *job, json_t *status,
                         int64_t wall_ms)
{
    static const char *const of_clusters[] = {"activeServiceStatus", "pendingServiceStatus",
                                              "numServeEndpoints", "serviceStatus"};
    for (size_t i = 0; i < COUNT_OF(of_clusters); i++) {
        json_object_del(status, of_clusters[i]);
    }
    status_withdraw(status, "Ready", wall_ms);
}

/* A job that comes from Kueue was suspended here. */
static void service_prepare_copy(json_t *copy)
{
    jx_set(copy, "spec.rayClusterConfig.suspend", NULL);
}

static const char *const cluster_edit_paths[] = {"spec.workerGroupSpecs", NULL};
static const char *const service_edit_paths[] = {"spec.serveConfigV2", NULL};

static const struct kind_hooks cluster_hooks = {
    .data = "spec",
    .own_controller = RAY_OPERATOR,
    .edit_paths = cluster_edit_paths,
    .roles = list_roles,
    .review = ray_review,
    .elastic = cluster_elastic,
    .resized = cluster_resized,
    .editable = cluster_editable,
    .gang_wish = ray_gang_wish,
    .gang_inputs = ray_gang_inputs,
    .state = cluster_state,
    .stop = cluster_stop,
};

static const struct kind_hooks service_hooks = {
    .data = "spec.rayClusterConfig",
    .own_controller = RAY_OPERATOR,
    .edit_paths = service_edit_paths,
    .roles = list_roles,
    .review = ray_review,
    .prepare_copy = service_prepare_copy,
    .gang_wish = ray_gang_wish,
    .gang_inputs = ray_gang_inputs,
    .state = service_state,
    .stop = service_stop,
};

const struct job_kind ray_cluster_kind = {RAY_API,          "RayCluster",   "rayclusters",
                                          "spec.managedBy", "spec.suspend", &cluster_hooks};
const struct job_kind ray_service_kind = {RAY_API,          "RayService",   "rayservices",
                                          "spec.managedBy", "spec.suspend", &service_hooks};
