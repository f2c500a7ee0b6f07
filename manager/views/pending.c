/* Kueue's pendingworkloads, of a ClusterQueue or a LocalQueue. */
#include <string.h>

#include "common/base/object.h"
#include "manager/views/request.h"

enum {
    DEFAULT_LIMIT = 1000,
    ITEMS_PER_TURN = 200,
};

static bool read_count(const struct view_request *request, const char *name, int64_t *count)
{
    const char *text = text_or(http_query(request->exchange, name), NULL);
    return !text || (text_to_int(text, count) && *count >= 0);
}

/* Workloads are parsed a few at a time, so that a long queue does not hold up the loop. */
static void describe_more(void *arg)
{
    struct view_request *request = arg;
    json_t *items = jx_get(request->state, "items");
    size_t at = (size_t)jx_int(request->state, "described", 0);
    for (size_t end = at + ITEMS_PER_TURN; at < end && at < json_array_size(items); at++) {
        json_t *item = json_array_get(items, at);
        json_auto_t *workload =
            cache_get(dispatch_workloads(request->readapi->dispatch), jx_str(item, "key"));
        jx_set(item, "metadata.creationTimestamp", jx_ref(jx_get(workload, "metadata.creationTimestamp")));
        jx_set(item, "metadata.ownerReferences", jx_ref(jx_get(workload, "metadata.ownerReferences")));
        json_object_del(item, "key");
    }
    if (at < json_array_size(items)) {
        jx_set(request->state, "described", json_integer((json_int_t)at));
        timer_start(request->timer, 0);
        return;
    }
    request_reply(request, json_pack("{ss ss s{} sO}", "apiVersion", VISIBILITY_API, "kind",
                                     "PendingWorkloadsSummary", "metadata", "items", items));
}

static void select_items(struct view_request *request, const json_t *waiting, int64_t offset, int64_t limit)
{
    json_t *items = jx_array(request->state, "items");
    json_auto_t *ahead = json_object();
    json_int_t position = 0;
    JX_EACH (waiting, entry) {
        const char *key = jx_str(entry, "key");
        if (!map_get(cache_keys(dispatch_workloads(request->readapi->dispatch)), key)) {
            continue; /* The further pods of a running job. */
        }
        const char *local_queue = text_or(jx_str(entry, "localQueue"), "");
        size_t slash = strcspn(key, "/");
        AUTO_FREE char *namespace = xstrndup(key, slash);
        AUTO_FREE char *local_key = xasprintf("%s/%s", namespace, local_queue);
        json_int_t local_position = json_integer_value(json_object_get(ahead, local_key));
        json_object_set_new(ahead, local_key, json_integer(local_position + 1));
        bool wanted = !request->namespace ||
                      (text_is(request->namespace, namespace) && text_is(request->name, local_queue));
        if (wanted && offset-- <= 0 && (int64_t)json_array_size(items) < limit) {
            json_array_append_new(items, json_pack("{ss s{ss ss} sI ss sI sI}", "key", key, "metadata",
                                                   "name", key + slash + 1, "namespace", namespace,
                                                   "priority", (json_int_t)jx_int(entry, "priority", 0),
                                                   "localQueueName", local_queue, "positionInClusterQueue",
                                                   position, "positionInLocalQueue", local_position));
        }
        position++;
    }
}

void serve_pending(struct view_request *request)
{
    const struct dispatch_env *env = &request->readapi->env;
    int64_t offset = 0;
    int64_t limit = 0;
    if (!read_count(request, "offset", &offset) || !read_count(request, "limit", &limit)) {
        request_fail(request, 400, "offset and limit must be whole numbers, not below 0");
        return;
    }
    struct route route = request->namespace ? catalog_route(env->catalog, request->namespace, request->name)
                                            : catalog_route_from(env->catalog, request->name);
    if (!(request->namespace ? route.local_queue : route.cluster_queue)) {
        request_fail(request, 404, "%s \"%s\" not found", request->namespace ? "LocalQueue" : "ClusterQueue",
                     request->name);
        return;
    }
    json_auto_t *waiting = scheduler_pending(env->scheduler, object_name(route.cluster_queue));
    select_items(request, waiting, offset, limit ? limit : DEFAULT_LIMIT);
    request->timer = timer_new(env->clock, describe_more, request);
    describe_more(request);
}
