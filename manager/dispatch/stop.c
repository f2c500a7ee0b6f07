/* Removes a placement's copy and establishes that it is gone: absent, without live pods, and not about to
 * appear. */
#include "manager/dispatch/internal.h"

enum {
    POLL_MS = 500,
    SLOW_POLL_MS = 5000,
};

static void declare_gone(struct dispatch *dispatch, struct tracked *tracked)
{
    tracked->run->progress = COPY_GONE;
    reconciler_touch(dispatch->passes, tracked->key);
    if (tracked->owner) {
        tracked->owner->ops->wake(tracked->owner, tracked->owner_key);
    }
}

static void say_waiting(const struct pass *pass, const char *why)
{
    if (pass->owner->object) {
        events_waiting(pass->dispatch->env.events, pass->owner->object, "Stopping",
                       "Its copy on worker %s must stop first, and %s", pass->tracked->cluster, why);
    }
}

/* Without the kubeconfig, only an agent's word that postdates every create will do. */
static void stop_unreachable(const struct pass *pass)
{
    const struct worker *worker = pass->view.worker;
    const struct run *run = pass->tracked->run;
    if (worker && worker->fresh && !json_object_size(worker->blind) && !pass->view.report->record &&

        worker->reported_ms > run->watched_since_ms + KUBE_TIMEOUT_MS &&
        worker->reported_ms > run->in_doubt_until_ms &&
        worker->reported_ms > run->confirmed_ms + KUBE_TIMEOUT_MS) {
        declare_gone(pass->dispatch, pass->tracked);
        return;
    }
    if (pass->dispatch->running) {
        say_waiting(pass, "that worker cannot be reached");
    }
    if (!pass->dispatch->running || (worker && worker->fresh)) {
        pass_again(pass, SLOW_POLL_MS);
    }
}

static bool on_deleted(UNUSED void *arg, UNUSED const char *key, const struct kube_reply *reply)
{
    return reply->err && reply->err->code == ERROR_NOT_FOUND;
}

/* Returns whether no object is left. */
static bool remove_objects(const struct pass *pass)
{
    struct tracked *tracked = pass->tracked;
    /* While the copy is there, an unanswered create cannot start another. */
    if (pass->view.now_ms < tracked->run->in_doubt_until_ms) {
        census_clear(&tracked->run->census);
        pass_again(pass, tracked->run->in_doubt_until_ms - pass->view.now_ms);
        return false;
    }
    AUTO_REPORT *found = census_take(pass);
    if (!found) {
        return false;
    }
    bool wants_result = pass->owner->presence == OWNER_PRESENT && pass->owner->outcome == JOB_UNFINISHED;
    if (wants_result && tracked->owner->ops->has_result(tracked->owner, pass->workload, found)) {
        /* It ended as it was evicted. Its report is on the way, and the job need not run again. */
        pass_again(pass, SLOW_POLL_MS);
        return false;
    }
    REPORT_EACH (found, object) {
        if (!object->deleting) {
            json_auto_t *options = kube_delete_options(object->uid);
            /* The delete fails if the copy has ended since it was read. */
            jx_set(options, "preconditions.resourceVersion",
                   wants_result ? jx_text(object->resource_version) : NULL);
            AUTO_FREE char *path = copy_object_path(object, object_namespace(pass->workload));
            pass_call(pass, pass->view.worker->api,
                      &(struct kube_request){.method = "DELETE", .path = path, .body = options}, on_deleted);
            return false;
        }
    }
    if (found->object_count) {
        say_waiting(pass, "a finalizer holds it");
        pass_again(pass, POLL_MS);
        return false;
    }
    return true;
}

static bool on_pods_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct tracked *tracked = map_get(&dispatch->tracked, key);
    json_auto_t *list = kube_reply_object(reply);
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    /* Where Pods may not be read, nothing more can be known. */
    bool none = list || (reply->err && reply->err->code == ERROR_FORBIDDEN);
    JX_EACH (jx_get(list, "items"), pod) {
        none &= !copy_has_pod(workload, dispatch->env.settings, pod);
    }
    if (none && tracked && tracked->run && tracked->run->objects_gone) {
        declare_gone(dispatch, tracked);
    }
    return none || reconciler_back_off(dispatch->passes, key);
}

void stop_copy(const struct pass *pass)
{
    const struct worker *worker = pass->view.worker;
    struct run *run = pass->tracked->run;
    if (!worker || !worker->reachable) {
        census_clear(&run->census);
        stop_unreachable(pass);
        return;
    }
    run->objects_gone = run->objects_gone || remove_objects(pass);
    if (!run->objects_gone) {
        return;
    }
    if (worker->fresh && pass->view.report->pods.live > 0) {
        say_waiting(pass, "its pods are still there");
        return;
    }
    AUTO_FREE char *path = census_live_pods_path(pass, "");
    struct kube_request request = {.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST};
    pass_call(pass, worker->api, &request, on_pods_listed);
}
