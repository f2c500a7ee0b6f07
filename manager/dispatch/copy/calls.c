#include "manager/dispatch/copy/calls.h"

#include <string.h>

#include "manager/dispatch/copy/sweep.h"

enum {
    REFUSAL_SETBACK_MS = 2000
};

void copy_refuse(struct dispatch *dispatch, struct tracked *tracked, const char *cause)
{
    AUTO_FREE char *why = xasprintf("refused the copy: %s", cause);
    sweep_make_room(dispatch->sweep, tracked, cause);
    tracked_set_back(dispatch, tracked, REFUSAL_SETBACK_MS, why);
    run_find(dispatch, tracked, "CopyRefused", "Worker %s %s", tracked->cluster, why);
}

void copy_enter(struct dispatch *dispatch, struct tracked *tracked, const struct copy_state *state)
{
    struct run *run = tracked->run;
    enum copy_phase before = copy_progress(&run->copy);
    enum copy_phase now = copy_progress(state);
    run->copy = *state;
    if (now == before || now < COPY_RUNNING) {
        return;
    }
    json_decrefp(&run->objects);
    json_decrefp(&run->held_copies);
    if (now == COPY_GONE) {
        reconciler_touch(dispatch->reconciler, tracked->key);
    }
    if (tracked->owner) {
        tracked->owner->ops->wake(tracked->owner, tracked->owner_key, tracked->key);
    }
}

/* NULL unless it is placed. */
static struct tracked *placed(const struct dispatch *dispatch, const char *key)
{
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked && tracked->cluster && tracked->run ? tracked : NULL;
}

/* The one to create next, or NULL. */
static const json_t *next_object(const struct tracked *tracked)
{
    const struct run *run = tracked ? tracked->run : NULL;
    return run ? json_array_get(run->objects, json_array_size(run->objects) - run->copy.objects_left) : NULL;
}

void copy_refuse_member(struct dispatch *dispatch, const struct tracked *tracked, const char *cause)
{
    json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
    json_auto_t *job = dispatch_job(dispatch, workload);
    sweep_make_room(dispatch->sweep, tracked, cause);
    if (job) {
        events_warning(dispatch->env.events, job, "CopyRefused", "Worker %s refused a further Pod: %s",
                       tracked->cluster, cause);
    }
}

enum copy_action copy_take_answer(struct dispatch *dispatch, const char *key, struct copy_event event,
                                  const struct kube_reply *reply, const char *cause)
{
    struct tracked *tracked = placed(dispatch, key);
    if (!tracked) {
        return COPY_DO_NOTHING;
    }
    event.error = reply->err ? reply->err->code : ERROR_NONE;
    /* Members share these with their predecessors and with the worker's own. */
    if (event.error == ERROR_EXISTS && jx_is(next_object(tracked), "kind", "PersistentVolumeClaim")) {
        event.error = ERROR_NONE;
    }
    event.http_status = reply->status;
    event.is_job = copy_is_job(next_object(tracked));
    struct copy_step step = copy_advance(tracked->run->copy, &event, clock_now_ms(dispatch->env.clock));
    copy_enter(dispatch, tracked, &step.state);
    if (step.notice == NOTICE_REFUSED) {
        copy_refuse(dispatch, tracked, cause);
    } else if (step.notice == NOTICE_MEMBER_REFUSED) {
        copy_refuse_member(dispatch, tracked, cause);
    } else if (step.notice == NOTICE_CANNOT_RESUME) {
        copy_cannot_resume(dispatch, tracked, cause);
    }
    if (step.action == COPY_DO_BACK_OFF) {
        reconciler_back_off(dispatch->reconciler, key);
    }
    return step.action;
}

static bool on_created(void *arg, const char *key, const struct kube_reply *reply)
{
    const char *cause = reply->err ? reply->err->message : "";
    return copy_take_answer(arg, key, (struct copy_event){COPY_CREATE_ANSWERED}, reply, cause) !=
           COPY_DO_BACK_OFF;
}

