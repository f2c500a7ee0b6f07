#include "common/kinds/additions.h"

#include <inttypes.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/gang.h"
#include "common/kinds/pod_admission.h"
#include "common/kinds/requests.h"

enum {
    MAX_AVOIDING_REQUIREMENTS = 1024, /* Each avoided node is named in each term. */
    /* Every pod of the set carries the list. */
    MAX_PREFERRED_HOSTNAMES = 128,
    MAX_PREFERRED_NAMES = 16, /* These take a term each. */
    PREFERENCE_WEIGHT = 100,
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

/* Adds requirements of one sort, such as "matchFields", to each term of the required node affinity. */
static void require(json_t *spec, const char *sort, const json_t *requirements)
{
    bool has_own = jx_get(spec, REQUIRED_NODE_TERMS) != NULL;
    if (!has_own) {
        jx_set(spec, REQUIRED_NODE_TERMS, json_pack("[{}]"));
    }
    JX_EACH (jx_get(spec, REQUIRED_NODE_TERMS), term) {
        /* An empty term of its own matches no node, and must stay so. */
        if (!has_own || jx_get(term, "matchExpressions.0") || jx_get(term, "matchFields.0")) {
            json_auto_t *own_copy = jx_clone(requirements);
            json_array_extend(jx_array(term, sort), own_copy);
        }
    }
}

/* The template's spec, with the pod's affinity: a TrainJob's template is a patch, whose lists replace the
 * pod's. */
static json_t *spec_with_affinity(json_t *template, const json_t *pod_spec)
{
    if (!jx_get(template, "spec.affinity")) {
        jx_set(template, "spec.affinity", jx_clone(jx_get(pod_spec, "affinity")));
    }
    return jx_object(template, "spec");
}

static json_t *node_requirement(const char *key, const char *operator, json_t * values)
{
    return json_pack("{ss ss so}", "key", key, "operator", operator, "values", values);
}

static void avoid_nodes(json_t *template, const json_t *pod_spec, const json_t *nodes)
{
    const json_t *own = jx_get(pod_spec, REQUIRED_NODE_TERMS);
    if (!json_array_size(nodes) || text_or(jx_str(pod_spec, "nodeName"), NULL) ||
        json_array_size(own) * json_array_size(nodes) > MAX_AVOIDING_REQUIREMENTS) {
        return;
    }
    json_auto_t *requirements = json_array();
    JX_EACH (nodes, node) {
        json_array_append_new(requirements,
                              node_requirement("metadata.name", "NotIn", json_pack("[O]", node)));
    }
    jx_set(template, "spec.affinity", jx_clone(jx_get(pod_spec, "affinity")));
    require(jx_object(template, "spec"), "matchFields", requirements);
}

void additions_confine(json_t *spec, const json_t *domains)
{
    json_auto_t *requirements = json_array();
    JX_EACH_KEY (domains, level, values) {
        if (json_array_size(values)) {
            json_array_append_new(requirements, node_requirement(level, "In", jx_clone(values)));
        }
    }
    if (json_array_size(requirements)) {
        require(spec, "matchExpressions", requirements);
    }
}

/* Davit's preference, at full weight, would outvote these. */
static bool has_own_preference(const json_t *pod_spec)
{
    static const char *const paths[] = {PREFERRED_NODE_TERMS, "affinity.podAffinity." PREFERRED_TERMS,
                                        "affinity.podAntiAffinity." PREFERRED_TERMS,
                                        "topologySpreadConstraints"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (json_array_size(jx_get(pod_spec, paths[i]))) {
            return true;
        }
    }
    return false;
}

static json_t *preference(const char *sort, const char *key, json_t *values)
{
    return json_pack("{si s{s[o]}}", "weight", PREFERENCE_WEIGHT, "preference", sort,
                     node_requirement(key, "In", values));
}

static void prefer_nodes(json_t *template, const json_t *pod_spec, const json_t *nodes)
{
    if (!json_array_size(nodes) || has_own_preference(pod_spec)) {
        return;
    }
    json_auto_t *hostnames = json_array();
    json_auto_t *names = json_array();
    JX_EACH (nodes, node) {
        const char *hostname = text_or(jx_str(node, "hostname"), NULL);
        const char *value = text_or(hostname, jx_str(node, "name"));
        json_t *list = hostname ? hostnames : names;
        if (json_array_size(list) < (hostname ? MAX_PREFERRED_HOSTNAMES : MAX_PREFERRED_NAMES) &&
            !jx_has(list, value)) {
            json_array_append_new(list, jx_text(value));
        }
    }
    json_t *terms = jx_array(spec_with_affinity(template, pod_spec), PREFERRED_NODE_TERMS);
    if (json_array_size(hostnames)) {
        json_array_append_new(terms,
                              preference("matchExpressions", "kubernetes.io/hostname", jx_ref(hostnames)));
    }
    JX_EACH (names, name) {
        json_array_append_new(terms, preference("matchFields", "metadata.name", json_pack("[O]", name)));
    }
}

/* Gives the template the gates of `pod_spec`, with or without the one for topology. */
static void set_topology_gate(json_t *template, const json_t *pod_spec, bool gated)
{
    json_auto_t *gates = json_array();
    JX_EACH (jx_get(pod_spec, "schedulingGates"), gate) {
        if (!jx_is(gate, "name", GATE_TOPOLOGY) && !jx_is(gate, "name", GATE_RUNS_ON_WORKER)) {
            json_array_append_new(gates, jx_clone(gate));
        }
    }
    if (gated) {
        json_array_append_new(gates, json_pack("{ss}", "name", GATE_TOPOLOGY));
    }
    jx_set(template, "spec.schedulingGates", json_array_size(gates) ? json_incref(gates) : NULL);
}

void additions_steer(json_t *template, const json_t *pod, const char *pod_set,
                     const struct copy_options *options)
{
    const json_t *pod_spec = jx_get(pod, "spec");
    const json_t *domains = json_object_get(options->domains, pod_set);
    /* No scheduler sees such a pod, and an API server refuses it a gate. */
    if (text_or(jx_str(pod_spec, "nodeName"), NULL)) {
        return;
    }
    if (!domains) {
        prefer_nodes(template, pod_spec, json_object_get(options->preferred_nodes, pod_set));
        return;
    }
    set_topology_gate(template, pod_spec, true);
    /* If the worker's Kueue has a topology of its own it will take the gate off, and must choose among these
     * nodes. */
    if (options->keep_queue_label) {
        additions_confine(spec_with_affinity(template, pod_spec), domains);
        object_set_annotation(template, ANNOTATION_CONFINED, "v1");
    }
}

bool annotation_asks_topology(const char *key)
{
    return text_starts(key, KUEUE_GROUP "/podset-");
}

void additions_forget_topology(json_t *value)
{
    json_t *annotations = json_object_get(value, "annotations");
    json_auto_t *before = json_copy(annotations);
    JX_EACH_KEY (before, key, ignored) {
        if (annotation_asks_topology(key)) {
            json_object_del(annotations, key);
        }
    }
    JX_EACH (value, item) {
        additions_forget_topology(item);
    }
    JX_EACH_KEY (value, key, member) {
        additions_forget_topology(member);
    }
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

static bool is_gated(const json_t *template)
{
    return jx_find(jx_get(template, "spec.schedulingGates"), "name", GATE_TOPOLOGY) != NULL;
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
        if (is_gated(edited) != is_gated(copy)) {
            set_topology_gate(edited, jx_get(edited, "spec"), is_gated(copy));
        }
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
