#include "manager/queues/ignored.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "manager/catalog/topologies.h"
#include "manager/queues/quota_check.h"

json_t *queue_object_unimplemented(const json_t *object)
{
    static const struct {
        const char *kind;
        const char *path;
        const char *harmless; /* The value that asks for what Davit does anyway. */
    } fields[] = {
        {"ClusterQueue", "spec.concurrentAdmissionPolicy"},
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

char *ignored_sharing_message(const struct catalog *catalog, const json_t *object)
{
    const char *mode = jx_str(object, "spec.admissionScope.admissionMode");
    const json_t *weight =
        jx_is(object, "kind", "LocalQueue") ? jx_get(object, "spec.fairSharing.weight") : NULL;
    int64_t milli = 1000;
    if (weight) {
        quantity_from_json(weight, QUANTITY_MILLI, &milli);
    }
    if (text_or(mode, NULL) && !text_is(mode, ADMISSION_BY_USAGE) &&
        !text_is(mode, "NoAdmissionFairSharing")) {
        return xstrdup("spec.admissionScope.admissionMode has no effect: it is neither " ADMISSION_BY_USAGE
                       " nor NoAdmissionFairSharing");
    }
    if (!catalog || catalog_settings(catalog)->usage.sampling_ms ||
        (milli == 1000 && !text_is(mode, ADMISSION_BY_USAGE))) {
        return NULL;
    }
    return xasprintf("%s has no effect until the manager's configuration has admissionFairSharing",
                     weight ? "spec.fairSharing.weight" : "spec.admissionScope.admissionMode");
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
    AUTO_FREE char *sharing = ignored_sharing_message(catalog, object);
    if (sharing) {
        buffer_join(&message, "; ", "%s", sharing);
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
