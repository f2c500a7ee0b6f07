/* Follows the references between the catalog's objects. */
#include "manager/catalog/catalog.h"

#include "common/base/names.h"
#include "common/base/object.h"

const json_t *catalog_fleet_of(const struct catalog *catalog, const json_t *check)
{
    const json_t *reference = jx_get(check, "spec.parameters");
    if (!jx_is(reference, "apiGroup", KUEUE_GROUP) || !jx_is(reference, "kind", "MultiKueueConfig")) {
        return NULL;
    }
    return catalog_get(catalog, CATALOG_FLEET, NULL, jx_str(reference, "name"));
}

struct route catalog_route_from(const struct catalog *catalog, const char *cluster_queue)
{
    struct route route = {.catalog = catalog,
                          .cluster_queue = catalog_get(catalog, CATALOG_CLUSTER_QUEUE, NULL, cluster_queue)};
    route.checks_known = route.cluster_queue != NULL;
    JX_EACH (jx_get(route.cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        const json_t *check = catalog_get(catalog, CATALOG_CHECK, NULL, jx_str(entry, "name"));
        route.checks_known &= check != NULL;
        if (!route.dispatch_check && jx_is(check, "spec.controllerName", MANAGED_BY)) {
            route.dispatch_check = object_name(check);
            route.workers = jx_get(catalog_fleet_of(catalog, check), "spec.clusters");
        }
    }
    return route;
}

struct route catalog_route(const struct catalog *catalog, const char *namespace, const char *local_queue)
{
    const json_t *found = catalog_get(catalog, CATALOG_LOCAL_QUEUE, namespace, local_queue);
    struct route route = catalog_route_from(catalog, jx_str(found, "spec.clusterQueue"));
    route.local_queue = found;
    return route;
}

char *catalog_missing_link(const struct catalog *catalog, const char *namespace, const char *local_queue,
                           enum catalog_kind *kind)
{
    struct route route = catalog_route(catalog, namespace, local_queue);
    const char *name = NULL;
    if (!route.local_queue) {
        *kind = CATALOG_LOCAL_QUEUE;
        name = local_queue;
    } else if (!route.cluster_queue) {
        *kind = CATALOG_CLUSTER_QUEUE;
        name = jx_str(route.local_queue, "spec.clusterQueue");
    }
    JX_EACH (jx_get(route.cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        if (!name && !catalog_get(catalog, CATALOG_CHECK, NULL, jx_str(entry, "name"))) {
            *kind = CATALOG_CHECK;
            name = jx_str(entry, "name");
        }
    }
    if (!text_is_dns_subdomain(name) || !text_is_dns_label(namespace)) {
        return NULL;
    }
    return kube_path(KUEUE_API, catalog_resource(*kind)->plural, route.local_queue ? NULL : namespace, name);
}

bool queue_is_stopped(const json_t *queue)
{
    return jx_is(queue, "spec.stopPolicy", "Hold") || jx_is(queue, "spec.stopPolicy", "HoldAndDrain");
}
