#include "manager/queues/ignored.h"

#include "common/base/object.h"
#include "manager/catalog/topologies.h"
#include "manager/queues/quota_check.h"

json_t *queue_object_unimplemented(const json_t *object)
{
    static const struct {
        const char *kind;
        const char *path;
        const char *harmless; /* The value that asks for what Davit does anyway. */
    } fields[] = {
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
    struct buffer message = {0};
    if (list.length) {
        buffer_printf(&message, "Davit does not implement %s", buffer_text(&list));
    }
    json_auto_t *flavors = catalog_reads(catalog, CATALOG_TOPOLOGY) ? NULL : quota_flavors(object);
    JX_EACH (flavors, name) {
        if (jx_get(catalog_get(catalog, CATALOG_FLAVOR, NULL, json_string_value(name)),
                   "spec.topologyName")) {
            buffer_join(&message, "; ",
                        "spec.topologyName of ResourceFlavor %s has no effect, as " TOPOLOGIES_UNREADABLE,
                        json_string_value(name));
            break;
        }
    }
    return message.data;
}
