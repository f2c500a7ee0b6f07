#include "common/kinds/resume.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/batch_job_status.h"
#include "common/kinds/hooks.h"
#include "common/kinds/index_set.h"

#define ABSENT_QUEUE "davit-resuming"

static bool completions_follow(const json_t *job)
{
    return text_is(object_annotation(job, ANNOTATION_COMPLETIONS_FOLLOW), "true");
}

bool resume_is_by_status(const struct job_kind *kind)
{
    return kind == &batch_job_kind;
}

json_t *resume_skip(const struct job_kind *kind, const json_t *job, const struct copy_options *options)
{
    json_auto_t *progress =
        kind->hooks->skip_progress ? resume_progress(kind, job, jx_get(job, "status")) : NULL;
    json_auto_t *claims = job_made_claims(kind, job);
    if (json_object_size(claims) > json_array_size(options->kept_claims)) {
        return jx_ref(job);
    }
    json_t *rest = progress ? jx_clone(job) : jx_ref(job);
    if (progress) {
        kind->hooks->skip_progress(rest, progress);
    }
    return rest;
}

static bool resumes(const struct job_kind *kind, const json_t *job)
{
    /* Such a job divides its work by the pods that it is granted, so each attempt's indexes are other work.
     */
    bool is_divided_anew = completions_follow(job) && object_annotation(job, ANNOTATION_MIN_PARALLELISM);
    return kind == &batch_job_kind && !is_divided_anew;
}

/* After one success, its controller takes the end of the other pods for the end of the work, even if they
 * were stopped. */
static bool is_work_queue(const json_t *job)
{
    return !jx_get(job, "spec.completions");
}

static void set_count(json_t *status, const char *key, int64_t count)
{
    jx_set(status, key, count > 0 ? json_integer(MIN(count, INT32_MAX)) : NULL);
}

json_t *resume_progress(const struct job_kind *kind, const json_t *job, const json_t *status)
{
    if (kind->hooks->progress) {
        return kind->hooks->progress(job, status);
    }
    if (!resumes(kind, job) || !status) {
        return NULL;
    }
    json_auto_t *progress = json_object();
    int64_t completions = jx_int(job, "spec.completions", 0);
    if (jx_is(job, "spec.completionMode", "Indexed")) {
        AUTO_FREE char *completed = index_set_below(jx_str(status, "completedIndexes"), completions);
        AUTO_FREE char *failed = index_set_below(jx_str(status, "failedIndexes"), completions);
        jx_set(progress, "completedIndexes", jx_text(text_or(completed, NULL)));
        set_count(progress, "succeeded", index_set_size(completed, completions));
        if (jx_get(job, "spec.backoffLimitPerIndex") && !index_sets_overlap(completed, failed)) {
            jx_set(progress, "failedIndexes", jx_text(text_or(failed, NULL)));
        }
    } else if (!is_work_queue(job)) {
        set_count(progress, "succeeded", jx_int(status, "succeeded", 0));
    }
    set_count(progress, "failed", jx_int(status, "failed", 0));
    jx_set(progress, "conditions", json_pack("[O]", condition_find(status, CONDITION_BATCH)));
    return json_object_size(progress) ? json_incref(progress) : NULL;
}

json_t *resume_keep(const struct job_kind *kind, const json_t *job, const json_t *copy_status)
{
    const json_t *stored = jx_get(job, "status");
    json_t *status = json_is_object(stored) ? jx_clone(stored) : json_object();
    json_auto_t *progress = resume_progress(kind, job, copy_status);
    if (kind->hooks->keep_progress) {
        kind->hooks->keep_progress(status, progress);
        return status;
    }
    if (batch_job_is_failing(copy_status)) {
        json_object_del(progress, "failed");
        json_object_del(progress, "failedIndexes");
    }
    JX_EACH_KEY (progress, key, value) {
        if (!json_is_integer(value) || json_integer_value(value) > jx_int(status, key, 0)) {
            json_object_set(status, key, value);
        }
    }
    /* After a copy that could not resume, an index may have ended both ways. The server would refuse that. */
    if (index_sets_overlap(jx_str(status, "completedIndexes"), jx_str(status, "failedIndexes"))) {
        json_object_del(status, "failedIndexes");
    }
    return status;
}

json_t *resume_reclaimable(const struct job_kind *kind, const json_t *job, const json_t *pod_sets)
{
    /* To these, fewer pods mean a partial admission or other completions. */
    if (!resume_is_by_status(kind) || completions_follow(job) ||
        object_annotation(job, ANNOTATION_MIN_PARALLELISM)) {
        return NULL;
    }
    json_auto_t *progress = resume_progress(kind, job, jx_get(job, "status"));
    return progress ? job_reclaimable(kind, job, progress, pod_sets) : NULL;
}

static bool is_settled(const json_t *status)
{
    return condition_true(status, "Suspended") && !jx_int(status, "active", 0) &&
           !jx_int(status, "terminating", 0) && !jx_get(status, "uncountedTerminatedPods.succeeded.0") &&
           !jx_get(status, "uncountedTerminatedPods.failed.0") && !batch_job_is_failing(status) &&
           !condition_true(status, "SuccessCriteriaMet");
}

struct work_at_stake resume_at_stake(const struct job_kind *kind, const json_t *job,
                                     const json_t *copy_status, bool copy_suspended)
{
    if (!resumes(kind, job) && !kind->hooks->progress) {
        return (struct work_at_stake){0};
    }
    bool open = resume_is_by_status(kind) && job_state(kind, job, copy_status).outcome == JOB_UNFINISHED &&
                !is_work_queue(job);
    json_auto_t *kept = resume_keep(kind, job, copy_status);
    return (struct work_at_stake){
        .runs = open && !copy_suspended,
        .unsettled = open && copy_suspended && !is_settled(copy_status),
        .unstored = json_object_size(kept) && !json_equal(kept, jx_get(job, "status")),
    };
}

void resume_hold_back(json_t *copy)
{
    /* A worker's Kueue would start it from its own queue or the default one, but not from one that is absent.
     */
    const char *queue = object_label(copy, LABEL_QUEUE);
    AUTO_FREE char *mark = queue ? xasprintf("v1 %s", queue) : xstrdup("v1");
    object_set_annotation(copy, ANNOTATION_RESUMING, mark);
    object_set_label(copy, LABEL_QUEUE, queue ? ABSENT_QUEUE : NULL);
    job_set_suspended(&batch_job_kind, copy, true);
}

json_t *resume_release(const json_t *copy)
{
    const char *mark = object_annotation(copy, ANNOTATION_RESUMING);
    json_t *patch = json_pack("{s{s{sn}}}", "metadata", "annotations", ANNOTATION_RESUMING);
    if (text_starts(mark, "v1 ")) {
        object_set_label(patch, LABEL_QUEUE, mark + strlen("v1 "));
    } else {
        job_set_suspended(&batch_job_kind, patch, false);
    }
    return patch;
}
