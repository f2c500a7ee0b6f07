/* QueueViews: a LocalQueue, with what its users need to know of the ClusterQueue behind it. */
#include "common/base/object.h"
#include "manager/views/views.h"

json_t *quota_taken(const json_t *flavors, const char *flavor, const char *resource)
{
    const json_t *of_flavor = jx_find(flavors, "name", flavor);
    json_t *total = jx_get(jx_find(jx_get(of_flavor, "resources"), "name", resource), "total");
    return total ? json_incref(total) : json_string("0");
}

/* A spec may spell a quantity as a number. */
static json_t *quantity_text(const json_t *quantity)
{
    return json_is_string(quantity) ? jx_ref(quantity)
                                    : jx_textf("%" JSON_INTEGER_FORMAT, json_integer_value(quantity));
}

json_t *quota_rows(const json_t *cluster_queue, const json_t *whole, const json_t *own)
{
    json_t *rows = json_array();
    JX_EACH (jx_get(cluster_queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), flavor) {
            const char *flavor_name = text_or(jx_str(flavor, "name"), "");
            JX_EACH (jx_get(flavor, "resources"), quota) {
                const char *resource = text_or(jx_str(quota, "name"), "");
                json_array_append_new(
                    rows,
                    json_pack(
                        "{ss ss so so so*}", "flavor", flavor_name, "resource", resource, "nominal",
                        quantity_text(jx_get(quota, "nominalQuota")), "used",
                        quota_taken(jx_get(whole, "flavorsReservation"), flavor_name, resource), "usedHere",
                        own ? quota_taken(jx_get(own, "flavorsReservation"), flavor_name, resource) : NULL));
            }
        }
    }
    return rows;
}

/* NULL if its namespace may use the ClusterQueue. A LocalQueue's own condition leaves the namespaceSelector
 * out. */
static json_t *why_shut_out(const struct catalog *catalog, const json_t *local_queue,
                            const json_t *cluster_queue)
{
    const json_t *selector = jx_get(cluster_queue, "spec.namespaceSelector");
    const json_t *namespace = catalog_get(catalog, CATALOG_NAMESPACE, NULL, object_namespace(local_queue));
    if (!cluster_queue || selector_matches(selector, jx_get(namespace, "metadata.labels"))) {
        return NULL;
    }
    return selector
               ? jx_textf("namespace %s does not match the namespaceSelector of ClusterQueue %s",
                          object_namespace(local_queue), object_name(cluster_queue))
               : jx_textf(
                     "ClusterQueue %s has no namespaceSelector, so no namespace may use it; {} allows all",
                     object_name(cluster_queue));
}

static void add_state(json_t *view, const struct catalog *catalog, const json_t *local_queue,
                      const json_t *cluster_queue)
{
    const json_t *own = condition_find(jx_get(local_queue, "status"), "Active");
    const json_t *behind = condition_find(jx_get(cluster_queue, "status"), "Active");
    bool active = jx_is(own, "status", "True");
    json_t *reason = active ? why_shut_out(catalog, local_queue, cluster_queue)
                            : jx_ref(jx_get(jx_is(behind, "status", "False") ? behind : own, "message"));
    jx_set(view, "state", jx_text(active && !reason ? "Active" : "Inactive"));
    jx_set(view, "reason", reason);
}

static json_t *queue_view(const struct dispatch_env *env, const json_t *local_queue)
{
    const char *behind = text_or(jx_str(local_queue, "spec.clusterQueue"), "");
    struct route route = catalog_route_from(env->catalog, behind);
    json_auto_t *whole = scheduler_queue_status(env->scheduler, behind);
    json_auto_t *own = scheduler_local_queue_status(env->scheduler, object_namespace(local_queue),
                                                    object_name(local_queue), behind);
    json_t *view = view_new("QueueView", local_queue);
    jx_set(view, "clusterQueue", jx_text(behind));
    jx_set(view, "cohort", jx_ref(jx_get(route.cluster_queue, "spec.cohortName")));
    add_state(view, env->catalog, local_queue, route.cluster_queue);
    jx_set(view, "pending", json_integer(jx_int(own, "pendingWorkloads", 0)));
    jx_set(view, "admitted", json_integer(jx_int(own, "admittedWorkloads", 0)));
    jx_set(view, "workers", route.workers ? jx_ref(route.workers) : json_array());
    jx_set(view, "quota", quota_rows(route.cluster_queue, whole, own));
    return view;
}

void serve_queues(struct view_request *request)
{
    const struct dispatch_env *env = &request->readapi->env;
    json_auto_t *queues = catalog_list(env->catalog, CATALOG_LOCAL_QUEUE, request->namespace);
    json_t *views = json_array();
    JX_EACH (queues, queue) {
        if (!request->name || text_is(request->name, object_name(queue))) {
            json_array_append_new(views, queue_view(env, queue));
        }
    }
    views_reply(request, "QueueView", "LocalQueue", views);
}
