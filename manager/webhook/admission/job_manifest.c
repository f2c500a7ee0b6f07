/* Davit changes a job's suspend field and more, so sending its manifest again would undo that. This tells
 * such a write from an edit, and keeps what Davit set. */
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/review.h"
#include "manager/webhook/admission/job.h"
#include "manager/webhook/admission/managed_fields.h"

#define LAST_APPLIED "kubectl.kubernetes.io/last-applied-configuration"
#define SAID_SUSPEND "v1 suspend=true"
#define SAID_RUN "v1 suspend=false"

/* What a manifest says. One without the field says "run". */
enum stated {
    STATED_NOTHING, /* There is no manifest: the write is an edit. */
    STATED_RUN,
    STATED_SUSPEND,
};

static enum stated stated_by(const struct job_kind *kind, const json_t *manifest)
{
    return job_suspended(kind, manifest) ? STATED_SUSPEND : STATED_RUN;
}

static enum stated last_applied(const struct job_kind *kind, const json_t *job)
{
    const char *text = object_annotation(job, LAST_APPLIED);
    json_auto_t *manifest = text ? jx_parse(text, strlen(text), NULL) : NULL;
    /* With a resourceVersion it is the stored job, read and edited. */
    return manifest && !jx_get(manifest, "metadata.resourceVersion") ? stated_by(kind, manifest)
                                                                     : STATED_NOTHING;
}

static enum stated stated_before(const struct job_kind *kind, const json_t *job)
{
    const char *note = object_annotation(job, ANNOTATION_MANIFEST);
    return !note ? last_applied(kind, job) : text_is(note, SAID_SUSPEND) ? STATED_SUSPEND : STATED_RUN;
}

static void note_stated(json_t *job, enum stated stated)
{
    object_set_annotation(job, ANNOTATION_MANIFEST, stated == STATED_SUSPEND ? SAID_SUSPEND : SAID_RUN);
}

void admission_note_manifest(struct admission *admission, const struct job_kind *kind)
{
    json_t *job = admission->object;
    /* Suspended and noted, it is back from other webhooks, and it was Davit that suspended it. */
    if (!job_suspended(kind, job) || !object_annotation(job, ANNOTATION_MANIFEST) ||
        last_applied(kind, job) == STATED_SUSPEND) {
        note_stated(job, stated_by(kind, job));
    }
}

static bool is_marked(const json_t *job)
{
    return object_annotation(job, ANNOTATION_MANIFEST) || object_annotation(job, ANNOTATION_STARTED);
}

static bool is_replacement(const struct admission *admission)
{
    return is_marked(admission->old) && !is_marked(admission->object);
}

/* The request does not say so. Appliers also patch, above all to take over the fields of other managers. */
static bool is_server_side_apply(const struct admission *admission, const struct job_kind *kind)
{
    const json_t *old = admission->old;
    const json_t *job = admission->object;
    const json_t *applied = managed_entry(job, admission->field_manager, "Apply");
    const json_t *updated = managed_entry(job, admission->field_manager, "Update");
    if (managed_owns_only(applied, kind->suspend_path) ||
        managed_owns_annotation(applied, ANNOTATION_STARTED)) {
        return false;
    }
    if (job_suspended(kind, old) != job_suspended(kind, job)) {
        return !managed_owns(updated, kind->suspend_path);
    }
    return !managed_entry_dropped(old, job) &&
           (!updated || json_equal(updated, managed_entry(old, admission->field_manager, "Update")));
}

static enum stated stated_now(const struct admission *admission, const struct job_kind *kind)
{
    const json_t *job = admission->object;
    const char *manager = admission->field_manager;
    if (is_replacement(admission)) {
        return stated_by(kind, job);
    }
    if (is_server_side_apply(admission, kind)) {
        return managed_owns(managed_entry(job, manager, "Apply"), kind->suspend_path) ? stated_by(kind, job)
                                                                                      : STATED_RUN;
    }
    if (text_is(manager, "kubectl-client-side-apply") ||
        managed_owns_annotation(managed_entry(job, manager, "Update"), LAST_APPLIED)) {
        return last_applied(kind, job);
    }
    /* Helm patches in whatever its manifest has otherwise, and leaves no copy of it on the object. */
    bool tells = !job_suspended(kind, admission->old) || !job_suspended(kind, job);
    return text_is(manager, "helm") && tells ? stated_by(kind, job) : STATED_NOTHING;
}

static void keep_marks(struct admission *admission)
{
    const json_t *old = admission->old;
    json_t *job = admission->object;
    if (is_replacement(admission) && !object_label(job, LABEL_QUEUE)) {
        object_set_label(job, LABEL_QUEUE, object_label(old, LABEL_QUEUE));
    }
    if (!object_annotation(job, ANNOTATION_STARTED)) {
        object_set_annotation(job, ANNOTATION_STARTED, object_annotation(old, ANNOTATION_STARTED));
    }
    object_set_annotation(job, ANNOTATION_MANIFEST, object_annotation(old, ANNOTATION_MANIFEST));
}

static void keep_suspend(struct admission *admission, const struct job_kind *kind, enum stated stated)
{
    json_t *job = admission->object;
    bool was_suspended = job_suspended(kind, admission->old);
    bool waits = was_suspended && !object_annotation(admission->old, ANNOTATION_STARTED);
    if (waits) {
        job_set_suspended(kind, job, true);
    } else if (!was_suspended && job_suspended(kind, job) && stated == STATED_SUSPEND &&
               stated_before(kind, admission->old) == STATED_SUSPEND) {
        job_set_suspended(kind, job, false);
        admission_warn(admission,
                       "%s was true in this manifest before, so the job is not stopped; to stop it, set that "
                       "field with kubectl patch or kubectl edit",
                       kind->suspend_path);
    }
    /* A change to true cannot stop a job that waits, so it stays a change until it has stopped it. */
    if (!waits || stated == STATED_RUN) {
        note_stated(job, stated);
    }
}

void admit_job_manifest(struct admission *admission, const struct job_kind *kind)
{
    const json_t *old = admission->old;
    if (admission->is_status || !object_label(old, LABEL_QUEUE) || job_is_child(old) ||
        !admission_manages(admission, kind)) {
        return;
    }
    enum stated stated = stated_now(admission, kind);
    keep_marks(admission);
    if (job_is_delegated(kind, old) && object_annotation(old, ANNOTATION_STARTED)) {
        job_set_gated(kind, admission->object, true);
    }
    if (stated == STATED_NOTHING) {
        return;
    }
    keep_suspend(admission, kind, stated);
    if (!job_is_delegated(kind, old) && !job_suspended(kind, old)) {
        job_keep_infos(kind, old, admission->object, catalog_lookup(admission->catalog));
    }
}
