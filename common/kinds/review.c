/* Who manages a job, whether it can be queued, and which of its edits reach a copy. */
#include "common/kinds/review.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/hooks.h"
#include "common/kinds/size_limits.h"

void job_review(const struct job_kind *kind, json_t *job, const struct job_review *review)
{
    if (kind->hooks->review) {
        kind->hooks->review(kind, job, review);
    }
}

bool job_check_size(const struct job_kind *kind, const json_t *job, const json_t *old,
                    const struct kind_lookup *lookup, struct error *err)
{
    if (!size_limits_check(job, old, err)) {
        return false;
    }
    const struct kind_hooks *hooks = kind->hooks;
    const json_t *source = hooks->template_source ? hooks->template_source(job, lookup, NULL) : NULL;
    return !source || (old && source == hooks->template_source(old, lookup, NULL)) ||
           size_limits_check(source, NULL, err) || error_wrap(err, "its runtime %s", object_name(source));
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
    job_set_gated(kind, fixed, false);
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

json_t *job_templates(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup)
{
    AUTO_ROLES roles = {0};
    json_t *templates = json_array();
    if (job_roles(kind, job, lookup, &roles, NULL)) {
        ROLES_EACH (&roles, role) {
            json_array_append(templates, role->template);
        }
    }
    return templates;
}

/* Whether a map or a list has all that another has. Infos are appended, so a list keeps its order. */
static bool includes(const json_t *whole, const json_t *part)
{
    bool all = true;
    JX_EACH_KEY (part, key, value) {
        all &= json_equal(value, json_object_get(whole, key));
    }
    size_t found = 0;
    JX_EACH (whole, item) {
        found += json_equal(item, json_array_get(part, found)) != 0;
    }
    return all && found == json_array_size(part);
}

void job_keep_infos(const struct job_kind *kind, const json_t *running, json_t *manifest,
                    const struct kind_lookup *lookup)
{
    static const char *const added_to[] = {"template.metadata.labels", "template.metadata.annotations",
                                           "template.spec.nodeSelector", "template.spec.tolerations"};
    json_auto_t *admitted = job_pod_sets(kind, running, lookup, NULL);
    json_auto_t *asked = job_pod_sets(kind, manifest, lookup, NULL);
    JX_EACH (asked, set) {
        json_t *own = jx_find(admitted, "name", jx_str(set, "name"));
        for (size_t i = 0; i < COUNT_OF(added_to); i++) {
            if (!includes(jx_get(own, added_to[i]), jx_get(set, added_to[i]))) {
                return;
            }
        }
        if (jx_int(set, "count", 0) < jx_int(own, "count", 0)) {
            json_object_del(own, "minCount"); /* It asks for fewer than a partial admission gave it. */
        }
    }
    json_auto_t *before = jx_clone(running);
    json_auto_t *after = jx_clone(manifest);
    if (kind->hooks->open_templates) {
        kind->hooks->open_templates(before, lookup);
        kind->hooks->open_templates(after, lookup);
    }
    job_restore(kind, before, admitted);
    job_restore(kind, after, admitted);
    if (jx_same_at(before, after, "spec")) {
        jx_set(manifest, "spec", jx_clone(jx_get(running, "spec")));
    } else if (!kind->hooks->restore) {
        jx_set(manifest, "spec", jx_ref(jx_get(after, "spec")));
    }
}
