/* Writes to a copy's Pods, several at a time, between reconciles. */
#include <sys/param.h>

#include "manager/dispatch/topology/ungater.h"
#include "manager/workload/ungating.h"

#define FINALIZER_JOB_TRACKING "batch.kubernetes.io/job-tracking"

enum {
    RETRY_MS = 1000,
    RETRY_REFUSED_MS = 10000,
};

void ungater_pause(struct ungater *ungater, int64_t delay_ms)
{
    ungater->paused_until_ms =
        MAX(ungater->paused_until_ms, clock_now_ms(ungater->dispatch->env.clock) + delay_ms);
}

void ungater_note_failure(struct ungater *ungater, const struct error *err)
{
    if (err && (err->code == ERROR_FORBIDDEN || err->code == ERROR_INVALID)) {
        text_replace(&ungater->refusal, err->message);
        ungater_pause(ungater, RETRY_REFUSED_MS);
    } else {
        /* A write without an answer may still land, and fill a place that the next listing shows free. */
        ungater_pause(ungater, err && err->code == ERROR_NO_ANSWER ? KUBE_TIMEOUT_MS : RETRY_MS);
    }
}

bool ungater_is_sending(const struct ungater *ungater)
{
    for (size_t i = 0; i < UNGATER_LANES; i++) {
        if (ungater->lanes[i].call) {
            return true;
        }
    }
    return false;
}

void ungater_cancel(struct ungater *ungater)
{
    for (size_t i = 0; i < UNGATER_LANES; i++) {
        kube_cancel(ungater->lanes[i].call);
        json_decref(ungater->lanes[i].write);
        ungater->lanes[i] = (struct ungater_lane){0};
    }
    json_decrefp(&ungater->writes);
}

static struct kube_api *api_of(const struct ungater *ungater)
{
    if (!ungater->tracked->cluster) {
        return ungater->dispatch->env.api;
    }
    const struct worker *worker = roster_find(ungater->dispatch->env.roster, ungater->tracked->cluster);
    return worker ? worker->api : NULL;
}

static void note_version(struct ungater *ungater, const struct kube_reply *reply)
{
    json_auto_t *pod = kube_reply_object(reply);
    const char *version = jx_str(pod, "metadata.resourceVersion");
    if (kube_version_compare(version, ungater->last_written) > 0) {
        text_replace(&ungater->last_written, version);
        ungater->last_written_ms = clock_now_ms(ungater->dispatch->env.clock);
    }
}

static kube_reply_fn on_written;

static void send_next(struct ungater_lane *lane)
{
    struct ungater *ungater = lane->ungater;
    struct kube_api *api = api_of(ungater);
    size_t left = json_array_size(ungater->writes);
    if (!left || !api) {
        return;
    }
    lane->write = json_incref(json_array_get(ungater->writes, left - 1));
    json_array_remove(ungater->writes, left - 1);
    struct kube_request request = {.method = jx_str(lane->write, "method"),
                                   .path = jx_str(lane->write, "path"),
                                   .body = jx_get(lane->write, "body")};
    lane->call = kube_call(api, &request, on_written, lane);
}

static void on_written(void *arg, const struct kube_reply *reply)
{
    struct ungater_lane *lane = arg;
    struct ungater *ungater = lane->ungater;
    json_auto_t *write = lane->write;
    *lane = (struct ungater_lane){ungater};
    if (!reply->err) {
        ungater->waiting_since_ms = clock_now_ms(ungater->dispatch->env.clock);
        json_array_append(ungater->writes, jx_get(write, "then"));
        if (!ungater->tracked->cluster && jx_is(write, "method", "PATCH")) {
            note_version(ungater, reply);
        }
    } else if (reply->err->code != ERROR_CONFLICT && reply->err->code != ERROR_NOT_FOUND) {
        ungater_note_failure(ungater, reply->err);
        json_array_clear(ungater->writes);
    }
    send_next(lane);
    if (!ungater_is_sending(ungater)) {
        dispatch_touch(ungater->dispatch, ungater->tracked->key);
    }
}

static json_t *write_to(const char *namespace, const char *name, const char *method, json_t *body)
{
    AUTO_FREE char *path = kube_path("v1", "pods", namespace, name);
    return json_pack("{ss ss so}", "method", method, "path", path, "body", body);
}

/* The Job controller counts a deleted Pod against backoffLimit, unless its finalizer has gone first. Either
 * way the first write fails if the Pod has got a node meanwhile. */
static json_t *removal_of(const char *namespace, const json_t *pod)
{
    json_t *deletion = write_to(namespace, object_name(pod), "DELETE", kube_delete_options(object_uid(pod)));
    const json_t *version = jx_get(pod, "metadata.resourceVersion");
    if (!jx_has(jx_get(pod, "metadata.finalizers"), FINALIZER_JOB_TRACKING)) {
        jx_set(deletion, "body.preconditions.resourceVersion", jx_ref(version));
        return deletion;
    }
    json_t *others = json_array();
    JX_EACH (jx_get(pod, "metadata.finalizers"), finalizer) {
        if (!jx_is(finalizer, "", FINALIZER_JOB_TRACKING)) {
            json_array_append(others, finalizer);
        }
    }
    json_t *release = write_to(
        namespace, object_name(pod), "PATCH",
        json_pack("{s{so* so}}", "metadata", "resourceVersion", jx_ref(version), "finalizers", others));
    jx_set(release, "then", deletion);
    return release;
}

void ungater_send(struct ungater *ungater, const struct ungating *ungating, const char *namespace)
{
    ungater_cancel(ungater);
    ungater->writes = json_array();
    for (size_t i = json_array_size(ungating->patches); i-- > 0;) {
        const json_t *each = json_array_get(ungating->patches, i);
        json_array_append_new(ungater->writes, write_to(namespace, jx_str(each, "name"), "PATCH",
                                                        jx_ref(jx_get(each, "patch"))));
    }
    JX_EACH (ungating->stranded, pod) {
        json_array_append_new(ungater->writes, removal_of(namespace, pod));
    }
    ungater_forget_pods(ungater);
    for (size_t i = 0; i < UNGATER_LANES; i++) {
        ungater->lanes[i].ungater = ungater;
        send_next(&ungater->lanes[i]);
    }
}
