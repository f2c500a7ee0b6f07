/* A Workload's priority, from the classes in the catalog. */
#include "manager/catalog/catalog.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/pod_admission.h"

const json_t *catalog_pod_priority_class(const struct catalog *catalog, const char *name)
{
    if (name && *name) {
        return catalog_get(catalog, CATALOG_POD_PRIORITY, NULL, name);
    }
    json_auto_t *classes = catalog_list(catalog, CATALOG_POD_PRIORITY, NULL);
    const json_t *best = NULL;
    JX_EACH (classes, class) {
        best = priority_class_is_better_default(class, best) ? class : best;
    }
    return best;
}

bool catalog_set_priority(const struct catalog *catalog, json_t *spec, const char *workload_class,
                          const char *pod_class, struct error *err)
{
    bool own_class = text_or(workload_class, NULL) != NULL;
    enum catalog_kind kind = own_class ? CATALOG_WORKLOAD_PRIORITY : CATALOG_POD_PRIORITY;
    const char *name = own_class ? workload_class : text_or(pod_class, NULL);
    const json_t *class =
        own_class ? catalog_get(catalog, kind, NULL, name) : catalog_pod_priority_class(catalog, name);
    if (name && !class) {
        return error_set(err, ERROR_NOT_FOUND, "%s \"%s\" does not exist; create it, or name another",
                         catalog_resource(kind)->kind, name);
    }
    jx_set(spec, "priority", json_integer(jx_int(class, "value", 0)));
    jx_set(spec, "priorityClassRef",
           class ? json_pack("{ss ss ss}", "group", own_class ? KUEUE_GROUP : "scheduling.k8s.io", "kind",
                             catalog_resource(kind)->kind, "name", object_name(class))
                 : NULL);
    return true;
}
