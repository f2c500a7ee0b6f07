/* Stops the pods that a finished job leaves running, as Kubeflow's jobs do, and keeps their logs. They hold
 * its quota meanwhile. */
#include <sys/param.h>

#include "manager/dispatch/internal.h"

enum {
    /* For the operator's own clean-up, and for pods that are about to end anyway. */
    PATIENCE_MS = 5000,
    /* For pods that have work of their own to finish, such as the last checkpoint. */
    RUN_ON_MS = 5 * 60 * 1000,
    POLL_MS = 1000,
};

/* When the pods have had time to go, after so many ways of stopping them. */
static int64_t left_ms(const struct reconcile *reconcile, int ways)
{
    return reconcile->tracked->run->linger.ended_ms + reconcile->tracked->run->linger.runs_on_ms +
           PATIENCE_MS + ways * (termination_grace_ms(reconcile->workload) + PATIENCE_MS) -
           reconcile->view.now_ms;
}

/* Whatever would have evicted the job ends this time too. */
static bool may_run_on(const struct reconcile *reconcile)
{
    if (reconcile->tracked->run->finding || reconcile->view.worker->maintenance == WORKER_DRAINING ||
        !workload_active(reconcile->workload) || object_deleting(reconcile->workload)) {
        return false;
    }
    JX_EACH_KEY (reconcile->view.report->pods.sets, name, count) {
        if (job_pods_run_on(reconcile->tracked->owner->copy_kinds[0], reconcile->owner->object, name)) {
            return true;
        }
    }
    return false;
}

bool linger_observe(const struct reconcile *reconcile)
{
    const struct worker *worker = reconcile->view.worker;
    struct run *run = reconcile->tracked->run;
    if (reconcile->owner->outcome == JOB_UNFINISHED || !worker || !workload_reserved(reconcile->workload)) {
        return false;
    }
    if (reconcile->view.report->pods.live == 0) {
        /* A new leader has yet to hear of them, and a new agent to report them again. */
        return (!worker->reachable || !worker->fresh) &&
               (!reconcile->dispatch->running || (run->linger.ended_ms && left_ms(reconcile, 2) > 0));
    }
    if (!run->linger.ended_ms) {
        run->linger.ended_ms = reconcile->view.now_ms;
        run->linger.runs_on_ms = may_run_on(reconcile) ? RUN_ON_MS : 0;
    }
    if (worker->fresh && !may_run_on(reconcile)) {
        run->linger.runs_on_ms = MIN(run->linger.runs_on_ms, reconcile->view.now_ms - run->linger.ended_ms);
    }
    /* What outlasts all this is on a dead node, or is made again and again; the sweep sees to that. */
    return left_ms(reconcile, 2) > 0;
}

static struct run *run_of(const struct dispatch *dispatch, const char *key)
{
    const struct tracked *tracked = map_get(&dispatch->tracked, key);
    return tracked ? tracked->run : NULL;
}

static bool on_answered(void *arg, const char *key, const struct kube_reply *reply)
{
    struct run *run = run_of(arg, key);
    enum error_code code = reply->err ? reply->err->code : ERROR_NONE;
    if (run && code == ERROR_FORBIDDEN) {
        run->linger.stage = LINGER_DELETE_COPY;
    } else if (run && (code == ERROR_NONE || code == ERROR_NOT_FOUND || code == ERROR_INVALID ||
                       code == ERROR_CONFLICT)) {
        json_array_remove(run->linger.pods, 0);
    } else {
        return false;
    }
    return true;
}

static bool on_listed(void *arg, const char *key, const struct kube_reply *reply)
{
    struct dispatch *dispatch = arg;
    struct run *run = run_of(dispatch, key);
    json_auto_t *list = kube_reply_object(reply);
    json_auto_t *workload = cache_get(dispatch->workloads, key);
    if (!run || !list) {
        return reply->err ? on_answered(arg, key, reply) : reconciler_back_off(dispatch->reconciler, key);
    }
    json_decref(run->linger.pods);
    run->linger.pods = json_array();
    JX_EACH (jx_get(list, "items"), pod) {
        if (!object_deleting(pod) && copy_has_pod(workload, dispatch->env.settings, pod)) {
            json_array_append_new(run->linger.pods,
                                  json_pack("{ss ss}", "name", object_name(pod), "uid", object_uid(pod)));
        }
    }
    return true;
}

/* A kubelet stops a Pod that is past its deadline, and keeps its log. A Pod without a node has neither. */
static void work_through_stage(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    bool expires = run->linger.stage == LINGER_EXPIRE;
    const json_t *pod = json_array_get(run->linger.pods, 0);
    if (!run->linger.pods) {
        AUTO_FREE char *path = copy_live_pods_path(reconcile, expires ? ",spec.nodeName%21%3D" : "");
        reconcile_call(reconcile, reconcile->view.worker->api,
                       &(struct kube_request){.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST},
                       on_listed);
    } else if (pod) {
        AUTO_FREE char *path =
            kube_path("v1", "pods", object_namespace(reconcile->workload), jx_str(pod, "name"));
        json_auto_t *body = expires ? json_pack("{s{ss} s{si}}", "metadata", "uid", jx_str(pod, "uid"),
                                                "spec", "activeDeadlineSeconds", 1)
                                    : kube_delete_options(jx_str(pod, "uid"));
        reconcile_call(
            reconcile, reconcile->view.worker->api,
            &(struct kube_request){.method = expires ? "PATCH" : "DELETE", .path = path, .body = body},
            on_answered);
    } else {
        json_decrefp(&run->linger.pods);
        run->linger.stage = expires ? LINGER_DELETE : LINGER_WAIT;
        reconcile_again(reconcile, 0);
    }
}

void linger_stop(const struct reconcile *reconcile)
{
    struct run *run = reconcile->tracked->run;
    const struct pod_summary *pods = &reconcile->view.report->pods;
    if (!reconcile->view.worker->reachable || !reconcile->view.worker->fresh) {
        reconcile_again(reconcile, POLL_MS);
        return;
    }
    if (run->linger.ended_ms + run->linger.runs_on_ms > reconcile->view.now_ms) {
        reconcile_again(reconcile, run->linger.ended_ms + run->linger.runs_on_ms - reconcile->view.now_ms);
        return;
    }
    if (sweep_retention_ms(reconcile->view.settings, reconcile->owner->outcome == JOB_SUCCEEDED) <= 0) {
        run->linger.stage = LINGER_DELETE_COPY;
    }
    bool some_on_nodes = pods->live > pods->unbound;
    int64_t wait_ms = run->linger.stage == LINGER_WAIT                      ? left_ms(reconcile, 2)
                      : run->linger.stage == LINGER_DELETE && some_on_nodes ? left_ms(reconcile, 1)
                                                                            : left_ms(reconcile, 0);
    if (run->linger.stage == LINGER_DELETE_COPY) {
        reconcile_again(reconcile, left_ms(reconcile, 2));
        stop_copy(reconcile);
    } else if (wait_ms > 0) {
        reconcile_again(reconcile, wait_ms);
    } else {
        work_through_stage(reconcile);
    }
}
