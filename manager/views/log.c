/* Relays one container's log from a worker, reading no faster than the user does. */
#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/dispatch/copy/identity.h"
#include "manager/views/views.h"

/* A followed log may stay silent, and the reader should not wait for the reply's headers that long. */
enum {
    SILENT_START_MS = 2000
};

static void begin(void *arg)
{
    request_begin_stream(arg, "text/plain");
}

static void on_data(void *arg, const char *data, size_t length)
{
    struct view_request *request = arg;
    begin(request);
    if (!http_stream_write(request->exchange, data, length)) {
        kube_stream_pause(request->stream, true);
    }
}

static void resume(struct view_request *request)
{
    kube_stream_pause(request->stream, false);
}

static void fail_with(struct view_request *request, const struct error *err)
{
    int code = err->code == ERROR_NOT_FOUND ? 404 : err->code == ERROR_INVALID ? 400 : 502;
    request_fail(request, code, "worker %s: %s", http_query(request->exchange, "worker"), err->message);
}

static void on_ended(void *arg, const struct error *err)
{
    struct view_request *request = arg;
    request->stream = NULL;
    if (err) {
        fail_with(request, err);
        return;
    }
    begin(request);
    request_end_stream(request);
}

static char *log_path(const struct view_request *request)
{
    static const char *const options[] = {"container",    "previous",  "timestamps", "tailLines",
                                          "sinceSeconds", "sinceTime", "limitBytes"};
    AUTO_BUFFER query = {0};
    buffer_printf(&query, "%s", request->follows ? "follow=true" : "");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *value = http_query(request->exchange, options[i]);
        if (value) {
            AUTO_FREE char *escaped = text_url_escape(value);
            buffer_join(&query, "&", "%s=%s", options[i], escaped);
        }
    }
    AUTO_FREE char *path =
        kube_path("v1", "pods/log", request->namespace, http_query(request->exchange, "pod"));
    return xasprintf("%s?%s", path, buffer_text(&query));
}

/* NULL, having failed the request, if its worker cannot be used. */
static const struct worker *worker_of(struct view_request *request)
{
    struct error err = {0};
    const struct worker *worker = worker_usable(request, http_query(request->exchange, "worker"), &err);
    if (!worker) {
        request_fail(request, 502, "%s", err.message);
    }
    return worker;
}

static void refuse_pod(struct view_request *request)
{
    request_fail(request, 404, "%s has no pod \"%s\" on worker \"%s\"", request->name,
                 http_query(request->exchange, "pod"), http_query(request->exchange, "worker"));
}

static bool is_of_job(const struct view_request *request, const json_t *pod)
{
    JX_EACH (jx_get(request->state, "parts"), part) {
        if (shown_pods_have(jx_get(part, "object"), request->readapi->env.settings, pod)) {
            return true;
        }
    }
    return false;
}

static void on_pod(void *arg, const struct kube_reply *reply)
{
    static const struct kube_stream_handler handler = {on_data, on_ended};
    struct view_request *request = arg;
    request->call = NULL;
    if (reply->err && reply->err->code != ERROR_NOT_FOUND) {
        fail_with(request, reply->err);
        return;
    }
    /* The manager's account can read every Pod's log there; the user, only this job's. */
    json_auto_t *pod = kube_reply_object(reply);
    if (!is_of_job(request, pod)) {
        refuse_pod(request);
        return;
    }
    const struct worker *worker = worker_of(request);
    if (!worker) {
        return;
    }
    AUTO_FREE char *path = log_path(request);
    request->stream_api = worker->api;
    request->stream_worker = xstrdup(worker->name);
    request->stream = kube_stream(kube_client_of(worker->api), path, &handler, request);
    request->resume = resume;
    if (request->follows) {
        request->timer = timer_new(request->readapi->env.clock, begin, request);
        timer_start(request->timer, SILENT_START_MS);
    }
}

static void read_pod(struct view_request *request)
{
    if (!jx_find(jx_get(request->state, "parts"), "worker", http_query(request->exchange, "worker"))) {
        refuse_pod(request);
        return;
    }
    const struct worker *worker = worker_of(request);
    if (worker) {
        AUTO_FREE char *path =
            kube_path("v1", "pods", request->namespace, http_query(request->exchange, "pod"));
        request->call =
            kube_call(worker->api, &(struct kube_request){.method = "GET", .path = path}, on_pod, request);
    }
}

void serve_log(struct view_request *request)
{
    if (!text_is_dns_subdomain(http_query(request->exchange, "pod")) ||
        !text_is_dns_subdomain(http_query(request->exchange, "worker"))) {
        request_fail(request, 400, "give the parameters worker and pod, as the subresource pods lists them");
        return;
    }
    json_auto_t *workloads = job_workloads_or_fail(request);
    if (workloads) {
        job_access_check(request, workloads, read_pod);
    }
}
