#include "manager/dispatch/decide.h"

#include "manager/dispatch/volumes.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/pod_set_updates.h"
#include "manager/workload/transitions.h"

bool step_is_due(struct workload_step *step, int64_t in_ms)
{
    if (in_ms > 0 && (!step->wake_in_ms || in_ms < step->wake_in_ms)) {
        step->wake_in_ms = in_ms;
    }
    return in_ms <= 0;
}

static bool has_finalizer(const json_t *workload)
{
    return jx_has(jx_get(workload, "metadata.finalizers"), FINALIZER_IN_USE);
}

/* Whether nothing of the placement can be running any more. If something may, the step works towards that. */
static bool vacated(const struct workload_view *view, struct workload_step *step)
{
    const struct owner_view *owner = view->owner;
    if (!workload_cluster(view->workload)) {
        return !workload_reserved(view->workload) || owner->presence != OWNER_PRESENT || owner->delegated ||
               owner->stopped;
    }
    /* Only this Workload knows what the job was before Kueue added to its pods. */
    bool restored = !copy_traits(view->workload)->original_was_changed ||
                    !workload_reserved(view->workload) || owner->presence != OWNER_PRESENT || owner->stopped;
    if (view->copy == COPY_GONE || view->copy_impossible) {
        return restored;
    }
    /* With the job over, no second copy can follow, and the sweep removes this one when its worker returns.
     * Its pods stay charged through a short silence. */
    bool over = (owner->presence == OWNER_GONE && !owner->object) || owner->outcome != JOB_UNFINISHED;
    if (over && (!view->worker || (view->worker->removed && !view->worker->reachable) ||
                 worker_is_silent(view, step))) {
        return true;
    }
    if (!over && view->copy_has_result) {
        return false;
    }
    step->action = may_abandon_copy(view, step) ? WORKLOAD_NOTHING : WORKLOAD_STOP_COPY;
    return step->action == WORKLOAD_NOTHING && restored;
}

static void decide_finished(const struct workload_view *view, const json_t *status,
                            struct workload_step *step)
{
    int64_t retain_ms = view->settings->retain_finished_ms;
    step->standing = STANDING_OUT;
    step->haste = HASTE_LAZY;
    if (has_finalizer(view->workload)) {
        step->action = WORKLOAD_DROP_FINALIZER;
    } else if (!object_deleting(view->workload) &&
               (view->owner->presence == OWNER_GONE ||
                (retain_ms >= 0 &&
                 step_is_due(step, condition_since_ms(status, "Finished") + retain_ms - view->wall_ms)))) {
        step->action = WORKLOAD_DELETE;
    }
}

static void decide_result(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const struct owner_view *owner = view->owner;
    if (owner->cut_short && !vacated(view, step)) {
        return;
    }
    if (!owner->cut_short && view->pods_linger) {
        step->action = WORKLOAD_STOP_PODS;
        return;
    }
    step->standing = STANDING_OUT;
    step->haste = HASTE_LAZY;
    /* Finished lets the copy go, and only the copy keeps an unanswered create from running the job again. */
    if (step_is_due(step, view->create_in_doubt_until_ms - view->now_ms)) {
        condition_set(status, "Finished", true, owner->outcome == JOB_SUCCEEDED ? "Succeeded" : "Failed",
                      owner->message, view->wall_ms);
    }
}

static void decide_removal(const struct workload_view *view, struct workload_step *step)
{
    if (!vacated(view, step)) {
        return;
    }
    step->standing = STANDING_OUT;
    if (has_finalizer(view->workload)) {
        step->action = WORKLOAD_DROP_FINALIZER;
    } else if (!object_deleting(view->workload)) {
        step->action = WORKLOAD_DELETE;
    }
}

static void admit(const struct workload_view *view, json_t *status, const char *worker)
{
    status_admit(status, worker, &view->route, view->wall_ms);
    if (is_foreign(view)) {
        condition_remove(status, "PodsReady");
    }
}

