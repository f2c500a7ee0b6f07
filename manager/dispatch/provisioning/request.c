#include "manager/dispatch/provisioning/request.h"

#include <string.h>

#include "common/base/timestamp.h"
#include "common/kinds/additions.h"
#include "common/kinds/copy.h"

#define ANNOTATION_CONSUMES AUTOSCALING_GROUP "/consume-provisioning-request"
#define ANNOTATION_CLASS AUTOSCALING_GROUP "/provisioning-class-name"

enum {
    /* Some autoscalers put a request's name in a label. */
    MAX_NAME_LENGTH = 63
};

static const char *const container_lists[] = {"spec.initContainers", "spec.containers"};

static bool uses_any(const json_t *container, const json_t *resources)
{
    JX_EACH (resources, resource) {
        const char *name = json_string_value(resource);
        if (json_object_get(jx_get(container, "resources.requests"), name) ||
            json_object_get(jx_get(container, "resources.limits"), name)) {
            return true;
        }
    }
    return false;
}

bool request_covers(const json_t *config, const json_t *pod_set)
{
    /* cluster-autoscaler makes no claims for a request's pods, so it would report a stock-out for ever. */
    if (json_array_size(jx_get(pod_set, "template.spec.resourceClaims"))) {
        return false;
    }
    const json_t *managed = jx_get(config, "spec.managedResources");
    bool covers = !json_array_size(managed) || uses_any(jx_get(pod_set, "template.spec"), managed);
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(jx_get(pod_set, "template"), container_lists[i]), container) {
            covers |= uses_any(container, managed);
        }
    }
    return covers;
}

static json_t *parameters_of(const struct request_order *order)
{
    json_t *parameters = json_object();
    json_object_update(parameters, jx_get(order->config, "spec.parameters"));
    const json_t *const sources[] = {order->workload, order->job};
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        JX_EACH_KEY (jx_get(sources[i], "metadata.annotations"), key, value) {
            if (text_starts(key, PROVISIONING_PARAMETER_PREFIX)) {
                json_object_set(parameters, key + strlen(PROVISIONING_PARAMETER_PREFIX), value);
            }
        }
    }
    return parameters;
}

char *request_id(const struct request_order *order)
{
    json_auto_t *identity =
        json_pack("[s s s? o O]", workload_attempt(order->workload).text, order->check,
                  jx_str(order->config, "spec.provisioningClassName"), parameters_of(order), order->size);
    AUTO_FREE char *seed = json_dumps(identity, JSON_SORT_KEYS | JSON_COMPACT);
    return copy_derived_name(object_name(order->workload), seed, MAX_NAME_LENGTH);
}

const char *request_id_of(const json_t *object)
{
    return text_or(object_annotation(object, ANNOTATION_REQUEST), object_name(object));
}

/* Beside its Workload it has the name that Kueue would give it, by which other programs find it. */
static char *name_for(const struct request_order *order, const char *id)
{
    const json_t *state = jx_find(jx_get(order->workload, "status.admissionChecks"), "name", order->check);
    AUTO_FREE char *name = xasprintf("%s-%s-%lld", object_name(order->workload), order->check,
                                     (long long)(int32_t)jx_int(state, "retryCount", 0) + 1);
    return xstrdup(workload_cluster(order->workload) || strlen(name) > MAX_NAME_LENGTH ? id : name);
}

/* The API server demands a name and an image, though nothing is ever run from this template. */
static void complete_containers(json_t *containers, const json_t *whole, const char *list)
{
    JX_EACH (containers, container) {
        const json_t *original = json_array_get(whole, JX_INDEX(container));
        if (!text_or(jx_str(container, "name"), NULL)) {
            jx_set(container, "name", jx_textf("%s-%zu", list, JX_INDEX(container)));
        }
        jx_set(container, "image",
               jx_text(text_or(jx_str(original, "image"), text_or(jx_str(container, "image"), "none"))));
        if (original) {
            jx_set(container, "ports", jx_clone(jx_get(original, "ports")));
        }
        /* Only Pods get this default. */
        JX_EACH_KEY (jx_get(container, "resources.limits"), resource, limit) {
            if (!json_object_get(jx_get(container, "resources.requests"), resource)) {
                json_object_set(jx_object(container, "resources.requests"), resource, limit);
            }
        }
    }
}

/* They tie new nodes to a zone. One that the copy has yet to make would keep the autoscaler from adding any.
 */
static json_t *existing_claims(const json_t *template, const json_t *made_claims)
{
    json_auto_t *volumes = json_array();
    JX_EACH (jx_get(template, "spec.volumes"), volume) {
        const char *claim = jx_str(volume, "persistentVolumeClaim.claimName");
        if (claim && !json_object_get(made_claims, claim)) {
            json_array_append(volumes, volume);
        }
    }
    return json_array_size(volumes) ? json_incref(volumes) : NULL;
}

