#include "manager/views/request.h"

#include <string.h>
#include <strings.h>

#include "common/base/containers.h"
#include "common/base/log.h"

/* Each may hold a stream's window, so this bounds the memory that readers can take. */
enum {
    MAX_REQUESTS = 256
};

static const char *reason_of(int code)
{
    switch (code) {
    case 400:
        return "BadRequest";
    case 403:
        return "Forbidden";
    case 404:
        return "NotFound";
    case 405:
        return "MethodNotAllowed";
    case 429:
        return "TooManyRequests";
    case 503:
        return "ServiceUnavailable";
    default:
        return "InternalError";
    }
}

void reply_status(struct http_exchange *exchange, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    json_auto_t *status =
        json_pack("{ss ss s{} ss so ss si}", "apiVersion", "v1", "kind", "Status", "metadata", "status",
                  "Failure", "message", jx_text(message), "reason", reason_of(code), "code", code);
    if (code == 429 || code == 503) {
        http_add_header(exchange, "Retry-After", "1");
    }
    http_reply_json(exchange, code, status);
}

static void request_free(struct view_request *request)
{
    DL_DELETE(request->readapi->requests, request);
    kube_cancel(request->call);
    kube_stream_stop(request->stream);
    usage_query_cancel(request->query);
    totals_free(request->totals);
    timer_free(request->timer);
    json_decref(request->user);
    json_decref(request->state);
    free(request->namespace);
    free(request->name);
    free(request->rest);
    free(request->worker);
    free(request->pod);
    free(request);
}

static void on_gone(void *arg)
{
    request_fail(arg, 503, "the reader has left");
}

static void on_drained(void *arg)
{
    struct view_request *request = arg;
    if (request->resume) {
        request->resume(request);
    }
}

static enum request_kind kind_of(const struct http_exchange *exchange)
{
    const char *follow = text_or(http_query(exchange, "follow"), "false");
    if (http_asks_upgrade(exchange)) {
        return REQUEST_SESSION;
    }
    return strcasecmp(follow, "false") != 0 && !text_is(follow, "0") ? REQUEST_FOLLOW : REQUEST_BRIEF;
}

struct view_request *request_new(struct readapi *readapi, const json_t *user, struct http_exchange *exchange)
{
    static const char *const words[][2] = {
        [REQUEST_BRIEF] = {"requests are under way", "try again"},
        [REQUEST_FOLLOW] = {"logs are being followed", "follow fewer at once"},
        [REQUEST_SESSION] = {"sessions are open", "end some first"},
    };
    enum request_kind kind = kind_of(exchange);
    size_t all = 0;
    size_t own = 0;
    for (const struct view_request *other = readapi->requests; other; other = other->next) {
        all += other->kind == kind;
        own += other->kind == kind && jx_same_at(other->user, user, "username");
    }
    if (all >= MAX_REQUESTS || own >= READ_REQUESTS_PER_USER) {
        reply_status(exchange, 429, "%zu %s, %zu of them yours: %s", all, words[kind][0], own,
                     words[kind][1]);
        return NULL;
    }
    struct view_request *request = NEW(struct view_request);
    *request = (struct view_request){
        .readapi = readapi, .exchange = exchange, .user = jx_ref(user), .kind = kind, .state = json_object()};
    DL_APPEND(readapi->requests, request);
    http_listen(exchange, &(struct http_listener){on_gone, on_drained}, request);
    return request;
}

void request_reply(struct view_request *request, json_t *body)
{
    http_reply_json(request->exchange, 200, body);
    json_decref(body);
    request_free(request);
}

void request_reply_text(struct view_request *request, const char *body)
{
    http_reply(request->exchange, 200, "application/json", body, strlen(body));
    request_free(request);
}

/* A command's arguments may hold secrets, so only its program is named. */
void request_log_session(const struct view_request *request, const char *message, const char *reason)
{
    log_info(message, "user", jx_str(request->user, "username"), "verb", request->verb, "namespace",
             request->namespace, "job", request->name, "worker", request->worker, "pod", request->pod,
             "container", http_query(request->exchange, "container"), "program",
             http_query(request->exchange, "command"), "reason", reason);
}

void request_fail(struct view_request *request, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    if (request->verb) {
        request_log_session(request, request->tunnel ? "closed a session" : "refused a session", message);
    }
    if (request->tunnel) {
        tunnel_close(request->tunnel);
    } else if (request->streaming) {
        http_stream_end(request->exchange, false);
    } else {
        reply_status(request->exchange, code, "%s", message);
    }
    request_free(request);
}

void request_begin_stream(struct view_request *request, const char *content_type)
{
    if (!request->streaming) {
        request->streaming = true;
        http_stream_begin(request->exchange, 200, content_type);
    }
}

void request_end_stream(struct view_request *request)
{
    http_stream_end(request->exchange, true);
    request_free(request);
}

/* A tunnel owns its connection, so a shell outlasts the renewal of its worker's kubeconfig. */
static bool can_go_on(const struct view_request *request, const struct worker *worker)
{
    if (request->tunnel) {
        return worker && !worker->removed && (worker->reachable || worker->untried);
    }
    return worker && worker->reachable && worker->api == request->stream_api;
}

void requests_review_worker(void *readapi, const char *name)
{
    const struct readapi *all = readapi;
    const struct worker *worker = roster_find(all->env.roster, name);
    struct view_request *request = NULL;
    struct view_request *next = NULL;
    DL_FOREACH_SAFE (all->requests, request, next) {
        if (request->stream_api && text_is(request->worker, name) && !can_go_on(request, worker)) {
            request_fail(request, 502, "the connection to worker %s was lost", name);
        }
    }
}
