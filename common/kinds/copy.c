#include "common/kinds/copy.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/additions.h"
#include "common/kinds/hooks.h"
#include "common/kinds/requests.h"

static const char *const marks[] = {LABEL_ORIGIN,  LABEL_JOB_UID, LABEL_ATTEMPT,
                                    LABEL_POD_SET, LABEL_FORMAT,  LABEL_FENCE};

/* Looks in every map called "labels", since operators pass such maps on to what they create. Appends each
 * mark to `found` as [key, value], or removes it if that is NULL. */
static void scan_marks(json_t *value, json_t *found)
{
    json_t *labels = json_object_get(value, "labels");
    for (size_t i = 0; labels && i < COUNT_OF(marks); i++) {
        json_t *mark = json_object_get(labels, marks[i]);
        if (mark && found) {
            json_array_append_new(found, json_pack("[sO]", marks[i], mark));
        } else if (mark) {
            json_object_del(labels, marks[i]);
        }
    }
    JX_EACH (value, item) {
        scan_marks(item, found);
    }
    JX_EACH_KEY (value, key, child) {
        scan_marks(child, found);
    }
}

json_t *copy_marks(const json_t *job)
{
    json_t *found = json_array();
    scan_marks(jx_get(job, "metadata"), found);
    scan_marks(jx_get(job, "spec"), found);
    return found;
}

const char *copy_find_mark(const json_t *job)
{
    json_auto_t *found = copy_marks(job);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (jx_is(found, "0.0", marks[i])) {
            return marks[i];
        }
    }
    return NULL;
}

static void mark_attempt(json_t *object, const struct copy_options *options)
{
    object_set_label(object, LABEL_ORIGIN, options->origin);
    object_set_label(object, LABEL_JOB_UID, options->job_uid);
    object_set_label(object, LABEL_ATTEMPT, options->attempt);
}

void copy_mark(json_t *object, const struct copy_options *options)
{
    mark_attempt(object, options);
    object_set_label(object, LABEL_FORMAT, FORMAT_VERSION);
    object_set_label(object, LABEL_FENCE, options->fence ? "true" : NULL);
}

static bool has_ttl_field(const struct job_kind *kind, const json_t *job)
{
    return kind->hooks->ttl_path && jx_get(job, kind->hooks->ttl_path);
}

bool copy_may_expire(const struct job_kind *kind, const json_t *job)
{
    return has_ttl_field(kind, job) || job_ttl_ms(kind, job) >= 0;
}

void copy_cancel_ttl(const struct job_kind *kind, const json_t *job, json_t *patch)
{
    /* Where other fields ask for the deletion, as a RayJob's can, this one only delays it. */
    bool only_delays = kind->hooks->ttl_ms && job_ttl_ms(kind, job) >= 0;
    if (has_ttl_field(kind, job) && !only_delays) {
        jx_set(patch, kind->hooks->ttl_path, json_null());
    }
}

char *copy_derived_name(const char *name, const char *seed, size_t max_length)
{
    AUTO_FREE char *digest = text_digest(text_or(seed, ""), 6);
    size_t length = strnlen(name, max_length - strlen(digest) - 1);
    while (length && !isalnum((unsigned char)name[length - 1])) {
        length--;
    }
    return xasprintf("%.*s-%s", (int)length, name, digest);
}

/* The job without what the manager's cluster gave it or keeps to itself. */
static json_t *bare_copy(const struct job_kind *kind, const json_t *job, const struct copy_options *options)
{
    json_t *copy = json_pack("{ss ss s{ss ss}}", "apiVersion", kind->api_version, "kind", kind->name,
                             "metadata", "name", object_name(job), "namespace", object_namespace(job));
    JX_EACH_KEY (job, key, value) {
        if (!json_object_get(copy, key) && !text_is(key, "status")) {
            json_object_set_new(copy, key, jx_clone(value));
        }
    }
    jx_set(copy, "metadata.labels", jx_clone(jx_get(job, "metadata.labels")));
    jx_set(copy, "metadata.annotations", jx_clone(jx_get(job, "metadata.annotations")));
    static const char *const managers_own[] = {
        ANNOTATION_STARTED,      ANNOTATION_MANIFEST,
        ANNOTATION_SUBMITTER,    ANNOTATION_RESUMING,
        ANNOTATION_DEPENDENCIES, ANNOTATION_COPY_DEPENDENCIES,
        ANNOTATION_GATED_BY,     KEY_PREBUILT_WORKLOAD,
        LABEL_MULTIKUEUE_ORIGIN, "kubectl.kubernetes.io/last-applied-configuration"};
    for (size_t i = 0; i < COUNT_OF(managers_own); i++) {
        object_set_label(copy, managers_own[i], NULL);
        object_set_annotation(copy, managers_own[i], NULL);
    }
    if (!options->keep_queue_label) {
        object_set_label(copy, LABEL_QUEUE, NULL);
    }
    scan_marks(copy, NULL);
    const char *const dropped[] = {kind->managed_by_path, kind->hooks->ttl_path};
    for (size_t i = 0; i < COUNT_OF(dropped); i++) {
        if (dropped[i]) {
            jx_set(copy, dropped[i], NULL);
        }
    }
    job_set_suspended(kind, copy, false);
    job_set_gated(kind, copy, false);
    if (kind->hooks->prepare_copy) {
        kind->hooks->prepare_copy(copy);
    }
    return copy;
}

