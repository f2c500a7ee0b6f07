/* I10: a job is stopped only by a preemption, a limit that someone set, maintenance or a real stall, and its
 * result is for the spec that its original has. */
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

struct eviction {
    const json_t *workload; /* As it was just before. */
    struct attempt_history *attempt;
    struct job_history *job;
};

static bool was_outranked(const struct eviction *eviction)
{
    bool urgent_waits = lately(world.urgent_waited_ms);
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, other) {
        urgent_waits |= jx_int(other, "spec.priority", 0) > 0 && wants_quota(other);
    }
    return urgent_waits && lately(eviction->job->routine_ms);
}

static bool was_deactivated(const struct eviction *eviction)
{
    return !workload_active(eviction->workload);
}

static bool was_suspended(const struct eviction *eviction)
{
    return eviction->job->suspended;
}

static bool has_time_limit(const struct eviction *eviction)
{
    return jx_get(eviction->workload, "spec.maximumExecutionTimeSeconds") != NULL;
}

static bool was_drained(const struct eviction *eviction)
{
    const struct sim_worker *worker = eviction->attempt->worker;
    return worker->state || lately(worker->drained_until_ms);
}

static bool was_lost(const struct eviction *eviction)
{
    const struct sim_worker *worker = eviction->attempt->worker;
    return eviction->attempt->created ? may_move_from(worker, eviction->workload)
                                      : was_lost_since(worker, eviction->workload);
}

static bool was_given_up(const struct eviction *eviction)
{
    const struct sim_worker *worker = eviction->attempt->worker;
    return text_is(worker->state, "Dead") || lately(worker->dead_until_ms);
}

static bool was_removed(const struct eviction *eviction)
{
    return eviction->attempt->removed;
}

/* Nothing stored says that it ever had a copy. */
static bool was_removed_unseen(const struct eviction *eviction)
{
    const json_t *job = original(jx_str(object_controller(eviction->workload), "uid"));
    bool stored = is_split(job) ? workload_is(eviction->workload, "PodsReady")
                                : object_annotation(job, ANNOTATION_STARTED) != NULL;
    return eviction->attempt->removed && !stored;
}

/* An earlier Workload of its job had begun to stop that copy. */
static bool was_found_stopping(const struct eviction *eviction)
{
    const json_t *copy = server_get(&eviction->attempt->worker->server, JOBS,
                                    jx_str(object_controller(eviction->workload), "name"));
    return workload_is(eviction->workload, CONDITION_RECLAIMED) && jx_true(copy, "spec.suspend");
}

static bool was_reclaimed(const struct eviction *eviction)
{
    return workload_is(eviction->workload, CONDITION_RECLAIMED);
}

static bool never_existed(const struct eviction *eviction)
{
    return !eviction->attempt->created;
}

static bool stalled(const struct eviction *eviction)
{
    return has_stalled(eviction->attempt);
}

static bool was_denied_nodes(const struct eviction *eviction)
{
    return eviction->attempt->denied_nodes;
}

static bool lost_a_node(const struct eviction *eviction)
{
    return lately(eviction->attempt->worker->cordoned_until_ms);
}

static bool ended_under_other_limits(const struct eviction *eviction)
{
    return eviction->attempt->decided && eviction->job->limits_edited;
}

static bool was_shrunk(const struct eviction *eviction)
{
    return eviction->job->shrunk;
}

static bool lost_a_sibling(const struct eviction *eviction)
{
    return jx_is(object_controller(eviction->workload), "kind", "HyperJob") && eviction->job->part_stopped;
}

/* Its failure may be the loss of its peer, so the group restarts instead of failing. */
static bool sibling_failed_in_a_silence(const struct eviction *eviction)
{
    const json_t *owner = object_controller(eviction->workload);
    bool silent = false;
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, part) {
        const struct sim_worker *worker = worker_named(workload_cluster(part));
        silent |= worker && json_equal(object_controller(part), owner) &&
                  (worker->silent_since_ms || lately(worker->silent_until_ms));
    }
    return silent && eviction->job->failed &&
           object_annotation(original(jx_str(owner, "uid")), ANNOTATION_RESTART);
}

