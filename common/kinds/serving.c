#include "common/kinds/serving.h"

#include "common/base/object.h"
#include "common/kinds/dependencies.h"
#include "common/kinds/pod.h"

#define GROUP "spec.leaderWorkerTemplate"

const struct serving_kind deployment_kind = {
    "apps/v1", "Deployment", "deployments", "deployment", {"spec.template"}};
const struct serving_kind stateful_set_kind = {
    "apps/v1", "StatefulSet", "statefulsets", "statefulset", {"spec.template"}};
const struct serving_kind leader_worker_set_kind = {"leaderworkerset.x-k8s.io/v1",
                                                    "LeaderWorkerSet",
                                                    "leaderworkersets",
                                                    "leaderworkerset.x-k8s.io/leaderworkerset",
                                                    {GROUP ".workerTemplate", GROUP ".leaderTemplate"}};
const struct serving_kind *const serving_kinds[] = {&deployment_kind, &stateful_set_kind,
                                                    &leader_worker_set_kind, NULL};

const struct serving_kind *serving_kind_of(const json_t *object)
{
    const struct serving_kind *const *kind = serving_kinds;
    while (*kind &&
           !(jx_is(object, "apiVersion", (*kind)->api_version) && jx_is(object, "kind", (*kind)->name))) {
        kind++;
    }
    return *kind;
}

const struct serving_kind *serving_parent_of(const json_t *pod)
{
    const struct serving_kind *const *kind = serving_kinds;
    while (*kind && !text_is(object_annotation(pod, ANNOTATION_POD_PARENT), (*kind)->framework)) {
        kind++;
    }
    return *kind;
}

static bool group_roles(const json_t *object, int64_t groups, struct roles *roles, struct error *err)
{
    int64_t size = 0;
    const json_t *leader = jx_get(object, GROUP ".leaderTemplate");
    if (!count_read(object, GROUP, "size", 1, &size, err) ||
        (!size && !field_error(err, GROUP, "size", "must be at least 1")) ||
        (leader && !roles_add(roles, "leader", GROUP ".leaderTemplate", leader, groups, err))) {
        return false;
    }
    struct role *workers =
        roles_add(roles, leader ? "worker" : "main", GROUP ".workerTemplate",
                  jx_get(object, GROUP ".workerTemplate"), groups * (size - (leader != NULL)), err);
    if (workers) {
        workers->ranks = (struct pod_ranks){LABEL_LWS_WORKER, leader != NULL,
                                            groups > 1 ? LABEL_LWS_GROUP : NULL, groups > 1 ? groups : 0};
        workers->late = leader && jx_is(object, "spec.startupPolicy", "LeaderReady");
    }
    return workers != NULL;
}

static bool roles_of(const json_t *object, bool all, struct roles *roles, struct error *err)
{
    const struct serving_kind *kind = serving_kind_of(object);
    int64_t replicas = 1;
    if ((all || kind == &stateful_set_kind) && !count_read(object, "spec", "replicas", 1, &replicas, err)) {
        return false;
    }
    if (kind == &leader_worker_set_kind) {
        return group_roles(object, replicas, roles, err);
    }
    struct role *role =
        roles_add(roles, "main", "spec.template", jx_get(object, "spec.template"), replicas, err);
    if (role && kind == &stateful_set_kind) {
        role->ranks =
            (struct pod_ranks){"apps.kubernetes.io/pod-index", jx_int(object, "spec.ordinals.start", 0)};
        /* Each is made only once the one before is ready, so no gang could wait for them all. */
        role->gang_count = jx_is(object, "spec.podManagementPolicy", "Parallel") ? replicas : replicas > 0;
    }
    return role != NULL;
}

bool serving_roles(const json_t *object, struct roles *roles, struct error *err)
{
    return roles_of(object, true, roles, err);
}

bool serving_admitted_roles(const json_t *object, struct roles *roles, struct error *err)
{
    return roles_of(object, false, roles, err);
}

json_t *serving_dependencies(const json_t *object)
{
    const struct serving_kind *kind = serving_kind_of(object);
    if (!kind) {
        return json_array();
    }
    json_auto_t *templates = json_array();
    for (const char *const *path = kind->template_paths; *path; path++) {
        json_array_append(templates, jx_get(object, *path));
    }
    json_t *dependencies = dependencies_of_templates(templates);
    /* The StatefulSet controller gives it to each Pod. */
    const char *service =
        kind == &stateful_set_kind ? text_or(jx_str(object, "spec.serviceName"), NULL) : NULL;
    if (service) {
        json_array_append_new(dependencies, dependency_new(DEPENDS_ON_SERVICE, service, true));
    }
    return dependencies;
}
