/* A split Job runs each index in one place at a time and no finished one again, and its status says what its
 * Pods really did. */
#include "test/sim/sim.h"

#include "common/kinds/split.h"

bool is_split(const json_t *job)
{
    return object_annotation(job, ANNOTATION_SPLIT) != NULL;
}

static uint32_t finished_indexes(const json_t *job)
{
    return index_bits(jx_str(job, "status.completedIndexes")) |
           index_bits(jx_str(job, "status.failedIndexes"));
}

bool split_has_result_of(const json_t *job, const json_t *copy)
{
    struct index_range batch = {0};
    split_batch_in(jx_get(copy, "status"), &batch);
    uint32_t wanted = (UINT32_C(1) << batch.end) - (UINT32_C(1) << batch.first);
    return (job_has_ended(copy) && !(wanted & ~finished_indexes(job))) ||
           condition_true(jx_get(job, "status"), "FailureTarget");
}

static bool was_given_up(const json_t *pod)
{
    return attempt_history(object_label(pod, LABEL_ATTEMPT))->abandoned;
}

static void check_started(const json_t *pod, const json_t *job, const struct job_history *history)
{
    count("pods of split Jobs");
    if (index_bit(pod) & (finished_indexes(job) | history->kept_indexes)) {
        violated("I11: Pod %s runs an index that had finished", object_name(pod));
    }
    int64_t live = 0;
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        JX_EACH_KEY (server_objects(&worker->server, PODS), name, other) {
            if (!text_is(object_label(other, LABEL_JOB_UID), object_uid(job)) || !pod_lives(other) ||
                was_given_up(other)) {
                continue;
            }
            live++;
            if (index_bit(other) == index_bit(pod) &&
                !json_equal(object_controller(other), object_controller(pod))) {
                violated("I3: Pod %s runs the index of %s", object_name(pod), name);
            }
        }
    }
    if (live > jx_int(job, "spec.parallelism", 1) && !history->shrunk) {
        violated("%s has more Pods than its parallelism", object_name(job));
    }
}

static void check_status(const json_t *job, const struct job_history *history)
{
    const json_t *status = jx_get(job, "status");
    uint32_t all = (UINT32_C(1) << jx_int(job, "spec.completions", 0)) - 1;
    uint32_t completed = index_bits(jx_str(status, "completedIndexes"));
    if ((completed & ~history->succeeded_indexes) ||
        (condition_true(status, "Complete") && completed != all)) {
        violated("I10: %s counts an index that no Pod has completed", object_name(job));
    }
    if (jx_int(status, "failed", 0) > history->failed_pods) {
        violated("I10: %s counts more failures than there were", object_name(job));
    }
    if (condition_true(status, "FailureTarget") && !history->failed_pods) {
        violated("I10: %s fails, but none of its Pods has", object_name(job));
    }
}

void check_split(const struct change *change)
{
    const json_t *object = change->after ? change->after : change->before;
    const json_t *job = change->server == &world.manager
                            ? change->after
                            : original(text_or(object_label(object, LABEL_JOB_UID), ""));
    if (!is_split(job)) {
        return;
    }
    struct job_history *history = job_history(object_uid(job));
    if (change->server == &world.manager) {
        check_status(job, history);
    } else if (text_is(change->resource, PODS) && !change->before && !was_given_up(object)) {
        check_started(object, job, history);
    } else if (text_is(change->resource, PODS) && pod_lives(change->before) && change->after &&
               !pod_lives(change->after) && !object_deleting(object)) {
        history->succeeded_indexes |= jx_is(object, "status.phase", "Succeeded") ? index_bit(object) : 0;
        history->failed_pods += jx_is(object, "status.phase", "Failed");
    } else if (text_is(change->resource, JOBS) && !change->after && change->actor == BY_MANAGER &&
               claimant(change->server, object_label(object, LABEL_ATTEMPT))) {
        json_auto_t *pods = pods_of(change->server, object);
        JX_EACH (pods, pod) {
            history->kept_indexes |=
                jx_is(pod, "status.phase", "Succeeded") && !object_deleting(pod) ? index_bit(pod) : 0;
        }
    } else if (text_is(change->resource, JOBS) && change->actor == BY_MANAGER &&
               condition_find(jx_get(change->before, "status"), CONDITION_BATCH) &&
               !jx_same_at(change->before, change->after, "status.completedIndexes")) {
        count("shortened batches");
    }
}
