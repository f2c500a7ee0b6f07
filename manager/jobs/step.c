#include "manager/jobs/step.h"

#include <stdio.h>

#include "common/kinds/result.h"

char *job_workload_key(const struct job_kind *kind, const json_t *job)
{
    AUTO_FREE char *name =
        job_prebuilt(job) ? xstrdup(job_prebuilt(job))
                          : workload_name(kind->name, kind->api_version, object_name(job), object_uid(job));
    return xasprintf("%s/%s", object_namespace(job), name);
}

struct start_mark job_start_mark(const json_t *job)
{
    const char *text = object_annotation(job, ANNOTATION_STARTED);
    struct start_mark mark = {0};
    mark.present = text && sscanf(text, "v1 %63s %255s", mark.attempt, mark.cluster) >= 1;
    return mark;
}

const struct copy_object *job_copy_in(const struct job_kind *kind, const struct copy_report *report)
{
    const struct copy_object *copy = copy_report_find(report, kind->api_version, kind->name);
    return copy && !copy->resuming ? copy : NULL;
}

const char *job_copy_outdated(const struct job_kind *kind, const json_t *job, const struct copy_object *copy)
{
    bool open = copy && job_state(kind, job, jx_get(job, "status")).outcome == JOB_UNFINISHED;
    return open ? result_doubt(kind, job, copy->status, copy->limits) : NULL;
}

/* An operator may call a job failed only because it, or its namespace, is being deleted. */
static bool ends_falsely(const struct job_kind *kind, const json_t *job, const struct copy_object *copy)
{
    return (copy->deleting && job_state(kind, job, copy->status).outcome == JOB_FAILED) ||
           job_copy_outdated(kind, job, copy);
}

bool job_copy_ended(const struct job_kind *kind, const json_t *job, const struct copy_object *copy)
{
    return copy && job_state(kind, job, copy->status).outcome != JOB_UNFINISHED &&
           !ends_falsely(kind, job, copy);
}

static bool patch_to(const struct job_view *view, const json_t *wanted, struct job_step *step)
{
    if (json_equal(view->job, wanted)) {
        return false;
    }
    step->action = JOB_PATCH;
    step->value = jx_merge_diff(view->job, wanted);
    return true;
}

/* Steals `status`. */
static bool write_status(const struct job_view *view, json_t *status, struct job_step *step)
{
    const json_t *stored = jx_get(view->job, "status");
    if (!status || json_equal(status, stored) || (!json_object_size(status) && !json_object_size(stored))) {
        json_decref(status);
        return false;
    }
    step->action = JOB_WRITE_STATUS;
    step->value = status;
    return true;
}

static bool reset_status(const struct job_view *view, struct job_step *step)
{
    return write_status(view, job_status_stopped(view->kind, view->job, view->wall_ms), step);
}

static void mirror(const struct job_view *view, struct job_step *step)
{
    if (!view->copy) {
        return;
    }
    const json_t *status = view->copy->status;
    /* Pods that die with their copy are no failures of the job's, and that count could never be taken back.
     */
    bool believed = job_copy_ended(view->kind, view->job, view->copy) ||
                    (!view->copy->deleting && !job_copy_outdated(view->kind, view->job, view->copy));
    if (json_object_size(status) && !view->copy_shown && believed) {
        step->mirrors =
            write_status(view, job_status_mirrored(view->kind, view->job, status, view->wall_ms), step);
        step->can_wait = !job_copy_ended(view->kind, view->job, view->copy);
    }
}

json_t *local_infos(const json_t *workload, const struct catalog *catalog)
{
    json_t *infos = workload_infos(workload, catalog, true);
    JX_EACH (jx_get(workload, "status.admission.podSetAssignments"), assignment) {
        const char *name = workload_set_name(assignment);
        const json_t *pod_set = jx_find(jx_get(workload, "spec.podSets"), "name", name);
        json_t *info = json_object_get(infos, name);
        if (!info || !jx_get(assignment, "topologyAssignment")) {
            continue;
        }
        json_object_set_new(jx_object(info, "annotations"), ANNOTATION_KUEUE_WORKLOAD,
                            jx_text(object_name(workload)));
        /* An API server refuses a gate on a pod that names its node. */
        if (!text_or(jx_str(pod_set, "template.spec.nodeName"), NULL)) {
            jx_set(info, "schedulingGates", json_pack("[{ss}]", "name", GATE_TOPOLOGY));
        }
    }
    return infos;
}

static void start(const struct job_view *view, struct job_step *step)
{
    const char *cluster = workload_cluster(view->workload);
    bool suspended = job_suspended(view->kind, view->job);
    if (cluster && suspended && reset_status(view, step)) {
        return;
    }
    json_auto_t *started = jx_clone(view->job);
    json_auto_t *infos = !cluster && suspended ? local_infos(view->workload, view->catalog) : NULL;
    if (infos && !job_apply_infos(view->kind, started, infos, catalog_lookup(view->catalog), &step->fault)) {
        return;
    }
    AUTO_FREE char *mark = xasprintf("v1 %s%s%s", workload_attempt(view->workload).text, cluster ? " " : "",
                                     text_or(cluster, ""));
    object_set_annotation(started, ANNOTATION_STARTED, mark);
    job_set_suspended(view->kind, started, false);
    job_set_gated(view->kind, started, cluster != NULL);
    patch_to(view, started, step);
}

