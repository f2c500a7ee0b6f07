#include "manager/queues/ignored.h"

#include "common/base/object.h"
#include "manager/queues/quota_check.h"

static bool asks_for_topology(const json_t *pod_set)
{
    const json_t *request = jx_get(pod_set, "topologyRequest");
    return jx_get(request, "required") || jx_get(request, "preferred") ||
           jx_get(request, "podSetSliceRequiredTopology") ||
           jx_get(request, "podsetSliceRequiredTopologyConstraints");
}

json_t *queue_object_unimplemented(const json_t *object)
{
    static const struct {
        const char *kind;
        const char *path;
        const char *harmless; /* The value that asks for what Davit does anyway. */
    } fields[] = {
        {"ResourceFlavor", "spec.topologyName"},
        {"ClusterQueue", "spec.admissionScope.admissionMode", "\"NoAdmissionFairSharing\""},
        {"ClusterQueue", "spec.concurrentAdmissionPolicy"},
        {"LocalQueue", "spec.fairSharing.weight", "1"},
        {"MultiKueueConfig", "spec.quotaManagement", "\"Manual\""},
        {"Workload", "spec.preemptionGates", "[]"},
    };
    json_t *found = json_array();
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        const json_t *value = jx_is(object, "kind", fields[i].kind) ? jx_get(object, fields[i].path) : NULL;
        AUTO_FREE char *spelled = value ? jx_dump(value) : NULL;
        if (value && !text_is(spelled, fields[i].harmless) && !jx_is(value, "", fields[i].harmless)) {
            json_array_append_new(found, json_string(fields[i].path));
        }
    }
    JX_EACH (jx_get(object, "spec.podSets"), pod_set) {
        if (asks_for_topology(pod_set)) {
            json_array_append_new(found, jx_textf("spec.podSets[%zu].topologyRequest", JX_INDEX(pod_set)));
        }
    }
    return found;
}

static void list_ignored(struct buffer *list, const json_t *object, bool name_it)
{
    json_auto_t *fields = queue_object_unimplemented(object);
    JX_EACH (fields, field) {
        buffer_join(list, ", ", "%s", json_string_value(field));
        if (name_it) {
            buffer_printf(list, " of %s %s", jx_str(object, "kind"), object_name(object));
        }
    }
}

char *ignored_fields_message(const struct catalog *catalog, const json_t *object)
{
    AUTO_BUFFER list = {0};
    list_ignored(&list, object, false);
    list_ignored(&list, catalog_fleet_of(catalog, object), true);
    json_auto_t *flavors = quota_flavors(object);
    JX_EACH (flavors, name) {
        list_ignored(&list, catalog_get(catalog, CATALOG_FLAVOR, NULL, json_string_value(name)), true);
    }
    return list.length ? xasprintf("Davit does not implement %s", buffer_text(&list)) : NULL;
}
