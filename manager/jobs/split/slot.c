#include "manager/jobs/split/slot.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/object.h"
#include "common/kinds/batch_job_status.h"
#include "manager/jobs/step.h"

struct attempt_tag attempt_tag(const char *attempt)
{
    struct attempt_tag tag = {0};
    size_t length = strlen(attempt);
    (void)snprintf(tag.text, sizeof(tag.text), "%s", attempt + length - MIN(length, sizeof(tag.text) - 1));
    return tag;
}

static int64_t count_in(const json_t *status, const char *key)
{
    return MAX(0, MIN(jx_int(status, key, 0), INT32_MAX));
}

struct slot_copy slot_copy_read(const json_t *job, const struct copy_report *report)
{
    const struct job_kind *kind = kinds_find("batch/v1", "Job");
    const struct copy_object *object = job_copy_in(kind, report);
    struct slot_copy copy = {.present = object != NULL};
    if (!object || !split_batch_in(object->status, &copy.batch) ||
        copy.batch.end > jx_int(job, "spec.completions", 0)) {
        return copy;
    }
    const json_t *status = object->status;
    copy.has_batch = true;
    /* Once the Job's outcome is settled, its copies are stopped by a deadline that is not the Job's. */
    bool stopped = batch_job_is_failing(jx_get(job, "status")) ||
                   condition_true(jx_get(job, "status"), "SuccessCriteriaMet");
    copy.ended = stopped ? copy_object_ended(object) : job_copy_ended(kind, job, object);
    /* The Job controller counts a pod that exits with 0 when that deadline stops it, half done. */
    if (!stopped || !batch_job_is_failing(status)) {
        indexes_add_text(&copy.completed, jx_str(status, "completedIndexes"), copy.batch);
        indexes_sort(&copy.completed);
    }
    /* Pods that die with their copy are no failures of the Job's, and an edit may yet void a failure. */
    if (!stopped && !object->deleting && (copy.ended || !batch_job_is_failing(status))) {
        indexes_add_text(&copy.failed_indexes, jx_str(status, "failedIndexes"), copy.batch);
        indexes_sort(&copy.failed_indexes);
        copy.failed = count_in(status, "failed");
        copy.failed_pods = jx_ref(report->pods.failed_pods);
    }
    copy.active = count_in(status, "active");
    copy.ready = count_in(status, "ready");
    copy.terminating = count_in(status, "terminating");
    const json_t *failure = condition_find(status, "Failed");
    if (copy.ended && jx_is(failure, "status", "True") && !jx_is(failure, "reason", "FailedIndexes")) {
        copy.failure = jx_clone(failure);
    }
    return copy;
}

void slot_copy_clear(struct slot_copy *copy)
{
    indexes_clear(&copy->completed);
    indexes_clear(&copy->failed_indexes);
    json_decref(copy->failure);
    json_decref(copy->failed_pods);
    *copy = (struct slot_copy){0};
}

int64_t slot_copy_left(const struct slot_copy *copy)
{
    return copy->batch.end - copy->batch.first - indexes_count(&copy->completed, copy->batch) -
           indexes_count(&copy->failed_indexes, copy->batch);
}

int64_t slot_copy_end_after(const struct slot_copy *copy, int64_t keep)
{
    AUTO_INDEXES incomplete = indexes_gaps(&copy->completed, copy->batch);
    AUTO_INDEXES left = indexes_without(&incomplete, &copy->failed_indexes);
    for (size_t i = 0; i < left.count; i++) {
        int64_t size = left.at[i].end - left.at[i].first;
        /* Only the last range can be given up, or finished indexes would go with it. */
        if (i + 1 == left.count && left.at[i].end == copy->batch.end) {
            return left.at[i].first + MAX(0, MIN(keep, size));
        }
        keep -= size;
    }
    return copy->batch.end;
}

bool slot_holds(const struct slot *slot, const struct batch *batch)
{
    bool has_placement = slot->worker && (slot->phase == SLOT_PLACED || slot->phase == SLOT_LEAVING);
    return *batch->attempt.text && (slot->phase == SLOT_ORPHANED ||
                                    (has_placement && text_is(batch->attempt.text, slot->attempt.text)));
}

bool slot_copy_runs(const struct slot_copy *copy, const struct batch *batch)
{
    return copy->has_batch && copy->batch.first == batch->indexes.first;
}