static void store_decision(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const char *worker = view->decision ? view->decision->worker : NULL;
    bool complete = view->route.dispatch_check ? worker != NULL : !placement_awaits_domains(view->decision);
    step->standing = STANDING_DECIDED;
    if (!workload_reserved(view->workload)) {
        status_reserve(status, view->decision, &view->route, view->wall_ms);
    } else if (complete && view->decision && status_checks_ready(status, &view->route)) {
        /* It got its quota earlier, and its domains only with its worker or its nodes. */
        placement_store_domains(status, view->decision);
    }
    if (complete && status_checks_ready(status, &view->route)) {
        admit(view, status, worker);
        if (worker && (awaited_provisioning(&view->route, status) || view->awaits_siblings)) {
            decide_provisioning_wait(view, status);
        }
    }
}

static void decide_domains(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    /* The scheduler is told of the stored Workload, which must first have what the checks add to its pods. */
    if (view->decision) {
        store_decision(view, status, step);
    } else if (jx_same_at(status, jx_get(view->workload, "status"), "admissionChecks")) {
        step->standing = STANDING_WANTS_DOMAINS;
    }
}

static void decide_unadmitted(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    status_sync_checks(status, &view->route, view->wall_ms);
    const char *message = NULL;
    AUTO_FREE char *explained = view->wait_message ? volumes_explain(view, view->wait_message) : NULL;
    const char *asked =
        view->route.dispatch_check ? NULL : jx_str(awaited_provisioning(&view->route, status), "message");
    AUTO_FREE char *for_nodes = text_or(asked, NULL) && !text_is(asked, CHECK_WAS_RESET)
                                    ? xasprintf("Waiting for nodes: %s", asked)
                                    : NULL;
    struct error conflict = {0};
    if (!status_checks_ready(status, &view->route)) {
        message = text_or(for_nodes, "Waiting for its admission checks to be Ready");
    } else if (!is_foreign(view) && !pod_set_updates_agree(jx_get(view->workload, "spec.podSets"),
                                                           jx_get(status, "admissionChecks"), &conflict)) {
        condition_set(status, "Finished", true, REASON_FAILED_TO_START, conflict.message, view->wall_ms);
    } else if (!view->owner->delegated && placement_awaits_domains_in(status)) {
        decide_domains(view, status, step);
        message = view->decision ? NULL : explained;
    } else if (!view->owner->delegated) {
        admit(view, status, NULL);
    } else if (view->settings->external_dispatcher &&
               !json_array_size(jx_get(status, "nominatedClusterNames"))) {
        message = "Waiting for the external dispatcher to set status.nominatedClusterNames";
    } else if (view->decision && view->decision->worker) {
        store_decision(view, status, step);
    } else {
        step->standing = view->awaits_device_counts ? STANDING_AS_STORED : STANDING_WANTS_WORKER;
        message = explained;
    }
    if (message) {
        step->haste = HASTE_SOON;
        condition_set(status, "Admitted", false, "UnsatisfiedChecks", message, view->wall_ms);
    }
}

static void settle_quota(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    /* The job's finished work is counted against its spec, which the Workload may not have caught up with. */
    const json_t *reclaimable = view->owner->outdated ? NULL : view->owner->reclaimable;
    JX_EACH (jx_get(view->workload, "spec.podSets"), pod_set) {
        struct pod_counts pod_counts =
            pod_counts_of(view->workload, pod_set, reclaimable, &view->report->pods);
        if (pod_counts_settle(&pod_counts, status)) {
            step->haste = HASTE_NOW;
        }
    }
}

static void note_waiting(const struct workload_view *view, json_t *status)
{
    if (view->copy_waits && status_awaits_start(status) && !status_waits_on_worker(status)) {
        status_begin_worker_wait(status, view->wall_ms);
    } else if (!view->copy_suspended && status_waits_on_worker(status)) {
        status_end_worker_wait(status, view->wall_ms);
    }
}

static void decide_running(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    bool placed = workload_cluster(view->workload) != NULL;
    step->action = placed ? WORKLOAD_RUN_COPY : WORKLOAD_NOTHING;
    if (view->owner->presence != OWNER_PRESENT || view->copy_has_result ||
        (placed && !(view->report->record && view->worker && view->worker->fresh))) {
        return;
    }
    step->haste = HASTE_SOON;
    note_waiting(view, status);
    decide_readiness(view, status, step);
    settle_quota(view, status, step);
}

