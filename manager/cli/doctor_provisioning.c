/* doctor's checks of what ProvisioningRequests need. */
#include "common/base/object.h"
#include "manager/catalog/provisioning.h"
#include "manager/cli/doctor.h"

static bool serves(const struct doctor *doctor, const char *path, const char *resource)
{
    json_auto_t *served = doctor_get(doctor, path, NULL);
    return jx_find(jx_get(served, "resources"), "name", resource) != NULL;
}

static void check_own_cluster(struct doctor *doctor, const json_t *queue)
{
    static const char *const verbs[] = {"list", "create", "delete"};
    if (!serves(doctor, "/apis/" AUTOSCALING_API, "provisioningrequests")) {
        doctor_find(doctor, "FAIL", "install an autoscaler that does, or take the check out of the queue",
                    "ClusterQueue %s: it has a provisioning check and no workers, but this cluster serves no "
                    "ProvisioningRequests",
                    object_name(queue));
        return;
    }
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (doctor_manager_may_not(doctor, verbs[i], AUTOSCALING_GROUP, "provisioningrequests") ||
            doctor_manager_may_not(doctor, verbs[i], "", "podtemplates")) {
            doctor_find(
                doctor, "FAIL", APPLY_ROLES,
                "ClusterQueue %s: the manager's account may not %s ProvisioningRequests and PodTemplates",
                object_name(queue), verbs[i]);
            return;
        }
    }
}

static bool provisions(const json_t *queue, const json_t *checks)
{
    JX_EACH (jx_get(queue, "spec.admissionChecksStrategy.admissionChecks"), entry) {
        if (jx_is(jx_find(checks, "metadata.name", jx_str(entry, "name")), "spec.controllerName",
                  PROVISIONING_CONTROLLER)) {
            return true;
        }
    }
    return false;
}

void doctor_check_provisioning(struct doctor *doctor)
{
    json_auto_t *checks = doctor_list(doctor, "admissionchecks");
    if (!jx_find(checks, "spec.controllerName", PROVISIONING_CONTROLLER)) {
        return;
    }
    if (!serves(doctor, "/apis/" KUEUE_API, "provisioningrequestconfigs")) {
        doctor_find(doctor, "FAIL",
                    "kubectl apply --server-side -f deploy/crds/provisioningrequestconfigs.yaml",
                    "CRDs: " PROVISIONING_CONFIG_KIND " is missing, so provisioning checks are inactive");
    } else if (doctor_manager_may_not(doctor, "list", KUEUE_GROUP, "provisioningrequestconfigs")) {
        doctor_find(doctor, "FAIL", APPLY_ROLES,
                    "manager: its account may not read " PROVISIONING_CONFIG_KIND
                    "s, so provisioning checks are inactive");
    }
    JX_EACH (checks, check) {
        const json_t *active = condition_find(jx_get(check, "status"), CONDITION_ACTIVE);
        if (jx_is(active, "reason", REASON_LACKS_RIGHTS)) {
            doctor_find(doctor, "warn", "run join again to restore Davit's rights there",
                        "AdmissionCheck %s: %s", object_name(check), text_or(jx_str(active, "message"), ""));
        }
    }
    json_auto_t *queues = doctor_list(doctor, "clusterqueues");
    JX_EACH (queues, queue) {
        if (provisions(queue, checks) && !doctor_queue_has_workers(queue, checks)) {
            check_own_cluster(doctor, queue);
        }
    }
}
