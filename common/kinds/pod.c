#include "common/kinds/pod.h"

#include <openssl/sha.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"
#include "common/kinds/serving.h"
#include "common/kinds/topology_request.h"

#define TOKEN_VOLUME "kube-api-access-"

static const char *const container_lists[] = {"spec.initContainers", "spec.containers"};

bool pod_has_gate(const json_t *pod, const char *name)
{
    return jx_find(jx_get(pod, "spec.schedulingGates"), "name", name) != NULL;
}

void pod_drop_finalizer(json_t *pod)
{
    json_t *finalizers = jx_get(pod, "metadata.finalizers");
    for (size_t i = json_array_size(finalizers); i-- > 0;) {
        if (jx_is(json_array_get(finalizers, i), "", KEY_MANAGED)) {
            json_array_remove(finalizers, i);
        }
    }
}

const char *pod_group_name(const json_t *pod)
{
    return text_or(object_annotation(pod, KEY_POD_GROUP), text_or(object_label(pod, KEY_POD_GROUP), NULL));
}

static json_t *container_shapes(const json_t *containers)
{
    json_t *shapes = json_array_size(containers) ? json_array() : NULL;
    JX_EACH (containers, container) {
        json_array_append_new(shapes,
                              json_pack("{sO? s{sO?}}", "ports", jx_get(container, "ports"), "resources",
                                        "requests", jx_get(container, "resources.requests")));
    }
    return shapes;
}

/* The text that is hashed must be Kueue's to the byte, or a Pod could not replace one that Kueue queued. */
char *pod_role_hash(const json_t *pod)
{
    static const char *const fields[] = {
        "affinity",         "containers",  "initContainers",           "nodeSelector",
        "overhead",         "priority",    "resourceClaims",           "resources",
        "runtimeClassName", "tolerations", "topologySpreadConstraints"};
    json_auto_t *shape = json_pack("{s{}}", "spec");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = jx_get(jx_get(pod, "spec"), fields[i]);
        bool is_own_resources = text_is(fields[i], "resources");
        json_t *shown = text_ends(fields[i], "ontainers")
                            ? container_shapes(value)
                            : jx_ref(is_own_resources ? jx_get(value, "requests") : value);
        if (value || !is_own_resources) {
            json_object_set_new(jx_get(shape, "spec"), fields[i], shown ? shown : json_null());
        }
    }
    AUTO_FREE char *text = jx_dump(shape);
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)text, strlen(text), digest);
    return xasprintf("%02x%02x%02x%02x", digest[0], digest[1], digest[2], digest[3]);
}

static uint64_t hash_of(const json_t *value)
{
    AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS);
    return text_hash(text);
}

struct pod_shape pod_shape_of(const json_t *template)
{
    static const char *const placing[] = {"nodeSelector", "affinity.nodeAffinity", "runtimeClassName"};
    json_auto_t *spec = json_copy(jx_get(template, "spec"));
    json_object_del(spec, "overhead");
    json_auto_t *requests = pod_requests(spec, NULL);
    json_auto_t *devices = json_object();
    JX_EACH_KEY (requests, resource, amount) {
        if (resource_is_extended(resource)) {
            json_object_set(devices, resource, amount);
        }
    }
    json_object_set(devices, "claims", jx_get(spec, "resourceClaims"));
    json_auto_t *topology = topology_request_of(template, NULL);
    json_auto_t *whole =
        json_pack("{sO* sO sO*}", "requests", requests, "devices", devices, "topology", topology);
    for (size_t i = 0; i < COUNT_OF(placing); i++) {
        json_object_set(whole, placing[i],
                        json_object_size(jx_get(spec, placing[i])) || jx_str(spec, placing[i])
                            ? jx_get(spec, placing[i])
                            : NULL);
    }
    return (struct pod_shape){hash_of(whole), hash_of(devices)};
}

static void drop_token_volume(json_t *holder, const char *list)
{
    json_auto_t *others = json_array();
    JX_EACH (jx_get(holder, list), item) {
        if (!text_starts(jx_str(item, "name"), TOKEN_VOLUME)) {
            json_array_append(others, item);
        }
    }
    jx_set(holder, list, json_array_size(others) ? json_incref(others) : NULL);
}

json_t *pod_as_submitted(const json_t *pod)
{
    json_t *bare =
        json_pack("{ss ss s{ss ss so* so*} so*}", "apiVersion", "v1", "kind", "Pod", "metadata", "name",
                  object_name(pod), "namespace", object_namespace(pod), "labels",
                  jx_clone(jx_get(pod, "metadata.labels")), "annotations",
                  jx_clone(jx_get(pod, "metadata.annotations")), "spec", jx_clone(jx_get(pod, "spec")));
    /* An API server refuses these unless they are what its own classes say. */
    static const char *const derived[] = {"spec.priority", "spec.preemptionPolicy", "spec.overhead",
                                          "spec.ephemeralContainers", "spec.nodeName"};
    for (size_t i = 0; i < COUNT_OF(derived); i++) {
        jx_set(bare, derived[i], NULL);
    }
    template_set_gate(bare, GATE_ADMISSION, false);
    template_set_gate(bare, GATE_TOPOLOGY, false);
    drop_token_volume(bare, "spec.volumes");
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(bare, container_lists[i]), container) {
            drop_token_volume(container, "volumeMounts");
        }
    }
    return bare;
}

static json_t *fields_of(const json_t *object, const char *const *fields)
{
    json_t *some = json_object();
    for (; *fields; fields++) {
        jx_set(some, *fields, jx_clone(jx_get(object, *fields)));
    }
    return some;
}

