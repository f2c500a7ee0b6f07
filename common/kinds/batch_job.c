#include <inttypes.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/batch_job_status.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/index_set.h"
#include "common/kinds/topology_request.h"

bool batch_job_count(const json_t *job, const char *base, int64_t *count, struct error *err)
{
    int64_t completions = jx_int(jx_get(job, base), "completions", INT64_MAX);
    if (completions < 0) {
        return field_error(err, base, "completions", "must not be negative");
    }
    if (!count_read(job, base, "parallelism", 1, count, err)) {
        return false;
    }
    *count = completions < *count ? completions : *count;
    return true;
}

static bool list_roles(UNUSED const struct job_kind *kind, const json_t *job,
                       UNUSED const struct kind_lookup *lookup, struct roles *roles, struct error *err)
{
    int64_t count = 0;
    if (!batch_job_count(job, "spec", &count, err)) {
        return false;
    }
    struct role *role = roles_add(roles, "main", "spec.template", jx_get(job, "spec.template"), count, err);
    if (!role) {
        return false;
    }
    role->count_path = xstrdup("spec.parallelism");
    role->ranks.index_label = LABEL_COMPLETION_INDEX;
    const char *least = object_annotation(job, ANNOTATION_MIN_PARALLELISM);
    int64_t parallelism = jx_int(job, "spec.parallelism", 1);
    if (least &&
        (!text_to_int(least, &role->min_count) || role->min_count < 1 || role->min_count > parallelism)) {
        return field_error(err, "metadata.annotations[" ANNOTATION_MIN_PARALLELISM "]", "",
                           "must be a whole number from 1 to spec.parallelism, %" PRId64, parallelism);
    }
    role->min_count = role->min_count > count ? count : role->min_count;
    return true;
}

static bool elastic(UNUSED const json_t *job)
{
    return true;
}

static void resized(json_t *job, UNUSED const struct role *role)
{
    if (text_is(object_annotation(job, ANNOTATION_COMPLETIONS_FOLLOW), "true")) {
        jx_set(job, "spec.completions", jx_clone(jx_get(job, "spec.parallelism")));
    }
}

static void prepare_copy(json_t *copy)
{
    if (!jx_true(copy, "spec.manualSelector")) {
        jx_set(copy, "spec.selector", NULL);
        template_drop_generated_labels(jx_get(copy, "spec.template"));
    }
    /* A Job that was submitted without labels got its template's. */
    template_drop_generated_labels(copy);
}

/* Completions may change only on an Indexed Job, and only together with parallelism. */
static void editable(const json_t *copy, json_t *patch)
{
    if (!jx_is(copy, "spec.completionMode", "Indexed")) {
        jx_set(patch, "spec.completions", NULL);
    }
}

static int64_t pods_at_once(const json_t *job)
{
    int64_t count = 0;
    return batch_job_count(job, "spec", &count, NULL) ? count : 0;
}

static bool outcome_is_settled(const json_t *status)
{
    return condition_true(status, "SuccessCriteriaMet") || condition_true(status, "FailureTarget");
}

static bool edit_step(const json_t *copy, json_t *edited)
{
    /* Its controller would go on to that outcome, which would then pass for the edited spec's. */
    if (outcome_is_settled(jx_get(copy, "status"))) {
        jx_set(edited, "spec", jx_clone(jx_get(copy, "spec")));
        return false;
    }
    int64_t completions = jx_int(edited, "spec.completions", 0);
    if (jx_same_at(copy, edited, "spec.completions") ||
        completions == jx_int(edited, "spec.parallelism", 1)) {
        return false;
    }
    if (completions <= MAX(pods_at_once(copy), pods_at_once(edited))) {
        jx_set(edited, "spec.parallelism", json_integer(completions));
        return true;
    }
    /* It grows once it has quota for all its indexes. */
    jx_set(edited, "spec.completions", jx_clone(jx_get(copy, "spec.completions")));
    return false;
}

/* An Indexed Job grows only together with its parallelism, which its user may have lowered again since. */
static json_t *growth_step(const json_t *job, int64_t granted, int64_t *pods)
{
    int64_t parallelism = jx_int(job, "spec.parallelism", 1);
    *pods = jx_int(job, "spec.completions", 0);
    if (!parallelism || parallelism >= *pods || parallelism > granted ||
        !jx_is(job, "spec.completionMode", "Indexed") || object_annotation(job, ANNOTATION_MIN_PARALLELISM)) {
        return NULL;
    }
    json_t *step = json_copy((json_t *)job);
    json_object_set_new(step, "spec", json_copy(jx_get(job, "spec")));
    jx_set(step, "spec.parallelism", json_integer(*pods));
    return step;
}

