/* Others may answer their admission checks and nominate workers. The controller of a Workload that stands for
 * no job of ours also reports on its pods. Everything that grants quota or names a worker is Davit's alone.
 */
#include "manager/webhook/admission/workload.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/queues/refuse.h"
#include "manager/queues/validity.h"
#include "manager/webhook/admission/same_value.h"
#include "manager/webhook/admission/shape.h"
#include "manager/workload/history.h"
#include "manager/workload/job_reference.h"

static const struct field_shape condition_shape[] = {
    {"type", SHAPE_TEXT, .required = true},
    {"status", SHAPE_TEXT, .required = true, .choices = "True, False, Unknown"},
    {"reason", SHAPE_TEXT, .required = true},
    {"message", SHAPE_TEXT},
    {"lastTransitionTime", SHAPE_TIME, .required = true},
    {"observedGeneration", SHAPE_NUMBER},
    {0},
};

static const struct field_shape update_shape[] = {
    {"name", SHAPE_TEXT, .required = true}, {"labels", SHAPE_OBJECT},
    {"annotations", SHAPE_OBJECT},          {"nodeSelector", SHAPE_OBJECT},
    {"tolerations", SHAPE_LIST, .max = 8},  {0},
};

static const struct field_shape check_shape[] = {
    {"name", SHAPE_TEXT, .required = true},
    {"state", SHAPE_TEXT, .required = true, .choices = "Pending, Ready, Retry, Rejected"},
    {"message", SHAPE_TEXT},
    {"lastTransitionTime", SHAPE_TIME},
    {"requeueAfterSeconds", SHAPE_NUMBER},
    {"retryCount", SHAPE_NUMBER},
    {"podSetUpdates", SHAPE_LIST, .max = 18, .fields = update_shape, .unique = "name"},
    {0},
};

static const struct field_shape reclaimable_shape[] = {
    {"name", SHAPE_TEXT, .required = true},
    {"count", SHAPE_NUMBER, .required = true},
    {0},
};

static const struct field_shape requeue_shape[] = {{"count", SHAPE_NUMBER}, {"requeueAt", SHAPE_TIME}, {0}};

static const struct field_shape status_shape[] = {
    {"conditions", SHAPE_LIST, .max = 16, .fields = condition_shape, .unique = "type"},
    {"admissionChecks", SHAPE_LIST, .max = 64, .fields = check_shape, .unique = "name"},
    {"nominatedClusterNames", SHAPE_NAMES, .max = 256},
    {"reclaimablePods", SHAPE_LIST, .max = 18, .fields = reclaimable_shape, .unique = "name"},
    {"requeueState", SHAPE_OBJECT, .fields = requeue_shape},
    {"accumulatedPastExecutionTimeSeconds", SHAPE_NUMBER},
    {"resourceRequests", SHAPE_LIST, .max = 18},
    {"preemptionGates", SHAPE_LIST, .max = 8},
    {"unhealthyNodes", SHAPE_LIST, .max = 8},
    {0},
};

static bool same_condition(const json_t *old, const json_t *status, const char *type)
{
    const json_t *before = condition_find(old, type);
    const json_t *after = condition_find(status, type);
    return jx_same_at(before, after, "status") && jx_same_at(before, after, "reason") &&
           jx_same_at(before, after, "lastTransitionTime");
}

/* Another controller's way to say that its pods have stopped. Server-side apply cannot remove the admission,
 * so Davit does. */
static bool is_release(const json_t *old, const json_t *status)
{
    return !jx_get(old, "clusterName") && !condition_true(status, "QuotaReserved") &&
           !condition_true(status, "Admitted") &&
           (!jx_get(status, "admission") ||
            (same_value_at(old, status, "admission") &&
             (condition_true(status, "Finished") ||
              jx_is(condition_find(status, "QuotaReserved"), "status", "False"))));
}

