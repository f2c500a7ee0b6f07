#include "common/observer/failing_nodes.h"

#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/observer/attempts.h"
#include "common/observer/report.h"

/* The oldest are forgotten first. */
enum {
    MAX_FAILURES = 1024,
    MAX_HEALTHY = 1024
};

static void remember(json_t **all, const char *key, json_t *value, size_t most)
{
    *all = *all ? *all : json_object();
    json_object_del(*all, key);
    json_object_set_new(*all, key, value);
    if (json_object_size(*all) > most) {
        AUTO_FREE char *oldest = xstrdup(json_object_iter_key(json_object_iter(*all)));
        json_object_del(*all, oldest);
    }
}

/* A Pod that was told to stop, or ran into a limit of its own, says nothing of its node. */
static bool is_own_doing(const json_t *pod)
{
    static const char *const lists[] = {"status.initContainerStatuses", "status.containerStatuses"};
    bool out_of_memory = false;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        out_of_memory |= jx_find(jx_get(pod, lists[i]), "state.terminated.reason", "OOMKilled") ||
                         jx_find(jx_get(pod, lists[i]), "lastState.terminated.reason", "OOMKilled");
    }
    return out_of_memory || object_deleting(pod) || jx_is(pod, "status.reason", "DeadlineExceeded") ||
           condition_true(jx_get(pod, "status"), "DisruptionTarget");
}

static void note_failure(struct failing_nodes *nodes, const json_t *pod, const char *node, int64_t wall_ms)
{
    const char *job = text_or(object_label(pod, LABEL_JOB_UID), "");
    const json_t *known = json_object_get(nodes->failures, job);
    bool elsewhere =
        known && wall_ms - jx_int(known, "atMs", 0) < FAILING_WINDOW_MS && !jx_is(known, "node", node);
    remember(&nodes->failures, job,
             json_pack("{ss* ss sI}", "node", elsewhere ? NULL : node, "namespace", object_namespace(pod),
                       "atMs", (json_int_t)wall_ms),
             MAX_FAILURES);
}

static void forgive(struct failing_nodes *nodes, const char *node)
{
    const char *job = NULL;
    json_t *failure = NULL;
    void *next = NULL;
    json_object_foreach_safe (nodes->failures, next, job, failure) {
        if (jx_is(failure, "node", node)) {
            json_object_del(nodes->failures, job);
        }
    }
}

void failing_nodes_forget(struct failing_nodes *nodes, const char *node)
{
    forgive(nodes, node);
    json_object_del(nodes->healthy, node);
    json_object_del(nodes->found, node);
}

bool failing_nodes_see(struct failing_nodes *nodes, struct pod_health *health, const json_t *pod,
                       int64_t wall_ms)
{
    const char *node = text_or(jx_str(pod, "spec.nodeName"), NULL);
    struct pod_health before = *health;
    *health = (struct pod_health){.restarts = (int32_t)MIN(pod_restarts(pod), INT32_MAX),
                                  .seen = true,
                                  .ready = condition_true(jx_get(pod, "status"), "Ready"),
                                  .ended = !pod_is_live(pod)};
    /* One that is first seen as ended may have done so long ago. */
    bool ends = before.seen && health->ended && !before.ended;
    bool succeeds = ends && jx_is(pod, "status.phase", "Succeeded") && !object_deleting(pod);
    bool fails = ((ends && jx_is(pod, "status.phase", "Failed")) ||
                  (before.seen && health->restarts > before.restarts)) &&
                 !is_own_doing(pod);
    if (!node || !(fails || succeeds || (health->ready && !before.ready))) {
        return false;
    }
    if (fails) {
        json_object_del(nodes->healthy, node);
        note_failure(nodes, pod, node, wall_ms);
    } else {
        remember(&nodes->healthy, node, json_true(), MAX_HEALTHY);
    }
    json_t *cleared = succeeds ? json_object_get(nodes->found, node) : NULL;
    if (succeeds) {
        forgive(nodes, node);
    }
    if (cleared) {
        jx_set(cleared, "untilMs", NULL);
    }
    return cleared || json_object_size(nodes->failures) >= FAILING_JOBS;
}