/* Fills `part` with the copy, its infos and marks applied, and its roles. */
static bool start_copy(const struct job_kind *kind, const struct copy_member *member,
                       const struct copy_options *options, struct gang_part *part, struct error *err)
{
    if (!job_roles(kind, member->job, options->lookup, &part->roles, err)) {
        return false;
    }
    part->copy = bare_copy(kind, member->job, options);
    if (kind->hooks->open_templates) {
        kind->hooks->open_templates(part->copy, options->lookup);
    }
    ROLES_EACH (&part->roles, role) {
        if (member->pod_set) {
            text_replace(&role->name, member->pod_set);
            text_replace(&role->task_group, member->pod_set);
        }
        if (!role_apply_info(kind, part->copy, role, json_object_get(options->infos, role->name), err)) {
            return false;
        }
        const json_t *needed = options->resumes ? json_object_get(options->needed, role->name) : NULL;
        if (needed) {
            role->gang_count = MIN(role->gang_count, json_integer_value(needed));
        }
        json_t *template = jx_get(part->copy, role->path);
        additions_apply(template, role->template, options);
        additions_steer(template, role->template, role->name, options);
        mark_attempt(template, options);
        object_set_label(template, LABEL_POD_SET, role->name);
    }
    /* The domains are settled, and a worker's Kueue without that topology would never admit the copy. */
    if (options->keep_queue_label && json_object_size(options->domains)) {
        additions_forget_topology(part->copy);
    }
    /* The count is settled; a worker's own queue must not lower it again. */
    object_set_annotation(part->copy, ANNOTATION_MIN_PARALLELISM, NULL);
    return true;
}

static bool build_parts(const struct job_kind *kind, const struct copy_member *members, struct gang *gang,
                        json_t *objects, struct error *err)
{
    const struct copy_options *options = gang->options;
    size_t count = gang->part_count;
    for (size_t i = 0; i < count; i++) {
        struct gang_part *part = &gang->parts[i];
        if (!start_copy(kind, &members[i], options, part, err) ||
            !gang_wish_read(kind, members[i].job, options->lookup, &part->roles, &gang->wish, err)) {
            return false;
        }
        if (!members[i].pod_set) {
            jx_set(part->copy, "metadata.name", jx_text(gang->name));
        }
    }
    if (gang->wish.wanted && !gang_apply(kind, gang, objects, err)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        if (kind->hooks->finish_copy) {
            kind->hooks->finish_copy(gang->parts[i].copy, options, objects);
        }
        json_array_append(objects, gang->parts[i].copy);
    }
    JX_EACH (objects, object) {
        copy_mark(object, options);
    }
    return true;
}

json_t *copy_build_group(const struct job_kind *kind, const struct copy_member *members, size_t count,
                         int64_t min_members, const struct copy_options *options, struct error *err)
{
    if (!count) {
        return json_array();
    }
    AUTO_FREE struct gang_part *parts = xcalloc(count, sizeof(*parts));
    struct gang gang = {.name = text_or(options->name, object_name(members[0].job)),
                        .options = options,
                        .wish.min_members = min_members,
                        .parts = parts,
                        .part_count = count};
    json_auto_t *objects = json_array();
    bool built = build_parts(kind, members, &gang, objects, err);
    for (size_t i = 0; i < count; i++) {
        roles_clear(&parts[i].roles);
        json_decref(parts[i].copy);
    }
    return built ? json_incref(objects) : NULL;
}

json_t *copy_build(const struct job_kind *kind, const json_t *job, const struct copy_options *options,
                   struct error *err)
{
    return copy_build_group(kind, &(struct copy_member){.job = job}, 1, 0, options, err);
}

json_t *copy_editable(const struct job_kind *kind, const json_t *copy)
{
    json_t *patch = json_object();
    for (const char *const *path = kind->hooks->edit_paths; path && *path; path++) {
        const json_t *value = jx_get(copy, *path);
        jx_set(patch, *path, value ? jx_clone(value) : json_null());
    }
    if (kind->hooks->editable) {
        kind->hooks->editable(copy, patch);
    }
    return patch;
}
