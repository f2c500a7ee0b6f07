/* What has really happened to each job and attempt, for the checks to judge Davit by. */
#include "common/base/timestamp.h"
#include "manager/hyperjob/parts/record.h"
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

/* Stored times are cut to seconds, and Pods are seen a little late. */
enum {
    STALL_SLACK_MS = 3000
};

static const json_t *by_uid(const char *resource, const char *uid)
{
    JX_EACH_KEY (server_objects(&world.manager, resource), name, object) {
        if (jx_is(object, "metadata.uid", uid)) {
            return object;
        }
    }
    return NULL;
}

const json_t *original(const char *uid)
{
    const json_t *job = by_uid(JOBS, uid);
    return job ? job : by_uid(HYPERJOBS, uid);
}

const json_t *claimant(const struct server *server, const char *attempt)
{
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        if (text_is(workload_cluster(workload), server->name) &&
            text_is(workload_attempt(workload).text, attempt)) {
            return workload;
        }
    }
    return NULL;
}

bool has_result(const json_t *copy)
{
    const json_t *job = original(object_label(copy, LABEL_JOB_UID));
    json_auto_t *record = jx_is(job, "kind", "HyperJob") ? record_read(job, NULL) : NULL;
    if (is_split(job) && split_has_result_of(job, copy)) {
        return true;
    }
    JX_EACH_KEY (jx_get(record, "results"), part, result) {
        if (text_starts(object_name(copy), part)) {
            return true;
        }
    }
    return job_has_ended(job);
}

bool was_lost_since(const struct sim_worker *worker, const json_t *object)
{
    int64_t created_ms =
        now() - (clock_wall_ms(&sim_clock) - timestamp_parse(jx_str(object, "metadata.creationTimestamp")));
    return worker->last_lost_ms >= created_ms ||
           (worker->silent_since_ms && now() - worker->silent_since_ms >= LOST_TIMEOUT_MS - PROBE_SLACK_MS);
}

bool lately(int64_t time_ms)
{
    return time_ms && now() - time_ms <= LAG_MS;
}

bool may_move_from(const struct sim_worker *worker, const json_t *workload)
{
    const json_t *job = original(jx_str(object_controller(workload), "uid"));
    /* A job that is over cannot run twice, and deleting it is a tenant's way off a dead worker. */
    if (!job || job_has_ended(job) ||
        (is_split(job) && condition_true(jx_get(job, "status"), "FailureTarget"))) {
        return worker->silent_since_ms || lately(worker->silent_until_ms);
    }
    return was_lost_since(worker, workload) && !text_is(owner_history(workload)->policy, "Wait");
}

bool was_declared_dead(const struct sim_worker *worker)
{
    return (text_is(worker->state, "Dead") || lately(worker->dead_until_ms)) &&
           (worker->dispatcher.cut || lately(worker->unreachable_until_ms) ||
            worker->dispatcher.trouble_percent);
}

struct attempt_history *attempt_history(const char *attempt)
{
    if (!map_get(&world.attempts, attempt)) {
        map_put(&world.attempts, attempt, NEW(struct attempt_history));
    }
    return map_get(&world.attempts, attempt);
}

struct job_history *job_history(const char *uid)
{
    if (!map_get(&world.jobs, uid)) {
        map_put(&world.jobs, uid, NEW(struct job_history));
    }
    return map_get(&world.jobs, uid);
}

struct job_history *owner_history(const json_t *workload)
{
    return job_history(text_or(jx_str(object_controller(workload), "uid"), ""));
}

static void note_stall(struct attempt_history *history)
{
    if (history->stuck_since_ms && now() - history->stuck_since_ms >= STALL_MS - STALL_SLACK_MS) {
        history->stalled_ms = now();
    }
}

bool has_stalled(struct attempt_history *history)
{
    note_stall(history);
    return lately(history->stalled_ms);
}

static void notice_pod(const struct change *change, const char *attempt)
{
    struct attempt_history *history = attempt_history(attempt);
    bool progress = !jx_same_at(change->before, change->after, "status.phase") &&
                    (pod_runs(change->after) || jx_is(change->after, "status.phase", "Succeeded"));
    bool stuck = false;
    history->live_pods += pod_lives(change->after) - pod_lives(change->before);
    history->pod_gpus = change->before ? history->pod_gpus : pod_gpus(change->after);
    JX_EACH_KEY (server_objects(change->server, PODS), name, pod) {
        stuck |= jx_is(pod, "status.phase", "Pending") && text_is(object_label(pod, LABEL_ATTEMPT), attempt);
    }
    note_stall(history);
    if (!stuck) {
        history->stuck_since_ms = 0;
    } else if (progress || !history->stuck_since_ms) {
        history->stuck_since_ms = now();
    }
}

