/* One Pod that a user has named. The manager's account can reach every Pod of a worker; the user, only this
 * job's. */
#include "manager/views/views.h"

void request_fail_for_worker(struct view_request *request, const struct error *err)
{
    int code = err->code == ERROR_NOT_FOUND ? 404 : err->code == ERROR_INVALID ? 400 : 502;
    request_fail(request, code, "worker %s: %s", request->worker, err->message);
}

/* NULL, having failed the request, if its worker cannot be used. */
static const struct worker *worker_of(struct view_request *request)
{
    struct error err = {0};
    const struct worker *worker = worker_usable(request, request->worker, &err);
    if (!worker) {
        request_fail(request, 502, "%s", err.message);
    }
    return worker;
}

static void refuse_pod(struct view_request *request)
{
    request_fail(request, 404, "%s has no pod \"%s\" on worker \"%s\"", request->name, request->pod,
                 request->worker);
}

static bool is_of_job(const struct view_request *request, const json_t *pod)
{
    JX_EACH (jx_get(request->state, "parts"), part) {
        if (jx_is(part, "worker", request->worker) && part_has_pod(request, part, pod)) {
            return true;
        }
    }
    return false;
}

static void on_pod(void *arg, const struct kube_reply *reply)
{
    struct view_request *request = arg;
    request->call = NULL;
    if (reply->err && reply->err->code != ERROR_NOT_FOUND) {
        request_fail_for_worker(request, reply->err);
        return;
    }
    json_auto_t *pod = kube_reply_object(reply);
    if (!is_of_job(request, pod)) {
        refuse_pod(request);
        return;
    }
    const struct worker *worker = worker_of(request);
    if (worker) {
        request->found_pod(request, worker, pod);
    }
}

void job_pod_read(struct view_request *request, job_pod_fn *found)
{
    if (!jx_find(jx_get(request->state, "parts"), "worker", request->worker)) {
        refuse_pod(request);
        return;
    }
    const struct worker *worker = worker_of(request);
    if (worker) {
        AUTO_FREE char *path = kube_path("v1", "pods", request->namespace, request->pod);
        request->found_pod = found;
        request->call =
            kube_call(worker->api, &(struct kube_request){.method = "GET", .path = path}, on_pod, request);
    }
}