/* What decides where a pod fits, and no more: an operator's template need not be valid by itself. */
static json_t *template_of(const json_t *pod_set, const struct request_pods *pods)
{
    static const char *const placing[] = {"spec.affinity", "spec.topologySpreadConstraints",
                                          "spec.hostNetwork"};
    const json_t *whole = json_object_get(pods->templates, workload_set_name(pod_set));
    const json_t *info = json_object_get(pods->infos, workload_set_name(pod_set));
    json_t *template = jx_clone(jx_get(pod_set, "template"));
    for (size_t i = 0; whole && i < COUNT_OF(placing); i++) {
        jx_set(template, placing[i], jx_clone(jx_get(whole, placing[i])));
    }
    /* A Workload that Kueue made has all of them, and mounts that need them. */
    if (!jx_get(template, "spec.volumes")) {
        jx_set(template, "spec.volumes", existing_claims(whole, pods->made_claims));
    }
    complete_containers(jx_get(template, "spec.initContainers"), jx_get(whole, "spec.initContainers"),
                        "init");
    complete_containers(jx_get(template, "spec.containers"), jx_get(whole, "spec.containers"), "container");
    if (json_object_size(jx_get(info, "nodeSelector"))) {
        json_object_update(jx_object(template, "spec.nodeSelector"), jx_get(info, "nodeSelector"));
    }
    JX_EACH (jx_get(info, "tolerations"), toleration) {
        json_array_append(jx_array(template, "spec.tolerations"), toleration);
    }
    jx_set(template, "spec.schedulingGates", NULL);
    return template;
}

static json_t *requirements_of(const json_t *template)
{
    static const char *const paths[] = {"spec.resources", "spec.nodeSelector", "spec.tolerations",
                                        "spec.affinity", "spec.volumes"};
    json_t *requirements = json_array();
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        json_array_append_new(requirements, json_pack("[O*]", jx_get(template, paths[i])));
    }
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(template, container_lists[i]), container) {
            json_array_append_new(requirements,
                                  json_pack("[i O*]", (int)i, jx_get(container, "resources.requests")));
        }
    }
    return requirements;
}

/* Sets with equal keys share a PodTemplate. The flavors' additions are part of each. */
static json_t *merge_key(const json_t *config, const char *set, const json_t *template, const json_t *whole)
{
    if (jx_is(config, "spec.podSetMergePolicy", "IdenticalPodTemplates")) {
        return json_pack("[O O*]", template, whole);
    }
    return jx_is(config, "spec.podSetMergePolicy", "IdenticalWorkloadSchedulingRequirements")
               ? requirements_of(template)
               : json_string(set);
}

static json_t *new_object(const struct request_order *order, const char *origin, const char *api_version,
                          const char *kind, const char *name)
{
    const json_t *workload = order->workload;
    json_t *object = json_pack("{ss ss s{ss ss}}", "apiVersion", api_version, "kind", kind, "metadata",
                               "name", name, "namespace", object_namespace(workload));
    object_set_label(object, LABEL_ORIGIN, origin);
    object_set_label(object, LABEL_ATTEMPT, workload_attempt(workload).text);
    if (!workload_cluster(workload)) {
        jx_set(object, "metadata.ownerReferences", json_pack("[o]", workload_owner_reference(workload)));
    }
    return object;
}

static json_t *entry_with_key(const json_t *entries, const json_t *keys, const json_t *key)
{
    JX_EACH (keys, other) {
        if (json_equal(key, other)) {
            return json_array_get(entries, JX_INDEX(other));
        }
    }
    return NULL;
}

json_t *request_build(const struct request_order *order, const struct request_pods *pods)
{
    AUTO_FREE char *id = request_id(order);
    AUTO_FREE char *name = name_for(order, id);
    json_t *objects = json_array();
    json_t *entries = json_array();
    json_auto_t *keys = json_array();
    JX_EACH (jx_get(order->workload, "spec.podSets"), pod_set) {
        const char *set = workload_set_name(pod_set);
        json_int_t count = json_integer_value(json_object_get(pods->counts, set));
        if (count <= 0) {
            continue;
        }
        json_auto_t *template = template_of(pod_set, pods);
        if (workload_cluster(order->workload)) {
            additions_apply(template, template, &(struct copy_options){0});
        }
        json_auto_t *key = merge_key(order->config, set, template, json_object_get(pods->templates, set));
        json_t *entry = entry_with_key(entries, keys, key);
        if (entry) {
            jx_set(entry, "count", json_integer(jx_int(entry, "count", 0) + count));
            continue;
        }
        AUTO_FREE char *template_name = xasprintf("%s-%zu", id, JX_INDEX(pod_set));
        json_t *object = new_object(order, pods->origin, "v1", "PodTemplate", template_name);
        object_set_annotation(object, ANNOTATION_REQUEST, id);
        json_object_set(object, "template", template);
        json_array_append_new(objects, object);
        json_array_append(keys, key);
        json_array_append_new(
            entries, json_pack("{s{ss} sI}", "podTemplateRef", "name", template_name, "count", count));
    }
    json_t *request = new_object(order, pods->origin, AUTOSCALING_API, "ProvisioningRequest", name);
    json_auto_t *purpose = json_pack("{ss sO}", "check", order->check, "pods", order->size);
    AUTO_FREE char *text = jx_dump(purpose);
    AUTO_FREE char *stored = xasprintf("v1 %s", text);
    object_set_annotation(request, ANNOTATION_PROVISIONS, stored);
    object_set_annotation(request, ANNOTATION_REQUEST, id);
    jx_set(request, "spec",
           json_pack("{ss? so so}", "provisioningClassName",
                     jx_str(order->config, "spec.provisioningClassName"), "parameters", parameters_of(order),
                     "podSets", entries));
    json_array_append_new(objects, request);
    return objects;
}

