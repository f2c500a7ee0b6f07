#include "manager/cli/pod_parent.h"

#include <string.h>

#include "common/base/object.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"
#include "manager/workload/job_reference.h"

static char *view_name(const char *kind, const char *name, size_t length)
{
    AUTO_FREE char *lower = text_lower(kind);
    return xasprintf("%s.%.*s", lower, (int)length, name);
}

char *pod_parent_view(const json_t *pod)
{
    const struct serving_kind *kind = serving_parent_of(pod);
    if (!kind || kind == &leader_worker_set_kind) {
        const char *name = kind ? object_label(pod, LABEL_LWS_NAME) : pod_group_name(pod);
        return name ? view_name(kind ? kind->name : POD_GROUP_KIND, name, strlen(name)) : NULL;
    }
    /* A ReplicaSet's name ends with a hash, and that of a StatefulSet's Pod with a number. */
    const char *name = kind == &deployment_kind ? jx_str(object_controller(pod), "name") : object_name(pod);
    const char *dash = name ? strrchr(name, '-') : NULL;
    return dash ? view_name(kind->name, name, (size_t)(dash - name)) : NULL;
}

char *pod_part_name(const json_t *pod)
{
    const struct serving_kind *kind = serving_parent_of(pod);
    if (kind == &leader_worker_set_kind) {
        return xasprintf("%s-%s", text_or(object_label(pod, LABEL_LWS_NAME), ""),
                         text_or(object_label(pod, LABEL_LWS_GROUP), "0"));
    }
    return kind == &deployment_kind ? xstrdup(object_name(pod)) : NULL;
}
