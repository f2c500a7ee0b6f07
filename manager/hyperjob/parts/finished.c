#include "manager/hyperjob/parts/finished.h"

#include "common/kinds/index_set.h"
#include "common/kinds/size_limits.h"
#include "manager/hyperjob/parts/forms.h"

const json_t *finished_stored(const json_t *record, const struct part *part)
{
    const json_t *stored = json_object_get(jx_get(record, "finished"), part->name);
    return part->tie == TIE_NONE && jx_is(stored, "hash", part->hash) ? jx_get(stored, "tasks") : NULL;
}

static const struct copy_object *job_of(const struct part *part, const struct task *task,
                                        const struct copy_report *report)
{
    AUTO_FREE char *name = form_batch_job_name(part, task->name);
    REPORT_EACH (report, object) {
        if (part->tie == TIE_NONE && text_is(object->api_version, "batch/v1") &&
            text_is(object->name, name) && !object->resuming) {
            return object;
        }
    }
    return NULL;
}

json_t *finished_with(const json_t *record, const struct part *part, const struct copy_report *report)
{
    json_auto_t *finished = json_object();
    for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
         task++) {
        const struct copy_object *job = job_of(part, task, report);
        /* A copy shows what it was given too. One that was given nothing does all again. */
        const char *stored = json_string_value(json_object_get(finished_stored(record, part), task->name));
        AUTO_FREE char *completed = index_set_below(job ? jx_str(job->status, "completedIndexes") : stored,
                                                    part_task_pods(part, task));
        if (text_or(completed, NULL)) {
            json_object_set_new(finished, task->name, json_string(completed));
        }
    }
    return json_object_size(finished) ? json_incref(finished) : NULL;
}

bool finished_differs(const json_t *record, const struct part *part, const json_t *finished)
{
    return finished != finished_stored(record, part) && !json_equal(finished, finished_stored(record, part));
}

void finished_store(json_t *record, const struct part *part, const json_t *finished, size_t room)
{
    json_auto_t *all = jx_get(record, "finished") ? json_copy(jx_get(record, "finished")) : json_object();
    json_object_del(all, part->name);
    json_object_set_new(all, part->name, json_pack("{ss sO}", "hash", part->hash, "tasks", finished));
    if (!finished || size_in_bytes(all) <= room) {
        json_object_set(record, "finished", all);
    }
}

struct work_at_stake finished_at_stake(const json_t *record, const struct part *part,
                                       const struct copy_report *report)
{
    json_auto_t *finished = finished_with(record, part, report);
    struct work_at_stake work = {.unstored = finished_differs(record, part, finished)};
    for (const struct task *task = part->job->tasks; task < part->job->tasks + part->job->task_count;
         task++) {
        const struct copy_object *job = job_of(part, task, report);
        json_auto_t *outline = json_pack("{s{si}}", "spec", "completions", part_task_pods(part, task));
        /* One pod in all has no other to finish before it. */
        if (job && !job->deleting && part_pods(part) > 1) {
            struct work_at_stake of_task =
                resume_at_stake(job->job_kind, outline, job->status, job->suspended);
            work.runs |= of_task.runs;
            work.unsettled |= of_task.unsettled;
        }
    }
    return work;
}

json_t *finished_progress(const struct part *part, const json_t *finished)
{
    json_t *progress = finished ? json_pack("{s{}}", "jobs") : NULL;
    JX_EACH_KEY (finished, task, indexes) {
        AUTO_FREE char *name = form_batch_job_name(part, task);
        json_object_set_new(jx_get(progress, "jobs"), name, json_pack("{sO}", "completedIndexes", indexes));
    }
    return progress;
}

json_t *finished_reclaimable(const json_t *finished)
{
    json_t *reclaimable = finished ? json_array() : NULL;
    JX_EACH_KEY (finished, task, indexes) {
        json_array_append_new(reclaimable,
                              json_pack("{ss sI}", "name", task, "count",
                                        (json_int_t)index_set_size(json_string_value(indexes), INT32_MAX)));
    }
    return reclaimable;
}
