#include "common/net/http_exchange.h"

#include <string.h>

const char *http_method(const struct http_exchange *exchange)
{
    return exchange->request.method;
}

const char *http_target(const struct http_exchange *exchange)
{
    return buffer_text(&exchange->request.target);
}

const char *http_path(const struct http_exchange *exchange)
{
    return exchange->request.path;
}

const char *http_query(const struct http_exchange *exchange, const char *name)
{
    return json_string_value(json_object_get(exchange->request.query, name));
}

const char *http_header(const struct http_exchange *exchange, const char *name)
{
    return json_string_value(json_array_get(json_object_get(exchange->request.headers, name), 0));
}

const json_t *http_headers(const struct http_exchange *exchange)
{
    return exchange->request.headers;
}

bool http_asks_upgrade(const struct http_exchange *exchange)
{
    return exchange->request.asks_upgrade;
}

const char *http_body(const struct http_exchange *exchange, size_t *length)
{
    if (length) {
        *length = exchange->request.body.length;
    }
    return buffer_text(&exchange->request.body);
}

const char *http_peer(struct http_exchange *exchange, const struct pki_trust *trust)
{
    return exchange->channel ? channel_peer(exchange->channel, trust) : NULL;
}

void http_listen(struct http_exchange *exchange, const struct http_listener *listener, void *arg)
{
    exchange->listener = *listener;
    exchange->listener_arg = arg;
}

void http_exchange_free(struct http_exchange *exchange)
{
    if (exchange) {
        http_message_clear(&exchange->request);
        buffer_free(&exchange->reply_headers);
        free(exchange);
    }
}

void http_add_header(struct http_exchange *exchange, const char *name, const char *value)
{
    if (value && !strpbrk(value, "\r\n")) {
        buffer_printf(&exchange->reply_headers, "%s: %s\r\n", name, value);
    }
}

static void format_head(struct buffer *out, struct http_exchange *exchange, int status,
                        const char *content_type)
{
    static const char *const classes[] = {"Continue", "OK", "Redirect", "Refused", "Failed"};
    http_add_header(exchange, "Content-Type", content_type);
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    if (!exchange->request.keep_alive || exchange->request.is_old) {
        exchange->request.keep_alive = false;
        http_add_header(exchange, "Connection", "close");
    }
    buffer_printf(out, "HTTP/1.1 %d %s\r\n%s\r\n", status,
                  classes[(size_t)(status / 100 - 1) % COUNT_OF(classes)], exchange->reply_headers.data);
}

static bool wants_body(const struct http_exchange *exchange)
{
    return !text_is(exchange->request.method, "HEAD");
}

static void send_part(struct http_exchange *exchange, const struct buffer *part, bool last)
{
    if (exchange->channel) {
        channel_write(exchange->channel, part->data, part->length);
        exchange->progressed(exchange->connection, last);
    }
    if (last) {
        http_exchange_free(exchange);
    }
}

void http_reply(struct http_exchange *exchange, int status, const char *content_type, const char *body,
                size_t length)
{
    AUTO_BUFFER out = {0};
    bool has_body = status != 204 && status != 304;
    if (has_body) {
        buffer_printf(&exchange->reply_headers, "Content-Length: %zu\r\n", length);
    }
    format_head(&out, exchange, status, content_type);
    if (has_body && length && wants_body(exchange)) {
        buffer_add(&out, body, length);
    }
    send_part(exchange, &out, true);
}

void http_reply_json(struct http_exchange *exchange, int status, const json_t *body)
{
    AUTO_FREE char *text = jx_dump(body);
    http_reply(exchange, status, "application/json", text, strlen(text));
}

void http_reply_text(struct http_exchange *exchange, int status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    http_reply(exchange, status, "text/plain; charset=utf-8", text, strlen(text));
}

void http_stream_begin(struct http_exchange *exchange, int status, const char *content_type)
{
    AUTO_BUFFER out = {0};
    http_add_header(exchange, "Transfer-Encoding", exchange->request.is_old ? NULL : "chunked");
    format_head(&out, exchange, status, content_type);
    send_part(exchange, &out, false);
}

void http_stream_switch(struct http_exchange *exchange)
{
    AUTO_BUFFER out = {0};
    buffer_printf(&out, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n%s\r\n",
                  buffer_text(&exchange->reply_headers));
    exchange->switched = true;
    send_part(exchange, &out, false);
}

void http_stream_pause(struct http_exchange *exchange, bool paused)
{
    if (exchange->channel) {
        channel_pause(exchange->channel, paused);
    }
}

static void format_chunk(struct buffer *out, const struct http_exchange *exchange, const char *data,
                         size_t length)
{
    if (!wants_body(exchange)) {
        return;
    }
    if (exchange->request.is_old || exchange->switched) {
        buffer_add(out, data, length);
        return;
    }
    buffer_printf(out, "%zx\r\n", length);
    buffer_add(out, data, length);
    buffer_add(out, "\r\n", 2);
}

bool http_stream_write(struct http_exchange *exchange, const char *data, size_t length)
{
    AUTO_BUFFER out = {0};
    if (length) {
        format_chunk(&out, exchange, data, length);
        send_part(exchange, &out, false);
    }
    exchange->full = !exchange->channel || channel_queued(exchange->channel) >= HTTP_STREAM_WINDOW_BYTES;
    return !exchange->full;
}

void http_stream_end(struct http_exchange *exchange, bool whole)
{
    AUTO_BUFFER out = {0};
    if (whole) {
        format_chunk(&out, exchange, "", 0);
    } else {
        exchange->request.keep_alive = false;
    }
    send_part(exchange, &out, true);
}
