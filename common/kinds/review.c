/* Who manages a job, whether it can be queued, and which of its edits reach a copy. */
#include "common/kinds/review.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/hooks.h"

void job_review(const struct job_kind *kind, json_t *job, const struct job_review *review)
{
    if (kind->hooks->review) {
        kind->hooks->review(kind, job, review);
    }
}

const char *job_unqueueable(const struct job_kind *kind, const json_t *job)
{
    return kind->hooks->unqueueable ? kind->hooks->unqueueable(job) : NULL;
}

bool job_asks_for_gang(const struct job_kind *kind, const json_t *job)
{
    struct gang_wish wish = {.wanted = object_annotation(job, ANNOTATION_GANG_SCHEDULER) != NULL};
    if (kind->hooks->gang_wish) {
        kind->hooks->gang_wish(kind, job, NULL, &wish);
    }
    return wish.wanted || wish.name;
}

bool job_managed_by_operator(const struct job_kind *kind, const json_t *job)
{
    const char *manager = text_or(jx_str(job, kind->managed_by_path), NULL);
    return !manager || text_is(manager, kind->hooks->own_controller);
}

bool job_is_delegated(const struct job_kind *kind, const json_t *job)
{
    return jx_is(job, kind->managed_by_path, MANAGED_BY);
}

/* One that asks for a gang is claimed even if it cannot be queued, so that it is refused and not run without.
 */
bool job_is_claimable(const struct job_kind *kind, const json_t *job)
{
    return (job_managed_by_operator(kind, job) || job_is_delegated(kind, job)) &&
           (!job_unqueueable(kind, job) || job_asks_for_gang(kind, job));
}

bool job_is_elastic(const struct job_kind *kind, const json_t *job)
{
    return kind->hooks->elastic && kind->hooks->elastic(job);
}

/* The job's spec without what is carried to a copy or acts on the manager. */
static json_t *fixed_part(const struct job_kind *kind, const json_t *job)
{
    json_t *fixed = json_pack("{so*}", "spec", jx_clone(jx_get(job, "spec")));
    json_auto_t *carried = copy_editable(kind, job);
    for (const char *const *path = kind->hooks->edit_paths; path && *path; path++) {
        if (jx_get(carried, *path)) {
            jx_set(fixed, *path, NULL);
        }
    }
    job_set_suspended(kind, fixed, false);
    if (kind->hooks->ttl_path) {
        jx_set(fixed, kind->hooks->ttl_path, NULL);
    }
    return fixed;
}

char *job_uncarried_edit(const struct job_kind *kind, const json_t *old, const json_t *job)
{
    json_auto_t *before = fixed_part(kind, old);
    json_auto_t *after = fixed_part(kind, job);
    json_auto_t *difference = jx_merge_diff(before, after);
    struct buffer field = {0};
    for (json_t *level = difference; json_object_size(level);) {
        void *first = json_object_iter(level);
        buffer_join(&field, ".", "%s", json_object_iter_key(first));
        level = json_object_iter_value(first);
    }
    return field.data;
}

const char *job_prebuilt(const json_t *job)
{
    return text_or(object_annotation(job, KEY_PREBUILT_WORKLOAD),
                   text_or(object_label(job, KEY_PREBUILT_WORKLOAD), NULL));
}
