/* Requests are delayed, reordered, refused, and left unanswered before or after they land. Watches lag and
 * relist. */
#include <stdio.h>
#include <string.h>

#include "common/base/containers.h"
#include "test/sim/sim.h"

struct sim_call {
    struct kube_call call;
    struct link *link;
    char *method;
    char *path;
    json_t *body;
    bool probes;
    kube_reply_fn *done;
    void *arg;
    struct timer *landing;
    struct timer *reply;
    bool answered; /* Whether the server's answer reaches the caller. */
    int status;
    json_t *answer;
    struct error err;
    struct sim_call *prev, *next;
};

struct sim_watch {
    struct kube_watch watch;
    struct link *link;
    struct rest_target target;
    kube_event_fn *on_event;
    void *arg;
    struct timer *timer;
    json_t *queue; /* [type, object or version], ... */
    bool listed;
    bool failed;
    struct sim_watch *prev, *next;
};

static int64_t latency_ms(const struct link *link)
{
    return chance(link->trouble_percent) ? between(50, 2000) : between(1, 10);
}

static void call_free(struct sim_call *call)
{
    DL_DELETE(call->link->calls, call);
    timer_free(call->landing);
    timer_free(call->reply);
    json_decref(call->body);
    json_decref(call->answer);
    free(call->method);
    free(call->path);
    free(call);
}

static void retire(struct sim_call *call, struct timer **timer)
{
    timer_free(*timer);
    *timer = NULL;
    if (!call->landing && !call->reply) {
        call_free(call);
    }
}

static void land(void *arg)
{
    struct sim_call *call = arg;
    struct server *server = call->link->server;
    json_auto_t *answer = call->probes ? json_pack("{ss}", "kind", "APIVersions") : NULL;
    server->actor = call->link->actor;
    int status = answer ? 200 : rest_serve(server, call->method, call->path, call->body, &answer);
    server->actor = BY_WORLD;
    if (call->answered) {
        call->status = status;
        call->answer = json_incref(answer);
        if (status != 200) {
            error_set(&call->err,
                      status == 404                   ? ERROR_NOT_FOUND
                      : status == 422                 ? ERROR_INVALID
                      : text_is(call->method, "POST") ? ERROR_EXISTS
                                                      : ERROR_CONFLICT,
                      "status %d", status);
        }
    }
    retire(call, &call->landing);
}

static void reply(void *arg)
{
    struct sim_call *call = arg;
    AUTO_FREE char *text = call->answer ? jx_dump(call->answer) : xstrdup("{}");
    if (call->done) {
        call->done(call->arg, &(struct kube_reply){.err = call->err.code ? &call->err : NULL,
                                                   .status = call->status,
                                                   .body = text,
                                                   .length = strlen(text)});
    }
    retire(call, &call->reply);
}

static void cancel_call(struct kube_call *call)
{
    ((struct sim_call *)call)->done = NULL;
}

static void schedule(struct sim_call *call)
{
    struct link *link = call->link;
    int64_t lands_ms = latency_ms(link);
    int64_t replies_ms = lands_ms + latency_ms(link);
    bool lands = true;
    if (link->cut) {
        lands = false;
        error_set(&call->err, chance(50) ? ERROR_NOT_SENT : ERROR_NO_ANSWER, "unreachable");
    } else if (chance(link->trouble_percent)) {
        /* A request that its caller has given up on can land until the server's own deadline. */
        lands = chance(60);
        lands_ms = chance(30) ? between(1, KUBE_TIMEOUT_MS - 1) : lands_ms;
        error_set(&call->err, lands || chance(50) ? ERROR_NO_ANSWER : ERROR_NOT_SENT, "network trouble");
        count("unanswered requests");
    }
    call->answered = !call->err.code;
    if (lands) {
        call->landing = timer_new(&sim_clock, land, call);
        timer_start(call->landing, lands_ms);
        link->lands_by_ms = now() + lands_ms > link->lands_by_ms ? now() + lands_ms : link->lands_by_ms;
    }
    call->reply = timer_new(&sim_clock, reply, call);
    timer_start(call->reply, replies_ms);
}

static struct kube_call *start_call(struct kube_api *api, const struct kube_request *request,
                                    kube_reply_fn *done, void *arg)
{
    struct sim_call *call = NEW(struct sim_call);
    *call = (struct sim_call){.call.cancel = cancel_call,
                              .link = (struct link *)api,
                              .method = xstrdup(request->method),
                              .path = xstrdup(request->path),
                              .body = jx_clone(request->body),
                              .probes = text_is(request->path, "/api") && !request->accept,
                              .done = done,
                              .arg = arg};
    DL_APPEND(call->link->calls, call);
    schedule(call);
    return &call->call;
}

