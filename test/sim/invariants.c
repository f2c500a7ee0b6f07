/* Judges every change on every API server, by what the servers hold and by the faults that were really
 * injected. */
#include <stdio.h>

#include "manager/hyperjob/parts/record.h"
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

static void check_no_rival(const json_t *copy, struct sim_worker *worker, const char *resource)
{
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    const char *policy = job_history(object_uid(job))->policy;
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
        bool may_move = text_is(policy, "Move") || (text_is(policy, "Fence") && unfenced);
        struct attempt_history *rival = attempt_history(object_label(other, LABEL_ATTEMPT));
        /* Nobody can stop a dead manager's create from landing after the copy was removed by hand. */
        bool lands_late =
            !world.roster && rival->removed && rival == attempt_history(object_label(copy, LABEL_ATTEMPT));
        rival->abandoned |= lands_late;
        if (!rival->declared_dead && !lands_late && !(may_move && was_lost_since(worker, other))) {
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
    if (attempt_history(attempt)->worker != worker_named(change->server->name)) {
        violated("I1: copy %s is created on %s before its placement is stored", object_name(copy),
                 change->server->name);
    }
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    /* A HyperJob or a split Job that fails frees its other Workloads, whose creates may be on their way. */
    bool overtaken = (jx_is(job, "kind", "HyperJob") && job_has_ended(job)) ||
                     (is_split(job) && condition_true(jx_get(job, "status"), "FailureTarget"));
    if (has_result(copy) && !overtaken) {
        violated("I4: %s is run again after its result was stored", object_name(copy));
    }
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        check_no_rival(copy, worker, JOBS);
        check_no_rival(copy, worker, PODS);
    }
}

/* Whether it ended under limits that its original no longer has. */
static bool is_outdated(const json_t *copy, const json_t *job)
{
    return job_history(object_uid(job))->limits_edited &&
           !(jx_same_at(copy, job, "spec.completions") && jx_same_at(copy, job, "spec.backoffLimit"));
}

/* Pods fail when their peers vanish, so that is no result once their group is withdrawn. */
static bool failed_in_withdrawn_group(const json_t *copy, const json_t *job, const json_t *workload)
{
    json_auto_t *record = object_annotation(job, ANNOTATION_RESTART) ? record_read(job, NULL) : NULL;
    const char *part = text_or(object_annotation(workload, ANNOTATION_PART), "");
    return condition_true(jx_get(copy, "status"), "Failed") &&
           jx_true(json_object_get(jx_get(record, "placements"), part), "withdraw");
}

static void check_deleted(const struct change *change)
{
    const json_t *copy = change->before;
    const char *attempt = object_label(copy, LABEL_ATTEMPT);
    const json_t *workload = claimant(change->server, attempt);
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    if (change->actor != BY_MANAGER) {
        if (change->actor == BY_AGENT && !text_is(object_label(copy, LABEL_FENCE), "true")) {
            violated("I8: the agent stops %s, which did not ask for fencing", object_name(copy));
        }
        count(change->actor == BY_AGENT ? "fenced copies" : "copies removed by hand");
    } else if (workload && job && !has_result(copy)) {
        if (job_has_ended(copy) && !is_outdated(copy, job) &&
            !failed_in_withdrawn_group(copy, job, workload)) {
            violated("I4: the finished copy of %s is deleted before its result is stored", object_name(copy));
        }
        if (workload_may_run(workload)) {
            violated("I5: the copy of %s is deleted while its Workload is admitted", object_name(copy));
        }
    }
}

static void check_placement(const json_t *workload)
{
    struct attempt attempt = workload_attempt(workload);
    if (workload_cluster(workload) &&
        attempt_history(attempt.text)->worker != worker_named(workload_cluster(workload))) {
        violated("I3: attempt %s is placed on two workers", attempt.text);
    }
}

void check_change(const struct change *change)
{
    if (change->server == &world.manager && text_is(change->resource, WORKLOADS)) {
        check_placement(change->after);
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

static char why[400];

const char *unfinished(void)
{
    JX_EACH_KEY (world.submitted, name, resource) {
        const char *fault =
            unsettled_job(name, server_get(&world.manager, json_string_value(resource), name));
        if (fault) {
            (void)snprintf(why, sizeof(why), "%s %s", name, fault);
            return why;
        }
    }
    return now() < STORY_MS ? "jobs may still come" : NULL;
}

const char *unsettled(void)
{
    if (world.frozen || world.wrecked || unfinished()) {
        return world.frozen ? "Davit has not come to rest" : text_or(unfinished(), "a worker is still away");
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
    if (requests_are_left()) {
        return "a ProvisioningRequest or its PodTemplate is left";
    }
    const json_t *queue = server_get(&world.manager, KUEUE_API "/clusterqueues", "queue");
    return jx_int(queue, "status.reservingWorkloads", -1) == 0 ? NULL : "quota has not come back (I6)";
}