static bool other_work(const json_t *job, const json_t *status, int64_t completions)
{
    int64_t asked = jx_int(job, "spec.completions", 0);
    bool may_be_cut = object_annotation(job, ANNOTATION_MIN_PARALLELISM) &&
                      text_is(object_annotation(job, ANNOTATION_COMPLETIONS_FOLLOW), "true");
    if (!jx_is(job, "spec.completionMode", "Indexed") || may_be_cut) {
        return false;
    }
    if (!condition_true(status, "Complete")) {
        /* It may have failed on an index that is no longer wanted, or have given up on only some of them. */
        return completions != INT64_MAX &&
               (completions > asked ||
                (completions < asked && jx_is(condition_find(status, "Failed"), "reason", "FailedIndexes")));
    }
    return !jx_is(condition_find(status, "Complete"), "reason", "SuccessPolicy") &&
           (completions == INT64_MAX ? jx_int(status, "succeeded", 0) : completions) < asked;
}

/* How many of its completions need no further pod. */
static int64_t work_done(const json_t *job, const json_t *status)
{
    /* After a shrink, the status may still count indexes that are gone. */
    int64_t completions = jx_int(job, "spec.completions", INT32_MAX);
    const char *completed = jx_str(status, "completedIndexes");
    return saturating_add(completed ? index_set_size(completed, completions) : jx_int(status, "succeeded", 0),
                          index_set_size(jx_str(status, "failedIndexes"), completions));
}

static void read_state(UNUSED const struct job_kind *kind, const json_t *job, const json_t *status,
                       struct job_state *state)
{
    state_from_conditions(state, status, "Complete", "Failed");
    state->has_pods = jx_int(status, "active", 0) > 0 || jx_int(status, "terminating", 0) > 0;
    int64_t started = saturating_add(jx_int(status, "ready", 0), work_done(job, status));
    started = saturating_add(started,
                             (int64_t)json_array_size(jx_get(status, "uncountedTerminatedPods.succeeded")));
    /* A work queue replaces no pod after its first success, and a Job whose outcome is settled none at all.
     */
    bool none_due = (!jx_get(job, "spec.completions") && jx_int(status, "succeeded", 0) > 0 &&
                     jx_int(status, "ready", 0) >= jx_int(status, "active", 0)) ||
                    outcome_is_settled(status);
    int64_t count = 0;
    state->pods_ready = batch_job_count(job, "spec", &count, NULL) && (started >= count || none_due);
}

static json_t *reclaimable(const json_t *job, const json_t *status, const json_t *pod_sets)
{
    int64_t count = jx_int(pod_sets, "0.count", 0);
    int64_t wanted = jx_int(job, "spec.completions", count);
    int64_t done = work_done(job, status);
    if (count <= 1 || done <= 0) {
        return NULL;
    }
    int64_t remaining = done < wanted ? wanted - done : 0;
    /* After its first success a work queue starts no pod. */
    if (!jx_get(job, "spec.completions")) {
        remaining =
            saturating_add(MAX(0, jx_int(status, "active", 0)), MAX(0, jx_int(status, "terminating", 0)));
    }
    return remaining < count ? json_pack("[{ss sI}]", "name", text_or(jx_str(pod_sets, "0.name"), "main"),
                                         "count", (json_int_t)(count - remaining))
                             : NULL;
}

/* Kubernetes' own controller deletes the original, whoever manages it. */
static int64_t ttl_ms(UNUSED const json_t *job)
{
    return -1;
}

static const char *const edit_paths[] = {"spec.parallelism",
                                         "spec.completions",
                                         "spec.activeDeadlineSeconds",
                                         "spec.backoffLimit",
                                         "spec.maxFailedIndexes",
                                         "spec.podReplacementPolicy",
                                         NULL};

static const struct kind_hooks hooks = {
    .own_controller = "kubernetes.io/job-controller",
    .ttl_path = "spec.ttlSecondsAfterFinished",
    .edit_paths = edit_paths,
    .roles = list_roles,
    .elastic = elastic,
    .resized = resized,
    .ttl_ms = ttl_ms,
    .prepare_copy = prepare_copy,
    .editable = editable,
    .edit_step = edit_step,
    .growth_step = growth_step,
    .other_work = other_work,
    .state = read_state,
    .reclaimable = reclaimable,
    .mirror = batch_job_mirror,
    .stop = batch_job_stop,
    .stops_without_pods = true,
    .shows_running_unless_suspended = true,
};

const struct job_kind batch_job_kind = {"batch/v1", "Job", "jobs", "spec.managedBy", "spec.suspend", &hooks};
