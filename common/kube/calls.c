#include "common/kube/calls.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/containers.h"
#include "common/base/metrics.h"
#include "common/kube/turns.h"

enum {
    MAX_TRIES = 10,
    MAX_CALLS = 100000,
    WAITING_CHECK_MS = 250, /* Some wait for a time, rather than for a connection. */
};

#define NOT_LEADING "this replica is not the leader"

struct call {
    struct kube_call handle;
    struct turn turn;
    struct calls *calls; /* NULL once it has failed here, and only waits to say so. */
    struct wire_request request;
    bool guarded;
    kube_reply_fn *done;
    void *arg;
    struct wire_transfer *transfer;
    unsigned tries;
    bool sent;
    bool canceled;
    bool withheld;
    struct timer *failure_timer;
    struct error *failure;
    struct call *prev, *next;
};

struct calls {
    struct wire *wire;
    const struct clock *clock;
    struct write_guard guard;
    struct turns turns;
    struct timer *pump;
    struct call *all;
    size_t count;
};

static void leave(struct call *call)
{
    struct calls *calls = call->calls;
    if (calls) {
        wire_cancel(call->transfer);
        turns_remove(&calls->turns, &call->turn);
        DL_DELETE(calls->all, call);
        calls->count--;
        timer_start(calls->pump, 0);
    }
    call->transfer = NULL;
    call->calls = NULL;
}

static void finish(struct call *call, const struct kube_reply *reply)
{
    leave(call);
    if (call->done) {
        call->done(call->arg, reply);
    }
    const struct wire_request *request = &call->request;
    const char *texts[] = {request->method,       request->path,   request->body,
                           request->content_type, request->accept, request->if_none_match};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        free((char *)texts[i]);
    }
    timer_free(call->failure_timer);
    free(call->failure);
    free(call);
}

static void report_failure(void *arg)
{
    struct call *call = arg;
    finish(call, &(struct kube_reply){.err = call->failure, .body = ""});
}

static void fail(struct call *call, const char *why)
{
    call->failure = NEW(struct error);
    error_set(call->failure, call->sent ? ERROR_NO_ANSWER : ERROR_NOT_SENT, "%s", why);
    call->failure_timer = timer_new(call->calls->clock, report_failure, call);
    timer_start(call->failure_timer, 0);
    leave(call);
}

/* One that has been sent runs on, unheard: ending it would cost a connection. */
static void cancel(struct kube_call *handle)
{
    struct call *call = CONTAINER_OF(handle, struct call, handle);
    call->done = NULL;
    call->canceled = true;
    if (call->calls && !call->sent) {
        finish(call, NULL);
    }
}

static bool allowed(const struct call *call)
{
    const struct write_guard *guard = &call->calls->guard;
    return !call->guarded || !guard->allows || guard->allows(guard->arg);
}

static bool may_send(void *arg)
{
    struct call *call = arg;
    call->withheld = call->canceled || !allowed(call);
    call->sent |= !call->withheld;
    return !call->withheld;
}

static void count_reply(const struct call *call, int status)
{
    static const struct metric requests = {"davit_kube_requests_total",
                                           METRIC_COUNTER,
                                           "Requests to API servers, by HTTP status; 0 is no answer.",
                                           {"method", "code"}};
    AUTO_FREE char *code = xasprintf("%d", status);
    metric_add(&requests, LABELS(call->request.method, code), 1);
}

/* A server also turns requests away unread for a moment whenever their CRD changes, and says it this way. */
static bool was_turned_away(const struct call *call, const struct http_response *response)
{
    return response->status == 429 ||
           (response->status == 503 && retry_after_ms(response) &&
            (text_is(call->request.method, "GET") ||
             (response->err && text_is(response->err->message, "apiserver is shutting down"))));
}

static void on_response(void *arg, const struct http_response *response)
{
    struct call *call = arg;
    struct calls *calls = call->calls;
    call->transfer = NULL;
    count_reply(call, response->status);
    if (was_turned_away(call, response) && call->turn.lane && !call->canceled && ++call->tries < MAX_TRIES) {
        call->sent = false;
        turns_put_back(&calls->turns, &call->turn, clock_now_ms(calls->clock) + retry_after_ms(response));
        timer_start(calls->pump, 0);
    } else if (call->withheld) {
        call->sent = false;
        fail(call, NOT_LEADING);
    } else {
        finish(call, &(struct kube_reply){response->err, response->status, response->body, response->length,
                                          http_response_header(response, "etag")});
    }
}

