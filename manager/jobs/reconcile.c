/* One reconcile over an ordinary job: keeps its Workload in step, and takes the step that job_decide() gives.
 */
#include "manager/dispatch/lost_worker.h"
#include "manager/jobs/source.h"
#include "manager/jobs/split/split.h"

enum {
    RECHECK_MS = 2000
};

struct job_news {
    const char *reason;
    const char *words;
};

static const struct job_news created = {"CreatedWorkload", "Created"};
static const struct job_news updated = {"UpdatedWorkload", "Updated"};
static const struct job_news deleted = {"DeletedWorkload", "Deleted the outdated"};
static const struct job_news started = {"Started", "Started with the admission of"};
static const struct job_news stopped = {"Stopped", "Stopped with the eviction of"};
static const struct job_news suspended = {"Suspended", "Suspended until the admission of"};

static void note_refusal(const struct job_source *source, const char *key, const struct kube_reply *reply,
                         const char *what)
{
    struct job_link *link = map_get(&source->links, key);
    if (link && !reply->err && text_replace(&link->refusal, NULL)) {
        dispatch_touch(source->dispatch, link->workload_key);
    }
    json_auto_t *job = link && write_is_refused(reply) ? job_source_get(source, key) : NULL;
    if (!job) {
        return;
    }
    json_auto_t *workload = cache_get(dispatch_workloads(source->dispatch), link->workload_key);
    AUTO_FREE char *refusal = xasprintf("%s: %s", what, reply->err->message);
    text_replace(&link->refusal, refusal);
    text_replace(&link->refused_attempt, workload_attempt(workload).text);
    dispatch_touch(source->dispatch, link->workload_key);
    events_warning(source->env->events, job, "WriteRefused", "%s", refusal);
}

/* Kueue's Event for the write that has just been answered, if it has one. */
static void announce_write(const struct job_source *source, const char *key, const struct kube_reply *reply)
{
    struct job_link *link = map_get(&source->links, key);
    json_auto_t *job = link && link->news && !reply->err ? job_source_get(source, key) : NULL;
    if (job) {
        AUTO_FREE char *message = xasprintf("%s Workload %s", link->news->words, link->workload_key);
        events_add(source->env->events, job, EVENT_SPARE, link->news->reason, message);
    }
}

static bool on_job_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct job_source *source = arg;
    json_auto_t *job = kube_reply_object(reply);
    struct job_link *link = map_get(&source->links, key);
    if (link && job) {
        link->mirrored = link->writing;
        link->unwritten_since_ms = 0;
    }
    if (source->cache && jx_is(job, "kind", source->kind->name)) {
        cache_absorb(source->cache, job);
    }
    announce_write(source, key, reply);
    note_refusal(source, key, reply, "The job cannot be updated");
    return false;
}

static bool on_workload_written(void *arg, const char *key, const struct kube_reply *reply)
{
    struct job_source *source = arg;
    json_auto_t *workload = kube_reply_object(reply);
    json_auto_t *job = workload ? job_source_get(source, key) : NULL;
    struct job_link *link = map_get(&source->links, key);
    /* What the server stored stands, even if its schema changed it. */
    if (job && link && link->writing == job_agreement(job, NULL)) {
        link->checked = job_agreement(job, workload);
    }
    if (jx_is(workload, "kind", "Workload")) {
        cache_absorb(dispatch_workloads(source->dispatch), workload);
    }
    announce_write(source, key, reply);
    note_refusal(source, key, reply, "Its Workload cannot be written");
    return false;
}

static void guard(json_t *patch, const json_t *object)
{
    jx_set(patch, "metadata.resourceVersion", jx_text(jx_str(object, "metadata.resourceVersion")));
}

static void fix_workload(struct job_source *source, const char *key, struct job_link *link, const json_t *job,
                         const json_t *workload, struct job_fit *fit)
{
    AUTO_FREE char *path =
        kube_path(KUEUE_API, "workloads", object_namespace(job), workload ? object_name(workload) : NULL);
    json_auto_t *options = fit->verdict == FIT_REPLACE ? kube_delete_options(object_uid(workload)) : NULL;
    struct kube_request request = {.method = options    ? "DELETE"
                                             : workload ? "PATCH"
                                                        : "POST",
                                   .path = path,
                                   .body = options ? options : fit->change};
    if (fit->verdict == FIT_UPDATE) {
        guard(fit->change, workload);
    }
    link->news = options ? &deleted : workload ? &updated : &created;
    link->writing = options || fit->set_aside ? 0 : job_agreement(job, NULL);
    reconciler_call(source->reconciler, key, source->env->api, &request, on_workload_written);
}

static void take_step(struct job_source *source, const char *key, const json_t *job,
                      const struct job_step *step)
{
    const struct job_kind *kind = source->kind;
    AUTO_FREE char *resource =
        xasprintf("%s%s", kind->resource, step->action == JOB_WRITE_STATUS ? "/status" : "");
    AUTO_FREE char *path = kube_path(kind->api_version, resource, object_namespace(job), object_name(job));
    json_auto_t *body = NULL;
    const char *method = "PATCH";
    if (step->action == JOB_WRITE_STATUS) {
        method = "PUT";
        body = json_copy((json_t *)job);
        json_object_set(body, "status", step->value);
    } else if (step->action == JOB_DELETE) {
        method = "DELETE";
        body = kube_delete_options(object_uid(job));
    } else {
        body = json_incref(step->value);
        guard(body, job);
    }
    reconciler_call(source->reconciler, key, source->env->api,
                    &(struct kube_request){.method = method, .path = path, .body = body}, on_job_written);
}