json_t *pod_status_portable(const json_t *status)
{
    static const char *const own[] = {"phase", "reason", "message", "startTime", NULL};
    static const char *const of_condition[] = {"type", "status", "reason", "message", "lastTransitionTime",
                                               NULL};
    static const char *const of_container[] = {"name",         "state", "lastState", "ready", "started",
                                               "restartCount", "image", "imageID",   NULL};
    static const char *const lists[] = {"conditions", "initContainerStatuses", "containerStatuses"};
    json_t *portable = fields_of(status, own);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(status, lists[i]), item) {
            json_array_append_new(jx_array(portable, lists[i]),
                                  fields_of(item, i ? of_container : of_condition));
        }
    }
    return portable;
}

/* The rest are the manager's own, or were settled when the copy was made. */
static bool is_carried(const char *key)
{
    return !text_starts(key, KUEUE_GROUP "/") && !text_starts(key, "davit.dev/") &&
           !text_is(key, LABEL_TEMPLATE_HASH) &&
           !text_is(key, "kubectl.kubernetes.io/last-applied-configuration");
}

json_t *pod_editable(const json_t *pod)
{
    static const char *const maps[] = {"metadata.labels", "metadata.annotations"};
    static const char *const of_container[] = {"name", "image", NULL};
    json_t *patch = json_object();
    for (size_t i = 0; i < COUNT_OF(maps); i++) {
        JX_EACH_KEY (jx_get(pod, maps[i]), key, value) {
            if (is_carried(key)) {
                json_object_set(jx_object(patch, maps[i]), key, value);
            }
        }
    }
    jx_set(patch, "spec.activeDeadlineSeconds", jx_ref(jx_get(pod, "spec.activeDeadlineSeconds")));
    for (size_t i = 0; i < COUNT_OF(container_lists); i++) {
        JX_EACH (jx_get(pod, container_lists[i]), container) {
            json_array_append_new(jx_array(patch, container_lists[i]), fields_of(container, of_container));
        }
    }
    return patch;
}

static char *digest_at(const json_t *value, const char *path)
{
    AUTO_FREE char *text = jx_dump(jx_get(value, path));
    return text_digest(text, 10);
}

char *pod_stamp(const char *uid, const json_t *editable)
{
    AUTO_FREE char *metadata = digest_at(editable, "metadata");
    AUTO_FREE char *spec = digest_at(editable, "spec");
    return xasprintf("v1 %s %s %s", uid, metadata, spec);
}

char *pod_stamp_uid(const char *stamp)
{
    const char *uid = text_starts(stamp, "v1 ") ? stamp + strlen("v1 ") : NULL;
    return uid ? xstrndup(uid, strcspn(uid, " ")) : NULL;
}

bool pod_stamps_share_spec(const char *a, const char *b)
{
    return text_is(strrchr(text_or(a, ""), ' '), strrchr(text_or(b, ""), ' '));
}

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    if (!jx_get(job, "spec.podSets")) {
        return roles_add(roles, "main", "", job, 1, err) != NULL;
    }
    JX_EACH (jx_get(job, "spec.podSets"), set) {
        AUTO_FREE char *base = xasprintf("spec.podSets.%zu", JX_INDEX(set));
        struct role *role = roles_add_at(roles, jx_str(set, "name"), job, base, "template", "count", 1, err);
        if (!role) {
            return false;
        }
        role->ranks = (struct pod_ranks){jx_str(set, "indexLabel"), jx_int(set, "firstIndex", 0)};
        role->late = jx_true(set, "late");
    }
    return true;
}

static const char *const status_lists[] = {"initContainerStatuses", "containerStatuses"};

struct containers_end pod_containers_end(const json_t *status)
{
    struct containers_end end = {0};
    for (size_t i = 0; i < COUNT_OF(status_lists); i++) {
        JX_EACH (jx_get(status, status_lists[i]), container) {
            int64_t ended_ms = timestamp_parse(jx_str(container, "state.terminated.finishedAt"));
            end.latest_ms = MAX(end.latest_ms, ended_ms);
            end.any_runs |= jx_get(container, "state.running") != NULL;
        }
    }
    return end;
}

static void read_state(UNUSED const struct job_kind *kind, UNUSED const json_t *job, const json_t *status,
                       struct job_state *state)
{
    bool failed = jx_is(status, "phase", "Failed");
    if (!failed && !jx_is(status, "phase", "Succeeded")) {
        state->has_pods = true;
        state->pods_ready = condition_true(status, "Ready");
        return;
    }
    AUTO_BUFFER message = {0};
    buffer_printf(&message, "%s", text_or(jx_str(status, "message"), ""));
    for (size_t i = 0; failed && i < COUNT_OF(status_lists); i++) {
        JX_EACH (jx_get(status, status_lists[i]), container) {
            const json_t *end = jx_get(container, "state.terminated");
            if (jx_int(end, "exitCode", 0)) {
                buffer_join(&message, "; ", "container %s exited with %lld (%s)",
                            text_or(jx_str(container, "name"), ""), (long long)jx_int(end, "exitCode", 0),
                            text_or(jx_str(end, "reason"), "Error"));
            }
        }
    }
    state_finish(state, failed ? JOB_FAILED : JOB_SUCCEEDED, NULL, jx_str(status, "reason"),
                 buffer_text(&message));
    state->finished_wall_ms = pod_containers_end(status).latest_ms;
}

static const struct kind_hooks hooks = {.roles = list_roles, .state = read_state};

const struct job_kind pod_kind = {"v1", "Pod", "pods", .hooks = &hooks};
const struct job_kind pod_group_kind = {"v1", "Pod", "pods", "spec.managedBy", "spec.suspend", &hooks};
