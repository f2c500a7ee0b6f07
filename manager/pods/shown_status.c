/* The statuses of an original that has, or had, a copy. */
#include "common/base/timestamp.h"
#include "manager/pods/group.h"

enum {
    EXIT_KILLED = 137
};

static const char *const lists[][2] = {{"initContainerStatuses", "spec.initContainers"},
                                       {"containerStatuses", "spec.containers"}};

static json_t *stored_status(const json_t *pod)
{
    return jx_get(pod, "status") ? jx_clone(jx_get(pod, "status")) : json_object();
}

static void set_unready(json_t *status, const char *reason, const char *message, int64_t wall_ms)
{
    static const char *const types[] = {"ContainersReady", "Ready"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (condition_true(status, types[i])) {
            condition_set(status, types[i], false, reason, message, wall_ms);
        }
    }
}

/* With the reason Unschedulable, the manager cluster's autoscaler would add nodes. With SchedulingGated,
 * kubectl would say that in place of Running. */
static void show_scheduling(json_t *status, const json_t *of_copy, const char *worker, int64_t wall_ms)
{
    bool scheduled = jx_is(of_copy, "status", "True");
    const char *why = scheduled ? NULL : text_or(jx_str(of_copy, "message"), NULL);
    AUTO_FREE char *message =
        xasprintf("Its copy is on worker %s%s%s", worker, why ? ": " : "", text_or(why, ""));
    condition_set(status, "PodScheduled", scheduled, scheduled ? "RunsOnWorker" : "WaitsOnWorker", message,
                  wall_ms);
}

static void show_copy(json_t *status, const json_t *pod, const json_t *shown)
{
    /* The copy's addresses are not among what is shown, and MultiKueue's must go. */
    static const char *const fields[] = {"phase", "reason", "message", "startTime",
                                         "podIP", "podIPs", "hostIP",  "hostIPs"};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        jx_set(status, fields[i], jx_ref(jx_get(shown, fields[i])));
    }
    /* Not those of containers that the worker's webhooks added. */
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        jx_set(status, lists[i][0], NULL);
        JX_EACH (jx_get(shown, lists[i][0]), container) {
            if (jx_find(jx_get(pod, lists[i][1]), "name", jx_str(container, "name"))) {
                json_array_append(jx_array(status, lists[i][0]), container);
            }
        }
    }
    JX_EACH (jx_get(shown, "conditions"), condition) {
        const char *type = text_or(jx_str(condition, "type"), "");
        json_t *own = condition_find(status, type);
        if (text_is(type, "PodScheduled")) {
            continue;
        }
        if (!own) {
            own = json_pack("{sn}", "lastProbeTime");
            json_array_append_new(jx_array(status, "conditions"), own);
        }
        json_object_del(own, "reason");
        json_object_del(own, "message");
        json_object_update(own, condition);
    }
}

json_t *shown_copy_status(const json_t *pod, const json_t *copy_status, const char *worker, bool silent,
                          int64_t wall_ms)
{
    json_t *status = stored_status(pod);
    /* An older agent reports the whole status. */
    json_auto_t *shown = pod_status_portable(copy_status);
    if (jx_get(shown, "phase")) {
        show_copy(status, pod, shown);
        show_scheduling(status, condition_find(shown, "PodScheduled"), worker, wall_ms);
    }
    if (silent) {
        AUTO_FREE char *message = xasprintf("Worker %s is silent", worker);
        set_unready(status, "WorkerSilent", message, wall_ms);
    }
    return status;
}

json_t *shown_reset_status(const json_t *pod, int64_t wall_ms)
{
    json_t *status = json_pack("{ss sO*}", "phase", "Pending", "qosClass", jx_get(pod, "status.qosClass"));
    condition_set(status, "PodScheduled", false, "SchedulingGated", "It waits in its queue", wall_ms);
    return status;
}

json_t *shown_failed_status(const json_t *pod, const char *reason, const char *message, int64_t wall_ms)
{
    json_t *status = stored_status(pod);
    jx_set(status, "phase", json_string("Failed"));
    jx_set(status, "reason", jx_text(reason));
    jx_set(status, "message", jx_text(message));
    set_unready(status, "PodFailed", "", wall_ms);
    /* By this a Job's podFailurePolicy, and others, tell a disruption from a fault of the Pod's own. */
    condition_set(status, "DisruptionTarget", true, reason, message, wall_ms);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        JX_EACH (jx_get(status, lists[i][0]), container) {
            if (jx_get(container, "state.running")) {
                jx_set(container, "state",
                       json_pack("{s{si so sO* ss}}", "terminated", "exitCode", EXIT_KILLED, "reason",
                                 jx_text(reason), "startedAt", jx_get(container, "state.running.startedAt"),
                                 "finishedAt", timestamp(wall_ms).text));
                jx_set(container, "started", json_false());
            }
            jx_set(container, "ready", json_false());
        }
    }
    return status;
}