static void suspend(const struct job_view *view, struct job_step *step)
{
    json_auto_t *stopped = jx_clone(view->job);
    object_set_annotation(stopped, ANNOTATION_STARTED, NULL);
    job_set_suspended(view->kind, stopped, true);
    job_set_gated(view->kind, stopped, false);
    patch_to(view, stopped, step);
}

static bool is_leaving(const json_t *workload)
{
    return workload_reserved(workload) && (workload_is(workload, "Evicted") || object_deleting(workload));
}

bool job_owes_restoring(const json_t *workload)
{
    /* Only Kueue leaves an admitted job without a worker. */
    return is_leaving(workload) && (workload_cluster(workload) ? copy_traits(workload)->original_was_changed
                                                               : workload_is(workload, "Admitted"));
}

static void restore(const struct job_view *view, struct job_step *step)
{
    json_auto_t *restored = jx_clone(view->job);
    job_restore(view->kind, restored, jx_get(view->workload, "spec.podSets"));
    /* A Job's template can change only once its startTime is gone. */
    if (!json_equal(restored, view->job) &&
        !(jx_get(view->job, "status.startTime") && text_is(view->kind->api_version, "batch/v1") &&
          reset_status(view, step))) {
        patch_to(view, restored, step);
    }
}

/* For a suspended job that is not to run now. */
static void wind_down(const struct job_view *view, struct job_step *step)
{
    const struct job_kind *kind = view->kind;
    if (!job_is_delegated(kind, view->job)) {
        if (is_leaving(view->workload) && !job_state(kind, view->job, jx_get(view->job, "status")).has_pods) {
            restore(view, step);
        }
        return;
    }
    /* Dispatch deletes the copy only after this. */
    if (view->copy && !view->copy->deleting &&
        write_status(view, resume_keep(kind, view->job, view->copy->status), step)) {
        return;
    }
    if (job_owes_restoring(view->workload)) {
        restore(view, step);
    }
    if (step->action == JOB_NOTHING && (!workload_cluster(view->workload) || view->progress == COPY_GONE)) {
        reset_status(view, step);
    }
    /* A job that is admitted at once is spared the write. */
    const json_t *reserved = condition_find(jx_get(view->workload, "status"), "QuotaReserved");
    if (step->action == JOB_NOTHING && reserved && !workload_cluster(view->workload)) {
        step->can_wait = write_status(view, job_status_waiting(kind, view->job, view->wall_ms), step);
    }
}

static void expire(const struct job_view *view, const struct job_state *state, struct job_step *step)
{
    int64_t ttl_ms = job_is_delegated(view->kind, view->job) ? job_ttl_ms(view->kind, view->job) : -1;
    if (ttl_ms < 0 || (view->workload && !workload_is(view->workload, "Finished"))) {
        return;
    }
    int64_t ended_ms = state->finished_wall_ms
                           ? state->finished_wall_ms
                           : condition_since_ms(jx_get(view->workload, "status"), "Finished");
    step->wake_in_ms = ended_ms + ttl_ms - view->wall_ms;
    step->action = step->wake_in_ms <= 0 ? JOB_DELETE : JOB_NOTHING;
}

struct job_step job_decide(const struct job_view *view)
{
    struct job_step step = {0};
    struct job_state state = job_state(view->kind, view->job, jx_get(view->job, "status"));
    struct start_mark mark = job_start_mark(view->job);
    bool suspended = job_suspended(view->kind, view->job);
    bool may_run = workload_may_run(view->workload);
    bool current = mark.present && text_is(mark.attempt, workload_attempt(view->workload).text);
    bool ended = job_copy_ended(view->kind, view->job, view->copy);
    bool placed = workload_cluster(view->workload) != NULL;
    if (state.outcome != JOB_UNFINISHED) {
        bool stopped = job_is_delegated(view->kind, view->job) && workload_is(view->workload, "Finished");
        if (!stopped || !write_status(view, job_status_settled(view->kind, view->job), &step)) {
            expire(view, &state, &step);
        }
    } else if ((ended && (!may_run || mark.present)) || (may_run && current && !suspended && placed)) {
        mirror(view, &step);
    } else if (!suspended && (!may_run || (mark.present && !current))) {
        suspend(view, &step);
    } else if (!may_run) {
        wind_down(view, &step);
    } else if (!mark.present) {
        bool ready = placed ? ended || view->progress == COPY_RUNNING
                            : !view->outdated && !job_is_delegated(view->kind, view->job);
        if (ready) {
            start(view, &step);
        }
    }
    return step;
}
