/* Judges every change on every API server, by what the servers hold and by the faults that were really
 * injected. */
#include <stdio.h>
#include <string.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "manager/dispatch/workload.h"
#include "manager/parts/record.h"
#include "test/sim/sim.h"

static const json_t *by_uid(const char *resource, const char *uid)
{
    JX_EACH_KEY (server_objects(&world.manager, resource), name, object) {
        if (jx_is(object, "metadata.uid", uid)) {
            return object;
        }
    }
    return NULL;
}

/* NULL once it is deleted. */
static const json_t *original(const char *uid)
{
    const json_t *job = by_uid(JOBS, uid);
    return job ? job : by_uid(HYPERJOBS, uid);
}

/* The Workload that is placed on this worker as this attempt, if one is. */
static const json_t *claimant(const struct server *server, const char *attempt)
{
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        if (text_is(workload_cluster(workload), server->name) &&
            text_is(workload_attempt(workload).text, attempt)) {
            return workload;
        }
    }
    return NULL;
}

/* Whether the result of the job, or of the HyperJob's part, that a copy stands for is stored. */
static bool has_result(const json_t *copy)
{
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    json_auto_t *record = jx_is(job, "kind", "HyperJob") ? record_read(job, NULL) : NULL;
    JX_EACH_KEY (jx_get(record, "results"), part, result) {
        if (text_starts(object_name(copy), part)) {
            return true;
        }
    }
    return job_has_ended(job);
}

static bool was_lost_since(const struct sim_worker *worker, const json_t *object)
{
    int64_t created_ms =
        now() - (clock_wall_ms(&sim_clock) - timestamp_parse(jx_str(object, "metadata.creationTimestamp")));
    return worker->last_lost_ms >= created_ms ||
           (worker->silent_since_ms && now() - worker->silent_since_ms >= LOST_TIMEOUT_MS - PROBE_SLACK_MS);
}

static void check_no_rival(const json_t *copy, struct sim_worker *worker, const char *resource)
{
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    const char *policy = text_or(object_annotation(job, ANNOTATION_ON_WORKER_LOST), "Move");
    JX_EACH_KEY (server_objects(&worker->server, resource), name, other) {
        bool is_pod = text_is(resource, PODS);
        const char *copy_name = is_pod ? jx_str(object_controller(other), "name") : name;
        if (!job || !text_is(copy_name, object_name(copy)) ||
            !text_is(object_label(other, LABEL_JOB_UID), object_uid(job)) || other == copy ||
            (is_pod ? !pod_lives(other) : job_has_ended(other))) {
            continue;
        }
        bool unfenced =
            worker->unfenced_until_ms + FENCE_LEASE_MS + LOST_TIMEOUT_MS > now() && worker->unfenced_until_ms;
        if (!was_lost_since(worker, other) || text_is(policy, "Wait") ||
            (text_is(policy, "Fence") && !unfenced)) {
            violated("I3: %s (%s) gets a second copy while %s is live on %s", object_name(copy), policy, name,
                     worker->server.name);
        }
        count("second copies beside a lost worker's");
    }
}

static void check_created(const struct change *change)
{
    const json_t *copy = change->after;
    const char *attempt = object_label(copy, LABEL_ATTEMPT);
    count("copies");
    if (!text_is(object_label(copy, LABEL_ORIGIN), ORIGIN) || !object_label(copy, LABEL_JOB_UID) ||
        !attempt) {
        violated("I2: copy %s lacks its marks", object_name(copy));
    }
    if (!text_is(json_string_value(json_object_get(world.placements, attempt)), change->server->name)) {
        violated("I1: copy %s is created on %s before its placement is stored", object_name(copy),
                 change->server->name);
    }
    /* A HyperJob that fails frees its other parts, whose creates may be on their way. */
    bool overtaken = job_has_ended(by_uid(HYPERJOBS, object_label(copy, LABEL_JOB_UID)));
    if (has_result(copy) && !overtaken) {
        violated("I4: %s is run again after its result was stored", object_name(copy));
    }
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        check_no_rival(copy, worker, JOBS);
        check_no_rival(copy, worker, PODS);
    }
}

static void check_deleted(const struct change *change)
{
    const json_t *copy = change->before;
    const char *attempt = object_label(copy, LABEL_ATTEMPT);
    const json_t *workload = claimant(change->server, attempt);
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    if (change->actor != BY_MANAGER) {
        json_object_set_new(world.removed, attempt, json_true());
        if (change->actor == BY_AGENT && !text_is(object_label(copy, LABEL_FENCE), "true")) {
            violated("I8: the agent stops %s, which did not ask for fencing", object_name(copy));
        }
        count(change->actor == BY_AGENT ? "fenced copies" : "copies removed by hand");
    } else if (workload && job && !has_result(copy)) {
        if (job_has_ended(copy)) {
            violated("I4: the finished copy of %s is deleted before its result is stored", object_name(copy));
        }
        if (workload_may_run(workload)) {
            violated("I5: the copy of %s is deleted while its Workload is admitted", object_name(copy));
        }
    }
}

static void check_quota(void)
{
    int64_t reserved = 0;
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        const json_t *job = original(jx_str(object_controller(workload), "uid"));
        json_auto_t *as_copy = json_pack("{s{ss s{ss}}}", "metadata", "name", name + strlen("hyperjob-"),
                                         "labels", LABEL_JOB_UID, object_uid(job));
        if (workload_is(workload, "Finished") || !job || has_result(as_copy) || object_deleting(workload)) {
            continue;
        }
        JX_EACH (jx_get(workload, "status.admission.podSetAssignments"), assignment) {
            int64_t each = 0;
            int64_t pods = jx_int(assignment, "count", 1);
            quantity_from_json(jx_get(assignment, "resourceUsage.sim/gpu"), QUANTITY_WHOLE, &each);
            each /= pods ? pods : 1;
            reserved += each * (pods - jx_int(jx_find(jx_get(workload, "status.reclaimablePods"), "name",
                                                      jx_str(assignment, "name")),
                                              "count", 0));
        }
    }
    if (reserved > QUOTA_GPUS) {
        violated("I6: %lld GPUs are reserved under a quota of %d", (long long)reserved, QUOTA_GPUS);
    }
}

