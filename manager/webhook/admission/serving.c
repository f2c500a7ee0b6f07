/* Decides whether a Deployment, StatefulSet or LeaderWorkerSet is Davit's, and marks its templates if so.
 * Changing a template restarts its Pods, so that is done only together with its owner's own change. */
#include "common/kinds/serving.h"

#include <inttypes.h>

#include "common/base/object.h"
#include "common/kinds/pod.h"
#include "manager/webhook/admission/job.h"
#include "manager/webhook/admission/pod.h"

/* Each replica of a Deployment is a job of its own, and has these from its template. */
static const char *const handed_labels[] = {LABEL_QUEUE, LABEL_PRIORITY_CLASS, LABEL_MAX_EXEC_TIME};
static const char *const handed_annotations[] = {(ANNOTATION_GATED_BY),     ANNOTATION_CLUSTERS,
                                                 ANNOTATION_ON_WORKER_LOST, ANNOTATION_VOLUMES,
                                                 ANNOTATION_GANG_SCHEDULER, ANNOTATION_COPY_DEPENDENCIES};

static json_t *template_of(const struct serving_kind *kind, const json_t *object)
{
    return jx_get(object, kind->template_paths[0]);
}

static bool is_taken(struct admission *admission, const struct serving_kind *kind)
{
    json_t *object = admission->object;
    const json_t *template = template_of(kind, object);
    if (!settings_manages_pods_of(admission->settings, kind) ||
        !catalog_manages_namespace(admission->catalog, object_namespace(object)) || job_is_child(object) ||
        object_label(template, LABEL_ATTEMPT)) {
        return false;
    }
    if (admission->old) {
        /* One that had the label before Davit queued its kind stays as it is. */
        return object_label(object, LABEL_QUEUE) &&
               !text_is(object_label(object, LABEL_QUEUE), object_label(admission->old, LABEL_QUEUE));
    }
    if (!object_label(object, LABEL_QUEUE)) {
        object_set_label(object, LABEL_QUEUE, object_label(template, LABEL_QUEUE));
    }
    return admission_claims_pods(admission);
}

/* A manifest that is sent again lacks what was added to it, and its Pods must not restart for that. */
static void keep_marks(json_t *template, const json_t *old)
{
    static const char *const maps[] = {"metadata.labels", "metadata.annotations"};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        JX_EACH_KEY (jx_get(old, maps[i]), key, value) {
            bool is_added = text_is(key, KEY_MANAGED) || text_is(key, ANNOTATION_SERVING) ||
                            text_is(key, ANNOTATION_INDEX_LABEL) || text_is(key, ANNOTATION_POD_PARENT) ||
                            text_is(key, LABEL_QUEUE);
            if (is_added && !json_object_get(jx_get(template, maps[i]), key)) {
                json_object_set(jx_object(template, maps[i]), key, value);
            }
        }
    }
    object_set_annotation(template, ANNOTATION_DEPENDENCIES, object_annotation(old, ANNOTATION_DEPENDENCIES));
    admission_keep_submitter(template, old);
}

static void hand_down(json_t *object, const json_t *old, const char *map, const char *key)
{
    json_t *template = template_of(&deployment_kind, object);
    json_t *value = json_object_get(jx_get(object, map), key);
    const json_t *before = json_object_get(jx_get(old, map), key);
    bool was_left_out =
        json_equal(value, before) && !json_object_get(jx_get(template_of(&deployment_kind, old), map), key);
    if (value && !was_left_out) {
        json_object_set(jx_object(template, map), key, value);
    } else if (!value && before) {
        json_object_del(jx_get(template, map), key);
    }
}