/* A new object: by node, {namespace: how many jobs}. */
static json_t *recent_failures(struct failing_nodes *nodes, int64_t wall_ms)
{
    json_t *by_node = json_object();
    json_auto_t *all = json_copy(nodes->failures);
    JX_EACH_KEY (all, job, failure) {
        const char *node = jx_str(failure, "node");
        if (wall_ms - jx_int(failure, "atMs", 0) >= FAILING_WINDOW_MS) {
            json_object_del(nodes->failures, job);
        } else if (node) {
            if (!json_object_get(by_node, node)) {
                json_object_set_new(by_node, node, json_object());
            }
            json_t *jobs = json_object_get(by_node, node);
            const char *namespace = jx_str(failure, "namespace");
            json_object_set_new(jobs, namespace,
                                json_integer(json_integer_value(json_object_get(jobs, namespace)) + 1));
        }
    }
    return by_node;
}

static bool has_healthy_peer(const struct failing_nodes *nodes, const json_t *peers, const json_t *failures)
{
    JX_EACH_KEY (nodes->healthy, node, yes) {
        if (json_object_get(peers, node) && !json_object_get(failures, node)) {
            return true;
        }
    }
    return false;
}

static bool can_spare(const struct failing_nodes *nodes, const json_t *peers)
{
    size_t avoided = 0;
    JX_EACH_KEY (nodes->found, name, node) {
        avoided += jx_get(node, "avoidedUntilMs") && json_object_get(peers, name);
    }
    size_t count = json_object_size(peers);
    return count >= FAILING_NODES_FOR_ONE && avoided < MAX(1, count / FAILING_NODES_PER_AVOIDED);
}

int64_t failing_nodes_judge(struct failing_nodes *nodes, node_peers_fn *peers_of, const void *arg,
                            int64_t wall_ms)
{
    json_auto_t *before = nodes->found;
    nodes->found = json_object();
    JX_EACH_KEY (before, name, node) {
        if (jx_int(node, "untilMs", 0) > wall_ms) {
            json_object_set(nodes->found, name, node);
        }
    }
    json_auto_t *failures = recent_failures(nodes, wall_ms);
    JX_EACH_KEY (failures, name, by_namespace) {
        json_int_t jobs = 0;
        JX_EACH_KEY (by_namespace, namespace, count) {
            jobs += json_integer_value(count);
        }
        const json_t *known = json_object_get(nodes->found, name);
        bool is_news = jobs >= FAILING_JOBS &&
                       (known ? !jx_get(known, "avoidedUntilMs") && jobs != jx_int(known, "jobs", 0)
                              : json_object_size(nodes->found) < REPORT_MAX_FAILING_NODES);
        json_auto_t *peers = is_news ? peers_of(arg, name) : NULL;
        if (!peers || !has_healthy_peer(nodes, peers, failures)) {
            continue;
        }
        bool avoids = json_object_size(by_namespace) >= FAILING_NAMESPACES && can_spare(nodes, peers);
        json_int_t until_ms = wall_ms + FAILING_FOR_MS;
        json_object_set_new(nodes->found, name,
                            json_pack("{sI sI sI so*}", "jobs", jobs, "namespaces",
                                      (json_int_t)json_object_size(by_namespace), "untilMs", until_ms,
                                      "avoidedUntilMs", avoids ? json_integer(until_ms) : NULL));
    }
    int64_t next_ms = 0;
    JX_EACH_KEY (nodes->found, name, node) {
        next_ms = next_ms ? MIN(next_ms, jx_int(node, "untilMs", 0)) : jx_int(node, "untilMs", 0);
    }
    return next_ms;
}

void failing_nodes_clear(struct failing_nodes *nodes)
{
    json_decref(nodes->failures);
    json_decref(nodes->healthy);
    json_decref(nodes->found);
}