static json_t *purpose_of(const json_t *request)
{
    const char *stored = object_annotation(request, ANNOTATION_PROVISIONS);
    return text_starts(stored, "v1 ") ? jx_parse(stored + strlen("v1 "), strlen(stored) - strlen("v1 "), NULL)
                                      : NULL;
}

bool request_is_inherited(const json_t *request, const json_t *workload)
{
    return !object_label(request, LABEL_ATTEMPT) && workload_reserved(workload) &&
           jx_is(object_controller(request), "uid", object_uid(workload)) &&
           /* Kueue keeps a request over an eviction, for nodes that are by now others'. */
           (!workload_evictions(workload) || workload_is(workload, "Admitted") ||
            timestamp_parse(jx_str(request, "metadata.creationTimestamp")) >=
                condition_since_ms(jx_get(workload, "status"), "QuotaReserved"));
}

bool request_answers(const json_t *request, const json_t *workload, const char *check)
{
    if (request_is_inherited(request, workload)) {
        AUTO_FREE char *prefix = xasprintf("%s-%s-", object_name(workload), check);
        int64_t number = 0;
        return text_starts(object_name(request), prefix) &&
               text_to_int(object_name(request) + strlen(prefix), &number);
    }
    json_auto_t *purpose = purpose_of(request);
    return jx_is(purpose, "check", check) &&
           text_is(object_label(request, LABEL_ATTEMPT), workload_attempt(workload).text);
}

json_t *request_size(const json_t *request)
{
    json_auto_t *purpose = purpose_of(request);
    return jx_ref(jx_get(purpose, "pods"));
}

const char *request_consumed(const json_t *check_state)
{
    return json_string_value(
        json_object_get(jx_get(check_state, "podSetUpdates.0.annotations"), ANNOTATION_CONSUMES));
}

json_t *request_updates(const struct request_order *order, const json_t *request)
{
    json_auto_t *selector = json_object();
    JX_EACH (jx_get(order->config, "spec.podSetUpdates.nodeSelector"), rule) {
        json_t *value = json_object_get(jx_get(request, "status.provisioningClassDetails"),
                                        jx_str(rule, "valueFromProvisioningClassDetail"));
        if (value) {
            json_object_set(selector, jx_str(rule, "key"), value);
        }
    }
    json_t *updates = json_array();
    JX_EACH_KEY (order->size, set, count) {
        json_array_append_new(updates,
                              json_pack("{ss s{ss ss?} sO*}", "name", set, "annotations", ANNOTATION_CONSUMES,
                                        object_name(request), ANNOTATION_CLASS,
                                        jx_str(request, "spec.provisioningClassName"), "nodeSelector",
                                        json_object_size(selector) ? selector : NULL));
    }
    return updates;
}

struct request_status request_status(const json_t *request)
{
    /* Conditions are never taken back, so the later stages come first. */
    static const struct {
        const char *type;
        enum request_state state;
    } stages[] = {{"Failed", REQUEST_FAILED},
                  {"CapacityRevoked", REQUEST_REVOKED},
                  {"BookingExpired", REQUEST_EXPIRED},
                  {"Provisioned", REQUEST_PROVISIONED}};
    const json_t *status = jx_get(request, "status");
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        if (condition_true(status, stages[i].type)) {
            return (struct request_status){
                stages[i].state, text_or(jx_str(condition_find(status, stages[i].type), "message"), "")};
        }
    }
    /* Under any other reason, Provisioned=False tells how the wait is going. */
    const json_t *provisioned = condition_find(status, "Provisioned");
    const char *message = text_or(jx_str(provisioned, "message"), "");
    if (jx_is(provisioned, "reason", "CapacityIsNotFound")) {
        return (struct request_status){REQUEST_OUT_OF_STOCK, message};
    }
    bool heard = provisioned || condition_true(status, "Accepted");
    return (struct request_status){heard ? REQUEST_ACCEPTED : REQUEST_UNHEARD, message};
}