static void enqueue(struct sim_watch *watch, enum kube_event_type type, json_t *subject)
{
    json_array_append_new(watch->queue, json_pack("[i o]", type, subject));
}

static void list_anew(struct sim_watch *watch)
{
    struct server *server = watch->link->server;
    json_array_clear(watch->queue);
    enqueue(watch, KUBE_LIST_BEGIN, json_null());
    JX_EACH_KEY (server_objects(server, watch->target.resource), name, object) {
        if (rest_selects(&watch->target, object)) {
            enqueue(watch, KUBE_PUT, jx_clone(object));
        }
    }
    enqueue(watch, KUBE_LIST_END, jx_textf("%lld", (long long)server->version));
    watch->listed = true;
    watch->failed = false;
}

/* One event a turn, since its receiver may stop the watch. */
static void deliver(void *arg)
{
    struct sim_watch *watch = arg;
    if (watch->link->cut) {
        struct error err = {.code = ERROR_NOT_SENT, .message = "unreachable"};
        bool told = watch->failed;
        watch->failed = true;
        watch->listed = false;
        timer_start(watch->timer, 1000);
        if (!told) {
            watch->on_event(watch->arg, &(struct kube_event){.type = KUBE_FAILED, .err = &err});
        }
        return;
    }
    if (!watch->listed || (chance(watch->link->trouble_percent) && chance(10))) {
        list_anew(watch);
    }
    json_auto_t *entry = json_incref(json_array_get(watch->queue, 0));
    json_t *subject = json_array_get(entry, 1);
    json_array_remove(watch->queue, 0);
    if (json_array_size(watch->queue)) {
        timer_start(watch->timer, between(0, 1));
    }
    watch->on_event(watch->arg, &(struct kube_event){.type = (enum kube_event_type)jx_int(entry, "0", 0),
                                                     .object = json_is_object(subject) ? subject : NULL,
                                                     .version = json_string_value(subject)});
}

void link_broadcast(const struct change *change)
{
    for (struct sim_watch *watch = change->server->watches; watch; watch = watch->next) {
        if (!watch->listed || !text_is(watch->target.resource, change->resource)) {
            continue;
        }
        if (rest_selects(&watch->target, change->after)) {
            enqueue(watch, KUBE_PUT, jx_clone(change->after));
        } else if (rest_selects(&watch->target, change->before)) {
            json_t *last = jx_clone(change->before);
            jx_set(last, "metadata.resourceVersion", jx_textf("%lld", (long long)change->server->version));
            enqueue(watch, KUBE_DELETE, last);
        } else {
            continue;
        }
        timer_ensure(watch->timer, latency_ms(watch->link));
    }
}

static void stop_watch(struct kube_watch *base)
{
    struct sim_watch *watch = (struct sim_watch *)base;
    DL_DELETE(watch->link->server->watches, watch);
    timer_free(watch->timer);
    json_decref(watch->queue);
    free(watch);
}

static struct kube_watch *start_watch(struct kube_api *api, const struct kube_watch_spec *spec,
                                      kube_event_fn *on_event, void *arg)
{
    struct sim_watch *watch = NEW(struct sim_watch);
    *watch = (struct sim_watch){.watch.stop = stop_watch,
                                .link = (struct link *)api,
                                .target = rest_parse(spec->path),
                                .on_event = on_event,
                                .arg = arg,
                                .timer = timer_new(&sim_clock, deliver, watch),
                                .queue = json_array()};
    (void)snprintf(watch->target.labels, sizeof(watch->target.labels), "%s",
                   text_or(spec->label_selector, ""));
    (void)snprintf(watch->target.fields, sizeof(watch->target.fields), "%s",
                   text_or(spec->field_selector, ""));
    DL_APPEND(watch->link->server->watches, watch);
    timer_start(watch->timer, latency_ms(watch->link));
    return &watch->watch;
}

static size_t backlog(const struct kube_api *api)
{
    size_t calls = 0;
    const struct sim_call *call = NULL;
    DL_COUNT(((const struct link *)api)->calls, call, calls);
    return calls;
}

void link_init(struct link *link, struct server *server, enum actor actor)
{
    *link = (struct link){.api = {start_call, start_watch, backlog}, .server = server, .actor = actor};
}

void link_clear(struct link *link)
{
    while (link->calls) {
        call_free(link->calls);
    }
}
