#include "common/net/tunnel.h"

#include <string.h>
#include <strings.h>

#include "common/net/upgrade.h"

struct tunnel {
    struct http_exchange *exchange;
    struct upstream *upstream; /* NULL once the server has closed. */
    struct timer *idle;
    void (*ended)(void *arg);
    void *arg;
    uint64_t delivered_bytes;
};

/* A browser sends its token as one of the protocols, and that is for the first API server alone. */
static void offer_protocols(json_t *lines, const char *name, const char *list)
{
    json_auto_t *protocols = jx_split(list);
    AUTO_BUFFER kept = {0};
    JX_EACH (protocols, protocol) {
        if (!text_starts(json_string_value(protocol), "base64url.bearer.")) {
            buffer_join(&kept, ", ", "%s", json_string_value(protocol));
        }
    }
    if (kept.length) {
        json_array_append_new(lines, jx_textf("%s: %s", name, kept.data));
    }
}

json_t *tunnel_offer(const struct http_exchange *exchange)
{
    static const char *const names[] = {"sec-websocket-key", "sec-websocket-version",
                                        "sec-websocket-protocol", "x-stream-protocol-version"};
    const char *protocol = text_or(http_header(exchange, "upgrade"), "");
    if (!http_asks_upgrade(exchange) ||
        (strcasecmp(protocol, "websocket") != 0 && strcasecmp(protocol, "SPDY/3.1") != 0)) {
        return NULL;
    }
    json_t *lines = json_pack("[s s+]", "Connection: Upgrade", "Upgrade: ", protocol);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        JX_EACH (json_object_get(http_headers(exchange), names[i]), value) {
            offer_protocols(lines, names[i], json_string_value(value));
        }
    }
    return lines;
}

static void end(void *arg)
{
    const struct tunnel *tunnel = arg;
    tunnel->ended(tunnel->arg);
}

/* When we close, the API server in front of us closes too, and the client's next ping then resets whatever
 * that has yet to deliver. So after much output the client, which knows the end when it reads it, closes
 * first. */
static void on_server_closed(void *arg)
{
    struct tunnel *tunnel = arg;
    upstream_free(tunnel->upstream);
    tunnel->upstream = NULL;
    http_stream_pause(tunnel->exchange, false);
    timer_start(tunnel->idle, tunnel->delivered_bytes > HTTP_STREAM_WINDOW_BYTES ? TUNNEL_LINGER_MS : 0);
}

static void from_server(void *arg, const char *data, size_t length)
{
    struct tunnel *tunnel = arg;
    tunnel->delivered_bytes += length;
    timer_start(tunnel->idle, TUNNEL_IDLE_TIMEOUT_MS);
    if (!http_stream_write(tunnel->exchange, data, length)) {
        upstream_pause(tunnel->upstream, true);
    }
}

static void on_caller_drained(void *arg)
{
    const struct tunnel *tunnel = arg;
    if (tunnel->upstream) {
        upstream_pause(tunnel->upstream, false);
    }
}

static void from_caller(void *arg, const char *data, size_t length)
{
    const struct tunnel *tunnel = arg;
    if (!tunnel->upstream) {
        return;
    }
    timer_start(tunnel->idle, TUNNEL_IDLE_TIMEOUT_MS);
    upstream_write(tunnel->upstream, data, length);
    if (upstream_queued(tunnel->upstream) >= HTTP_STREAM_WINDOW_BYTES) {
        http_stream_pause(tunnel->exchange, true);
    }
}

static void on_server_written(void *arg)
{
    const struct tunnel *tunnel = arg;
    if (upstream_queued(tunnel->upstream) <= HTTP_STREAM_WINDOW_BYTES / 2) {
        http_stream_pause(tunnel->exchange, false);
    }
}

struct tunnel *tunnel_open(const struct clock *clock, struct http_exchange *exchange,
                           const struct http_response *response, void (*ended)(void *arg), void *arg)
{
    static const char *const names[] = {"Upgrade", "Sec-WebSocket-Accept", "Sec-WebSocket-Protocol",
                                        "X-Stream-Protocol-Version"};
    static const struct upstream_listener server = {from_server, on_server_written, on_server_closed};
    static const struct http_listener caller = {end, on_caller_drained, from_caller};
    struct upstream *upstream = response->upgrade && !response->err ? upgrade_take(response->upgrade) : NULL;
    if (!upstream) {
        return NULL;
    }
    struct tunnel *tunnel = NEW(struct tunnel);
    *tunnel = (struct tunnel){exchange, upstream, timer_new(clock, end, tunnel), ended, arg};
    timer_start(tunnel->idle, TUNNEL_IDLE_TIMEOUT_MS);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        http_add_header(exchange, names[i], http_response_header(response, names[i]));
    }
    http_listen(exchange, &caller, tunnel);
    http_stream_switch(exchange);
    upstream_listen(upstream, &server, tunnel);
    return tunnel;
}

void tunnel_close(struct tunnel *tunnel)
{
    if (tunnel) {
        http_stream_end(tunnel->exchange, false);
        upstream_free(tunnel->upstream);
        timer_free(tunnel->idle);
        free(tunnel);
    }
}
