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
static int64_t left_ms(const struct pass *pass, int ways)
{
    return pass->tracked->run->linger.ended_ms + pass->tracked->run->linger.runs_on_ms + PATIENCE_MS +
           ways * (life_grace_ms(pass->workload) + PATIENCE_MS) - pass->view.now_ms;
}

/* Whatever would have evicted the job ends this time too. */
static bool may_run_on(const struct pass *pass)
{
    if (pass->tracked->run->finding || pass->view.worker->maintenance == WORKER_DRAINING ||
        !workload_active(pass->workload) || object_deleting(pass->workload)) {
        return false;
    }
    JX_EACH_KEY (pass->view.report->pods.sets, name, count) {
        if (job_pods_run_on(pass->tracked->owner->copy_kinds[0], pass->owner->object, name)) {
            return true;
        }
    }
    return false;
}

bool linger_observe(const struct pass *pass)
{
    const struct worker *worker = pass->view.worker;
    struct run *run = pass->tracked->run;
    if (pass->owner->outcome == JOB_UNFINISHED || !worker || !workload_reserved(pass->workload)) {
        return false;
    }
    if (pass->view.report->pods.live == 0) {
        /* A new leader has yet to hear of them, and a new agent to report them again. */
        return (!worker->reachable || !worker->fresh) &&
               (!pass->dispatch->running || (run->linger.ended_ms && left_ms(pass, 2) > 0));
    }
    if (!run->linger.ended_ms) {
        run->linger.ended_ms = pass->view.now_ms;
        run->linger.runs_on_ms = may_run_on(pass) ? RUN_ON_MS : 0;
    }
    if (worker->fresh && !may_run_on(pass)) {
        run->linger.runs_on_ms = MIN(run->linger.runs_on_ms, pass->view.now_ms - run->linger.ended_ms);
    }
    /* What outlasts all this is on a dead node, or is made again and again; the sweep sees to that. */
    return left_ms(pass, 2) > 0;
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
        return reply->err ? on_answered(arg, key, reply) : reconciler_back_off(dispatch->passes, key);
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
static void work_through_stage(const struct pass *pass)
{
    struct run *run = pass->tracked->run;
    bool expires = run->linger.stage == LINGER_EXPIRE;
    const json_t *pod = json_array_get(run->linger.pods, 0);
    if (!run->linger.pods) {
        AUTO_FREE char *path = census_live_pods_path(pass, expires ? ",spec.nodeName%21%3D" : "");
        pass_call(pass, pass->view.worker->api,
                  &(struct kube_request){.method = "GET", .path = path, .accept = ACCEPT_METADATA_LIST},
                  on_listed);
    } else if (pod) {
        AUTO_FREE char *path = kube_path("v1", "pods", object_namespace(pass->workload), jx_str(pod, "name"));
        json_auto_t *body = expires ? json_pack("{s{ss} s{si}}", "metadata", "uid", jx_str(pod, "uid"),
                                                "spec", "activeDeadlineSeconds", 1)
                                    : kube_delete_options(jx_str(pod, "uid"));
        pass_call(pass, pass->view.worker->api,
                  &(struct kube_request){.method = expires ? "PATCH" : "DELETE", .path = path, .body = body},
                  on_answered);
    } else {
        json_decrefp(&run->linger.pods);
        run->linger.stage = expires ? LINGER_DELETE : LINGER_WAIT;
        pass_again(pass, 0);
    }
}

void linger_stop(const struct pass *pass)
{
    struct run *run = pass->tracked->run;
    const struct pod_summary *pods = &pass->view.report->pods;
    if (!pass->view.worker->reachable || !pass->view.worker->fresh) {
        pass_again(pass, POLL_MS);
        return;
    }
    if (run->linger.ended_ms + run->linger.runs_on_ms > pass->view.now_ms) {
        pass_again(pass, run->linger.ended_ms + run->linger.runs_on_ms - pass->view.now_ms);
        return;
    }
    if (sweep_retention_ms(pass->view.settings, pass->owner->outcome == JOB_SUCCEEDED) <= 0) {
        run->linger.stage = LINGER_DELETE_COPY;
    }
    bool some_on_nodes = pods->live > pods->unbound;
    int64_t wait_ms = run->linger.stage == LINGER_WAIT                      ? left_ms(pass, 2)
                      : run->linger.stage == LINGER_DELETE && some_on_nodes ? left_ms(pass, 1)
                                                                            : left_ms(pass, 0);
    if (run->linger.stage == LINGER_DELETE_COPY) {
        pass_again(pass, left_ms(pass, 2));
        stop_copy(pass);
    } else if (wait_ms > 0) {
        pass_again(pass, wait_ms);
    } else {
        work_through_stage(pass);
    }
}
