#include "common/net/http_reader.h"

#include <llhttp.h>
#include <string.h>

#include "common/net/http_server.h"
#include "common/net/url.h"

enum {
    MAX_FIELDS = 1024 /* Headers, and likewise query parameters. */
};

static const struct http_refusal body_too_large = {413, "the request body is too large"};
static const struct http_refusal head_too_large = {431, "the request headers are too large"};

struct http_reader {
    llhttp_t parser;
    http_head_fn *on_head;
    void *arg;
    struct http_message *message;
    struct http_progress progress;
    /* Names and values arrive in fragments. */
    struct buffer name;
    struct buffer value;
    bool has_value;
    size_t header_count;
    size_t head_bytes;
    bool head_read;
};

void http_message_clear(struct http_message *message)
{
    buffer_free(&message->target);
    buffer_free(&message->body);
    free(message->path);
    json_decref(message->query);
    json_decref(message->headers);
    *message = (struct http_message){0};
}

static bool split_target(struct http_message *message)
{
    const char *at = buffer_text(&message->target);
    size_t length = strcspn(at, "?");
    message->path = *at == '/' ? url_unescape(at, length, false) : NULL;
    message->query = json_object();
    for (at += length; *at; at += length) {
        length = strcspn(++at, "&");
        size_t name_length = strcspn(at, "=&");
        size_t value_at = name_length + (name_length < length);
        AUTO_FREE char *name = url_unescape(at, name_length, true);
        AUTO_FREE char *value = url_unescape(at + value_at, length - value_at, true);
        if (!name || !value || json_object_size(message->query) == MAX_FIELDS) {
            return false;
        }
        if (!json_object_get(message->query, name)) {
            json_object_set_new(message->query, name, json_string(value));
        }
    }
    return message->path != NULL;
}

static int refuse(struct http_reader *reader, struct http_refusal refusal)
{
    reader->progress.refusal = refusal;
    return refusal.status ? -1 : 0;
}

static void store_header(struct http_reader *reader)
{
    if (!reader->message->headers) {
        reader->message->headers = json_object();
    }
    if (!reader->has_value) {
        return;
    }
    AUTO_FREE char *name = text_lower(buffer_text(&reader->name));
    if (!json_object_get(reader->message->headers, name)) {
        json_object_set_new(reader->message->headers, name, json_array());
    }
    while (reader->value.length && strchr(" \t", reader->value.data[reader->value.length - 1])) {
        reader->value.data[--reader->value.length] = 0;
    }
    json_array_append_new(json_object_get(reader->message->headers, name),
                          jx_text(buffer_text(&reader->value)));
    buffer_free(&reader->name);
    buffer_free(&reader->value);
    reader->has_value = false;
    reader->header_count++;
}

static int on_target(llhttp_t *parser, const char *data, size_t length)
{
    struct http_reader *reader = parser->data;
    buffer_add(&reader->message->target, data, length);
    return 0;
}

/* Trailers come through these two as well. They are dropped, or they could pass for headers. */
static int on_name(llhttp_t *parser, const char *data, size_t length)
{
    struct http_reader *reader = parser->data;
    if (!reader->head_read) {
        store_header(reader);
        buffer_add(&reader->name, data, length);
    }
    return reader->header_count < MAX_FIELDS ? 0 : refuse(reader, head_too_large);
}

static int on_value(llhttp_t *parser, const char *data, size_t length)
{
    struct http_reader *reader = parser->data;
    if (!reader->head_read) {
        reader->has_value = true;
        buffer_add(&reader->value, data, length);
    }
    return 0;
}

static int on_head_read(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    struct http_message *message = reader->message;
    store_header(reader);
    reader->head_read = true;
    message->method = llhttp_method_name((llhttp_method_t)parser->method);
    message->keep_alive = llhttp_should_keep_alive(parser) && !parser->upgrade;
    message->asks_upgrade = parser->upgrade;
    message->is_old = parser->http_major < 1 || parser->http_minor < 1;
    if (!split_target(message)) {
        return refuse(reader, (struct http_refusal){400, "the path or query is malformed"});
    }
    if (refuse(reader, reader->on_head(reader->arg, message))) {
        return -1;
    }
    bool declared = json_object_get(message->headers, "content-length") != NULL;
    return declared && parser->content_length > message->max_body_bytes ? refuse(reader, body_too_large) : 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    struct http_reader *reader = parser->data;
    if (reader->message->body.length + length > reader->message->max_body_bytes) {
        return refuse(reader, body_too_large);
    }
    buffer_add(&reader->message->body, data, length);
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    struct http_reader *reader = parser->data;
    reader->progress.complete = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head_read,
    .on_body = on_body,
    .on_message_complete = on_complete,
};

static bool run_parser(llhttp_t *parser, const char *data, size_t length, size_t *used)
{
    llhttp_errno_t result = llhttp_execute(parser, data, length);
    *used = result == HPE_PAUSED ? (size_t)(llhttp_get_error_pos(parser) - data) : length;
    return result == HPE_OK || result == HPE_PAUSED;
}

static void restart(struct http_reader *reader)
{
    buffer_free(&reader->name);
    buffer_free(&reader->value);
    *reader = (struct http_reader){.on_head = reader->on_head, .arg = reader->arg};
    llhttp_init(&reader->parser, HTTP_REQUEST, &settings);
    reader->parser.data = reader;
}

struct http_reader *http_reader_new(http_head_fn *on_head, void *arg)
{
    struct http_reader *reader = NEW(struct http_reader);
    reader->on_head = on_head;
    reader->arg = arg;
    restart(reader);
    return reader;
}

void http_reader_free(struct http_reader *reader)
{
    if (reader) {
        restart(reader);
        free(reader);
    }
}

struct http_progress http_reader_feed(struct http_reader *reader, struct http_message *message,
                                      const char *data, size_t length)
{
    if (reader->progress.complete) {
        restart(reader);
    }
    reader->message = message;
    struct http_progress *progress = &reader->progress;
    for (progress->used = 0; progress->used < length && !progress->complete && !progress->refusal.status;) {
        size_t piece = length - progress->used;
        if (!reader->head_read && piece > HTTP_MAX_HEADER_BYTES - reader->head_bytes) {
            piece = HTTP_MAX_HEADER_BYTES - reader->head_bytes;
        }
        size_t used = 0;
        if (!piece) {
            refuse(reader, head_too_large);
        } else if (!run_parser(&reader->parser, data + progress->used, piece, &used) &&
                   !progress->refusal.status) {
            refuse(reader, (struct http_refusal){400, "the request is not valid HTTP/1.1"});
        }
        reader->head_bytes += used;
        progress->used += used;
    }
    return *progress;
}
