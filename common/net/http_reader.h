/* Turns bytes into HTTP requests, with llhttp. It does no I/O. */
#pragma once

#include "common/base/jx.h"

struct http_message {
    const char *method;
    struct buffer target;
    char *path;
    json_t *query;   /* Name to its first value. */
    json_t *headers; /* Lower-case name to an array of values. */
    struct buffer body;
    size_t max_body_bytes;
    bool keep_alive;
    bool asks_upgrade;
    bool is_old; /* HTTP/1.0, which has no chunks. */
};
void http_message_clear(struct http_message *message);

struct http_refusal {
    int status; /* 0 for none. */
    const char *reason;
};

struct http_reader;
/* Called when all but the body has been read. It sets max_body_bytes, or refuses. */
typedef struct http_refusal http_head_fn(void *arg, struct http_message *message);

struct http_reader *http_reader_new(http_head_fn *on_head, void *arg);
void http_reader_free(struct http_reader *reader);

struct http_progress {
    size_t used;
    bool complete;               /* The message is whole. The next feed starts another. */
    struct http_refusal refusal; /* The reader is of no further use. */
};
/* Adds to `message`, which starts zeroed and is the same until it is complete. */
struct http_progress http_reader_feed(struct http_reader *reader, struct http_message *message,
                                      const char *data, size_t length);
