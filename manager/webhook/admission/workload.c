#include "manager/webhook/admission/workload.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/requests.h"
#include "common/kinds/size_limits.h"
#include "manager/queues/refuse.h"
#include "manager/webhook/admission/same_value.h"
#include "manager/webhook/admission/shape.h"

#define WHILE_RESERVED "while the Workload holds quota; set spec.active to false first"

static const struct field_shape layer_shape[] = {
    {"topology", SHAPE_TEXT, .required = true},
    {"size", SHAPE_NUMBER, .required = true, .min = 1},
    {0},
};

static const struct field_shape topology_shape[] = {
    {"required", SHAPE_TEXT},
    {"preferred", SHAPE_TEXT},
    {"unconstrained", SHAPE_FLAG},
    {"podIndexLabel", SHAPE_TEXT},
    {"subGroupIndexLabel", SHAPE_TEXT},
    {"subGroupCount", SHAPE_NUMBER},
    {"podSetGroupName", SHAPE_TEXT},
    {"podSetSliceRequiredTopology", SHAPE_TEXT},
    {"podSetSliceSize", SHAPE_NUMBER, .min = 1},
    {"podsetSliceRequiredTopologyConstraints", SHAPE_LIST, .max = 3, .fields = layer_shape,
     .unique = "topology"},
    {0},
};

static const struct field_shape pod_set_shape[] = {
    {"name", SHAPE_TEXT, .required = true},
    {"template", SHAPE_OBJECT, .required = true},
    {"count", SHAPE_NUMBER},
    {"minCount", SHAPE_NUMBER, .min = 1},
    {"topologyRequest", SHAPE_OBJECT, .fields = topology_shape},
    {0},
};

static const struct field_shape class_shape[] = {
    {"group", SHAPE_TEXT, .required = true, .choices = KUEUE_GROUP ", scheduling.k8s.io"},
    {"kind", SHAPE_TEXT, .required = true, .choices = "WorkloadPriorityClass, PriorityClass"},
    {"name", SHAPE_TEXT, .required = true},
    {0},
};

static const struct field_shape spec_shape[] = {
    {"podSets", SHAPE_LIST, .required = true, .min = 1, .max = 18, .fields = pod_set_shape, .unique = "name"},
    {"queueName", SHAPE_TEXT},
    {"priority", SHAPE_NUMBER, .min = INT32_MIN},
    {"priorityClassRef", SHAPE_OBJECT, .fields = class_shape},
    {"active", SHAPE_FLAG},
    {"maximumExecutionTimeSeconds", SHAPE_NUMBER, .min = 1},
    {"preemptionGates", SHAPE_LIST, .max = 8},
    {0},
};

static void set_default(json_t *object, const char *field, json_t *value)
{
    const json_t *given = jx_get(object, field);
    if (json_is_object(object) && (!given || json_is_null(given))) {
        jx_set(object, field, value);
    } else {
        json_decref(value);
    }
}

void default_workload(json_t *workload, const json_t *old)
{
    set_default(jx_get(workload, "spec"), "active", json_true());
    if (old && jx_same_at(old, workload, "spec.podSets")) {
        return;
    }
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        set_default(pod_set, "name", json_string("main"));
        set_default(pod_set, "count", json_integer(1));
    }
    bool fixed = object_label(old, LABEL_FORMAT) || jx_get(old, "status.admission");
    if (fixed && is_retyped(old, workload, "spec.podSets")) {
        jx_set(workload, "spec.podSets", jx_clone(jx_get(old, "spec.podSets")));
    }
}

static bool check_pod_set(const json_t *pod_set, struct error *err)
{
    if (!text_is_dns_label(jx_str(pod_set, "name"))) {
        return REFUSE("name must be a DNS label");
    }
    if (jx_int(pod_set, "minCount", 0) > jx_int(pod_set, "count", 1)) {
        return REFUSE("minCount must not exceed count");
    }
    json_auto_t *requests = pod_requests(jx_get(pod_set, "template.spec"), err);
    return requests || error_wrap(err, "template.spec");
}

static bool check_pod_sets(const json_t *pod_sets, struct error *err)
{
    size_t partial = 0;
    JX_EACH (pod_sets, pod_set) {
        if (!check_pod_set(pod_set, err)) {
            return error_wrap(err, "spec.podSets[%zu]", JX_INDEX(pod_set));
        }
        partial += jx_int(pod_set, "minCount", 0) > 0;
    }
    return partial <= 1 || REFUSE("spec.podSets: only one may have a minCount");
}