/* Whatever was admitted may have pods. So may a foreign Workload for all that Davit knows, unless its queue
 * takes the quota back first. */
static void follow_eviction(const struct workload_view *view, json_t *status)
{
    bool never_ran = !workload_cluster(view->workload) && !workload_is(view->workload, "Admitted");
    bool by_queue = text_ends(jx_str(condition_find(status, "Evicted"), "reason"), "QueueStopped");
    if (is_foreign(view) && !(never_ran && by_queue)) {
        status_count_eviction(status);
    } else if (view->copy_impossible || never_ran) {
        status_release(status, view->wall_ms);
    }
}

static void decide_reserved(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    volumes_note_worker(view, status);
    if (!view->copy_has_result) {
        decide_checks(view, status);
    }
    if (condition_true(status, "Evicted")) {
        if (workload_active(view->workload)) {
            decide_retry_delay(view, status);
        }
        if (is_foreign(view)) {
            decide_foreign_evicted(view, status, step);
        } else if (vacated(view, step)) {
            status_release(status, view->wall_ms);
        }
    } else if (!view->copy_has_result && decide_eviction(view, status, step)) {
        follow_eviction(view, status);
    } else if (status_provisions(status)) {
        decide_provisioning_wait(view, status);
    } else if (condition_true(status, "Admitted")) {
        decide_running(view, status, step);
    } else {
        decide_unadmitted(view, status, step);
    }
}

static void decide(const struct workload_view *view, json_t *status, struct workload_step *step)
{
    const json_t *workload = view->workload;
    const struct owner_view *owner = view->owner;
    if (view->decision_in_doubt) {
        /* Forgetting it now could spend its quota twice; once it is stored it can be undone in the usual way.
         */
        store_decision(view, status, step);
    } else if (condition_true(status, "Finished")) {
        decide_finished(view, status, step);
    } else if (owner->presence == OWNER_UNKNOWN) {
        step->standing = STANDING_BLOCKED;
    } else if (owner->outcome != JOB_UNFINISHED) {
        decide_result(view, status, step);
    } else if (owner->presence == OWNER_GONE || object_deleting(workload)) {
        decide_removal(view, step);
    } else if (view->result_worker) {
        step->standing = workload_reserved(workload) ? STANDING_AS_STORED : STANDING_BLOCKED;
        status_reinstate(status, view->result_worker, view->wall_ms);
    } else if (condition_true(status, "DeactivationTarget") && workload_active(workload)) {
        step->standing = STANDING_BLOCKED;
        step->action = WORKLOAD_DEACTIVATE;
    } else if (view->priority_class &&
               jx_int(view->priority_class, "value", 0) != jx_int(workload, "spec.priority", 0)) {
        step->standing = STANDING_BLOCKED;
        step->action = WORKLOAD_FOLLOW_CLASS;
    } else if (workload_reserved(workload) && foreign_is_released(view)) {
        status_drop_admission(status);
    } else if (workload_reserved(workload) || workload_cluster(workload)) {
        condition_remove(status, "DeactivationTarget");
        if (!workload_reserved(workload) && !condition_true(status, "Evicted")) {
            status_evict(status, "ReservationRemoved", "Its admission was removed while it was placed",
                         view->wall_ms);
        }
        step->standing = workload_reserved(workload) ? STANDING_AS_STORED : STANDING_BLOCKED;
        decide_reserved(view, status, step);
    } else {
        condition_remove(status, "DeactivationTarget");
        decide_pending(view, status, step);
        if (step->standing == STANDING_DECIDED) {
            store_decision(view, status, step);
        }
    }
}

struct workload_step workload_decide(const struct workload_view *view)
{
    json_auto_t *empty = json_object();
    const json_t *stored = jx_get(view->workload, "status");
    stored = json_is_object(stored) ? stored : empty;
    json_auto_t *status = jx_clone(stored);
    struct workload_step step = {0};
    decide(view, status, &step);
    if (!json_equal(status, stored)) {
        status_stamp(status, view->workload);
        step.action = WORKLOAD_WRITE_STATUS;
        step.status = json_incref(status);
    }
    return step;
}
