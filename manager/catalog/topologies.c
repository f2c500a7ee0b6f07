#include "manager/catalog/topologies.h"

#include "common/base/object.h"
#include "common/kinds/topology_request.h"

/* Returns whether all that the queue names exists. */
static bool gather(const struct catalog *catalog, const json_t *cluster_queue, json_t *found)
{
    bool complete = cluster_queue != NULL;
    JX_EACH (jx_get(cluster_queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), entry) {
            const json_t *flavor = catalog_get(catalog, CATALOG_FLAVOR, NULL, jx_str(entry, "name"));
            const char *name = jx_str(flavor, "spec.topologyName");
            const json_t *topology = catalog_get(catalog, CATALOG_TOPOLOGY, NULL, name);
            complete &= flavor && (!name || topology);
            if (topology && !jx_find(found, "metadata.name", name)) {
                json_array_append_new(found, jx_ref(topology));
            }
        }
    }
    return complete;
}

json_t *queue_topologies(const struct catalog *catalog, const json_t *cluster_queue)
{
    json_t *found = json_array();
    gather(catalog, cluster_queue, found);
    return found;
}

enum topology_use queue_topology_use(const struct catalog *catalog, const json_t *cluster_queue)
{
    if (!catalog_reads(catalog, CATALOG_TOPOLOGY)) {
        return TOPOLOGY_UNREADABLE;
    }
    json_auto_t *found = json_array();
    if (!gather(catalog, cluster_queue, found)) {
        return TOPOLOGY_UNKNOWN;
    }
    return json_array_size(found) ? TOPOLOGY_USED : TOPOLOGY_UNUSED;
}

const json_t *queue_topology_request(const struct catalog *catalog, const json_t *cluster_queue,
                                     const json_t *request)
{
    if (!topology_request_asks(request)) {
        return request;
    }
    enum topology_use use = queue_topology_use(catalog, cluster_queue);
    return use == TOPOLOGY_UNREADABLE || (use == TOPOLOGY_UNUSED && !topology_request_binds(request))
               ? NULL
               : request;
}

void queue_excuse_requests(const struct catalog *catalog, json_t *workload)
{
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        if (!jx_get(pod_set, "topologyRequest")) {
            continue;
        }
        struct route route =
            catalog_route(catalog, object_namespace(workload), jx_str(workload, "spec.queueName"));
        if (queue_topology_use(catalog, route.cluster_queue) == TOPOLOGY_UNUSED) {
            json_object_del(pod_set, "topologyRequest");
        }
    }
}

/* The first of `asked` that the Topology lacks, or has above the one before; NULL if it has all. */
static const json_t *first_unmet(const json_t *topology, const json_t *asked)
{
    const json_t *levels = jx_get(topology, "spec.levels");
    size_t at = 0;
    JX_EACH (asked, entry) {
        while (at < json_array_size(levels) &&
               !jx_is(json_array_get(levels, at), "nodeLabel", jx_str(entry, "level"))) {
            at++;
        }
        if (at == json_array_size(levels)) {
            return entry;
        }
    }
    return NULL;
}

static bool check_role(const json_t *cluster_queue, const json_t *topologies, const struct role *role,
                       const json_t *request, struct error *err)
{
    json_auto_t *asked = topology_request_levels(request);
    const json_t *unmet = json_array_get(asked, 0);
    AUTO_BUFFER offered = {0};
    bool out_of_order = false;
    JX_EACH (topologies, topology) {
        unmet = first_unmet(topology, asked);
        if (!unmet) {
            return true;
        }
        out_of_order = jx_find(jx_get(topology, "spec.levels"), "nodeLabel", jx_str(unmet, "level"));
        buffer_join(&offered, "; ", "Topology %s has", object_name(topology));
        JX_EACH (jx_get(topology, "spec.levels"), level) {
            buffer_printf(&offered, "%s %s", JX_INDEX(level) ? "," : "",
                          text_or(jx_str(level, "nodeLabel"), ""));
        }
    }
    return !unmet ||
           role_annotation_error(
               role, jx_str(unmet, "annotation"), err, "%s %s ClusterQueue %s: %s", jx_str(unmet, "level"),
               out_of_order ? "is wider than the level that is to hold its slices, in"
                            : "is not a topology level of",
               object_name(cluster_queue), text_or(offered.data, "none of its flavors has a topologyName"));
}

bool queue_check_levels(const struct catalog *catalog, const json_t *cluster_queue, const struct roles *roles,
                        struct error *err)
{
    ROLES_EACH (roles, role) {
        json_auto_t *request = topology_request_of(role->template, NULL);
        json_auto_t *topologies = request ? json_array() : NULL;
        if (queue_topology_request(catalog, cluster_queue, request) &&
            gather(catalog, cluster_queue, topologies) &&
            !check_role(cluster_queue, topologies, role, request, err)) {
            return false;
        }
    }
    return true;
}
