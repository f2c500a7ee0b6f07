#include "common/kinds/additions.h"

#include <inttypes.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/gang.h"
#include "common/kinds/pod_admission.h"
#include "common/kinds/requests.h"

/* Each avoided node is named in each term. */
enum {
    MAX_AVOIDING_REQUIREMENTS = 1024
};

static const char *const container_lists[] = {"spec.initContainers", "spec.containers"};

static bool tolerates_all_of(const json_t *tolerations, const char *key)
{
    JX_EACH (tolerations, toleration) {
        if (jx_is(toleration, "operator", "Exists") &&
            text_is(text_or(jx_str(toleration, "key"), key), key) &&
            text_is(text_or(jx_str(toleration, "effect"), "NoSchedule"), "NoSchedule")) {
            return true;
        }
    }
    return false;
}

/* As the admission plugin ExtendedResourceToleration does. Whether a worker has that cannot be seen, and the
 * job was placed on the assumption that such taints are no obstacle. */
static void tolerate_devices(json_t *template, const json_t *pod_spec)
{
    json_auto_t *requests = pod_requests(pod_spec, NULL);
    JX_EACH_KEY (requests, resource, amount) {
        if (resource_is_extended(resource) && json_integer_value(amount) > 0 &&
            !tolerates_all_of(jx_get(template, "spec.tolerations"), resource)) {
            json_array_append_new(
                jx_array(template, "spec.tolerations"),
                json_pack("{ss ss ss}", "key", resource, "operator", "Exists", "effect", "NoSchedule"));
        }
    }
}

/* It comes first, so that other variables can refer to it. */
void additions_tell_attempt(json_t *container, const struct copy_options *options)
{
    /* A worker's Kueue could not take the copy over if its containers were not the original's. */
    if (options->attempt_number && !options->keep_queue_label &&
        !jx_find(jx_get(container, "env"), "name", ENV_ATTEMPT)) {
        json_array_insert_new(jx_array(container, "env"), 0,
                              json_pack("{ss so}", "name", ENV_ATTEMPT, "value",
                                        jx_textf("%" PRId64, options->attempt_number)));
    }
}

static void avoid_nodes(json_t *template, const json_t *pod_spec, const json_t *nodes)
{
    const json_t *own = jx_get(pod_spec, REQUIRED_NODE_TERMS);
    if (!json_array_size(nodes) || text_or(jx_str(pod_spec, "nodeName"), NULL) ||
        json_array_size(own) * json_array_size(nodes) > MAX_AVOIDING_REQUIREMENTS) {
        return;
    }
    json_t *terms = own ? jx_clone(own) : json_pack("[{}]");
    JX_EACH (terms, term) {
        /* An empty term of its own matches no node, and must stay so. */
        bool matches = !own || jx_get(term, "matchExpressions.0") || jx_get(term, "matchFields.0");
        JX_EACH (matches ? nodes : NULL, node) {
            json_array_append_new(
                jx_array(term, "matchFields"),
                json_pack("{ss ss s[O]}", "key", "metadata.name", "operator", "NotIn", "values", node));
        }
    }
    jx_set(template, "spec.affinity", jx_clone(jx_get(pod_spec, "affinity")));
    jx_set(template, "spec." REQUIRED_NODE_TERMS, terms);
}

void additions_apply(json_t *template, const json_t *pod, const struct copy_options *options)
{
    tolerate_devices(template, jx_get(pod, "spec"));
    avoid_nodes(template, jx_get(pod, "spec"), options->avoided_nodes);
    if (options->attempt_number) {
        AUTO_FREE char *number = xasprintf("%" PRId64, options->attempt_number);
        object_set_annotation(template, ANNOTATION_ATTEMPT_NUMBER, number);
    }
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(template, container_lists[i]), container) {
            additions_tell_attempt(container, options);
        }
    }
}

/* Not one that the job itself takes from the annotation. */
static bool is_told(const json_t *variable)
{
    return jx_is(variable, "name", ENV_ATTEMPT) && jx_get(variable, "value");
}

void additions_forget_attempt(json_t *value)
{
    json_t *env = json_object_get(value, "env");
    json_object_del(json_object_get(value, "annotations"), ANNOTATION_ATTEMPT_NUMBER);
    if (is_told(json_array_get(env, 0))) {
        json_array_remove(env, 0);
        jx_set(value, "env", json_array_size(env) ? json_incref(env) : NULL);
    }
    JX_EACH (value, item) {
        additions_forget_attempt(item);
    }
    JX_EACH_KEY (value, key, member) {
        additions_forget_attempt(member);
    }
}

/* A copy from an earlier release has none, and one that was found again after a restore has another. */
static void keep_attempt(json_t *edited, const json_t *copy)
{
    additions_forget_attempt(edited);
    const char *number = object_annotation(copy, ANNOTATION_ATTEMPT_NUMBER);
    object_set_annotation(edited, ANNOTATION_ATTEMPT_NUMBER, number);
    if (!jx_get(copy, "metadata.annotations") && !json_object_size(jx_get(edited, "metadata.annotations"))) {
        jx_set(edited, "metadata.annotations", NULL);
    }
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(edited, container_lists[i]), container) {
            const json_t *running =
                jx_find(jx_get(copy, container_lists[i]), "name", jx_str(container, "name"));
            if (is_told(jx_get(running, "env.0"))) {
                json_array_insert_new(jx_array(container, "env"), 0, jx_clone(jx_get(running, "env.0")));
            }
        }
    }
}

void copy_keep_additions(json_t *edited, const json_t *copy)
{
    JX_EACH (edited, item) {
        copy_keep_additions(item, json_array_get(copy, JX_INDEX(item)));
    }
    JX_EACH_KEY (edited, key, value) {
        copy_keep_additions(value, json_object_get(copy, key));
    }
    if (jx_get(edited, "spec.containers") && jx_get(copy, "spec.containers")) {
        json_auto_t *tolerant = jx_clone(copy);
        tolerate_devices(tolerant, jx_get(copy, "spec"));
        if (jx_same_at(tolerant, edited, "spec.tolerations")) {
            jx_set(edited, "spec.tolerations", jx_clone(jx_get(copy, "spec.tolerations")));
        }
        keep_attempt(edited, copy);
        /* The job's own cannot change while it runs. */
        jx_set(edited, "spec.affinity.nodeAffinity", jx_clone(jx_get(copy, "spec.affinity.nodeAffinity")));
        if (!json_object_size(jx_get(edited, "spec.affinity"))) {
            jx_set(edited, "spec.affinity",
                   jx_clone(json_object_size(jx_get(copy, "spec.affinity")) ? NULL
                                                                            : jx_get(copy, "spec.affinity")));
        }
        gang_keep_membership(edited, copy);
    }
}
