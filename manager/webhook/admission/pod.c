/* Decides whether a Pod is Davit's, and gates it if so. */
#include "manager/webhook/admission/pod.h"

#include "common/base/object.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "manager/catalog/ownership.h"
#include "manager/webhook/admission/job.h"

const char *const guarded_pod_labels[] = {
    KEY_MANAGED,    KEY_POD_GROUP,   LABEL_QUEUE,      KEY_PREBUILT_WORKLOAD,
    LABEL_LWS_NAME, LABEL_LWS_GROUP, LABEL_LWS_WORKER, NULL};
const char *const guarded_pod_annotations[] = {
    KEY_POD_GROUP,           ANNOTATION_GROUP_SIZE,        ANNOTATION_ROLE,       ANNOTATION_SERVING,
    ANNOTATION_RETRIABLE,    ANNOTATION_POD_PARENT,        KEY_PREBUILT_WORKLOAD, ANNOTATION_STARTED,
    ANNOTATION_DEPENDENCIES, ANNOTATION_COPY_DEPENDENCIES, ANNOTATION_SUBMITTER,  NULL};

bool admission_claims_pods(struct admission *admission)
{
    json_t *object = admission->object;
    if (object_label(object, LABEL_QUEUE) || !admission->settings->manage_unlabelled_pods) {
        return object_label(object, LABEL_QUEUE) != NULL;
    }
    if (admission_has_default_queue(admission)) {
        object_set_label(object, LABEL_QUEUE, "default");
    }
    return object_label(object, LABEL_QUEUE) || admission->settings->manage_jobs_without_queue;
}

/* Whether it is queued with its controller or not at all, whatever labels that hands down. */
static bool is_anothers(const json_t *pod)
{
    const json_t *controller = object_controller(pod);
    return job_is_child(pod) || jx_is(controller, "apiVersion", "apps/v1") ||
           (controller && (object_label(pod, LABEL_KUEUE_POD_SET) || object_label(pod, LABEL_ATTEMPT)));
}

static bool is_taken(struct admission *admission)
{
    const json_t *pod = admission->object;
    const struct serving_kind *parent = serving_parent_of(pod);
    if (!catalog_manages_namespace(admission->catalog, object_namespace(pod)) ||
        !settings_manages_pods_of(admission->settings, parent)) {
        return false;
    }
    if (job_is_copy(pod) && !object_controller(pod)) {
        /* Its original holds the quota, unless it is another manager's and is to wait here too. */
        admission_demand(admission, "create", "davit.dev", "copies", NULL);
        return object_label(pod, LABEL_QUEUE) &&
               !text_is(object_label(pod, LABEL_ORIGIN), admission->settings->origin);
    }
    return parent ? !job_is_child(pod) : !is_anothers(pod) && admission_claims_pods(admission);
}

static bool check_group(const json_t *pod, bool dispatched, struct error *err)
{
    const char *name = pod_group_name(pod);
    const char *size = object_annotation(pod, ANNOTATION_GROUP_SIZE);
    const char *role = object_annotation(pod, ANNOTATION_ROLE);
    int64_t count = 0;
    if (!name != !size) {
        return error_set(err, ERROR_INVALID,
                         "metadata: a Pod of a group needs both the label " KEY_POD_GROUP
                         " and the annotation " ANNOTATION_GROUP_SIZE);
    }
    if (name && !text_is_dns_subdomain(name)) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" KEY_POD_GROUP
                         "]: must be fit to name a Workload, in lower case, not \"%.80s\"",
                         name);
    }
    int most = dispatched ? POD_GROUP_MAX : ROLE_COUNT_MAX;
    if (size && (!text_to_int(size, &count) || count < 1 || count > most)) {
        return error_set(err, ERROR_INVALID,
                         "metadata.annotations[" ANNOTATION_GROUP_SIZE
                         "]: must be a whole number from 1 to %d, not \"%.80s\"",
                         most, size);
    }
    if (name && job_prebuilt(pod) && !text_is(name, job_prebuilt(pod))) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" KEY_PREBUILT_WORKLOAD "]: must be the name of the Pod's group");
    }
    return !role || text_is_dns_label(role) ||
           error_set(err, ERROR_INVALID,
                     "metadata.annotations[" ANNOTATION_ROLE
                     "]: must be fit to name a pod set, not \"%.80s\"",
                     role);
}

static bool check_own_marks(const json_t *pod, struct error *err)
{
    const char *managed = object_label(pod, KEY_MANAGED);
    const char *mark = job_is_copy(pod) ? NULL : copy_find_mark(pod);
    if (managed && !text_is(managed, "true")) {
        return error_set(err, ERROR_INVALID, "metadata.labels[" KEY_MANAGED "]: can only be \"true\"");
    }
    if (text_or(jx_str(pod, "spec.nodeName"), NULL)) {
        return error_set(
            err, ERROR_INVALID,
            "spec.nodeName: a Pod that names its node cannot wait in a queue; use a nodeSelector");
    }
    return !mark ||
           error_set(err, ERROR_INVALID,
                     "metadata.labels[%s]: Davit sets this label on what it creates on workers; remove it",
                     mark);
}

