/* Decides whether a job is Davit's, and defaults it if so. */
#include "manager/webhook/admission/job.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/copy.h"
#include "common/kinds/hooks.h"
#include "common/kinds/review.h"
#include "common/kinds/split.h"
#include "common/kinds/topology_request.h"
#include "manager/catalog/ownership.h"
#include "manager/webhook/admission/managed_fields.h"
#include "manager/webhook/admission/size.h"

bool admission_has_default_queue(const struct admission *admission)
{
    return catalog_get(admission->catalog, CATALOG_LOCAL_QUEUE, object_namespace(admission->object),
                       "default");
}

bool admission_manages(const struct admission *admission, const struct job_kind *kind)
{
    return job_is_in_scope(admission->catalog, admission->settings, kind, object_namespace(admission->object),
                           admission->old);
}

static void demand_dispatchers_right(struct admission *admission)
{
    admission_demand(admission, "create", "davit.dev", "copies", NULL);
}

static bool marks_changed(const struct admission *admission)
{
    json_auto_t *before = copy_marks(admission->old);
    json_auto_t *after = copy_marks(admission->object);
    return !json_equal(before, after);
}

void admission_drop_unchecked(struct admission *admission)
{
    static const char *const trusted[] = {ANNOTATION_DEPENDENCIES, ANNOTATION_STARTED, ANNOTATION_MANIFEST,
                                          ANNOTATION_SUBMITTER};
    for (size_t i = 0; i < COUNT_OF(trusted); i++) {
        if (!text_is(object_annotation(admission->object, trusted[i]),
                     object_annotation(admission->old, trusted[i]))) {
            object_set_annotation(admission->object, trusted[i], NULL);
        }
    }
}

static bool gains_pods(const struct admission *admission, const struct job_kind *kind)
{
    struct pod_changes changes = admission_pod_changes(admission, kind);
    return changes.more || changes.other_nodes ||
           (job_suspended(kind, admission->old) && !job_suspended(kind, admission->object));
}

/* A job that is a child before or after the write. Its parent holds the quota, so only the parent's operator
 * may make it, start it, grow it or set it free. Anyone can write an ownerReference, but only an operator the
 * parent's status. */
static void admit_child(struct admission *admission, const struct job_kind *kind)
{
    const json_t *job = admission->object;
    const struct job_kind *parent = job_quota_holder_kind(job_is_child(job) ? job : admission->old);
    bool gains_by_it = job_asks_for_queue(admission->settings, kind, job) ||
                       job_asks_for_queue(admission->settings, kind, admission->old) ||
                       admission_has_default_queue(admission) || copy_find_mark(job);
    if (gains_by_it && (job_is_child(admission->old) != job_is_child(job) || marks_changed(admission) ||
                        !text_is(object_label(job, LABEL_QUEUE), object_label(admission->old, LABEL_QUEUE)) ||
                        gains_pods(admission, kind))) {
        AUTO_FREE char *group = xstrndup(parent->api_version, strcspn(parent->api_version, "/"));
        AUTO_FREE char *resource = xasprintf("%s/status", parent->resource);
        admission_demand(admission, "update", group, resource, NULL);
    }
}

/* A job that no queue takes. If this cluster is also a worker it may be a copy, whose original holds the
 * quota. */
static void admit_outsider(struct admission *admission, const struct job_kind *kind)
{
    if (marks_changed(admission) || (job_is_copy(admission->old) && !admission_keeps_pods(admission, kind))) {
        demand_dispatchers_right(admission);
    }
    admission_drop_unchecked(admission);
    if (!admission->old) {
        admission_warn_of_misplaced_label(admission);
    }
    if (!admission->old && job_is_delegated(kind, admission->object)) {
        admission_warn(admission,
                       "%s is " MANAGED_BY
                       ", but Davit will not run this job: it does not manage this kind in this namespace",
                       kind->managed_by_path);
    }
}

