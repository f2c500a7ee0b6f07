#include "manager/catalog/provisioning.h"

bool check_provisions(const struct catalog *catalog, const char *name)
{
    return jx_is(catalog_get(catalog, CATALOG_CHECK, NULL, name), "spec.controllerName",
                 PROVISIONING_CONTROLLER);
}

const json_t *provisioning_config_of(const struct catalog *catalog, const char *check)
{
    const json_t *reference = jx_get(catalog_get(catalog, CATALOG_CHECK, NULL, check), "spec.parameters");
    if (!jx_is(reference, "apiGroup", KUEUE_GROUP) || !jx_is(reference, "kind", PROVISIONING_CONFIG_KIND)) {
        return NULL;
    }
    return catalog_get(catalog, CATALOG_PROVISIONING, NULL, jx_str(reference, "name"));
}

size_t queue_provisioning_checks(const struct catalog *catalog, const json_t *cluster_queue)
{
    size_t count = 0;
    JX_EACH (jx_get(cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        count += check_provisions(catalog, jx_str(entry, "name"));
    }
    return count;
}

json_t *queue_provisioned_flavors(const struct catalog *catalog, const json_t *cluster_queue)
{
    json_auto_t *flavors = json_array();
    JX_EACH (jx_get(cluster_queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        if (!check_provisions(catalog, jx_str(entry, "name"))) {
            continue;
        }
        const json_t *only = jx_get(entry, "onFlavors");
        JX_EACH (jx_get(cluster_queue, "spec.resourceGroups"), group) {
            JX_EACH (jx_get(group, "flavors"), flavor) {
                if (!json_array_size(only) || jx_has(only, jx_str(flavor, "name"))) {
                    json_array_append(flavors, jx_get(flavor, "name"));
                }
            }
        }
    }
    return json_array_size(flavors) ? json_incref(flavors) : NULL;
}

bool catalog_has_provisioning_checks(const struct catalog *catalog)
{
    json_auto_t *checks = catalog_list(catalog, CATALOG_CHECK, NULL);
    return jx_find(checks, "spec.controllerName", PROVISIONING_CONTROLLER) != NULL;
}
