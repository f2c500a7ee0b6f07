/* I6: no more is reserved than the quota, and every live Pod is charged to it. */
#include <string.h>

#include "common/base/quantity.h"
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

/* Every Workload here has one pod set. */
static int64_t pods_charged(const json_t *workload)
{
    int64_t pods = jx_int(workload, "status.admission.podSetAssignments.0.count", 0) -
                   jx_int(workload, "status.reclaimablePods.0.count", 0);
    return workload_is(workload, "Finished") ? 0 : MAX(pods, 0);
}

static int64_t gpus_reserved(const json_t *workload)
{
    const json_t *assignment = jx_get(workload, "status.admission.podSetAssignments.0");
    int64_t gpus = 0;
    quantity_from_json(jx_get(assignment, "resourceUsage.sim/gpu"), QUANTITY_WHOLE, &gpus);
    /* What a job has shed may be given out again before the write that says so. */
    int64_t pods = MIN(pods_charged(workload), jx_int(workload, "spec.podSets.0.count", 1));
    return pods ? gpus / jx_int(assignment, "count", 1) * pods : 0;
}

/* Its quota is given out again before the write that says so. */
static bool is_over(const json_t *workload)
{
    const json_t *job = original(jx_str(object_controller(workload), "uid"));
    json_auto_t *as_copy =
        json_pack("{s{ss s{ss}}}", "metadata", "name", object_name(workload) + strlen("hyperjob-"), "labels",
                  LABEL_JOB_UID, object_uid(job));
    bool slot_is_over = is_split(job) && (attempt_history(workload_attempt(workload).text)->decided ||
                                          condition_true(jx_get(job, "status"), "FailureTarget"));
    return !job || has_result(as_copy) || slot_is_over || object_deleting(workload);
}

static void check_reserved(void)
{
    int64_t reserved = 0;
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        reserved += is_over(workload) ? 0 : gpus_reserved(workload);
    }
    if (reserved > QUOTA_GPUS) {
        violated("I6: %lld GPUs are reserved under a quota of %d", (long long)reserved, QUOTA_GPUS);
    }
}

/* A group's part fails while some of its pods live. Its quota does not wait for ever on a dead kubelet. */
static bool outlasts_its_failed_part(const json_t *workload)
{
    const json_t *job = workload ? original(jx_str(object_controller(workload), "uid")) : NULL;
    return world.frozen && object_annotation(job, ANNOTATION_RESTART) &&
           jx_is(condition_find(jx_get(workload, "status"), "Finished"), "reason", "Failed");
}

/* As in note_abandoned(), but before the write that says so, which may be lost. */
static bool was_deleted_in_a_silence(const struct attempt_history *history, const json_t *workload)
{
    return !original(jx_str(object_controller(workload), "uid")) && may_move_from(history->worker, workload);
}

/* When completions fall, the Job controller replaces a Pod whose index is gone while that one still stops.
 * Such an overlap cannot be charged in advance. */
static int64_t pods_being_replaced(struct server *server, const char *attempt)
{
    int64_t replaced = 0;
    JX_EACH_KEY (server_objects(server, PODS), name, pod) {
        const json_t *copy = server_get(server, JOBS, jx_str(object_controller(pod), "name"));
        replaced += text_is(object_label(pod, LABEL_ATTEMPT), attempt) && pod_lives(pod) &&
                    object_deleting(pod) && index_bit(pod) >> jx_int(copy, "spec.completions", 31);
    }
    return replaced;
}

static void check_live_pods(void)
{
    int64_t used = 0;
    MAP_EACH (&world.attempts, at) {
        struct attempt_history *history = at.value;
        const json_t *workload = history->live_pods ? claimant(&history->worker->server, at.key) : NULL;
        history->abandoned |=
            workload && (outlasts_its_failed_part(workload) || was_deleted_in_a_silence(history, workload));
        if (!history->live_pods || history->abandoned) {
            continue;
        }
        int64_t charged = pods_charged(workload);
        int64_t excused = history->overlaps ? pods_being_replaced(&history->worker->server, at.key) : 0;
        if (history->live_pods - excused > charged) {
            violated("I6: attempt %s has %d live Pods on %s, and is charged for %lld", at.key,
                     history->live_pods, history->worker->server.name, (long long)charged);
        }
        used += (history->live_pods - excused) * history->pod_gpus;
    }
    if (used > QUOTA_GPUS) {
        violated("I6: live Pods use %lld GPUs under a quota of %d", (long long)used, QUOTA_GPUS);
    }
}

/* The one way in which Pods may go uncharged: their worker is out of reach, and somebody chose to go on. */
static void note_abandoned(const json_t *before, const json_t *after)
{
    const struct sim_worker *worker = worker_named(workload_cluster(before));
    if (worker && (!workload_cluster(after) || workload_is(after, "Finished"))) {
        struct attempt_history *history = attempt_history(workload_attempt(before).text);
        history->declared_dead |= was_declared_dead(worker);
        history->abandoned |= history->declared_dead || may_move_from(worker, before);
    }
}

void check_charges(const struct change *change)
{
    if (text_is(change->resource, WORKLOADS)) {
        note_abandoned(change->before, change->after);
        /* A copy that is found running is charged whether or not that fits. */
        bool found = workload_is(change->after, CONDITION_RECLAIMED) && !workload_reserved(change->before);
        if (!found && gpus_reserved(change->after) > gpus_reserved(change->before)) {
            check_reserved();
        }
        check_live_pods();
    } else if (text_is(change->resource, PODS) && !change->before) {
        check_live_pods();
    }
}