static bool guard_marks(struct admission *admission, const struct job_kind *kind, const json_t *old,
                        struct error *err)
{
    json_t *job = admission->object;
    /* As admission_requeue() leaves it, when other webhooks have had their turn since. */
    bool requeued = !object_annotation(job, ANNOTATION_STARTED) && job_suspended(kind, job) &&
                    !job_is_delegated(kind, job);
    if (!old) {
        /* It came along when a running job's manifest was exported. */
        object_set_annotation(job, ANNOTATION_STARTED, NULL);
    } else if (!requeued && !text_is(object_annotation(job, ANNOTATION_STARTED),
                                     object_annotation(old, ANNOTATION_STARTED))) {
        admission_demand(admission, "patch", KUEUE_GROUP, "workloads/status", NULL);
    }
    const char *mark = copy_find_mark(job);
    if (!mark || (old && !marks_changed(admission))) {
        return true;
    }
    /* Another manager's copy waits in this cluster's queue like any job. */
    if (job_is_copy(job) && object_label(job, LABEL_FORMAT) &&
        !text_is(object_label(job, LABEL_ORIGIN), admission->settings->origin)) {
        demand_dispatchers_right(admission);
        return true;
    }
    return error_set(
        err, ERROR_INVALID,
        "labels[%s]: Davit sets this label on what it creates on workers; remove it from the job and "
        "its templates",
        mark);
}

static void default_new_job(struct admission *admission, const struct job_kind *kind,
                            const struct route *route)
{
    json_t *job = admission->object;
    const char *queue = object_label(job, LABEL_QUEUE);
    if (queue) {
        admission_note_manifest(admission, kind);
    }
    job_set_suspended(kind, job, true);
    /* Another webhook has changed the queue since Davit set this. */
    if (route->checks_known && !route->dispatch_check && job_is_delegated(kind, job) &&
        managed_by_webhook(job, kind->managed_by_path)) {
        jx_set(job, kind->managed_by_path, NULL);
    }
    if (route->dispatch_check && job_managed_by_operator(kind, job)) {
        jx_set(job, kind->managed_by_path, json_string(MANAGED_BY));
    }
    bool delegated = job_is_delegated(kind, job);
    if (!queue) {
        admission_warn(admission, "the job stays suspended until it has the label " LABEL_QUEUE);
    } else if (!route->checks_known && !route->dispatch_check) {
        const char *missing = !route->local_queue     ? "does not exist"
                              : !route->cluster_queue ? "leads to a ClusterQueue that does not exist"
                                                      : "leads to an AdmissionCheck that does not exist";
        AUTO_FREE char *risk = xasprintf(
            ". If that queue sends jobs to workers, submit the job again then: %s cannot be set later",
            kind->managed_by_path);
        admission_warn(admission, "LocalQueue \"%s\" %s, so the job waits%s", queue, missing,
                       delegated ? "" : risk);
    } else if (delegated != (route->dispatch_check != NULL)) {
        admission_warn(admission,
                       "the job will not run: queue \"%s\" %s, but %s is \"%s\"; leave that field out", queue,
                       delegated ? "sends no jobs to workers" : "sends jobs to workers",
                       kind->managed_by_path, text_or(jx_str(job, kind->managed_by_path), ""));
    }
}

/* Shares all but the maps on the way to the field, since a spec may be large. */
static json_t *unsuspended_spec(const json_t *job, const struct job_kind *kind)
{
    json_t *copy = json_pack("{sO*}", "spec", jx_get(job, "spec"));
    const char *path = text_or(kind->suspend_path, "");
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        AUTO_FREE char *parent = xstrndup(path, (size_t)(dot - path));
        jx_set(copy, parent, json_copy(jx_get(copy, parent)));
    }
    job_set_suspended(kind, copy, false);
    return copy;
}

static bool same_but_for_suspend(const json_t *old, const json_t *job, const struct job_kind *kind)
{
    json_auto_t *before = unsuspended_spec(old, kind);
    json_auto_t *after = unsuspended_spec(job, kind);
    return json_equal(before, after);
}

