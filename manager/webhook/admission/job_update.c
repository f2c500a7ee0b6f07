/* What may change in a queued job, and what its owner is told about the rest. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/review.h"
#include "manager/webhook/admission/job.h"

static bool label_changed(const struct admission *admission, const char *key)
{
    return !text_is(object_label(admission->old, key), object_label(admission->object, key));
}

static bool annotation_changed(const struct admission *admission, const char *key)
{
    return !text_is(object_annotation(admission->old, key), object_annotation(admission->object, key));
}

static bool same_pods(const struct admission *admission, const struct job_kind *kind, bool counts_too)
{
    const struct kind_lookup *lookup = catalog_lookup(admission->catalog);
    json_auto_t *both = json_pack("[o? o?]", job_pod_sets(kind, admission->old, lookup, NULL),
                                  job_pod_sets(kind, admission->object, lookup, NULL));
    JX_EACH (both, sets) {
        JX_EACH (sets, set) {
            jx_set(set, "template.metadata", NULL);
            if (!counts_too) {
                json_object_del(set, "count");
                json_object_del(set, "minCount");
            }
        }
    }
    return json_equal(json_array_get(both, 0), json_array_get(both, 1));
}

bool admission_keeps_pods(const struct admission *admission, const struct job_kind *kind)
{
    return same_pods(admission, kind, true);
}

static bool refuse_while_running(struct error *err, const char *section, const char *key)
{
    return error_set(err, ERROR_INVALID,
                     "metadata.%s[%s]: cannot change while the job runs; suspend it first", section, key);
}

static bool check_fixed_while_running(const struct admission *admission, struct error *err)
{
    static const char *const labels[] = {LABEL_QUEUE, LABEL_MAX_EXEC_TIME, KEY_PREBUILT_WORKLOAD};
    static const char *const annotations[] = {KEY_PREBUILT_WORKLOAD, ANNOTATION_MIN_PARALLELISM,
                                              ANNOTATION_GANG_SCHEDULER, ANNOTATION_COPY_DEPENDENCIES};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        if (label_changed(admission, labels[i])) {
            return refuse_while_running(err, "labels", labels[i]);
        }
    }
    for (size_t i = 0; i < COUNT_OF(annotations); i++) {
        if (annotation_changed(admission, annotations[i])) {
            return refuse_while_running(err, "annotations", annotations[i]);
        }
    }
    if (label_changed(admission, LABEL_PRIORITY_CLASS) &&
        !object_label(admission->old, LABEL_PRIORITY_CLASS)) {
        return refuse_while_running(err, "labels", LABEL_PRIORITY_CLASS);
    }
    return true;
}

static bool check_gates(const struct admission *admission, struct error *err)
{
    json_auto_t *before = jx_split(object_annotation(admission->old, ANNOTATION_GATED_BY));
    json_auto_t *after = jx_split(object_annotation(admission->object, ANNOTATION_GATED_BY));
    JX_EACH (after, gate) {
        if (!jx_has(before, json_string_value(gate))) {
            return error_set(err, ERROR_INVALID,
                             "metadata.annotations[" ANNOTATION_GATED_BY
                             "]: gates can only be removed once the "
                             "job exists");
        }
    }
    return true;
}

static bool check_queue_change(struct admission *admission, const struct job_kind *kind,
                               const struct route *route, struct error *err)
{
    const char *queue = object_label(admission->object, LABEL_QUEUE);
    bool delegated = job_is_delegated(kind, admission->object);
    if (!queue) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" LABEL_QUEUE
                         "]: cannot be removed, because %s; name another queue",
                         delegated ? "only Davit runs this job" : "the job would then run without quota");
    }
    if (route->dispatch_check ? !delegated : delegated && route->checks_known) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" LABEL_QUEUE "]: queue \"%s\" runs its jobs on %s, and %s cannot "
                         "change; submit the job anew",
                         queue, delegated ? "the manager" : "workers", kind->managed_by_path);
    }
    if (!route->local_queue) {
        admission_warn(admission, "LocalQueue \"%s\" does not exist, so the job waits", queue);
    }
    return true;
}

/* A running copy keeps the pods that it has quota for; only an elastic job's number of them may change. */
static bool check_edits(struct admission *admission, const struct job_kind *kind, struct error *err)
{
    if (!job_is_delegated(kind, admission->object)) {
        return admit_local_edits(admission, kind, err);
    }
    AUTO_FREE char *field = job_uncarried_edit(kind, admission->old, admission->object);
    bool elastic = job_is_elastic(kind, admission->old) && job_is_elastic(kind, admission->object);
    if (!same_pods(admission, kind, !elastic)) {
        return error_set(
            err, ERROR_INVALID,
            "%s: the %s of a running job's pods cannot change; suspend it, edit it and resume it",
            text_or(field, "spec"), elastic ? "resources and placement" : "number, resources and placement");
    }
    if (field) {
        admission_warn(
            admission,
            "%s: this change does not reach the running copy; suspend and resume the job to apply it", field);
    }
    if (annotation_changed(admission, ANNOTATION_CLUSTERS)) {
        admission_warn(admission,
                       ANNOTATION_CLUSTERS " applies when the job is next placed; it keeps running "
                                           "where it is");
    }
    return true;
}

/* Only Davit starts a job. A delegated one that its user has stopped makes no pods by being resumed. */
static void guard_start(struct admission *admission, const struct job_kind *kind)
{
    const json_t *old = admission->old;
    if (!job_suspended(kind, old) || job_suspended(kind, admission->object)) {
        return;
    }
    if (!object_annotation(old, ANNOTATION_STARTED)) {
        admission_warn(admission, "%s stays true: the job is in its queue, and starts when it is admitted",
                       kind->suspend_path);
        admission_requeue(admission, kind);
    } else if (!job_is_delegated(kind, old)) {
        admission_requeue(admission, kind);
    }
}

bool admit_job_update(struct admission *admission, const struct job_kind *kind, const struct route *route,
                      struct error *err)
{
    const json_t *old = admission->old;
    json_t *job = admission->object;
    if (job_is_delegated(kind, old) && job_managed_by_operator(kind, job)) {
        /* A manifest lacks what the webhook set, and the CRD may have defaulted it. */
        jx_set(job, kind->managed_by_path, json_string(MANAGED_BY));
    }
    if (job_is_delegated(kind, old) != job_is_delegated(kind, job)) {
        return error_set(err, ERROR_INVALID, "%s: cannot change; submit the job anew", kind->managed_by_path);
    }
    if (job_state(kind, old, jx_get(old, "status")).outcome != JOB_UNFINISHED) {
        return true;
    }
    bool running = !job_suspended(kind, old) && !job_suspended(kind, job);
    if (running && !object_label(old, LABEL_QUEUE) && object_label(job, LABEL_QUEUE)) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" LABEL_QUEUE "]: comes too late, because the job already runs "
                         "outside any queue; submit it anew with this label");
    }
    if (running && !check_fixed_while_running(admission, err)) {
        return false;
    }
    if (object_label(old, LABEL_PRIORITY_CLASS) && !object_label(job, LABEL_PRIORITY_CLASS)) {
        return error_set(err, ERROR_INVALID,
                         "metadata.labels[" LABEL_PRIORITY_CLASS "]: cannot be removed; name another class");
    }
    if (!check_gates(admission, err) ||
        (label_changed(admission, LABEL_QUEUE) && !check_queue_change(admission, kind, route, err))) {
        return false;
    }
    guard_start(admission, kind);
    return !running || check_edits(admission, kind, err);
}
