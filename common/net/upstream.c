#include "common/net/upstream.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/text.h"

enum {
    RECORD_BYTES = 16 << 10, /* The most that TLS sends or gives at once. */
    TURN_BYTES = 64 << 10,   /* The most that one turn of the loop reads. */
};

/* OpenSSL must be given the very same bytes again after a write that would have blocked. */
struct queued_bytes {
    size_t sent;
    size_t length;
    struct queued_bytes *prev, *next;
    char data[RECORD_BYTES];
};

struct upstream {
    uv_poll_t poll;
    struct curl_pool *pool;
    CURL *easy;
    struct timer *turn; /* For work that the socket will not announce, such as what TLS has buffered. */
    const struct upstream_listener *listener;
    void *arg;
    struct buffer unread;
    struct queued_bytes *queue;
    size_t queued;
    bool blocked; /* The head of the queue has been offered, and must not grow. */
    bool paused;
    bool ended;
};

static bool is_freed(const struct upstream *upstream)
{
    return uv_is_closing((const uv_handle_t *)&upstream->poll);
}

static void drop_first(struct upstream *upstream)
{
    struct queued_bytes *first = upstream->queue;
    upstream->queued -= first->length - first->sent;
    DL_DELETE(upstream->queue, first);
    free(first);
}

/* After a failed write the peer's last words may still be unread, so only reading ends the connection. */
static void send_queued(struct upstream *upstream)
{
    size_t before = upstream->queued;
    upstream->blocked = false;
    while (upstream->queue && !upstream->blocked) {
        struct queued_bytes *first = upstream->queue;
        size_t sent = 0;
        CURLcode result =
            curl_easy_send(upstream->easy, first->data + first->sent, first->length - first->sent, &sent);
        upstream->blocked = result == CURLE_AGAIN;
        first->sent += sent;
        upstream->queued -= sent;
        if (!upstream->blocked && (result != CURLE_OK || first->sent == first->length)) {
            drop_first(upstream);
        }
    }
    if (upstream->queued < before && upstream->listener->written) {
        upstream->listener->written(upstream->arg);
    }
}

static void receive(struct upstream *upstream)
{
    static char shared[TURN_BYTES + RECORD_BYTES];
    if (upstream->unread.length) {
        AUTO_BUFFER unread = upstream->unread;
        upstream->unread = (struct buffer){0};
        timer_ensure(upstream->turn, 0);
        upstream->listener->received(upstream->arg, unread.data, unread.length);
        return;
    }
    size_t length = 0;
    CURLcode result = CURLE_OK;
    while (!upstream->ended && result == CURLE_OK && length < TURN_BYTES) {
        size_t count = 0;
        result = curl_easy_recv(upstream->easy, shared + length, RECORD_BYTES, &count);
        upstream->ended = result != CURLE_AGAIN && !count;
        length += count;
    }
    if (length && result != CURLE_AGAIN) {
        timer_ensure(upstream->turn, 0);
    }
    if (length) {
        upstream->listener->received(upstream->arg, shared, length);
    } else if (upstream->ended) {
        upstream->paused = true;
        upstream->listener->closed(upstream->arg);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events);

static void advance(void *arg)
{
    struct upstream *upstream = arg;
    send_queued(upstream);
    if (!is_freed(upstream) && !upstream->paused) {
        receive(upstream);
    }
    if (!is_freed(upstream)) {
        uv_poll_start(&upstream->poll,
                      (upstream->paused ? 0 : UV_READABLE) | (upstream->blocked ? UV_WRITABLE : 0), on_ready);
    }
}

static void on_ready(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    advance(poll->data);
}

struct upstream *upstream_new(struct loop *loop, struct curl_pool *pool, CURL *easy)
{
    curl_socket_t fd = CURL_SOCKET_BAD;
    curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &fd);
    struct upstream *upstream = NEW(struct upstream);
    if (fd == CURL_SOCKET_BAD || uv_poll_init_socket(loop_uv(loop), &upstream->poll, fd) != 0) {
        free(upstream);
        return NULL;
    }
    upstream->poll.data = upstream;
    upstream->pool = pool;
    upstream->easy = easy;
    upstream->turn = timer_new(loop_clock(loop), advance, upstream);
    return upstream;
}

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void upstream_free(struct upstream *upstream)
{
    if (!upstream) {
        return;
    }
    uv_close((uv_handle_t *)&upstream->poll, on_closed);
    curl_pool_remove(upstream->pool, upstream->easy);
    curl_easy_cleanup(upstream->easy);
    timer_free(upstream->turn);
    buffer_free(&upstream->unread);
    while (upstream->queue) {
        drop_first(upstream);
    }
}

void upstream_listen(struct upstream *upstream, const struct upstream_listener *listener, void *arg)
{
    upstream->listener = listener;
    upstream->arg = arg;
    upstream_pause(upstream, false);
}

void upstream_pause(struct upstream *upstream, bool paused)
{
    upstream->paused = paused;
    if (!paused) {
        timer_ensure(upstream->turn, 0);
    }
}

void upstream_unread(struct upstream *upstream, const char *data, size_t length)
{
    buffer_add(&upstream->unread, data, length);
}

void upstream_write(struct upstream *upstream, const char *data, size_t length)
{
    for (size_t at = 0; at < length;) {
        const struct queued_bytes *first = upstream->queue;
        if (!first || first->prev->length == RECORD_BYTES || (!first->next && upstream->blocked)) {
            struct queued_bytes *fresh = NEW(struct queued_bytes);
            DL_APPEND(upstream->queue, fresh);
        }
        struct queued_bytes *last = upstream->queue->prev;
        size_t room = RECORD_BYTES - last->length;
        size_t piece = length - at < room ? length - at : room;
        memcpy(last->data + last->length, data + at, piece);
        last->length += piece;
        at += piece;
    }
    upstream->queued += length;
    if (!upstream->blocked) {
        timer_ensure(upstream->turn, 0);
    }
}

size_t upstream_queued(const struct upstream *upstream)
{
    return upstream->queued;
}
