/* The webhook for the kinds of kueue.x-k8s.io. All but Workloads get their defaults from their CRDs. */
#include "manager/webhook/admission/admission.h"

#include "common/base/object.h"
#include "manager/queues/ignored.h"
#include "manager/queues/validity.h"
#include "manager/webhook/admission/workload.h"

static bool check_immutable(const struct admission *admission, struct error *err)
{
    static const struct {
        const char *kind;
        const char *path;
    } fields[] = {{"LocalQueue", "spec.clusterQueue"}, {"AdmissionCheck", "spec.controllerName"}};
    for (size_t i = 0; admission->old && i < COUNT_OF(fields); i++) {
        if (jx_is(admission->object, "kind", fields[i].kind) &&
            !jx_same_at(admission->old, admission->object, fields[i].path)) {
            return error_set(err, ERROR_INVALID, "%s: cannot change; create another %s", fields[i].path,
                             fields[i].kind);
        }
    }
    return true;
}

/* Only a warning, because the Cohorts of one file are rearranged one write at a time. */
static void warn_of_cycle(struct admission *admission)
{
    json_auto_t *visited = json_array();
    const char *name = jx_str(admission->object, "spec.parentName");
    while (name && !jx_has(visited, name) && !text_is(name, object_name(admission->object))) {
        json_array_append_new(visited, jx_text(name));
        name = jx_str(catalog_get(admission->catalog, CATALOG_COHORT, NULL, name), "spec.parentName");
    }
    if (name) {
        admission_warn(admission,
                       "spec.parentName: leads into a cycle at Cohort %s, so no queue below admits jobs",
                       name);
    }
}

static void warn(struct admission *admission)
{
    json_auto_t *fields = queue_object_unimplemented(admission->object);
    JX_EACH (fields, field) {
        admission_warn(admission, "%s: Davit does not implement this, so it has no effect",
                       json_string_value(field));
    }
    if (jx_is(admission->object, "kind", "Cohort")) {
        warn_of_cycle(admission);
    }
    if (jx_is(admission->object, "kind", "ClusterQueue") &&
        !jx_get(admission->object, "spec.namespaceSelector")) {
        admission_warn(admission,
                       "spec.namespaceSelector: absent, so no namespace may use this queue; {} allows all");
    }
}

bool admit_queue_object(struct admission *admission, struct error *err)
{
    const json_t *old = admission->old;
    if (jx_is(admission->object, "kind", "Workload")) {
        if (!(admission->is_status ? admit_workload_status(admission, err)
                                   : admit_workload(admission, err))) {
            return false;
        }
    } else if (admission->is_status || (old && jx_same_at(old, admission->object, "spec") &&
                                        jx_same_at(old, admission->object, "metadata.annotations"))) {
        /* An invalid object that is already stored must still be able to lose its finalizer. */
        return true;
    } else if (!check_immutable(admission, err) || !queue_object_check(admission->object, err)) {
        return false;
    }
    if (!admission->is_status) {
        warn(admission);
    }
    return true;
}