/* A Workload that was deleted by force has left its copy running. The sweep stops it; no other may start
 * before. */
static bool copy_outlives_workload(const struct job_source *source, const json_t *job)
{
    struct start_mark mark = job_start_mark(job);
    const struct worker *worker = mark.present ? roster_find(source->env->roster, mark.cluster) : NULL;
    if (!worker) {
        return false;
    }
    if (worker->fresh) {
        AUTO_REPORT *report = worker_report(worker, mark.attempt);
        return (report->object_count || report->pods.live) &&
               !dispatch_keeps_unclaimed(source->dispatch, worker->name, mark.attempt);
    }
    const struct route route = catalog_route(source->env->catalog, object_namespace(job),
                                             text_or(object_label(job, LABEL_QUEUE), ""));
    /* Only the Workload knew how long the pods take to stop, so no fence can be waited out. */
    struct lost_question question = {
        .worker = worker, .job = job, .local_queue = route.local_queue, .settings = source->env->settings};
    return clock_now_ms(source->env->clock) < lost_worker(&question).at_ms;
}

static bool has_waited(struct job_source *source, const char *key, struct job_link *link)
{
    int64_t left_ms = dispatch_patience_left_ms(source->dispatch, &link->unwritten_since_ms);
    if (left_ms > 0) {
        reconciler_touch_after(source->reconciler, key, left_ms);
    }
    return left_ms <= 0;
}

static void hold_up(struct job_source *source, const char *key, const json_t *job, const char *reason,
                    const char *message)
{
    events_warning(source->env->events, job, reason, "%s", message);
    reconciler_touch_after(source->reconciler, key, RECHECK_MS);
}

/* Returns whether it made a call. */
static bool advance_job(struct job_source *source, const char *key, struct job_link *link, const json_t *job,
                        const json_t *workload, bool outdated)
{
    AUTO_REPORT *report = dispatch_report(source->dispatch, workload);
    const struct copy_object *copy = job_copy_in(source->kind, report);
    uint64_t version = copy ? text_hash(copy->uid) ^ text_hash(copy->resource_version) : 0;
    struct job_step step = job_decide(&(struct job_view){
        .kind = source->kind,
        .job = job,
        .workload = workload,
        .copy = copy,
        .progress = dispatch_progress(source->dispatch, workload),
        .outdated = outdated,
        .copy_shown = copy && version == link->mirrored,
        .catalog = source->env->catalog,
        .wall_ms = clock_wall_ms(source->env->clock),
    });
    UNUSED json_auto_t *value = step.value;
    if (step.fault.code != ERROR_NONE) {
        hold_up(source, key, job, "CannotStart", step.fault.message);
    } else if (step.action == JOB_NOTHING && step.wake_in_ms > 0) {
        reconciler_touch_after(source->reconciler, key, step.wake_in_ms);
    }
    if (step.action == JOB_NOTHING || (step.can_wait && !has_waited(source, key, link))) {
        return false;
    }
    const json_t *suspend = step.action == JOB_PATCH ? jx_get(step.value, source->kind->suspend_path) : NULL;
    link->news = !suspend                      ? NULL
                 : !json_is_true(suspend)      ? &started
                 : job_start_mark(job).present ? &stopped
                                               : &suspended;
    link->writing = step.mirrors ? version : 0;
    take_step(source, key, job, &step);
    return true;
}

void reconcile_job(void *arg, const char *key)
{
    struct job_source *source = arg;
    struct job_link *link = map_get(&source->links, key);
    json_auto_t *job = link ? job_source_get(source, key) : NULL;
    if (link) {
        text_replace(&link->unqueued, NULL);
    }
    if (job && split_takes(source, link, job)) {
        split_reconcile(source, key, link, job);
        return;
    }
    if (!source->cache || cache_synced(source->cache)) {
        split_forget(source, key);
    }
    if (!job) {
        return;
    }
    json_auto_t *workload = cache_get(dispatch_workloads(source->dispatch), link->workload_key);
    bool finished = job_state(source->kind, job, jx_get(job, "status")).outcome != JOB_UNFINISHED;
    bool owned = jx_is(object_controller(workload), "uid", object_uid(job));
    if (!finished && workload && !owned && (object_controller(workload) || !job_prebuilt(job))) {
        hold_up(source, key, job, "WorkloadTaken",
                "The Workload that it needs belongs to another job; delete that Workload");
        return;
    }
    if (!finished && !workload && copy_outlives_workload(source, job)) {
        hold_up(source, key, job, "Stopping",
                "Its Workload was deleted by force; waiting for its copy to stop before it queues again");
        return;
    }
    __attribute__((cleanup(job_fit_clear))) struct job_fit fit = {0};
    if (!finished && !object_deleting(workload) && !workload_is(workload, "Finished")) {
        fit = job_source_fit(source, key, job, workload);
    }
    if (!workload && fit.verdict == FIT_FAULT) {
        text_replace(&link->unqueued, fit.fault.message);
    }
    if (advance_job(source, key, link, job, owned ? workload : NULL, fit.verdict != FIT_AGREES)) {
        return;
    }
    if (fit.set_aside) {
        events_warning(source->env->events, job, "SetAside", "%s", fit.fault.message);
    }
    if (fit.verdict == FIT_FAULT && !fit.set_aside) {
        hold_up(source, key, job, workload_reserved(workload) ? "OutOfSync" : "CannotQueue",
                fit.fault.message);
    } else if (fit.verdict != FIT_AGREES && fit.verdict != FIT_FAULT) {
        fix_workload(source, key, link, job, workload, &fit);
    }
}