/* What a serving kind's Pods ask for was judged with that, against its submitter. */
static bool admit_spec(struct admission *admission, const struct route *route, struct error *err)
{
    json_t *pod = admission->object;
    if (serving_parent_of(pod)) {
        if (!jx_is(object_controller(pod), "kind", "ReplicaSet")) {
            object_set_annotation(pod, ANNOTATION_DEPENDENCIES, NULL);
        } else if (object_annotation(pod, ANNOTATION_DEPENDENCIES)) {
            admission_demand(admission, "update", "apps", "replicasets/status", NULL);
        }
        return true;
    }
    json_auto_t *submitted = pod_as_submitted(pod);
    AUTO_ROLES roles = {0};
    AUTO_NEEDS needs = {0};
    if (!job_roles(&pod_kind, submitted, NULL, &roles, err) ||
        !job_needs(&pod_kind, submitted, NULL, &needs, err)) {
        return false;
    }
    if (object_label(pod, LABEL_QUEUE) && !route->local_queue) {
        admission_warn(admission, "LocalQueue \"%s\" does not exist, so the Pod waits",
                       object_label(pod, LABEL_QUEUE));
    }
    json_auto_t *dependencies = job_dependencies(&pod_kind, submitted, NULL, NULL);
    admit_needs(admission, route, &needs);
    return admit_topology(admission, &roles, &(struct roles){0}, route, err) &&
           admit_dependencies(admission, NULL, dependencies, route->dispatch_check != NULL, err);
}

static void gate(json_t *pod)
{
    const char *index_label = object_annotation(pod, ANNOTATION_INDEX_LABEL);
    AUTO_FREE char *role = pod_role_hash(pod);
    object_set_label(pod, KEY_MANAGED, "true");
    object_set_annotation(pod, ANNOTATION_ROLE, text_or(object_annotation(pod, ANNOTATION_ROLE), role));
    if (index_label) {
        object_set_label(pod, LABEL_POD_INDEX, object_label(pod, index_label));
    }
    if (!serving_parent_of(pod) && !jx_has(jx_get(pod, "metadata.finalizers"), KEY_MANAGED)) {
        json_array_append_new(jx_array(pod, "metadata.finalizers"), json_string(KEY_MANAGED));
    }
    /* No gate can be added later, and its flavor may turn out to have a topology. */
    static const char *const gates[] = {GATE_ADMISSION, GATE_TOPOLOGY};
    for (size_t i = 0; i < COUNT_OF(gates); i++) {
        if (!pod_has_gate(pod, gates[i])) {
            json_array_append_new(jx_array(pod, "spec.schedulingGates"), json_pack("{ss}", "name", gates[i]));
        }
    }
}

bool admit_new_pod(struct admission *admission, struct error *err)
{
    json_t *pod = admission->object;
    /* It came along when a Pod's manifest was exported. */
    object_set_annotation(pod, ANNOTATION_STARTED, NULL);
    if (!is_taken(admission)) {
        object_set_label(pod, KEY_MANAGED, NULL);
        return true;
    }
    struct route route =
        catalog_route(admission->catalog, object_namespace(pod), object_label(pod, LABEL_QUEUE));
    admission_record_submitter(admission, NULL);
    if (!job_check_size(&pod_kind, pod, NULL, NULL, err) || !check_own_marks(pod, err) ||
        !check_group(pod, route.dispatch_check != NULL, err) ||
        !admit_job_marks(admission, NULL, &route, err) || !admit_spec(admission, &route, err)) {
        return false;
    }
    gate(pod);
    return true;
}

static bool may_change(const char *key, const json_t *old, const json_t *pod)
{
    if (text_is(key, LABEL_QUEUE)) {
        return !object_annotation(old, ANNOTATION_STARTED) && pod_has_gate(old, GATE_ADMISSION) &&
               text_is_dns_subdomain(object_label(pod, key));
    }
    return text_is(key, ANNOTATION_RETRIABLE) && !text_is(object_annotation(old, key), "false");
}

static bool check_unchanged(const struct admission *admission, const char *path, const char *const *keys,
                            struct error *err)
{
    for (; *keys; keys++) {
        const json_t *before = json_object_get(jx_get(admission->old, path), *keys);
        const json_t *after = json_object_get(jx_get(admission->object, path), *keys);
        if (before != after && !json_equal(before, after) &&
            !may_change(*keys, admission->old, admission->object)) {
            return error_set(err, ERROR_INVALID,
                             "%s[%s]: cannot change so on a Pod that is in a queue; create the Pod anew",
                             path, *keys);
        }
    }
    return true;
}

bool admit_pod_update(struct admission *admission, struct error *err)
{
    const json_t *pod = admission->object;
    const json_t *old = admission->old;
    if (!catalog_manages_namespace(admission->catalog, object_namespace(pod)) &&
        !object_label(old, KEY_MANAGED)) {
        return true;
    }
    if (admission->is_resize) {
        return pod_shape_of(old).whole == pod_shape_of(pod).whole ||
               error_set(err, ERROR_INVALID,
                         "spec: a Pod that is in a queue is charged for what it was created with, and cannot "
                         "be resized");
    }
    static const char *const gates[] = {GATE_ADMISSION, GATE_TOPOLOGY};
    for (size_t i = 0; i < COUNT_OF(gates); i++) {
        if (pod_has_gate(old, gates[i]) && !pod_has_gate(pod, gates[i])) {
            return error_set(
                err, ERROR_FORBIDDEN,
                "spec.schedulingGates: only Davit removes %s, or the Pod would run outside its quota",
                gates[i]);
        }
    }
    return check_unchanged(admission, "metadata.labels", guarded_pod_labels, err) &&
           check_unchanged(admission, "metadata.annotations", guarded_pod_annotations, err);
}