static bool check_references(const json_t *spec, struct error *err)
{
    const char *queue = text_or(jx_str(spec, "queueName"), NULL);
    const json_t *class = jx_get(spec, "priorityClassRef");
    if (queue && !text_is_dns_subdomain(queue)) {
        return REFUSE("spec.queueName: \"%s\" is not a valid object name", queue);
    }
    if (json_is_object(class) && !jx_get(spec, "priority")) {
        return REFUSE("spec.priority: must be set along with spec.priorityClassRef");
    }
    return jx_is(class, "group", KUEUE_GROUP) == jx_is(class, "kind", "WorkloadPriorityClass") ||
           REFUSE("spec.priorityClassRef: a WorkloadPriorityClass is in " KUEUE_GROUP
                  " and a PriorityClass in scheduling.k8s.io");
}

static bool check_reserved(const json_t *old, const json_t *workload, struct error *err)
{
    static const char *const fixed[] = {"spec.podSets", "spec.queueName", "spec.priorityClassRef.group",
                                        "spec.priorityClassRef.kind"};
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        if (!jx_same_at(old, workload, fixed[i])) {
            return REFUSE("%s: cannot change " WHILE_RESERVED, fixed[i]);
        }
    }
    if (jx_is(old, "spec.priorityClassRef.kind", "PriorityClass") &&
        !jx_same_at(old, workload, "spec.priorityClassRef.name")) {
        return REFUSE("spec.priorityClassRef.name: cannot change " WHILE_RESERVED);
    }
    if (condition_true(jx_get(old, "status"), "Admitted") &&
        !jx_same_at(old, workload, "spec.maximumExecutionTimeSeconds")) {
        return REFUSE("spec.maximumExecutionTimeSeconds: cannot change " WHILE_RESERVED);
    }
    /* The garbage collector may take the owner away, but quota won for one job is not handed to another. */
    const json_t *owner = object_controller(workload);
    if (owner && object_controller(old) && !jx_same_at(owner, object_controller(old), "uid")) {
        return REFUSE("metadata.ownerReferences: the controller cannot change " WHILE_RESERVED);
    }
    return true;
}

static bool is_davits_own(const char *key)
{
    static const char *const for_users[] = {ANNOTATION_CLUSTERS, ANNOTATION_ON_WORKER_LOST,
                                            ANNOTATION_GANG_SCHEDULER, ANNOTATION_CONVERSION};
    for (size_t i = 0; i < COUNT_OF(for_users); i++) {
        if (text_is(key, for_users[i])) {
            return false;
        }
    }
    return text_starts(key, "davit.dev/");
}

/* The first of Davit's keys in `a` that `b` lacks or has otherwise. */
static const char *differing_mark(const json_t *a, const json_t *b)
{
    JX_EACH_KEY (a, key, value) {
        if (is_davits_own(key) && !json_equal(value, json_object_get(b, key))) {
            return key;
        }
    }
    return NULL;
}

static bool check_marks(const json_t *old, const json_t *workload, struct error *err)
{
    static const char *const maps[] = {"metadata.labels", "metadata.annotations"};
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        const json_t *before = jx_get(old, maps[i]);
        const json_t *after = jx_get(workload, maps[i]);
        const char *key = text_or(differing_mark(after, before), differing_mark(before, after));
        if (key) {
            return REFUSE("%s: only Davit writes %s", maps[i], key);
        }
    }
    return true;
}

bool admit_workload(struct admission *admission, struct error *err)
{
    json_t *workload = admission->object;
    const json_t *old = admission->old;
    default_workload(workload, old);
    const json_t *spec = jx_get(workload, "spec");
    if (!size_limits_check(workload, old, err) || !check_marks(old, workload, err) ||
        !shape_check(spec_shape, spec, jx_get(old, "spec"), "spec", admission->warnings, err)) {
        return false;
    }
    if (!jx_same_at(old, workload, "spec.podSets") && !check_pod_sets(jx_get(spec, "podSets"), err)) {
        return false;
    }
    if (object_label(old, LABEL_FORMAT) && !jx_same_at(old, workload, "spec.podSets")) {
        return REFUSE("spec.podSets: Davit keeps these in step with the job; edit the job instead");
    }
    if (!jx_same_at(old, workload, "spec") && !check_references(spec, err)) {
        return false;
    }
    return !jx_get(old, "status.admission") || check_reserved(old, workload, err);
}
