#include "common/kube/client.h"

#include "common/kube/calls.h"
#include "common/kube/watch.h"

struct kube_client {
    struct kube_api api;
    struct wire *wire;
    struct calls *calls;
    struct watches watches;
};

enum {
    UPGRADE_TIMEOUT_MS = 60000 /* The server asks a kubelet first, and that its runtime. */
};

struct kube_stream {
    struct wire_transfer *transfer;
    struct kube_stream_handler handler;
    void (*answered)(void *arg, const struct http_response *response);
    void *arg;
};

struct kube_client *kube_client_of(const struct kube_api *api)
{
    return CONTAINER_OF(api, struct kube_client, api);
}

static struct kube_call *start_call(struct kube_api *api, const struct kube_request *request,
                                    kube_reply_fn *done, void *arg)
{
    return calls_add(kube_client_of(api)->calls, request, done, arg);
}

static struct kube_watch *start_watch(struct kube_api *api, const struct kube_watch_spec *spec,
                                      kube_event_fn *on_event, void *arg)
{
    return watches_add(&kube_client_of(api)->watches, spec, on_event, arg);
}

static size_t backlog(const struct kube_api *api)
{
    return calls_backlog(kube_client_of(api)->calls);
}

struct kube_client *kube_client_new(struct loop *loop, struct kube_config *config)
{
    struct wire *wire = wire_new(loop, config);
    struct kube_client *client = NEW(struct kube_client);
    *client = (struct kube_client){.api = {start_call, start_watch, backlog},
                                   .wire = wire,
                                   .calls = calls_new(wire, loop_clock(loop)),
                                   .watches = {.wire = wire, .clock = loop_clock(loop)}};
    return client;
}

void kube_client_close(struct kube_client *client)
{
    if (client) {
        calls_close(client->calls);
        wire_free(client->wire);
        free(client);
    }
}

struct kube_api *kube_client_api(struct kube_client *client)
{
    return &client->api;
}

const struct kube_config *kube_client_config(const struct kube_client *client)
{
    return wire_config(client->wire);
}

void kube_client_reconfigure(struct kube_client *client, struct kube_config *config)
{
    watches_relist(&client->watches);
    wire_reconfigure(client->wire, config);
}

void kube_client_restart(struct kube_client *client, const struct error *why)
{
    wire_drop_connections(client->wire);
    calls_fail_waiting(client->calls, why->message);
    watches_fail(&client->watches, why);
}

void kube_client_retry_watches(struct kube_client *client)
{
    watches_retry(&client->watches);
}

void kube_client_on_restore(struct kube_client *client, void (*restored)(void *arg), void *arg)
{
    client->api.restored = restored;
    client->api.restored_arg = arg;
}

void kube_client_guard(struct kube_client *client, struct write_guard guard)
{
    calls_guard(client->calls, guard);
}

static void on_stream_data(void *arg, const char *data, size_t length)
{
    const struct kube_stream *stream = arg;
    stream->handler.data(stream->arg, data, length);
}

static void on_stream_done(void *arg, const struct http_response *response)
{
    AUTO_FREE struct kube_stream *stream = arg;
    stream->transfer = NULL;
    stream->handler.ended(stream->arg, response->err);
}

struct kube_stream *kube_stream(struct kube_client *client, const char *path,
                                const struct kube_stream_handler *handler, void *arg)
{
    static const struct http_handler relay = {on_stream_done, on_stream_data};
    struct kube_stream *stream = NEW(struct kube_stream);
    *stream = (struct kube_stream){.handler = *handler, .arg = arg};
    stream->transfer = wire_send(client->wire, &(struct wire_request){.path = path}, &relay, stream);
    return stream;
}

static void on_upgrade_done(void *arg, const struct http_response *response)
{
    AUTO_FREE struct kube_stream *stream = arg;
    stream->transfer = NULL;
    stream->answered(stream->arg, response);
}

struct kube_stream *kube_upgrade(struct kube_client *client, const char *method, const char *path,
                                 const json_t *offer,
                                 void (*answered)(void *arg, const struct http_response *response), void *arg)
{
    struct kube_stream *stream = NEW(struct kube_stream);
    *stream = (struct kube_stream){.answered = answered, .arg = arg};
    struct wire_request request = {method, path, .timeout_ms = UPGRADE_TIMEOUT_MS, .upgrade = offer};
    stream->transfer = wire_send(client->wire, &request, &(struct http_handler){on_upgrade_done}, stream);
    return stream;
}

void kube_stream_pause(struct kube_stream *stream, bool paused)
{
    if (stream->transfer) {
        wire_pause(stream->transfer, paused);
    }
}

void kube_stream_stop(struct kube_stream *stream)
{
    if (stream && stream->transfer) {
        wire_cancel(stream->transfer);
        free(stream);
    }
}
