#include "common/kinds/split.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/timestamp.h"
#include "common/kinds/hooks.h"

#define VERSION_1 "v1 "

static bool is_indexed(const struct job_kind *kind, const json_t *job)
{
    return kind == &batch_job_kind && jx_is(job, "spec.completionMode", "Indexed");
}

bool job_is_split(const struct job_kind *kind, const json_t *job)
{
    return text_is(object_annotation(job, ANNOTATION_SPLIT), SPLIT_INDEXES) && is_indexed(kind, job) &&
           job_is_delegated(kind, job) && !job_prebuilt(job);
}

bool job_may_split(const struct job_kind *kind, const json_t *job)
{
    return is_indexed(kind, job) && !object_annotation(job, ANNOTATION_SPLIT) &&
           jx_int(job, "spec.parallelism", 1) > 1;
}

static const char *obstacle(const struct job_kind *kind, const json_t *job)
{
    if (!is_indexed(kind, job)) {
        return "only a batch Job with spec.completionMode Indexed can be split";
    }
    if (job_prebuilt(job)) {
        return "a split Job has a Workload for each pod, so it cannot have " KEY_PREBUILT_WORKLOAD;
    }
    if (object_annotation(job, ANNOTATION_MIN_PARALLELISM) ||
        object_annotation(job, ANNOTATION_COMPLETIONS_FOLLOW)) {
        return "a split Job runs with as many pods as it can get; remove " ANNOTATION_MIN_PARALLELISM
               " and " ANNOTATION_COMPLETIONS_FOLLOW;
    }
    if (object_label(job, LABEL_MAX_EXEC_TIME)) {
        return LABEL_MAX_EXEC_TIME " would not hold over the whole Job; use spec.activeDeadlineSeconds";
    }
    AUTO_NEEDS needs = {0};
    bool is_gang = job_needs(kind, job, NULL, &needs, NULL) && needs_gang_scheduler(&needs);
    return is_gang ? "the pods of a split Job start one by one, so they cannot be a gang" : NULL;
}

bool split_check(const struct job_kind *kind, const json_t *job, bool volumes_are_shared, struct error *err)
{
    const char *why = obstacle(kind, job);
    if (why) {
        return error_set(err, ERROR_INVALID, "%s", why);
    }
    json_auto_t *claims = volumes_are_shared ? NULL : job_claims(kind, job, NULL);
    JX_EACH_KEY (claims, name, writable) {
        if (json_is_true(writable)) {
            return error_set(
                err, ERROR_INVALID,
                "its pods may write to the claim %.253s, which would hold other data on each worker; "
                "mount it readOnly or, if any worker's will do, set " ANNOTATION_VOLUMES "=Shared",
                name);
        }
    }
    return true;
}

json_t *split_one_pod(const json_t *job)
{
    json_t *one = json_copy((json_t *)job);
    json_object_del(one, "status");
    jx_set(one, "metadata", json_copy(jx_get(job, "metadata")));
    jx_set(one, "metadata.annotations", json_copy(jx_get(job, "metadata.annotations")));
    static const char *const of_the_whole[] = {ANNOTATION_SPLIT, ANNOTATION_BATCHES,
                                               ANNOTATION_MIN_PARALLELISM, ANNOTATION_COMPLETIONS_FOLLOW};
    for (size_t i = 0; i < COUNT_OF(of_the_whole); i++) {
        object_set_annotation(one, of_the_whole[i], NULL);
    }
    jx_set(one, "spec", json_copy(jx_get(job, "spec")));
    jx_set(one, "spec.parallelism", json_integer(1));
    /* The manager sees to these two. A copy would meet the policy with indexes that it never ran. */
    jx_set(one, "spec.successPolicy", NULL);
    jx_set(one, "spec.activeDeadlineSeconds", NULL);
    return one;
}

static json_t *batch_text(struct index_range batch)
{
    return jx_textf(VERSION_1 "%" PRId64 "-%" PRId64, batch.first, batch.end - 1);
}

static void set_completed(json_t *status, struct indexes *completed)
{
    indexes_sort(completed);
    AUTO_FREE char *text = indexes_text(completed);
    jx_set(status, "completedIndexes", jx_text(text_or(text, NULL)));
    jx_set(status, "succeeded", json_integer(indexes_count(completed, ALL_INDEXES)));
}

json_t *split_seed(const json_t *job, struct index_range batch, const struct indexes *done, int64_t failed,
                   int64_t wall_ms)
{
    json_t *status = json_pack("{sI s[{ss ss ss so ss}]}", "failed", (json_int_t)failed, "conditions", "type",
                               CONDITION_BATCH, "status", "True", "reason", "Split", "message",
                               batch_text(batch), "lastTransitionTime", timestamp(wall_ms).text);
    AUTO_INDEXES left = indexes_gaps(done, batch);
    AUTO_INDEXES others = indexes_gaps(&left, (struct index_range){0, jx_int(job, "spec.completions", 0)});
    set_completed(status, &others);
    return status;
}

bool split_batch_in(const json_t *status, struct index_range *batch)
{
    const char *text = jx_str(condition_find(status, CONDITION_BATCH), "message");
    const char *dash = text_starts(text, VERSION_1) ? strchr(text, '-') : NULL;
    if (!dash) {
        return false;
    }
    text += strlen(VERSION_1);
    AUTO_FREE char *first = xstrndup(text, (size_t)(dash - text));
    int64_t last = 0;
    if (!text_to_int(first, &batch->first) || !text_to_int(dash + 1, &last) || last < batch->first ||
        last >= INT32_MAX) {
        return false;
    }
    batch->end = last + 1;
    return true;
}

json_t *split_shorten(const json_t *status, int64_t end)
{
    struct index_range batch = {0};
    split_batch_in(status, &batch);
    json_t *patch = json_pack("{so*}", "conditions", jx_clone(jx_get(status, "conditions")));
    jx_set(condition_find(patch, CONDITION_BATCH), "message",
           batch_text((struct index_range){batch.first, end}));
    AUTO_INDEXES completed = {0};
    indexes_add_text(&completed, jx_str(status, "completedIndexes"), ALL_INDEXES);
    indexes_add(&completed, (struct index_range){end, batch.end});
    set_completed(patch, &completed);
    return patch;
}
