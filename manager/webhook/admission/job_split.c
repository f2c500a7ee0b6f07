/* What a Job that is split over workers may be, and how it may change. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/split.h"
#include "manager/webhook/admission/job.h"

#define FIELD "metadata.annotations[" ANNOTATION_SPLIT "]"

static bool is_shared(const json_t *object)
{
    return text_is(object_annotation(object, ANNOTATION_VOLUMES), "Shared");
}

bool admit_split(struct admission *admission, const struct job_kind *kind, const json_t *old,
                 const struct route *route, struct error *err)
{
    json_t *job = admission->object;
    /* Only the manager writes this, with the status. */
    object_set_annotation(job, ANNOTATION_BATCHES, object_annotation(old, ANNOTATION_BATCHES));
    bool was_split = old && job_is_split(kind, old);
    if (was_split && !object_annotation(job, ANNOTATION_SPLIT)) {
        return error_set(err, ERROR_INVALID,
                         FIELD ": cannot be removed; submit the Job anew, or confine it to one worker "
                               "with " ANNOTATION_CLUSTERS);
    }
    if (was_split && !jx_same_at(old, job, "spec.completions")) {
        return error_set(err, ERROR_INVALID,
                         "spec.completions: cannot change in a Job that is split; submit it anew");
    }
    if (!object_annotation(job, ANNOTATION_SPLIT)) {
        return true;
    }
    /* A Job that was stored so can still be suspended and annotated. */
    bool was_amiss = object_annotation(old, ANNOTATION_SPLIT) &&
                     !split_check(kind, old, is_shared(old) || is_shared(route->local_queue), NULL);
    if (!was_amiss && !split_check(kind, job, is_shared(job) || is_shared(route->local_queue), err)) {
        return error_wrap(err, FIELD);
    }
    if (old && !was_split && object_annotation(job, ANNOTATION_STARTED) && job_is_split(kind, job)) {
        admission_warn(admission,
                       ANNOTATION_SPLIT " applies when the Job next queues; suspend and resume it");
    }
    return true;
}
