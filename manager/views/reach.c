/* exec and port-forward: relays kubectl's connection to one Pod of a job's present attempt. */
#include <string.h>

#include "common/base/log.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/pod_view.h"
#include "manager/views/reach_path.h"
#include "manager/views/views.h"

static void on_tunnel_ended(void *arg)
{
    request_fail(arg, 503, "one side has left");
}

static void on_answer(void *arg, const struct http_response *response)
{
    struct view_request *request = arg;
    const char *worker = request->worker;
    request->stream = NULL;
    request->tunnel =
        tunnel_open(request->readapi->env.clock, request->exchange, response, on_tunnel_ended, request);
    if (request->tunnel) {
        request_log_session(request, "opened a session", NULL);
    } else if (!response->err) {
        request_fail(request, 502, "worker %s answered %d, and did not switch protocols", worker,
                     response->status);
    } else if (response->status == 403 && strstr(response->err->message, " cannot ")) {
        request_fail(request, 403,
                     "worker %s does not let Davit use pods/%s; an administrator allows that by running "
                     "kubectl davit join %s again with " EXTRA_EXEC " among its --extras",
                     worker, request->verb, worker);
    } else {
        request_fail_for_worker(request, response->err);
    }
}

static void open_stream(struct view_request *request, const struct worker *worker, const json_t *offer)
{
    AUTO_FREE char *resource = xasprintf("pods/%s", request->verb);
    AUTO_FREE char *base = kube_path("v1", resource, request->namespace, request->pod);
    /* The options are passed as they came. None of them can choose another Pod. */
    const char *target = http_target(request->exchange);
    AUTO_FREE char *path = xasprintf("%s%s", base, target + strcspn(target, "?"));
    request->stream_api = worker->api;
    request->stream = kube_upgrade(kube_client_of(worker->api), http_method(request->exchange), path, offer,
                                   on_answer, request);
}

static void reach_pod(struct view_request *request, const struct worker *worker, const json_t *pod)
{
    const char *attempt = object_label(pod, LABEL_ATTEMPT);
    /* A split Job shows the Pods of all its slots' attempts. */
    if (attempt && !dispatch_attempt_is_present(request->readapi->dispatch, attempt, worker->name)) {
        request_fail(request, 404, "pod \"%s\" is not of the present attempt of %s", request->pod,
                     request->name);
    } else if (jx_get(request->state, "offer")) {
        open_stream(request, worker, jx_get(request->state, "offer"));
    } else {
        request_reply(request, pod_outline(pod));
    }
}

static void read_pod(struct view_request *request)
{
    job_pod_read(request, reach_pod);
}

static void check_verb(struct view_request *request)
{
    pod_access_check(request, read_pod);
}

void serve_reach(struct view_request *request)
{
    AUTO_REACH_PATH path = reach_path_read(request->rest, request->verb, request->namespace);
    bool streams = path.step == REACH_STREAM;
    request->worker = xstrdup(path.worker);
    request->pod = xstrdup(path.pod);
    jx_set(request->state, "offer", streams ? tunnel_offer(request->exchange) : NULL);
    if (path.step == REACH_NOTHING) {
        request_fail(request, 404, "below %s there is only WORKER/api/v1/namespaces/%s/pods/POD/%s",
                     request->verb, request->namespace, request->verb);
    } else if (!streams && !text_is(http_method(request->exchange), "GET")) {
        request_fail(request, 405, "this can only be got");
    } else if (path.step == REACH_DISCOVERY) {
        request_reply(request, json_incref(path.discovery));
    } else if (streams && !jx_get(request->state, "offer")) {
        request_fail(request, 400, "%s needs an upgrade to WebSocket or SPDY/3.1", request->verb);
    } else {
        json_auto_t *workloads = job_workloads_or_fail(request);
        if (workloads) {
            job_access_check(request, workloads, check_verb);
        }
    }
}