static bool gains(const struct change *change, const char *condition)
{
    return condition_true(jx_get(change->after, "status"), condition) &&
           !condition_true(jx_get(change->before, "status"), condition);
}

static void notice_copy(const struct change *change, const json_t *copy)
{
    struct attempt_history *history = attempt_history(object_label(copy, LABEL_ATTEMPT));
    const char *uid = text_or(object_label(copy, LABEL_JOB_UID), "");
    struct job_history *job = job_history(uid);
    history->created = true;
    history->overlaps |= change->after && jx_int(change->after, "spec.completions", 0) <
                                              jx_int(change->before, "spec.completions", 0);
    history->removed |= !change->after && change->actor != BY_MANAGER;
    if (gains(change, "SuccessCriteriaMet")) {
        history->decided = true;
        job->completed = MAX(job->completed, jx_int(copy, "spec.completions", 1));
    } else if (gains(change, "FailureTarget")) {
        /* A limit that is raised only after this would have come too late in one cluster, too. */
        history->decided = true;
        job->failed |= jx_int(copy, "spec.backoffLimit", 0) >= jx_int(original(uid), "spec.backoffLimit", 0);
    }
}

static bool falls(const struct change *change, const char *path)
{
    return jx_int(change->after, path, 0) < jx_int(change->before, path, 0);
}

static void notice_original(const struct change *change)
{
    struct job_history *job = job_history(object_uid(change->after));
    if (!change->before) {
        job->policy = object_annotation(change->after, ANNOTATION_ON_WORKER_LOST);
        job->policy = text_is(job->policy, "Fence")                                             ? "Fence"
                      : text_is(job->policy, "Move") || (!job->policy && world.moves_lost_jobs) ? "Move"
                                                                                                : "Wait";
    } else if (change->actor == BY_WORLD) {
        job->suspended |= jx_true(change->after, "spec.suspend") && !jx_true(change->before, "spec.suspend");
        job->shrunk |= falls(change, "spec.parallelism") || falls(change, "spec.completions");
        job->limits_edited |= !jx_same_at(change->before, change->after, "spec.completions") ||
                              !jx_same_at(change->before, change->after, "spec.backoffLimit");
    }
}

bool wants_quota(const json_t *workload)
{
    const json_t *pod_set = jx_get(workload, "spec.podSets.0");
    return workload && !workload_is(workload, "Finished") &&
           !jx_is(object_controller(workload), "name", TOO_LARGE) &&
           (!workload_may_run(workload) ||
            jx_int(pod_set, "count", 1) > workload_granted(workload, pod_set) ||
            owner_history(workload)->limits_edited || owner_history(workload)->shrunk);
}

static void notice_workload(const struct change *change)
{
    const json_t *before = change->before;
    const json_t *after = change->after;
    if (before && jx_int(before, "spec.priority", 0) > 0) {
        world.urgent_waited_ms = wants_quota(before) ? now() : world.urgent_waited_ms;
    }
    if (before && after && MIN(jx_int(before, "spec.priority", 0), jx_int(after, "spec.priority", 0)) == 0) {
        owner_history(before)->routine_ms = now();
    }
    if (before && (!after || object_deleting(after) || !workload_active(after))) {
        owner_history(before)->part_stopped = true;
    }
    if (workload_cluster(after) && !attempt_history(workload_attempt(after).text)->worker) {
        struct attempt_history *history = attempt_history(workload_attempt(after).text);
        history->worker = worker_named(workload_cluster(after));
        /* The write may have been long on its way. */
        int64_t age_ms = clock_wall_ms(&sim_clock) - condition_since_ms(jx_get(after, "status"), "Admitted");
        history->stuck_since_ms = MAX(1, now() - age_ms);
    }
}

void history_notice(const struct change *change)
{
    const json_t *object = change->after ? change->after : change->before;
    const char *attempt = object_label(object, LABEL_ATTEMPT);
    if (change->server == &world.manager) {
        if (text_is(change->resource, WORKLOADS)) {
            notice_workload(change);
        } else if (change->after &&
                   (text_is(change->resource, JOBS) || text_is(change->resource, HYPERJOBS))) {
            notice_original(change);
        }
    } else if (attempt && text_is(change->resource, PODS)) {
        notice_pod(change, attempt);
    } else if (attempt && text_is(change->resource, JOBS)) {
        notice_copy(change, object);
    }
}
