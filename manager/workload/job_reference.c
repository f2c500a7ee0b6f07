#include "manager/workload/job_reference.h"

#include <string.h>

#include "common/kinds/serving.h"

#define KIND_IS ", Kind="

bool workload_is_group(const json_t *workload)
{
    return text_is(object_annotation(workload, ANNOTATION_GROUP_WORKLOAD), "true");
}

const json_t *workload_owner(const json_t *workload)
{
    const json_t *controller = object_controller(workload);
    return !controller && workload_is_group(workload) ? jx_get(workload, "metadata.ownerReferences.0")
                                                      : controller;
}

void workload_set_job(json_t *workload, const struct serving_kind *kind, const char *name)
{
    AUTO_FREE char *gvk = xasprintf("%s" KIND_IS "%s", kind->api_version, kind->name);
    object_set_annotation(workload, ANNOTATION_OWNER_KIND, gvk);
    object_set_annotation(workload, ANNOTATION_OWNER_NAME, name);
}

struct job_reference workload_job(const json_t *workload)
{
    const json_t *owner = object_controller(workload);
    const char *gvk = object_annotation(workload, ANNOTATION_OWNER_KIND);
    bool of_pods =
        workload_is_group(workload) || (jx_is(owner, "apiVersion", "v1") && jx_is(owner, "kind", "Pod"));
    for (const struct serving_kind *const *each = serving_kinds; of_pods && *each; each++) {
        const struct serving_kind *kind = *each;
        const json_t *parent = jx_find(jx_get(workload, "metadata.ownerReferences"), "kind", kind->name);
        const char *name =
            text_or(jx_str(parent, "name"), object_annotation(workload, ANNOTATION_OWNER_NAME));
        const char *named = gvk ? strstr(gvk, KIND_IS) : NULL;
        if (name && (parent || (named && text_is(named + strlen(KIND_IS), kind->name)))) {
            return (struct job_reference){kind->api_version, kind->name, name,
                                          text_or(jx_str(parent, "uid"), ""), kind};
        }
    }
    if (workload_is_group(workload) && !owner) {
        return (struct job_reference){KUEUE_API, POD_GROUP_KIND, object_name(workload), object_uid(workload)};
    }
    return (struct job_reference){text_or(jx_str(owner, "apiVersion"), KUEUE_API),
                                  text_or(jx_str(owner, "kind"), "Workload"),
                                  text_or(jx_str(owner, "name"), object_name(workload)),
                                  text_or(jx_str(owner, "uid"), object_uid(workload))};
}