/* The controller of a Workload may evict it, and need not keep the history of one that has finished. */
static bool gives_up(const json_t *status, const char *type)
{
    return condition_true(status, "Finished") ? !condition_true(status, type)
                                              : text_is(type, "Evicted") && condition_true(status, type);
}

static bool check_not_forged(const json_t *old, const json_t *status, bool our_job, struct error *err)
{
    enum writer {
        ONLY_DAVIT,
        ON_RELEASE,
        ITS_CONTROLLER,
    };
    static const struct {
        const char *name;
        bool is_condition;
        enum writer writer;
    } guarded[] = {
        {"clusterName", false, ONLY_DAVIT},
        {"schedulingStats", false, ONLY_DAVIT},
        {"unhealthyNodes", false, ON_RELEASE},
        {"admission", false, ON_RELEASE},
        {"accumulatedPastExecutionTimeSeconds", false, ON_RELEASE},
        {"reclaimablePods", false, ITS_CONTROLLER},
        {"Evicted", true, ONLY_DAVIT},
        {"Preempted", true, ONLY_DAVIT},
        {"QuotaReserved", true, ON_RELEASE},
        {"Admitted", true, ON_RELEASE},
        {"Requeued", true, ITS_CONTROLLER},
        {"PodsReady", true, ITS_CONTROLLER},
        {"Finished", true, ITS_CONTROLLER},
    };
    for (size_t i = 0; i < COUNT_OF(guarded); i++) {
        const char *name = guarded[i].name;
        bool same =
            guarded[i].is_condition ? same_condition(old, status, name) : same_value_at(old, status, name);
        bool allowed = !our_job && (guarded[i].writer == ITS_CONTROLLER ||
                                    (guarded[i].is_condition && gives_up(status, name)) ||
                                    (guarded[i].writer == ON_RELEASE && is_release(old, status)));
        if (!same && !allowed) {
            return REFUSE(
                "status.%s%s: only Davit writes this; to evict the Workload, set spec.active to false",
                guarded[i].is_condition ? "conditions " : "", name);
        }
    }
    if (!same_condition(old, status, CONDITION_ATTEMPTS) ||
        !jx_same_at(condition_find(old, CONDITION_ATTEMPTS), condition_find(status, CONDITION_ATTEMPTS),
                    "message")) {
        return REFUSE("status.conditions " CONDITION_ATTEMPTS ": only Davit writes this");
    }
    return !condition_true(old, "Finished") || condition_true(status, "Finished") ||
           REFUSE("status.conditions Finished: a result is final");
}

static bool check_pod_set_update(const json_t *workload, const json_t *update, struct error *err)
{
    if (!jx_find(jx_get(workload, "spec.podSets"), "name", jx_str(update, "name"))) {
        return REFUSE("name is not that of a pod set");
    }
    if (!labels_check(jx_get(update, "labels"), err) || !labels_check(jx_get(update, "nodeSelector"), err)) {
        return false;
    }
    JX_EACH_KEY (jx_get(update, "labels"), key, value) {
        if (text_starts(key, "davit.dev/")) {
            return REFUSE("only Davit writes the label %s", key);
        }
    }
    JX_EACH_KEY (jx_get(update, "annotations"), key, value) {
        if (!text_is_qualified_name(key) || !json_is_string(value)) {
            return REFUSE("annotation \"%s\" needs a valid key and a string", key);
        }
    }
    JX_EACH (jx_get(update, "tolerations"), toleration) {
        if (!toleration_check(toleration, err)) {
            return error_wrap(err, "tolerations[%zu]", JX_INDEX(toleration));
        }
    }
    return true;
}

static bool is_dispatch_check(const struct admission *admission, const char *name)
{
    return jx_is(catalog_get(admission->catalog, CATALOG_CHECK, NULL, name), "spec.controllerName",
                 MANAGED_BY);
}

