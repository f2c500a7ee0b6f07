#include "common/kinds/pod_view.h"

#include "common/base/object.h"
#include "common/kinds/pod.h"

#define ANNOTATION_DEFAULT_CONTAINER "kubectl.kubernetes.io/default-container"

static void add_containers(json_t *view, const json_t *specs, const json_t *statuses)
{
    JX_EACH (specs, spec) {
        const json_t *status = jx_find(statuses, "name", jx_str(spec, "name"));
        bool started = jx_get(status, "state.running") || jx_get(status, "state.terminated") ||
                       jx_get(status, "lastState.terminated");
        json_array_append_new(jx_array(view, "containers"),
                              json_pack("{ss sb sb sb sI ss*}", "name", text_or(jx_str(spec, "name"), ""),
                                        "started", started, "running",
                                        jx_get(status, "state.running") != NULL, "ready",
                                        jx_true(status, "ready") && jx_get(status, "state.running"),
                                        "restarts", (json_int_t)jx_int(status, "restartCount", 0), "waiting",
                                        jx_str(status, "state.waiting.reason")));
    }
}

json_t *pod_view(const json_t *pod)
{
    json_t *view =
        json_pack("{ss ss ss* ss* ss* ss* so*}", "name", object_name(pod), "uid", object_uid(pod), "phase",
                  jx_str(pod, "status.phase"), "node", jx_str(pod, "spec.nodeName"), "ip",
                  jx_str(pod, "status.podIP"), "created", jx_str(pod, "metadata.creationTimestamp"),
                  "terminating", object_deleting(pod) ? json_true() : NULL);
    AUTO_FREE char *original = pod_stamp_uid(object_annotation(pod, ANNOTATION_LIMITS));
    jx_set(view, "originalUID", jx_text(original));
    add_containers(view, jx_get(pod, "spec.initContainers"), jx_get(pod, "status.initContainerStatuses"));
    JX_EACH (jx_get(view, "containers"), container) {
        bool is_sidecar = jx_is(json_array_get(jx_get(pod, "spec.initContainers"), JX_INDEX(container)),
                                "restartPolicy", "Always");
        jx_set(container, "init", is_sidecar ? NULL : json_true());
    }
    add_containers(view, jx_get(pod, "spec.containers"), jx_get(pod, "status.containerStatuses"));
    return view;
}

json_t *pod_outline(const json_t *pod)
{
    static const char *const lists[] = {"spec.containers", "spec.initContainers", "spec.ephemeralContainers"};
    json_t *outline = json_pack("{ss ss s{ss ss ss} s{ss*}}", "apiVersion", "v1", "kind", "Pod", "metadata",
                                "name", object_name(pod), "namespace", object_namespace(pod), "uid",
                                object_uid(pod), "status", "phase", jx_str(pod, "status.phase"));
    object_set_annotation(outline, ANNOTATION_DEFAULT_CONTAINER,
                          object_annotation(pod, ANNOTATION_DEFAULT_CONTAINER));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(pod, lists[i]), container) {
            json_array_append_new(jx_array(outline, lists[i]),
                                  json_pack("{sO* sO* sO*}", "name", jx_get(container, "name"), "ports",
                                            jx_get(container, "ports"), "restartPolicy",
                                            jx_get(container, "restartPolicy")));
        }
    }
    return outline;
}
