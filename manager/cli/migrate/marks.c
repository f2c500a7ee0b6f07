#include "manager/cli/migrate/marks.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/kind.h"
#include "common/kube/client.h"

void marks_remove(json_t *object)
{
    static const char *const labels[] = {LABEL_ORIGIN, LABEL_JOB_UID, LABEL_ATTEMPT, LABEL_FORMAT,
                                         LABEL_FENCE};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        object_set_label(object, labels[i], NULL);
    }
    object_set_annotation(object, ANNOTATION_STARTED, NULL);
    object_set_annotation(object, ANNOTATION_MANIFEST, NULL);
    object_set_annotation(object, ANNOTATION_LIMITS, NULL);
    object_set_annotation(object, ANNOTATION_SUBMITTER, NULL);
    const struct job_kind *kind = kinds_find(jx_str(object, "apiVersion"), jx_str(object, "kind"));
    if (kind) {
        job_set_gated(kind, object, false);
    }
}

static bool holds_status(const json_t *entry, const char *manager, const char *operation)
{
    return jx_is(entry, "manager", manager) && jx_is(entry, "operation", operation) &&
           jx_is(entry, "subresource", "status");
}

static void hand_over_status(json_t *workload)
{
    json_auto_t *entries = json_array();
    json_auto_t *fields = json_object();
    bool held = false;
    JX_EACH (jx_get(workload, "metadata.managedFields"), entry) {
        bool ours = holds_status(entry, FIELD_MANAGER, "Update");
        held |= ours;
        if (ours || holds_status(entry, KUEUE_STATUS_MANAGER, "Apply")) {
            jx_merge(fields, jx_get(entry, "fieldsV1"));
        } else {
            /* An entry of another version would need the conversion webhook, which is down by now. */
            jx_set(entry, "apiVersion", json_string(KUEUE_API));
            json_array_append(entries, entry);
        }
    }
    if (!held) {
        return;
    }
    /* Another of Kueue's field managers writes this, and its first apply would otherwise remove it. */
    json_object_del(json_object_get(fields, "f:status"), "f:reclaimablePods");
    json_array_append_new(entries, json_pack("{ss ss ss ss ss sO}", "manager", KUEUE_STATUS_MANAGER,
                                             "operation", "Apply", "subresource", "status", "apiVersion",
                                             KUEUE_API, "fieldsType", "FieldsV1", "fieldsV1", fields));
    jx_set(workload, "metadata.managedFields", json_incref(entries));
}

json_t *marks_patch(const json_t *object)
{
    json_auto_t *wanted = jx_clone(object);
    marks_remove(wanted);
    if (jx_is(object, "kind", "Workload") && !condition_true(jx_get(object, "status"), "Finished")) {
        hand_over_status(wanted);
    }
    return object_guarded_patch(object, wanted);
}

json_t *marks_hold_patch(const json_t *object)
{
    json_auto_t *wanted = jx_clone(object);
    const json_t *status = jx_get(object, "status");
    if (jx_is(object, "kind", "Workload") && !condition_true(status, "Finished") &&
        jx_is(condition_find(status, "QuotaReserved"), "reason", "OnHold")) {
        jx_set(wanted, "spec.active", json_false());
    }
    return object_guarded_patch(object, wanted);
}

/* Kueue queues no Workload that is on hold or not requeued, and lifts only the holds that it knows. */
static void lift_holds(json_t *status)
{
    json_t *reserved = condition_find(status, "QuotaReserved");
    if (jx_is(reserved, "reason", "OnHold")) {
        jx_set(reserved, "reason", json_string("Pending"));
        jx_set(reserved, "message", json_string(""));
    }
    json_t *requeued = condition_find(status, "Requeued");
    const char *reason = jx_str(requeued, "reason");
    if (!jx_is(requeued, "status", "False") || text_ends(reason, "QueueStopped") ||
        text_is(reason, "PodsReadyTimeout") || text_is(reason, "AdmissionCheck")) {
        return;
    }
    if (text_starts(reason, "Deactivated")) {
        jx_set(requeued, "reason", json_string("Deactivated"));
    } else {
        jx_set(requeued, "status", json_string("True"));
    }
}

/* Under MultiKueue only the worker's Kueue has domains. The manager's would look for their nodes in its own
 * cluster, and evict the job for want of them. */
static void leave_domains_to_worker(json_t *status)
{
    JX_EACH (jx_get(status, "clusterName") ? jx_get(status, "admission.podSetAssignments") : NULL,
             assignment) {
        if (jx_get(assignment, "topologyAssignment")) {
            jx_set(assignment, "topologyAssignment", NULL);
            jx_set(assignment, "delayedTopologyRequest", json_string("Ready"));
            jx_set(status, "unhealthyNodes", NULL);
        }
    }
}

json_t *marks_status_patch(const json_t *object)
{
    json_auto_t *wanted = jx_clone(object);
    JX_EACH (jx_get(object, "status.conditions"), condition) {
        const char *type = jx_str(condition, "type");
        if (text_starts(type, "davit.dev/") || text_is(type, CONDITION_IGNORED)) {
            condition_remove(jx_get(wanted, "status"), type);
        }
    }
    if (jx_is(object, "kind", "Workload") && !condition_true(jx_get(object, "status"), "Finished")) {
        lift_holds(jx_get(wanted, "status"));
        leave_domains_to_worker(jx_get(wanted, "status"));
    }
    return object_guarded_patch(object, wanted);
}