static bool check_admission_checks(const struct admission *admission, struct error *err)
{
    const json_t *before = jx_get(admission->old, "status.admissionChecks");
    const json_t *after = jx_get(admission->object, "status.admissionChecks");
    JX_EACH (before, check) {
        if (!jx_find(after, "name", jx_str(check, "name"))) {
            return REFUSE("status.admissionChecks: %s cannot be removed; change the ClusterQueue instead",
                          text_or(jx_str(check, "name"), "an entry"));
        }
    }
    JX_EACH (after, check) {
        const char *name = text_or(jx_str(check, "name"), "");
        const json_t *old = jx_find(before, "name", name);
        if (!jx_same_at(old, check, "state") && jx_is(check, "state", "Ready") &&
            is_dispatch_check(admission, name)) {
            return REFUSE("status.admissionChecks[%zu].state: only Davit passes the MultiKueue check %s",
                          JX_INDEX(check), name);
        }
        if (jx_is(old, "state", "Ready") && jx_is(check, "state", "Ready") &&
            !same_value_at(old, check, "podSetUpdates")) {
            return REFUSE("status.admissionChecks[%zu].podSetUpdates: cannot change while the check is Ready",
                          JX_INDEX(check));
        }
        JX_EACH (jx_same_at(old, check, "podSetUpdates") ? NULL : jx_get(check, "podSetUpdates"), update) {
            if (!check_pod_set_update(admission->object, update, err)) {
                return error_wrap(err, "status.admissionChecks[%zu].podSetUpdates[%zu]", JX_INDEX(check),
                                  JX_INDEX(update));
            }
        }
    }
    return true;
}

static bool check_reclaimable(const json_t *old, const json_t *workload, struct error *err)
{
    const json_t *entries = jx_get(workload, "status.reclaimablePods");
    JX_EACH (entries, entry) {
        const json_t *pod_set = jx_find(jx_get(workload, "spec.podSets"), "name", jx_str(entry, "name"));
        if (!pod_set || jx_int(entry, "count", 0) > jx_int(pod_set, "count", 1)) {
            return REFUSE("status.reclaimablePods[%zu]: must name a pod set, and not exceed its count",
                          JX_INDEX(entry));
        }
    }
    bool stays_reserved = jx_get(old, "status.admission") && jx_get(workload, "status.admission");
    JX_EACH (stays_reserved ? jx_get(old, "status.reclaimablePods") : NULL, before) {
        if (jx_int(jx_find(entries, "name", jx_str(before, "name")), "count", 0) <
            jx_int(before, "count", 0)) {
            return REFUSE("status.reclaimablePods: a count cannot fall while the Workload holds quota");
        }
    }
    return true;
}

/* Whether it stands for a job of a kind that Davit runs, rather than for another controller's. */
static bool is_for_our_job(const json_t *workload, const struct settings *settings)
{
    const struct job_kind *kind = job_parent_kind(workload);
    return object_label(workload, LABEL_FORMAT) || jx_is(object_controller(workload), "kind", "HyperJob") ||
           (kind && settings_manages_kind(settings, kind)) ||
           (workload_is_group(workload) && settings_manages_any_pods(settings));
}

bool admit_workload_status(struct admission *admission, struct error *err)
{
    const json_t *old = jx_get(admission->old, "status");
    const json_t *status = jx_get(admission->object, "status");
    if (!check_not_forged(old, status, is_for_our_job(admission->old, admission->settings), err) ||
        !shape_check(status_shape, status, old, "status", admission->warnings, err) ||
        !check_admission_checks(admission, err)) {
        return false;
    }
    if (jx_get(status, "clusterName") && json_array_size(jx_get(status, "nominatedClusterNames")) &&
        !jx_same_at(old, status, "nominatedClusterNames")) {
        return REFUSE("status.nominatedClusterNames: must be empty once status.clusterName is set");
    }
    return jx_same_at(old, status, "reclaimablePods") ||
           check_reclaimable(admission->old, admission->object, err);
}
