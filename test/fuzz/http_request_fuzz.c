/* The first byte is the size of the pieces in which the rest arrives. */
#include <assert.h>
#include <string.h>

#include "common/net/http_reader.h"

enum {
    MAX_BODY_BYTES = 100
};

static struct http_refusal on_head(UNUSED void *arg, struct http_message *message)
{
    assert(message->path[0] == '/' && message->method && message->headers && message->query);
    message->max_body_bytes = MAX_BODY_BYTES;
    return (struct http_refusal){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct http_reader *reader = http_reader_new(on_head, NULL);
    struct http_message message = {0};
    struct http_progress progress = {0};
    for (size_t at = 1; at < size && !progress.refusal.status; at += progress.used) {
        size_t piece = size - at <= data[0] ? size - at : data[0] + 1U;
        progress = http_reader_feed(reader, &message, (const char *)data + at, piece);
        assert(progress.used <= piece && (progress.used || progress.refusal.status));
        assert(message.body.length <= MAX_BODY_BYTES);
        if (progress.complete) {
            /* A follower puts the target into its own request to the leader. */
            assert(message.path && !strpbrk(message.target.data, " \r\n"));
            http_message_clear(&message);
        }
    }
    http_message_clear(&message);
    http_reader_free(reader);
    return 0;
}
