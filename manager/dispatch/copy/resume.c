/* The requests that carry a Job's finished work from an evicted copy to the next. */
#include "manager/dispatch/copy/calls.h"
#include <assert.h>

static json_t *progress_for(const struct reconcile *reconcile, const json_t *copy)
{
    const struct job_kind *kind = kinds_find(jx_str(copy, "apiVersion"), jx_str(copy, "kind"));
    const json_t *progress = reconcile->owner->progress;
    progress =
        jx_get(progress, "jobs") ? json_object_get(jx_get(progress, "jobs"), object_name(copy)) : progress;
    return resume_is_by_status(kind) ? resume_progress(kind, copy, progress) : NULL;
}

bool copy_hold_back(const struct reconcile *reconcile, json_t *job)
{
    json_auto_t *progress = progress_for(reconcile, job);
    /* An earlier leader's copy must be released whatever is left to give it. */
    if (!progress && !copy_report_resuming(reconcile->view.report)) {
        return false;
    }
    resume_hold_back(job);
    json_array_append(reconcile->tracked->run->held_copies, job);
    return true;
}

void copy_cannot_resume(struct dispatch *dispatch, struct tracked *tracked, const char *cause)
{
    if (!tracked->cannot_resume_on) {
        tracked->cannot_resume_on = json_array();
    }
    json_array_append_new(tracked->cannot_resume_on, json_string(tracked->cluster));
    tracked_set_back(dispatch, tracked, 0, "cannot resume it");
    run_find(dispatch, tracked, "CannotResume",
             "On worker %s it would start from the beginning; let that kubeconfig patch jobs and "
             "jobs/status, as deploy/agent does: %s",
             tracked->cluster, cause);
}

static bool on_resume_answer(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *copy = kube_reply_object(reply);
    struct copy_event event = {COPY_RESUME_ANSWERED};
    if (tracked && tracked->run && copy_is_marked(copy, dispatch->env.settings, tracked->run->attempt.text)) {
        event.held_back = object_annotation(copy, ANNOTATION_RESUMING) != NULL;
        json_array_set(tracked->run->held_copies, 0, copy);
    }
    bool is_done = reply->err ? reply->err->code == ERROR_NOT_FOUND : !event.held_back;
    if (is_done && tracked && tracked->run && json_array_size(tracked->run->held_copies) > 1) {
        json_array_remove(tracked->run->held_copies, 0);
        event.has_next = true;
    }
    return copy_take_answer(dispatch, key, event, reply, reply->err ? reply->err->message : "") !=
           COPY_DO_BACK_OFF;
}

/* A copy that something else has started keeps its own status. */
static json_t *seed_of(const struct reconcile *reconcile, const json_t *copy)
{
    json_t *progress = jx_true(copy, "spec.suspend") ? progress_for(reconcile, copy) : NULL;
    return json_pack("{so}", "status", progress ? progress : json_object());
}

void copy_send_resume(const struct reconcile *reconcile)
{
    const json_t *copy = json_array_get(reconcile->tracked->run->held_copies, 0);
    enum resume_stage stage = reconcile->tracked->run->copy.resume;
    AUTO_FREE char *job = copy_path(copy, object_namespace(reconcile->workload), object_name(copy));
    AUTO_FREE char *path = xasprintf("%s%s", job, stage == RESUME_SEED ? "/status" : "");
    json_auto_t *patch = NULL;
    if (stage != RESUME_READ) {
        patch = stage == RESUME_SEED ? seed_of(reconcile, copy) : resume_release(copy);
        jx_set(patch, "metadata.resourceVersion", jx_ref(jx_get(copy, "metadata.resourceVersion")));
    }
    struct kube_request request = {.method = patch ? "PATCH" : "GET", .path = path, .body = patch};
    reconcile_call(reconcile, reconcile->view.worker->api, &request, on_resume_answer);
}

static bool on_suspended(void *arg, const char *key, const struct kube_reply *reply)
{
    return copy_take_answer(arg, key, (struct copy_event){COPY_SUSPEND_ANSWERED}, reply, "") !=
           COPY_DO_BACK_OFF;
}

void copy_send_suspend(const struct reconcile *reconcile, const struct copy_report *listed)
{
    const struct copy_object *copy = NULL;
    REPORT_EACH (listed, object) {
        copy =
            !copy && object->job_kind && !object->suspended && !object->resuming && !copy_object_ended(object)
                ? object
                : copy;
    }
    assert(copy);
    /* With its UID, a patch that lands late cannot reach the next attempt's copy. */
    json_auto_t *patch = json_pack("{s{ss}}", "metadata", "uid", copy->uid);
    job_set_suspended(copy->job_kind, patch, true);
    AUTO_FREE char *path = copy_object_path(copy, object_namespace(reconcile->workload));
    struct kube_request request = {.method = "PATCH", .path = path, .body = patch};
    reconcile_call(reconcile, reconcile->view.worker->api, &request, on_suspended);
}