static void mark(json_t *object, const json_t *old, const struct serving_kind *kind)
{
    for (const char *const *path = kind->template_paths; *path; path++) {
        json_t *template = jx_get(object, *path);
        if (json_is_object(template)) {
            keep_marks(template, jx_get(old, *path));
            object_set_annotation(template, ANNOTATION_POD_PARENT, kind->framework);
        }
    }
    if (kind != &deployment_kind) {
        return;
    }
    /* Its template changes anyway as it enters its queue. The other kinds' Workloads go by the object itself.
     */
    if (!old) {
        admission_keep_submitter(template_of(kind, object), object);
    }
    for (size_t i = 0; i < COUNT_OF(handed_labels); i++) {
        hand_down(object, old, "metadata.labels", handed_labels[i]);
    }
    for (size_t i = 0; i < COUNT_OF(handed_annotations); i++) {
        hand_down(object, old, "metadata.annotations", handed_annotations[i]);
    }
}

static bool check_queue_change(json_t *object, const json_t *old, const struct serving_kind *kind,
                               struct error *err)
{
    const char *before = object_label(old, LABEL_QUEUE);
    /* A replaced manifest lacks a label that Davit gave it. */
    if (!object_label(object, LABEL_QUEUE) &&
        (text_is(before, "default") ||
         text_is(before, object_label(template_of(kind, object), LABEL_QUEUE)))) {
        object_set_label(object, LABEL_QUEUE, before);
    }
    const char *queue = object_label(object, LABEL_QUEUE);
    if (before && !queue) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" LABEL_QUEUE "]: cannot be removed; create the %s anew",
                         kind->name);
    }
    return kind == &deployment_kind || text_is(before, queue) || !jx_int(old, "status.readyReplicas", 0) ||
           error_set(err, ERROR_INVALID,
                     "metadata.labels[" LABEL_QUEUE
                     "]: cannot change while its Pods run; scale it to 0 first");
}

/* Its Pods share one admission, which could not hold both the old and the new ones during the update. */
static bool check_same_pods(const json_t *object, const json_t *old, struct error *err)
{
    return jx_int(old, "spec.replicas", 1) <= 1 || jx_int(object, "spec.replicas", 1) == 0 ||
           pod_shape_of(jx_get(old, "spec.template")).whole ==
               pod_shape_of(jx_get(object, "spec.template")).whole ||
           error_set(err, ERROR_INVALID,
                     "spec.template: the resources and placement of its Pods cannot change while it has "
                     "several; scale it to 0 first");
}

static bool check_for_workers(struct admission *admission, const struct roles *roles, struct error *err)
{
    const json_t *object = admission->object;
    int64_t pods = 0;
    ROLES_EACH (roles, role) {
        pods += role->count;
    }
    if (pods > POD_GROUP_MAX) {
        return error_set(err, ERROR_INVALID,
                         "spec: %" PRId64 " Pods would go to a worker together; the most is %d", pods,
                         POD_GROUP_MAX);
    }
    if (object_annotation(object, LWS_PREFIX "exclusive-topology")) {
        return error_set(err, ERROR_INVALID,
                         "metadata.annotations[" LWS_PREFIX
                         "exclusive-topology]: its controller would wait for the leader to get a node of the "
                         "manager cluster; put " KUEUE_GROUP
                         "/podset-required-topology in the templates instead");
    }
    const json_t *policy = jx_get(object, "spec.persistentVolumeClaimRetentionPolicy");
    if (jx_is(policy, "whenDeleted", "Delete") || jx_is(policy, "whenScaled", "Delete")) {
        admission_warn(
            admission,
            "persistentVolumeClaimRetentionPolicy has no effect on the worker, where the claims stay");
    }
    return true;
}