static void send_call(struct call *call)
{
    static const struct http_handler handler = {.done = on_response, .may_send = may_send};
    if (allowed(call)) {
        call->transfer = wire_send(call->calls->wire, &call->request, &handler, call);
    } else {
        fail(call, NOT_LEADING);
    }
}

static void pump(void *arg)
{
    struct calls *calls = arg;
    for (struct turn *turn; (turn = turns_next(&calls->turns, clock_now_ms(calls->clock)));) {
        send_call(CONTAINER_OF(turn, struct call, turn));
    }
    if (calls->count > calls->turns.running) {
        timer_ensure(calls->pump, WAITING_CHECK_MS);
    }
}

/* The server is told our deadline, so that a write we gave up on does not land long afterwards. */
static char *path_of_write(const struct kube_request *request, int64_t timeout_ms)
{
    struct buffer path = {0};
    buffer_printf(&path, "%s%ctimeout=%" PRId64 "ms", request->path, strchr(request->path, '?') ? '&' : '?',
                  timeout_ms);
    if (!text_is(request->method, "DELETE") && !strstr(request->path, "fieldManager=")) {
        buffer_printf(&path, "&fieldManager=" FIELD_MANAGER);
    }
    return buffer_take(&path);
}

struct kube_call *calls_add(struct calls *calls, const struct kube_request *request, kube_reply_fn *done,
                            void *arg)
{
    const char *method = text_or(request->method, "GET");
    bool reads = text_is(method, "GET");
    bool reviews = text_starts(request->path, "/apis/authorization.k8s.io/") ||
                   text_starts(request->path, "/apis/authentication.k8s.io/");
    const char *usual_type = text_is(method, "PATCH") ? "application/merge-patch+json" : "application/json";
    int64_t timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : KUBE_TIMEOUT_MS;
    struct call *call = NEW(struct call);
    *call = (struct call){
        .handle = {cancel},
        .calls = calls,
        .request = {.method = xstrdup(method),
                    .path = reads ? xstrdup(request->path) : path_of_write(request, timeout_ms),
                    .body = request->body ? jx_dump(request->body) : NULL,
                    .content_type = reads ? NULL : xstrdup(text_or(request->content_type, usual_type)),
                    .accept = xstrdup(request->accept),
                    .if_none_match = xstrdup(request->if_none_match),
                    .timeout_ms = timeout_ms},
        .guarded = !reads && !reviews && request->priority != KUBE_URGENT,
        .done = done,
        .arg = arg,
    };
    DL_APPEND(calls->all, call);
    calls->count++;
    if (request->priority == KUBE_URGENT) {
        send_call(call);
    } else if (calls->count > MAX_CALLS) {
        fail(call, "too many requests are waiting for this API server");
    } else {
        turns_add(&calls->turns, &call->turn, request->path, request->priority == KUBE_LAZY,
                  clock_now_ms(calls->clock));
        timer_start(calls->pump, 0);
    }
    return &call->handle;
}

struct calls *calls_new(struct wire *wire, const struct clock *clock)
{
    struct calls *calls = NEW(struct calls);
    *calls = (struct calls){.wire = wire, .clock = clock, .pump = timer_new(clock, pump, calls)};
    return calls;
}

void calls_fail_waiting(struct calls *calls, const char *why)
{
    struct call *call = NULL;
    struct call *next = NULL;
    DL_FOREACH_SAFE (calls->all, call, next) {
        if (!call->transfer) {
            fail(call, why);
        }
    }
}

void calls_close(struct calls *calls)
{
    struct call *call = NULL;
    struct call *next = NULL;
    DL_FOREACH_SAFE (calls->all, call, next) {
        fail(call, "the connection to the cluster was closed");
    }
    timer_free(calls->pump);
    free(calls);
}

void calls_guard(struct calls *calls, struct write_guard guard)
{
    calls->guard = guard;
}

size_t calls_backlog(const struct calls *calls)
{
    return calls->turns.normal;
}
