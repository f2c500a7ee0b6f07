/* I11: what a Job's copy had finished when the manager deleted it is never run again. */
#include "test/sim/sim.h"

static bool has_uncounted_success(struct server *server, const json_t *copy)
{
    json_auto_t *pods = pods_of(server, copy);
    JX_EACH (pods, pod) {
        if (jx_is(pod, "status.phase", "Succeeded") && jx_get(pod, "metadata.finalizers.0")) {
            return true;
        }
    }
    return false;
}

static void note_deleted(const struct change *change, struct job_history *history)
{
    const json_t *copy = change->before;
    if (jx_true(copy, "spec.suspend") && has_uncounted_success(change->server, copy)) {
        violated("I11: %s is deleted before a success was counted", object_name(copy));
    }
    history->kept_indexes |= index_bits(jx_str(copy, "status.completedIndexes"));
    history->kept_successes = MAX(history->kept_successes, jx_int(copy, "status.succeeded", 0));
}

static void check_started(const struct change *change, const struct job_history *history)
{
    const json_t *pod = change->after;
    const json_t *copy = server_get(change->server, JOBS, jx_str(object_controller(pod), "name"));
    if (history->kept_successes) {
        count("pods of resumed Jobs");
    }
    if (index_bit(pod) & history->kept_indexes) {
        violated("I11: Pod %s runs an index that had finished", object_name(pod));
    }
    if (jx_int(copy, "status.succeeded", 0) < history->kept_successes) {
        violated("I11: %s runs without the successes of its last copy", object_name(copy));
    }
}

void check_finished_work(const struct change *change)
{
    const json_t *object = change->after ? change->after : change->before;
    const json_t *job = original(text_or(object_label(object, LABEL_JOB_UID), ""));
    if (change->server == &world.manager || !jx_is(job, "kind", "Job") || !jx_get(job, "spec.completions") ||
        is_split(job)) {
        return;
    }
    struct job_history *history = job_history(object_uid(job));
    /* Indexes that a shrink took away run again when they come back, in one cluster too. */
    if (history->shrunk && history->limits_edited) {
        return;
    }
    const char *attempt = object_label(object, LABEL_ATTEMPT);
    if (text_is(change->resource, PODS) && !change->before && !attempt_history(attempt)->abandoned) {
        check_started(change, history);
    } else if (text_is(change->resource, JOBS) && !change->after && change->actor == BY_MANAGER &&
               claimant(change->server, attempt)) {
        note_deleted(change, history);
    }
}