void copy_send_create(const struct reconcile *reconcile)
{
    const json_t *object = next_object(reconcile->tracked);
    AUTO_FREE char *path = copy_path(object, object_namespace(reconcile->workload), NULL);
    if (!path) {
        copy_refuse(reconcile->dispatch, reconcile->tracked, "its kind is unknown");
        return;
    }
    /* Or an older worker would drop what it does not know, and run another job than was charged. */
    AUTO_FREE char *strict = xasprintf("%s?fieldValidation=Strict", path);
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "POST", .path = strict, .body = object}, on_created);
}

static enum namesake namesake_of(const struct settings *settings, const struct tracked *tracked,
                                 const json_t *found)
{
    if (copy_is_marked(found, settings, tracked->attempt)) {
        return NAMESAKE_OWN;
    }
    if (!tracked->run->placed_by_us && copy_is_multikueues(found, strchr(tracked->key, '/') + 1)) {
        return NAMESAKE_PREDECESSOR;
    }
    return text_is(object_label(found, LABEL_ORIGIN), settings->origin) ? NAMESAKE_LEAVING : NAMESAKE_FOREIGN;
}

static bool on_name_read(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    const struct tracked *tracked = placed(dispatch, key);
    const json_t *wanted = next_object(tracked);
    if (!wanted) {
        return false;
    }
    json_auto_t *found = kube_reply_object(reply);
    AUTO_FREE char *cause =
        xasprintf("a %s named %s already exists there and is not this job's; delete it or rename the job",
                  text_or(jx_str(wanted, "kind"), ""), object_name(wanted));
    struct copy_event event = {COPY_NAME_ANSWERED,
                               .namesake = namesake_of(dispatch->env.settings, tracked, found)};
    enum copy_action action = copy_take_answer(dispatch, key, event, reply, cause);
    if (action == COPY_DO_EXPIRE_NAMESAKE) {
        sweep_expire(dispatch->sweep, object_label(found, LABEL_ATTEMPT));
    }
    return action != COPY_DO_BACK_OFF;
}

void copy_send_read_name(const struct reconcile *reconcile)
{
    const json_t *object = next_object(reconcile->tracked);
    AUTO_FREE char *path = copy_path(object, object_namespace(reconcile->workload), object_name(object));
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "GET", .path = path}, on_name_read);
}

static bool on_deleted(UNUSED void *arg, UNUSED const char *key, const struct kube_reply *reply)
{
    return reply->err && reply->err->code == ERROR_NOT_FOUND;
}

void copy_send_delete(const struct reconcile *reconcile, const struct copy_report *listed, bool unless_ended)
{
    const struct copy_object *object = listed->objects;
    while (object->deleting) {
        object++;
    }
    json_auto_t *options = kube_delete_options(object->uid);
    jx_set(options, "preconditions.resourceVersion", unless_ended ? jx_text(object->resource_version) : NULL);
    AUTO_FREE char *path = copy_object_path(object, object_namespace(reconcile->workload));
    reconcile_call(reconcile, reconcile->view.worker->api,
                   &(struct kube_request){.method = "DELETE", .path = path, .body = options}, on_deleted);
}

static bool on_pods_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    json_auto_t *list = kube_reply_object(reply);
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    struct copy_event event = {COPY_PODS_ANSWERED, .has_pods = !list};
    JX_EACH (jx_get(list, "items"), pod) {
        event.has_pods |= copy_has_pod(workload, dispatch->env.settings, pod);
    }
    return copy_take_answer(dispatch, key, event, reply, "") != COPY_DO_BACK_OFF;
}

void copy_send_list_pods(const struct reconcile *reconcile)
{
    AUTO_FREE char *path = copy_live_pods_path(reconcile, "");
    struct kube_request request = {.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST};
    reconcile_call(reconcile, reconcile->view.worker->api, &request, on_pods_listed);
}