static void check_eviction(const json_t *before, const json_t *after)
{
    const char *reason = jx_str(condition_find(jx_get(after, "status"), "Evicted"), "reason");
    const struct sim_worker *worker = worker_named(workload_cluster(before));
    AUTO_FREE char *what = xasprintf("evictions: %s", reason);
    count(what);
    if (text_is(reason, "WorkerLost") && !was_lost_since(worker, before)) {
        violated("I5: %s is evicted from a worker that was not silent for the timeout", object_name(after));
    }
    if (text_is(reason, "CopyLost") && !json_object_get(world.removed, workload_attempt(before).text)) {
        violated("I5: %s is evicted for the loss of a copy that nobody removed", object_name(after));
    }
}

static void check_workload(const json_t *before, const json_t *after)
{
    if (workload_cluster(after)) {
        struct attempt attempt = workload_attempt(after);
        const char *earlier = json_string_value(json_object_get(world.placements, attempt.text));
        if (earlier && !text_is(earlier, workload_cluster(after))) {
            violated("I3: attempt %s is placed on two workers", attempt.text);
        }
        json_object_set_new(world.placements, attempt.text, json_string(workload_cluster(after)));
    }
    if (workload_is(after, "Evicted") && !workload_is(before, "Evicted")) {
        check_eviction(before, after);
    }
    if (workload_reserved(after) && !workload_reserved(before)) {
        check_quota();
    }
}

static void describe(const struct change *change)
{
    static const char *const actors[] = {"", " by the manager", " by the agent"};
    const json_t *object = change->after ? change->after : change->before;
    AUTO_BUFFER state = {0};
    JX_EACH (jx_get(object, "status.conditions"), condition) {
        if (jx_is(condition, "status", "True") || jx_is(condition, "type", "QuotaReserved")) {
            bool explains = jx_is(condition, "type", "Evicted") || !jx_is(condition, "status", "True");
            buffer_printf(&state, " [%s%s%s]", jx_str(condition, "type"), explains ? ": " : "",
                          explains ? text_or(jx_str(condition, "message"), "") : "");
        }
    }
    trace("%s %s %s %s%s: %s%s%s%s%s", change->server->name, jx_str(object, "kind"), object_name(object),
          !change->before ? "created"
          : change->after ? "written"
                          : "deleted",
          actors[change->actor],
          text_or(workload_cluster(object),
                  text_or(jx_str(object, "status.phase"), text_or(object_label(object, LABEL_ATTEMPT), ""))),
          jx_true(object, "spec.suspend") ? " suspended" : "", object_deleting(object) ? " deleting" : "",
          buffer_text(&state), jx_is(object, "kind", "Event") ? jx_str(object, "message") : "");
}

void check_change(const struct change *change)
{
    describe(change);
    if (change->server == &world.manager && text_is(change->resource, WORKLOADS)) {
        check_workload(change->before, change->after);
    } else if (change->server == &world.manager) {
        if (change->after && job_has_ended(change->before) &&
            !json_equal(jx_get(change->before, "status"), jx_get(change->after, "status"))) {
            violated("I4: the result of %s changes", object_name(change->after));
        }
    } else if (change->before && change->actor != BY_WORLD &&
               !text_is(object_label(change->before, LABEL_ORIGIN), ORIGIN)) {
        violated("I2: %s, which is not a copy, is touched", object_name(change->before));
    } else if (text_is(change->resource, JOBS) && !change->before && change->actor == BY_MANAGER) {
        check_created(change);
    } else if (text_is(change->resource, JOBS) && !change->after) {
        check_deleted(change);
    }
}

static const char *unsettled_job(const char *name, const json_t *job)
{
    if (!text_is(name, TOO_LARGE)) {
        return !job || job_has_ended(job) ? NULL : "has not finished";
    }
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), key, workload) {
        if (jx_is(object_controller(workload), "name", name) &&
            jx_str(condition_find(jx_get(workload, "status"), "QuotaReserved"), "message")) {
            return NULL;
        }
    }
    return "waits without saying why (I9)";
}

const char *unsettled(void)
{
    static char why[400];
    JX_EACH_KEY (world.submitted, name, resource) {
        const char *fault =
            unsettled_job(name, server_get(&world.manager, json_string_value(resource), name));
        if (fault) {
            (void)snprintf(why, sizeof(why), "%s %s", name, fault);
            return why;
        }
    }
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        const json_t *owner = object_controller(workload);
        bool done =
            workload_is(workload, "Finished") && !json_array_size(jx_get(workload, "metadata.finalizers"));
        if (!jx_is(owner, "name", TOO_LARGE) && (!done || !original(jx_str(owner, "uid")))) {
            (void)snprintf(why, sizeof(why), "Workload %s is left over", name);
            return why;
        }
    }
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        JX_EACH_KEY (server_objects(&worker->server, JOBS), name, copy) {
            if (object_label(copy, LABEL_ORIGIN)) {
                (void)snprintf(why, sizeof(why), "copy %s is left on %s", name, worker->server.name);
                return why;
            }
        }
    }
    const json_t *queue = server_get(&world.manager, KUEUE_API "/clusterqueues", "queue");
    return jx_int(queue, "status.reservingWorkloads", -1) == 0 ? NULL : "quota has not come back (I6)";
}