static bool same_request(const json_t *old, const json_t *job, const struct job_kind *kind)
{

    static const char *const read[] = {ANNOTATION_GANG_SCHEDULER, (ANNOTATION_MIN_PARALLELISM),
                                       ANNOTATION_COPY_DEPENDENCIES, ANNOTATION_DEPENDENCIES,
                                       ANNOTATION_SPLIT};
    bool same = old && same_but_for_suspend(old, job, kind) && jx_same_at(old, job, "metadata.labels");
    for (size_t i = 0; i < COUNT_OF(read); i++) {
        same &= text_is(object_annotation(old, read[i]), object_annotation(job, read[i]));
    }
    return same;
}

struct submission {
    const struct job_kind *kind;
    const json_t *job;
};

static json_t *trial_copy(const void *arg, const struct copy_options *options)
{
    const struct submission *submission = arg;
    return copy_build(submission->kind, submission->job, options, NULL);
}

/* Each pod of a split Job is placed by itself. */
static void placed_roles(const struct admission *admission, const struct job_kind *kind, const json_t *job,
                         struct roles *roles)
{
    json_auto_t *placed = job && job_is_split(kind, job) ? split_one_pod(job) : jx_ref(job);
    if (placed && !job_roles(kind, placed, catalog_lookup(admission->catalog), roles, NULL)) {
        roles_clear(roles);
    }
}

static bool admit_job_topology(struct admission *admission, const struct job_kind *kind, const json_t *old,
                               const struct route *route, struct error *err)
{
    AUTO_ROLES roles = {0};
    AUTO_ROLES old_roles = {0};
    placed_roles(admission, kind, admission->object, &roles);
    placed_roles(admission, kind, old, &old_roles);
    const char *key = topology_annotation_in(roles.items[0].template);
    if (roles.count && key && job_is_split(kind, admission->object)) {
        admission_warn(admission,
                       "%s applies to each pod by itself, so the pods of this split Job share no domain",
                       key);
    }
    return admit_topology(admission, &roles, &old_roles, route, err);
}

static bool admit_spec(struct admission *admission, const struct job_kind *kind, const json_t *old,
                       const struct route *route, struct error *err)
{
    json_t *job = admission->object;
    /* A job that was stored invalid can still be suspended, annotated, and lose its finalizers. */
    if (same_request(old, job, kind)) {
        return true;
    }
    const struct kind_lookup *lookup = catalog_lookup(admission->catalog);
    struct error fault = {0};
    AUTO_NEEDS needs = {0};
    bool complete = job_needs(kind, job, lookup, &needs, &fault);
    json_auto_t *dependencies = complete ? job_dependencies(kind, job, lookup, NULL) : NULL;
    bool copies = text_is(object_annotation(job, ANNOTATION_COPY_DEPENDENCIES), "true");
    /* What is missing may yet be created; but what its pods name must be checked against this submitter. */
    if (!complete && (fault.code != ERROR_NOT_FOUND || copies)) {
        return error_set(err, ERROR_INVALID, "%s", fault.message);
    }
    if (!complete) {
        admission_warn(admission, "the job waits: %s", fault.message);
    } else if (!old || !json_equal(jx_get(old, "spec"), jx_get(job, "spec"))) {
        job_review(kind, job,
                   &(struct job_review){.dispatched = job_is_delegated(kind, job),
                                        .warnings = old ? NULL : admission->warnings,
                                        .must_access = admission->must_access});
        json_auto_t *templates = job_templates(kind, job, lookup);
        admission_warn_of_templates(admission, templates);
    }
    if (complete && job_is_delegated(kind, job) &&
        !size_check_copies(admission, needs_gang_scheduler(&needs), trial_copy,
                           &(struct submission){kind, job}, err)) {
        return false;
    }
    admit_needs(admission, route, &needs);
    return admit_job_topology(admission, kind, old, route, err) &&
           admit_dependencies(admission, old, dependencies, job_is_delegated(kind, job), err);
}