static const struct {
    const char *reason;
    bool (*is_true)(const struct eviction *eviction);
} causes[] = {
    {"Preempted", was_outranked},
    {"Deactivated", was_deactivated},
    {"Suspended", was_suspended},
    {"DeactivatedDueToMaximumExecutionTimeExceeded", has_time_limit},
    {"WorkerDraining", was_drained},
    {"WorkerLost", was_lost},
    {"WorkerLost", was_given_up},
    {"WorkerUnreachable", never_existed},
    {"CopyRefused", never_existed},
    {"ProvisioningFailed", was_denied_nodes},
    {"CopyLost", was_removed},
    {"CopySuspended", was_found_stopping},
    {"TopologyLost", was_reclaimed},
    {"NodeFailures", lost_a_node},
    {"ScaledDown", was_shrunk},
    {"CopyOutdated", ended_under_other_limits},
    {"StartDeadline", stalled},
    {"StartDeadline", was_removed_unseen},
    {"PodsReadyTimeout", stalled},
    {"DeactivatedDueToRequeuingLimitExceeded", stalled},
    {"BelowMinAvailable", lost_a_sibling},
    {"PartEvicted", lost_a_sibling},
    {"PartEvicted", sibling_failed_in_a_silence},
};

static void check_eviction(const json_t *before, const json_t *after)
{
    const char *reason = jx_str(condition_find(jx_get(after, "status"), "Evicted"), "reason");
    struct eviction eviction = {before, attempt_history(workload_attempt(before).text),
                                owner_history(before)};
    AUTO_FREE char *what = xasprintf("evictions: %s", reason);
    count(what);
    bool justified = !eviction.attempt->worker;
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        justified = justified || (text_is(causes[i].reason, reason) && causes[i].is_true(&eviction));
    }
    if (!justified) {
        violated("I10: %s is evicted as %s, without such a cause", object_name(after), reason);
    }
    eviction.job->part_stopped = true;
}

static void check_workload(const struct change *change)
{
    const json_t *before = change->before;
    const json_t *job = original(jx_str(object_controller(before), "uid"));
    if (workload_is(change->after, "Evicted") && !workload_is(before, "Evicted")) {
        check_eviction(before, change->after);
    } else if (change->actor == BY_MANAGER && workload_may_run(before) && job && !job_has_ended(job) &&
               attempt_history(workload_attempt(before).text)->live_pods &&
               (!change->after || object_deleting(change->after))) {
        violated("I10: %s is deleted under its running job", object_name(before));
    }
}

static void check_result(const json_t *job)
{
    const struct job_history *history = job_history(object_uid(job));
    int64_t asked = jx_int(job, "spec.completions", 1);
    bool complete = condition_true(jx_get(job, "status"), "Complete");
    count(complete ? "Jobs that completed" : "Jobs that failed");
    if (complete && MIN(history->completed, jx_int(job, "status.succeeded", 0)) < asked) {
        violated("I10: %s is Complete at %lld of %lld, and its copies reached %lld", object_name(job),
                 (long long)jx_int(job, "status.succeeded", 0), (long long)asked,
                 (long long)history->completed);
    }
    if (!complete && !history->failed) {
        violated("I10: %s is Failed, but no copy failed under its backoffLimit", object_name(job));
    }
}

void check_pod_shed(const json_t *copy, const json_t *pod)
{
    count("pods shed");
    const json_t *workload = claimant(&attempt_history(object_label(copy, LABEL_ATTEMPT))->worker->server,
                                      object_label(copy, LABEL_ATTEMPT));
    bool evicted = jx_true(copy, "spec.suspend") && !workload_may_run(workload);
    if (!evicted && !job_history(object_label(copy, LABEL_JOB_UID))->shrunk) {
        violated("I10: Pod %s is stopped, though nobody shrank its job", object_name(pod));
    }
}

void check_harm(const struct change *change)
{
    if (text_is(change->resource, WORKLOADS)) {
        check_workload(change);
    } else if (change->server == &world.manager && text_is(change->resource, JOBS) &&
               job_has_ended(change->after) && !job_has_ended(change->before) && !is_split(change->after)) {
        check_result(change->after);
    }
}
