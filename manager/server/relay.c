#include "manager/server/relay.h"

#include "common/base/containers.h"
#include "common/net/tunnel.h"

struct relay {
    struct relay **list;
    const struct clock *clock;
    struct http_exchange *exchange;
    struct http_transfer *transfer;
    struct tunnel *tunnel;
    bool streaming;
    struct relay *prev, *next;
};

static void finish(struct relay *relay, const struct http_response *response)
{
    if (relay->tunnel) {
        tunnel_close(relay->tunnel);
    } else if (relay->streaming) {
        http_stream_end(relay->exchange, !response->err);
    } else if (response->err) {
        http_reply_text(relay->exchange, 503, "the leader did not answer: %s\n", response->err->message);
    } else {
        http_add_header(relay->exchange, "Retry-After", http_response_header(response, "retry-after"));
        http_reply(relay->exchange, response->status, http_response_header(response, "content-type"),
                   response->body, response->length);
    }
    DL_DELETE(*relay->list, relay);
    free(relay);
}

static void abandon(void *arg)
{
    static const struct error err = {ERROR_NO_ANSWER, "it is no longer waited for"};
    struct relay *relay = arg;
    http_cancel(relay->transfer);
    finish(relay, &(struct http_response){.err = &err});
}

static void on_done(void *arg, const struct http_response *response)
{
    struct relay *relay = arg;
    relay->transfer = NULL;
    relay->tunnel = tunnel_open(relay->clock, relay->exchange, response, abandon, relay);
    if (!relay->tunnel) {
        finish(relay, response);
    }
}

static void on_opened(void *arg, const struct http_response *response)
{
    struct relay *relay = arg;
    relay->streaming = response->status != 204;
    if (relay->streaming) {
        http_stream_begin(relay->exchange, response->status, http_response_header(response, "content-type"));
    }
}

static void on_data(void *arg, const char *data, size_t length)
{
    const struct relay *relay = arg;
    if (relay->streaming && !http_stream_write(relay->exchange, data, length)) {
        http_pause(relay->transfer, true);
    }
}

static void on_drained(void *arg)
{
    const struct relay *relay = arg;
    http_pause(relay->transfer, false);
}

void relay_start(struct relay **list, const struct clock *clock, struct http_client *client,
                 const char *base_url, const char *header, struct http_exchange *exchange)
{
    static const struct http_handler handler = {on_done, on_data, on_opened};
    static const struct http_listener listener = {abandon, on_drained};
    /* Only these: the caller's other headers must not arrive under this replica's certificate. */
    AUTO_FREE char *accept = xasprintf("Accept: %s", text_or(http_header(exchange, "accept"), "*/*"));
    AUTO_FREE char *type = xasprintf("Content-Type: %s", text_or(http_header(exchange, "content-type"), ""));
    AUTO_FREE char *url = xasprintf("%s%s", base_url, http_target(exchange));
    json_auto_t *offer = tunnel_offer(exchange);
    AUTO_FREE const char **headers = xcalloc(json_array_size(offer) + 4, sizeof(char *));
    headers[0] = header;
    headers[1] = accept;
    headers[2] = type;
    JX_EACH (offer, line) {
        headers[3 + JX_INDEX(line)] = json_string_value(line);
    }
    struct http_request request = {http_method(exchange), url, headers, .upgrade = offer != NULL};
    request.body = http_body(exchange, &request.length);

    struct relay *relay = NEW(struct relay);
    *relay = (struct relay){list, clock, exchange, http_send(client, &request, &handler, relay)};
    DL_APPEND(*list, relay);
    http_listen(exchange, &listener, relay);
}

void relays_end(struct relay **list)
{
    struct relay *relay = NULL;
    struct relay *next = NULL;
    DL_FOREACH_SAFE (*list, relay, next) {
        abandon(relay);
    }
}
