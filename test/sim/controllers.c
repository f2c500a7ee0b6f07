#include "common/base/timestamp.h"
#include "common/kinds/requests.h"
#include "test/sim/sim.h"

bool pod_lives(const json_t *pod)
{
    return pod && !jx_is(pod, "status.phase", "Succeeded") && !jx_is(pod, "status.phase", "Failed");
}

bool job_has_ended(const json_t *job)
{
    const json_t *status = jx_get(job, "status");
    return condition_true(status, "Complete") || condition_true(status, "Completed") ||
           condition_true(status, "Failed");
}

static int64_t gpus_of(const json_t *pod)
{
    json_auto_t *requests = pod_requests(jx_get(pod, "spec"), NULL);
    return jx_int(requests, "sim/gpu", 0);
}

static void end_pod(void *arg, json_t *pod)
{
    const json_t *current = server_get(arg, PODS, object_name(pod));
    if (pod_lives(current) && !object_deleting(current)) {
        server_patch(arg, PODS, object_name(pod),
                     json_pack("{s{ss}}", "status", "phase", chance(93) ? "Succeeded" : "Failed"));
    }
}

static void bind_pod(void *arg, json_t *pod)
{
    struct server *server = arg;
    if (!server_get(server, PODS, object_name(pod))) {
        return;
    }
    int64_t most_free = -1;
    int64_t total_free = 0;
    const char *roomiest = NULL;
    JX_EACH_KEY (server_objects(server, "v1/nodes"), node, unused) {
        int64_t free_gpus = NODE_GPUS;
        JX_EACH_KEY (server_objects(server, PODS), name, other) {
            free_gpus -= pod_lives(other) && jx_is(other, "spec.nodeName", node) ? gpus_of(other) : 0;
        }
        total_free += free_gpus;
        roomiest = free_gpus > most_free ? node : roomiest;
        most_free = free_gpus > most_free ? free_gpus : most_free;
    }
    if (most_free < gpus_of(pod)) {
        /* This scheduler may fragment nodes in a way that Davit did not plan, so only the sum is Davit's to
         * answer for. */
        if (total_free < gpus_of(pod) && !world.disturbed) {
            violated("I6: room was spent twice: Pod %s finds none on %s", object_name(pod), server->name);
        }
        later(1000, bind_pod, server, json_incref(pod));
        return;
    }
    int64_t run_ms = 0;
    text_to_int(object_annotation(pod, RUN_TIME), &run_ms);
    server_patch(server, PODS, object_name(pod),
                 json_pack("{s{ss} s{ss}}", "spec", "nodeName", roomiest, "status", "phase", "Running"));
    later(run_ms + between(0, 200), end_pod, server, json_incref(pod));
}

static void remove_pod(void *arg, json_t *name)
{
    server_patch(arg, PODS, json_string_value(name), json_pack("{s{sn}}", "metadata", "finalizers"));
}

static json_t *pods_of(struct server *server, const json_t *job)
{
    json_t *pods = json_array();
    JX_EACH_KEY (server_objects(server, PODS), name, pod) {
        if (jx_is(object_controller(pod), "uid", object_uid(job))) {
            json_array_append(pods, pod);
        }
    }
    return pods;
}

static void collect_pods(void *arg, json_t *job)
{
    json_auto_t *pods = pods_of(arg, job);
    JX_EACH (pods, pod) {
        server_delete(arg, PODS, object_name(pod));
        later(pod_lives(pod) ? between(0, GRACE_S * INT64_C(1000)) : 0, remove_pod, arg,
              json_string(object_name(pod)));
    }
}

static void start_pods(void *arg, json_t *job)
{
    if (!jx_is(server_get(arg, JOBS, object_name(job)), "metadata.uid", object_uid(job))) {
        return;
    }
    for (int64_t i = 0; i < jx_int(job, "spec.parallelism", 1); i++) {
        json_t *pod = json_deep_copy(jx_get(job, "spec.template"));
        json_auto_t *fields = json_pack(
            "{ss ss s{so ss s[s] s[{ss ss ss ss sb}]} s{ss}}", "apiVersion", "v1", "kind", "Pod", "metadata",
            "name", jx_textf("%s-%s-%d", object_name(job), object_uid(job), (int)i), "namespace", NAMESPACE,
            "finalizers", "sim/grace", "ownerReferences", "apiVersion", "batch/v1", "kind", "Job", "name",
            object_name(job), "uid", object_uid(job), "controller", true, "status", "phase", "Pending");
        jx_merge(pod, fields);
        later(between(1, 300), bind_pod, arg, jx_ref(server_store(arg, PODS, pod)));
    }
}

static void write_job_status(void *arg, json_t *owner)
{
    const json_t *job = server_get(arg, JOBS, jx_str(owner, "name"));
    if (!jx_is(job, "metadata.uid", jx_str(owner, "uid")) || job_has_ended(job)) {
        return;
    }
    json_auto_t *pods = pods_of(arg, job);
    int active = 0, ready = 0, failed = 0;
    JX_EACH (pods, pod) {
        active += pod_lives(pod);
        ready += jx_is(pod, "status.phase", "Running");
        failed += jx_is(pod, "status.phase", "Failed");
    }
    int64_t wall_ms = clock_wall_ms(&sim_clock);
    struct time_text time = timestamp(wall_ms);
    json_t *status = json_pack(
        "{ss si si si si}", "startTime", text_or(jx_str(job, "status.startTime"), time.text), "active",
        active, "ready", ready, "failed", failed, "succeeded", (int)json_array_size(pods) - active - failed);
    if (!active) {
        condition_set(status, failed ? "FailureTarget" : "SuccessCriteriaMet", true, "Simulated", "",
                      wall_ms);
        condition_set(status, failed ? "Failed" : "Complete", true, "Simulated", "", wall_ms);
        jx_set(status, "completionTime", failed ? NULL : json_string(time.text));
    }
    server_patch(arg, JOBS, object_name(job), json_pack("{so}", "status", status));
}

void controllers_notice(const struct change *change)
{
    if (text_is(change->resource, PODS) && change->after) {
        later(between(1, 200), write_job_status, change->server, jx_ref(object_controller(change->after)));
    } else if (text_is(change->resource, JOBS) && !change->before &&
               !jx_true(change->after, "spec.suspend")) {
        later(between(1, 300), start_pods, change->server, jx_ref(change->after));
    } else if (text_is(change->resource, JOBS) && !change->after) {
        later(between(1, 500), collect_pods, change->server, jx_ref(change->before));
    }
}
