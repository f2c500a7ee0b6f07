/* A job's state, and the statuses that Davit writes on an original. */
#include <stdio.h>

#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/kinds/hooks.h"

void state_finish(struct job_state *state, enum job_outcome outcome, const char *time, const char *reason,
                  const char *message)
{
    reason = text_or(reason, "");
    message = text_or(message, "");
    state->outcome = outcome;
    state->finished_wall_ms = timestamp_parse(time);
    (void)snprintf(state->message, sizeof(state->message), "%s%s%s", reason, *reason && *message ? ": " : "",
                   message);
    text_repair_utf8(state->message);
}

void state_from_conditions(struct job_state *state, const json_t *status, const char *succeeded,
                           const char *failed)
{
    bool has_failed = condition_true(status, failed);
    if (has_failed || condition_true(status, succeeded)) {
        const json_t *last = condition_find(status, has_failed ? failed : succeeded);
        state_finish(state, has_failed ? JOB_FAILED : JOB_SUCCEEDED, jx_str(last, "lastTransitionTime"),
                     jx_str(last, "reason"), jx_str(last, "message"));
    }
}

void status_withdraw(json_t *status, const char *type, int64_t wall_ms)
{
    if (condition_true(status, type)) {
        condition_set(status, type, false, "Stopped", "The job has no pods", wall_ms);
    }
}

void status_set_suspended(json_t *status, int64_t wall_ms)
{
    condition_set(status, "Suspended", true, "JobSuspended", "The job is suspended", wall_ms);
}

struct job_state job_state(const struct job_kind *kind, const json_t *job, const json_t *status)
{
    struct job_state state = {0};
    kind->hooks->state(kind, job, status, &state);
    return state;
}

json_t *job_reclaimable(const struct job_kind *kind, const json_t *job, const json_t *status,
                        const json_t *pod_sets)
{
    return kind->hooks->reclaimable ? kind->hooks->reclaimable(job, status, pod_sets) : NULL;
}

int64_t job_ttl_ms(const struct job_kind *kind, const json_t *job)
{
    if (kind->hooks->ttl_ms) {
        return kind->hooks->ttl_ms(job);
    }
    int64_t seconds = kind->hooks->ttl_path ? jx_int(job, kind->hooks->ttl_path, -1) : -1;
    return seconds < 0 ? -1 : saturating_mul(seconds, 1000);
}

bool job_pods_run_on(const struct job_kind *kind, const json_t *job, const char *pod_set)
{
    return kind->hooks->pods_run_on && kind->hooks->pods_run_on(kind, job, pod_set);
}

static json_t *status_clone(const json_t *status)
{
    return json_is_object(status) ? jx_clone(status) : json_object();
}

static bool has_ended(const struct job_kind *kind, const json_t *job)
{
    return job_state(kind, job, jx_get(job, "status")).outcome != JOB_UNFINISHED;
}

/* `kubectl wait` disregards a condition whose generation is behind the object's, as the copy's would be. */
static void adopt_generation(json_t *holder, const json_t *job)
{
    if (jx_get(holder, "observedGeneration")) {
        jx_set(holder, "observedGeneration", jx_clone(jx_get(job, "metadata.generation")));
    }
}

json_t *job_status_mirrored(const struct job_kind *kind, const json_t *job, const json_t *copy_status,
                            int64_t wall_ms)
{
    if (has_ended(kind, job)) {
        return status_clone(jx_get(job, "status"));
    }
    json_t *status = status_clone(copy_status);
    adopt_generation(status, job);
    JX_EACH (jx_get(status, "conditions"), condition) {
        adopt_generation(condition, job);
    }
    if (kind->hooks->mirror) {
        kind->hooks->mirror(job, status, wall_ms);
    }
    return status;
}

json_t *job_status_stopped(const struct job_kind *kind, const json_t *job, int64_t wall_ms)
{
    json_t *status = status_clone(jx_get(job, "status"));
    struct job_state state = job_state(kind, job, status);
    /* A CRD may default or prune what `stop` wrote, and writing it again would never settle. */
    bool has_traces = state.has_pods || state.pods_ready || kind->hooks->stops_without_pods;
    if (has_traces && state.outcome == JOB_UNFINISHED && kind->hooks->stop) {
        kind->hooks->stop(kind, job, status, wall_ms);
    }
    return status;
}

json_t *job_status_waiting(const struct job_kind *kind, const json_t *job, int64_t wall_ms)
{
    json_t *status = job_status_stopped(kind, job, wall_ms);
    if (kind->hooks->shows_running_unless_suspended && !condition_true(status, "Suspended")) {
        status_set_suspended(status, wall_ms);
    }
    return status;
}

json_t *job_status_settled(const struct job_kind *kind, const json_t *job)
{
    json_t *status = status_clone(jx_get(job, "status"));
    if (kind->hooks->settle) {
        kind->hooks->settle(status);
    }
    return status;
}
