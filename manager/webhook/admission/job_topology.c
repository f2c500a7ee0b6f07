/* What a job's topology annotations may ask for. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/topology_request.h"
#include "manager/catalog/topologies.h"
#include "manager/webhook/admission/job.h"

static bool check(const struct catalog *catalog, const json_t *job, const struct roles *roles,
                  struct error *err)
{
    struct route route =
        catalog_route(catalog, object_namespace(job), text_or(object_label(job, LABEL_QUEUE), "default"));
    return roles_check_topology(roles, err) && queue_check_levels(catalog, route.cluster_queue, roles, err);
}

static void warn_of_no_effect(struct admission *admission, const struct route *route, const struct role *role)
{
    const char *key = topology_annotation_in(role->template);
    json_auto_t *request = topology_request_of(role->template, NULL);
    if (!request || queue_topology_request(admission->catalog, route->cluster_queue, request)) {
        return;
    }
    admission_warn(admission, "%s has no effect: %s", key,
                   catalog_reads(admission->catalog, CATALOG_TOPOLOGY)
                       ? "no flavor of this queue has a topologyName"
                       : TOPOLOGIES_UNREADABLE);
}

bool admit_topology(struct admission *admission, const struct roles *roles, const struct roles *old_roles,
                    const struct route *route, struct error *err)
{
    struct error fault = {0};
    struct error old_fault = {0};
    if (!check(admission->catalog, admission->object, roles, &fault)) {
        /* A job that was stored with this very fault can still be edited in other ways. */
        check(admission->catalog, admission->old, old_roles, &old_fault);
        return text_is(fault.message, old_fault.message) ||
               error_set(err, ERROR_INVALID, "%s", fault.message);
    }
    ROLES_EACH (roles, role) {
        warn_of_no_effect(admission, route, role);
    }
    return true;
}