/* What Davit adds to a job's pods as it starts them is not the tenant's. guard_marks() sees to who does that.
 */
static bool check_size_limits(const struct admission *admission, const struct job_kind *kind,
                              const json_t *old, struct error *err)
{
    const char *mark = object_annotation(admission->object, ANNOTATION_STARTED);
    bool starts = old && mark && !text_is(mark, object_annotation(old, ANNOTATION_STARTED));
    return starts || job_check_size(kind, admission->object, old, catalog_lookup(admission->catalog), err);
}

static struct size_reserve reserve_for(const struct job_kind *kind, const json_t *job)
{
    return job_is_split(kind, job) ? (struct size_reserve){ANNOTATION_BATCHES, SPLIT_RECORD_BYTES}
                                   : (struct size_reserve){ANNOTATION_STARTED};
}

bool admit_job(struct admission *admission, const struct job_kind *kind, struct error *err)
{
    json_t *job = admission->object;
    if (admission->is_status || !kind->managed_by_path) {
        return true;
    }
    bool orphaned = job_is_child(admission->old);
    if (orphaned || job_is_child(job)) {
        admit_child(admission, kind);
    }
    if (job_is_child(job)) {
        admission_drop_unchecked(admission);
        return true;
    }
    if (orphaned && text_is(object_label(job, LABEL_QUEUE), object_label(admission->old, LABEL_QUEUE))) {
        admit_outsider(admission, kind);
        return true;
    }
    bool managed = admission_manages(admission, kind);
    bool bare_copy = job_is_copy(admission->old ? admission->old : job) && !object_label(job, LABEL_QUEUE) &&
                     !object_label(admission->old, LABEL_QUEUE);
    const json_t *old =
        !orphaned && job_asks_for_queue(admission->settings, kind, admission->old) ? admission->old : NULL;
    /* Also on an update: a replaced manifest lacks the label, and removing it must not leave the queue. */
    if (managed && !bare_copy && (old || !admission->old) && !object_label(job, LABEL_QUEUE) &&
        job_is_claimable(kind, job) && admission_has_default_queue(admission) &&
        (!old || object_label(old, LABEL_QUEUE))) {
        object_set_label(job, LABEL_QUEUE, "default");
    }
    if (managed && admission->old && !old && !object_label(job, LABEL_QUEUE) &&
        !job_is_claimable(kind, admission->old) && job_is_claimable(kind, job) &&
        admission_has_default_queue(admission)) {
        return error_set(err, ERROR_INVALID,
                         "spec: with this change the job would run outside the namespace's default queue; "
                         "submit it anew");
    }
    /* An empty label names no queue. It is refused when it is set, but does not bar later updates. */
    bool sets_label = object_label(job, LABEL_QUEUE) &&
                      !text_is(object_label(job, LABEL_QUEUE), object_label(admission->old, LABEL_QUEUE));
    if (!managed || bare_copy ||
        (!old && !sets_label && !job_asks_for_queue(admission->settings, kind, job))) {
        admit_outsider(admission, kind);
        return true;
    }

    struct route route =
        catalog_route(admission->catalog, object_namespace(job), object_label(job, LABEL_QUEUE));
    admission_record_submitter(admission, old);
    if (!check_size_limits(admission, kind, old, err) || !guard_marks(admission, kind, old, err) ||
        !admit_job_marks(admission, old, &route, err)) {
        return false;
    }
    if (!admission->old) {
        default_new_job(admission, kind, &route);
    } else if (!admit_job_update(admission, kind, &route, err)) {
        return false;
    }
    return admit_split(admission, kind, old, &route, err) && admit_spec(admission, kind, old, &route, err) &&
           size_check(job, reserve_for(kind, job), old, reserve_for(kind, old), err);
}
