/* Relays one container's log from a worker, reading no faster than the user does. */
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

static void on_ended(void *arg, const struct error *err)
{
    struct view_request *request = arg;
    request->stream = NULL;
    if (err) {
        request_fail_for_worker(request, err);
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
    buffer_printf(&query, "%s", request->kind == REQUEST_FOLLOW ? "follow=true" : "");
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *value = http_query(request->exchange, options[i]);
        if (value) {
            AUTO_FREE char *escaped = text_url_escape(value);
            buffer_join(&query, "&", "%s=%s", options[i], escaped);
        }
    }
    AUTO_FREE char *path = kube_path("v1", "pods/log", request->namespace, request->pod);
    return xasprintf("%s?%s", path, buffer_text(&query));
}

static void open_log(struct view_request *request, const struct worker *worker, UNUSED const json_t *pod)
{
    static const struct kube_stream_handler handler = {on_data, on_ended};
    AUTO_FREE char *path = log_path(request);
    request->stream_api = worker->api;
    request->stream = kube_stream(kube_client_of(worker->api), path, &handler, request);
    request->resume = resume;
    if (request->kind == REQUEST_FOLLOW) {
        request->timer = timer_new(request->readapi->env.clock, begin, request);
        timer_start(request->timer, SILENT_START_MS);
    }
}

static void read_pod(struct view_request *request)
{
    if (parts_choose_attempt(request)) {
        job_pod_read(request, open_log);
    }
}

void serve_log(struct view_request *request)
{
    request->worker = xstrdup(http_query(request->exchange, "worker"));
    request->pod = xstrdup(http_query(request->exchange, "pod"));
    if (!text_is_dns_subdomain(request->pod) || !text_is_dns_subdomain(request->worker)) {
        request_fail(request, 400, "give the parameters worker and pod, as the subresource pods lists them");
        return;
    }
    json_auto_t *workloads = job_workloads_or_fail(request);
    if (workloads) {
        job_access_check(request, workloads, read_pod);
    }
}
