/* The webhook for the kinds of kueue.x-k8s.io. All but Workloads get their defaults from their CRDs. */
#include "manager/webhook/admission/admission.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/topologies.h"
#include "manager/queues/ignored.h"
#include "manager/queues/validity.h"
#include "manager/webhook/admission/workload.h"

static bool ends_in_hostname(const json_t *topology)
{
    const json_t *levels = jx_get(topology, "spec.levels");
    return jx_is(json_array_get(levels, json_array_size(levels) - 1), "nodeLabel", HOSTNAME_LEVEL);
}

/* The assignments of running jobs must keep their meaning. Those by host name do under any levels. */
static bool check_topology_change(const struct admission *admission, struct error *err)
{
    const json_t *old = admission->old;
    const json_t *object = admission->object;
    /* A name that leads nowhere, as one from before Davit had Topologies, may be put right. */
    if (catalog_get(admission->catalog, CATALOG_TOPOLOGY, NULL, jx_str(old, "spec.topologyName")) &&
        !jx_same_at(old, object, "spec.topologyName")) {
        return error_set(err, ERROR_INVALID,
                         "spec.topologyName: cannot change; create another ResourceFlavor");
    }
    return !jx_is(old, "kind", "Topology") || jx_same_at(old, object, "spec.levels") ||
           (ends_in_hostname(old) && ends_in_hostname(object)) || !queue_object_check(old, NULL) ||
           error_set(err, ERROR_INVALID,
                     "spec.levels: can change only if the last is " HOSTNAME_LEVEL
                     " before and after; create another Topology");
}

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
    return check_topology_change(admission, err);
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
    AUTO_FREE char *sharing = ignored_sharing_message(admission->catalog, admission->object);
    if (sharing) {
        admission_warn(admission, "%s", sharing);
    }
    if (jx_get(admission->object, "spec.topologyName") &&
        !catalog_reads(admission->catalog, CATALOG_TOPOLOGY)) {
        admission_warn(admission, "spec.topologyName: has no effect, as " TOPOLOGIES_UNREADABLE);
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

void default_queue_object(struct admission *admission)
{
    json_t *object = admission->object;
    if (jx_is(object, "kind", "Workload")) {
        default_workload(object, admission->old);
    } else if (!admission->old && !jx_is(object, "metadata.name", TRIAL_FLAVOR) &&
               !jx_has(jx_get(object, "metadata.finalizers"), FINALIZER_IN_USE)) {
        json_array_append_new(jx_array(object, "metadata.finalizers"), json_string(FINALIZER_IN_USE));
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
    } else if (!check_immutable(admission, err) || !queue_object_check(admission->object, err) ||
               (catalog_reads(admission->catalog, CATALOG_TOPOLOGY) &&
                !flavor_check_topology(admission->object, err))) {
        return false;
    }
    if (!admission->is_status) {
        warn(admission);
    }
    return true;
}
