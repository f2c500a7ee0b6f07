/* doctor's checks of what topology-aware placement needs. */
#include "manager/cli/doctor.h"

#define NO_EFFECT "so topologyName and the topology annotations have no effect"

json_t *doctor_list(const struct doctor *doctor, const char *resource)
{
    json_auto_t *all = remote_get(doctor->cli->manager, KUEUE_API, resource, NULL, NULL, NULL);
    return jx_ref(jx_get(all, "items"));
}

bool doctor_queue_has_workers(const json_t *queue, const json_t *checks)
{
    JX_EACH (jx_get(queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        const json_t *check = jx_find(checks, "metadata.name", jx_str(entry, "name"));
        if (!check || jx_is(check, "spec.controllerName", MANAGED_BY)) {
            return true;
        }
    }
    return false;
}

static bool has_topology(const json_t *queue, const json_t *flavors)
{
    JX_EACH (jx_get(queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), entry) {
            if (jx_get(jx_find(flavors, "metadata.name", jx_str(entry, "name")), "spec.topologyName")) {
                return true;
            }
        }
    }
    return false;
}

static void check_local_rights(struct doctor *doctor, const json_t *queue)
{
    static const char *const rights[][2] = {
        {"watch", "nodes"}, {"watch", "pods"}, {"patch", "pods"}, {"delete", "pods"}};
    AUTO_BUFFER lacking = {0};
    for (size_t i = 0; i < COUNT_OF(rights); i++) {
        if (doctor_manager_may_not(doctor, rights[i][0], "", rights[i][1])) {
            buffer_join(&lacking, ", ", "%s %s", rights[i][0], rights[i][1]);
        }
    }
    if (lacking.length) {
        doctor_find(
            doctor, "FAIL",
            "apply deploy/manager/extras/local-topology.yaml, or set the chart's manager.localTopology",
            "ClusterQueue %s: it has a topology and no workers, but the manager's account may not %s",
            object_name(queue), lacking.data);
    }
}

void doctor_check_topology(struct doctor *doctor)
{
    json_auto_t *served = doctor_get(doctor, "/apis/" KUEUE_API, NULL);
    if (!jx_find(jx_get(served, "resources"), "name", "topologies")) {
        doctor_find(doctor, "warn", "kubectl apply --server-side -f deploy/crds/topologies.yaml",
                    "CRDs: Topology is missing, " NO_EFFECT);
        return;
    }
    if (doctor_manager_may_not(doctor, "list", KUEUE_GROUP, "topologies")) {
        doctor_find(doctor, "warn", APPLY_ROLES, "manager: its account may not read Topologies, " NO_EFFECT);
        return;
    }
    json_auto_t *flavors = doctor_list(doctor, "resourceflavors");
    json_auto_t *checks = doctor_list(doctor, "admissionchecks");
    json_auto_t *queues = doctor_list(doctor, "clusterqueues");
    JX_EACH (queues, queue) {
        if (has_topology(queue, flavors) && !doctor_queue_has_workers(queue, checks)) {
            check_local_rights(doctor, queue);
        }
    }
}