static bool admit_templates(struct admission *admission, const struct serving_kind *kind, const json_t *old,
                            const struct route *route, struct error *err)
{
    json_t *object = admission->object;
    AUTO_ROLES roles = {0};
    AUTO_ROLES old_roles = {0};
    if (!serving_admitted_roles(object, &roles, err) ||
        (route->dispatch_check && !check_for_workers(admission, &roles, err))) {
        return false;
    }
    if (old && !serving_admitted_roles(old, &old_roles, NULL)) {
        roles_clear(&old_roles);
    }
    json_auto_t *templates = json_array();
    ROLES_EACH (&roles, role) {
        if (text_or(jx_str(role->template, "spec.nodeName"), NULL)) {
            return field_error(err, role->path, "spec.nodeName",
                               "a Pod that names its node cannot wait in a queue; use a nodeSelector");
        }
        json_array_append(templates, role->template);
    }
    admission_warn_of_templates(admission, templates);
    json_auto_t *dependencies = serving_dependencies(object);
    if (!admit_topology(admission, &roles, &old_roles, route, err) ||
        !admit_dependencies(admission, old, dependencies, route->dispatch_check != NULL, err)) {
        return false;
    }
    if (kind == &deployment_kind) {
        object_set_annotation(template_of(kind, object), ANNOTATION_DEPENDENCIES,
                              object_annotation(object, ANNOTATION_DEPENDENCIES));
    }
    return true;
}

static bool asks_the_same(const json_t *object, const json_t *old, const struct serving_kind *kind)
{
    bool same = old && text_is(object_label(object, LABEL_QUEUE), object_label(old, LABEL_QUEUE)) &&
                text_is(object_annotation(object, ANNOTATION_COPY_DEPENDENCIES),
                        object_annotation(old, ANNOTATION_COPY_DEPENDENCIES));
    return same && (kind == &deployment_kind ? jx_same_at(object, old, "spec.template")
                                             : jx_same_at(object, old, "spec"));
}

static void leave_out(struct admission *admission, const struct serving_kind *kind)
{
    admission_drop_unchecked(admission);
    for (const char *const *path = kind->template_paths; *path; path++) {
        json_t *template = jx_get(admission->object, *path);
        if (serving_parent_of(template) == kind) {
            object_set_annotation(template, ANNOTATION_POD_PARENT, NULL);
        }
        object_set_annotation(template, ANNOTATION_DEPENDENCIES, NULL);
        object_set_annotation(template, ANNOTATION_SUBMITTER, NULL);
    }
}

bool admit_serving(struct admission *admission, struct error *err)
{
    json_t *object = admission->object;
    const struct serving_kind *kind = serving_kind_of(object);
    const json_t *old = serving_parent_of(template_of(kind, admission->old)) == kind ? admission->old : NULL;
    /* A LeaderWorkerSet's controller makes these, and its groups are queued whether or not this is. */
    if (kind == &stateful_set_kind && object_label(template_of(kind, object), LABEL_LWS_NAME)) {
        admission_drop_unchecked(admission);
        return true;
    }
    if (!old && !is_taken(admission, kind)) {
        leave_out(admission, kind);
        return true;
    }
    if (old && (!check_queue_change(object, old, kind, err) ||
                (kind == &stateful_set_kind && !check_same_pods(object, old, err)))) {
        return false;
    }
    struct route route =
        catalog_route(admission->catalog, object_namespace(object), object_label(object, LABEL_QUEUE));
    admission_record_submitter(admission, old);
    object_set_annotation(object, ANNOTATION_STARTED, NULL);
    object_set_annotation(object, ANNOTATION_DEPENDENCIES, object_annotation(old, ANNOTATION_DEPENDENCIES));
    if (!admit_job_marks(admission, old, &route, err)) {
        return false;
    }
    if (!old && !route.local_queue) {
        admission_warn(admission, "LocalQueue \"%s\" does not exist, so its Pods wait",
                       text_or(object_label(object, LABEL_QUEUE), "default"));
    }
    mark(object, old, kind);
    return asks_the_same(object, old, kind) || admit_templates(admission, kind, old, &route, err);
}

void admit_replica_set(struct admission *admission)
{
    if (!jx_same_at(admission->old, admission->object, "spec.template")) {
        admission_demand(admission, "update", "apps", "deployments/status", NULL);
    }
}
