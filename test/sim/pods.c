/* A worker's kube-scheduler, kubelets and garbage collector. */
#include <string.h>

#include "common/base/timestamp.h"
#include "common/kinds/requests.h"
#include "test/sim/sim.h"

enum {
    RETRY_MS = 1000
};

bool pod_lives(const json_t *pod)
{
    return pod && !jx_is(pod, "status.phase", "Succeeded") && !jx_is(pod, "status.phase", "Failed");
}

bool pod_runs(const json_t *pod)
{
    return jx_is(pod, "status.phase", "Running");
}

int64_t pod_gpus(const json_t *pod)
{
    json_auto_t *requests = pod_requests(jx_get(pod, "spec"), NULL);
    return jx_int(requests, "sim/gpu", 0);
}

json_t *pods_of(struct server *server, const json_t *job)
{
    json_t *pods = json_array();
    JX_EACH_KEY (server_objects(server, PODS), name, pod) {
        if (jx_is(object_controller(pod), "uid", object_uid(job))) {
            json_array_append(pods, pod);
        }
    }
    return pods;
}

static int64_t scripted(const json_t *pod, const char *annotation)
{
    int64_t value = 0;
    text_to_int(text_or(object_annotation(pod, annotation), "0"), &value);
    return value;
}

/* The Pod as it is now, if it may still go on by itself. */
static const json_t *undeleted(struct server *server, const json_t *name)
{
    const json_t *pod = server_get(server, PODS, json_string_value(name));
    return pod_lives(pod) && !object_deleting(pod) ? pod : NULL;
}

/* Steals `state`, which is its container's. */
static json_t *with_phase(const json_t *pod, const char *phase, json_t *state)
{
    json_t *changed = jx_clone(pod);
    json_t *status = jx_object(changed, "status");
    bool ready = text_is(phase, "Running");
    jx_set(status, "phase", json_string(phase));
    jx_set(status, "containerStatuses",
           json_pack("[{ss sb si so}]", "name", "main", "ready", ready, "restartCount", 0, "state", state));
    condition_set(status, "PodScheduled", true, "", "", clock_wall_ms(&sim_clock));
    condition_set(status, "Ready", ready, "", "", clock_wall_ms(&sim_clock));
    return changed;
}

static json_t *exited(const json_t *pod, int code)
{
    return with_phase(pod, code ? "Failed" : "Succeeded",
                      json_pack("{s{si ss ss}}", "terminated", "exitCode", code, "reason",
                                code ? "Error" : "Completed", "finishedAt",
                                timestamp(clock_wall_ms(&sim_clock)).text));
}

static json_t *waiting(const json_t *pod, const char *reason)
{
    return with_phase(pod, "Pending", json_pack("{s{ss}}", "waiting", "reason", reason));
}

static void end_pod(void *arg, json_t *name)
{
    const json_t *pod = undeleted(arg, name);
    if (pod && world.frozen) {
        later(between(1, 10 * RETRY_MS), end_pod, arg, json_incref(name));
    } else if (pod) {
        server_store(arg, PODS, exited(pod, chance((int)scripted(pod, POD_FAIL_PERCENT))));
    }
}

static void start_pod(void *arg, json_t *name)
{
    struct server *server = arg;
    const json_t *pod = undeleted(server, name);
    if (pod && strchr(text_or(object_annotation(pod, POD_NO_IMAGE_ON), ""), server->name[0])) {
        server_store(server, PODS, waiting(pod, "ImagePullBackOff"));
    } else if (pod) {
        later(scripted(pod, POD_RUN_MS) + between(0, 200), end_pod, server, json_incref(name));
        server_store(server, PODS,
                     with_phase(pod, "Running",
                                json_pack("{s{ss}}", "running", "startedAt",
                                          timestamp(clock_wall_ms(&sim_clock)).text)));
    }
}

/* NULL if none will do. */
static const char *choose_node(struct server *server, const json_t *pod)
{
    int64_t most_free = pod_gpus(pod) - 1;
    int64_t total_free = 0;
    const char *roomiest = NULL;
    JX_EACH_KEY (server_objects(server, "v1/nodes"), node, object) {
        int64_t free_gpus = NODE_GPUS;
        bool has_sibling = false;
        JX_EACH_KEY (server_objects(server, PODS), name, other) {
            if (pod_lives(other) && jx_is(other, "spec.nodeName", node)) {
                free_gpus -= pod_gpus(other);
                has_sibling |= json_equal(object_controller(other), object_controller(pod));
            }
        }
        total_free += free_gpus;
        if (free_gpus > most_free && pod_may_use(pod, object) &&
            !(has_sibling && object_annotation(pod, POD_ONE_PER_NODE))) {
            roomiest = node;
            most_free = free_gpus;
        }
    }
    /* This scheduler may fragment nodes in a way that Davit did not plan, so only the sum is Davit's to
     * answer for. */
    if (total_free < pod_gpus(pod) && !world.disturbed) {
        violated("I6: room was spent twice: Pod %s finds none on %s", object_name(pod), server->name);
    }
    return roomiest;
}

static void bind_pod(void *arg, json_t *name)
{
    const json_t *pod = undeleted(arg, name);
    if (!pod || pod_is_gated(pod) || jx_get(pod, "spec.nodeName")) {
        return;
    }
    const char *node = choose_node(arg, pod);
    json_t *changed = node ? waiting(pod, "ContainerCreating") : jx_clone(pod);
    if (node) {
        jx_set(changed, "spec.nodeName", json_string(node));
        later(between(1, 1500), start_pod, arg, json_incref(name));
    } else {
        condition_set(jx_object(changed, "status"), "PodScheduled", false, "Unschedulable",
                      "0/2 nodes are available", clock_wall_ms(&sim_clock));
        later(RETRY_MS, bind_pod, arg, json_incref(name));
    }
    server_store(arg, PODS, changed);
}

static void stop_pod(void *arg, json_t *name)
{
    const json_t *pod = server_get(arg, PODS, json_string_value(name));
    /* Fencing rests on kubelets that keep to the grace period. */
    if (world.frozen && pod_runs(pod) && !object_annotation(pod, POD_STOPS_IN_TIME)) {
        later(between(1, 3 * RETRY_MS), stop_pod, arg, json_incref(name));
        return;
    }
    if (pod_lives(pod)) {
        server_store(arg, PODS, exited(pod, 143));
    }
    server_patch(arg, PODS, json_string_value(name),
                 json_pack("{s{si}}", "metadata", "deletionGracePeriodSeconds", 0));
}

static void collect_pods(void *arg, json_t *job)
{
    json_auto_t *pods = pods_of(arg, job);
    JX_EACH (pods, pod) {
        pod_untrack(arg, pod);
        server_delete(arg, PODS, object_name(pod));
    }
}

void pods_notice(const struct change *change)
{
    const json_t *after = change->after;
    if (text_is(change->resource, JOBS) && !after) {
        later(between(1, 500), collect_pods, change->server, jx_ref(change->before));
    } else if (text_is(change->resource, PODS) && after &&
               (!change->before || (pod_is_gated(change->before) && !pod_is_gated(after)))) {
        later(between(1, 300), bind_pod, change->server, json_string(object_name(after)));
    } else if (text_is(change->resource, PODS) && object_deleting(after) &&
               !object_deleting(change->before)) {
        int64_t grace_ms = jx_int(after, "metadata.deletionGracePeriodSeconds", 0) * 1000;
        later(pod_runs(after) ? between(0, grace_ms) : 0, stop_pod, change->server,
              json_string(object_name(after)));
    }
}
