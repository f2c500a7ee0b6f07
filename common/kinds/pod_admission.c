#include "common/kinds/pod_admission.h"

#include <string.h>

#include "common/base/quantity.h"

#define DEFAULT_TOLERATIONS "scheduler.alpha.kubernetes.io/defaultTolerations"

/* PodNodeSelector's, and OpenShift's for a project. */
static const char *const selector_annotations[] = {"scheduler.alpha.kubernetes.io/node-selector",
                                                   "openshift.io/node-selector"};

static void share_fields(json_t *to, const json_t *from, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const json_t *value = jx_get(from, paths[i]);
        if (value && !json_is_null(value)) {
            jx_set(to, paths[i], jx_ref(value));
        }
    }
}

json_t *pod_admission_fields(const json_t *pod_spec)
{
    static const char *const of_pod[] = {
        "nodeName",          "nodeSelector", REQUIRED_NODE_TERMS, "tolerations", "runtimeClassName",
        "priorityClassName", "priority",     "preemptionPolicy",  "overhead",    "resources"};
    static const char *const of_container[] = {"resources", "restartPolicy"};
    static const char *const lists[] = {"initContainers", "containers"};
    json_t *fields = json_object();
    share_fields(fields, pod_spec, of_pod, COUNT_OF(of_pod));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod_spec, lists[i]), container) {
            json_t *small = json_object();
            share_fields(small, container, of_container, COUNT_OF(of_container));
            json_array_append_new(jx_array(fields, lists[i]), small);
        }
    }
    return fields;
}

json_t *pod_admission_annotations(const json_t *annotations)
{
    json_t *kept = json_object();
    JX_EACH_KEY (annotations, key, value) {
        bool read = text_is(key, DEFAULT_TOLERATIONS);
        for (size_t i = 0; i < COUNT_OF(selector_annotations); i++) {
            read |= text_is(key, selector_annotations[i]);
        }
        if (read && json_string_length(value)) {
            json_object_set(kept, key, value);
        }
    }
    return kept;
}

static bool add_selector(json_t *pod, const json_t *selector, const char *whose, struct error *err)
{
    JX_EACH_KEY (selector, key, value) {
        const json_t *own = json_object_get(jx_get(pod, "nodeSelector"), key);
        if (own && !json_equal(own, value)) {
            return error_set(err, ERROR_INVALID, "nodeSelector has %s=%s, but %s demands %s", key,
                             text_or(json_string_value(own), ""), whose,
                             text_or(json_string_value(value), "an empty value"));
        }
        json_object_set(jx_object(pod, "nodeSelector"), key, value);
    }
    return true;
}

static void add_tolerations(json_t *pod, const json_t *tolerations)
{
    JX_EACH (tolerations, toleration) {
        json_array_append(jx_array(pod, "tolerations"), toleration);
    }
}

/* From "a=b, c=d". */
static json_t *selector_from(const char *text)
{
    json_t *selector = json_object();
    json_auto_t *pairs = jx_split(text);
    JX_EACH (pairs, item) {
        const char *pair = json_string_value(item);
        const char *sign = strchr(pair, '=');
        if (sign) {
            AUTO_FREE char *key = xstrndup(pair, strcspn(pair, "= "));
            json_object_set_new(selector, key, jx_text(sign + 1 + strspn(sign + 1, " ")));
        }
    }
    return selector;
}

static bool apply_namespace(json_t *pod, const json_t *annotations, struct error *err)
{
    const char *text = json_string_value(json_object_get(annotations, DEFAULT_TOLERATIONS));
    json_auto_t *tolerations = text ? jx_parse(text, strlen(text), NULL) : NULL;
    add_tolerations(pod, tolerations);
    for (size_t i = 0; annotations && i < COUNT_OF(selector_annotations); i++) {
        json_auto_t *selector =
            selector_from(json_string_value(json_object_get(annotations, selector_annotations[i])));
        if (!add_selector(pod, selector, "the namespace", err)) {
            return false;
        }
    }
    return true;
}

static bool apply_priority_class(json_t *pod, const json_t *pod_spec, const json_t *class, struct error *err)
{
    const char *name = text_or(jx_str(pod_spec, "priorityClassName"), NULL);
    const char *policy = text_or(jx_str(class, "preemptionPolicy"), "PreemptLowerPriority");
    int64_t priority = jx_int(class, "value", 0);
    jx_set(pod, "priority", json_integer(priority));
    jx_set(pod, "preemptionPolicy", jx_text(policy));
    if (name && !class) {
        return error_set(err, ERROR_NOT_FOUND, "no PriorityClass with name %s was found", name);
    }
    if (jx_int(pod_spec, "priority", priority) != priority ||
        !text_is(text_or(jx_str(pod_spec, "preemptionPolicy"), policy), policy)) {
        return error_set(err, ERROR_INVALID,
                         "priority and preemptionPolicy must be those of the PriorityClass; leave them out");
    }
    return true;
}

static bool apply_runtime_class(json_t *pod, const json_t *pod_spec, const json_t *class, struct error *err)
{
    const char *name = text_or(jx_str(pod_spec, "runtimeClassName"), NULL);
    if (name && !class) {
        return error_set(err, ERROR_NOT_FOUND, "RuntimeClass \"%s\" not found", name);
    }
    if (json_object_size(jx_get(pod_spec, "overhead"))) {
        json_auto_t *own = amounts_parse(jx_get(pod_spec, "overhead"), NULL);
        json_auto_t *fixed = amounts_parse(jx_get(class, "overhead.podFixed"), NULL);
        if (!json_equal(own, fixed)) {
            return error_set(err, ERROR_INVALID, "overhead must be that of the RuntimeClass; leave it out");
        }
    }
    add_tolerations(pod, jx_get(class, "scheduling.tolerations"));
    return add_selector(pod, jx_get(class, "scheduling.nodeSelector"), "the RuntimeClass", err);
}

json_t *pod_constraints(const json_t *pod_spec, const struct pod_rules *rules, struct error *refusal)
{
    static const char *const shared[] = {"nodeName", REQUIRED_NODE_TERMS};
    json_t *pod = json_object();
    share_fields(pod, pod_spec, shared, COUNT_OF(shared));
    add_selector(pod, jx_get(pod_spec, "nodeSelector"), "", NULL);
    add_tolerations(pod, jx_get(pod_spec, "tolerations"));
    /* Each applies whatever the others find, since a Pod that already runs must still be counted. */
    apply_priority_class(pod, pod_spec, rules->priority_class, refusal);
    apply_runtime_class(pod, pod_spec, rules->runtime_class, refusal);
    apply_namespace(pod, rules->annotations, refusal);
    return pod;
}

bool priority_class_is_better_default(const json_t *class, const json_t *best)
{
    return jx_true(class, "globalDefault") && jx_int(class, "value", 0) < jx_int(best, "value", INT64_MAX);
}
