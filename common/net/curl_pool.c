#include "common/net/curl_pool.h"

#include "common/base/containers.h"

enum {
    MAX_KEPT_CONNECTIONS = 64,
    HANDSHAKE_STEPS = 2, /* Once it is connected, and once the server has answered. */
};

struct polled_socket {
    uv_poll_t poll;
    curl_socket_t fd;
    unsigned handshake_steps; /* Still to come. */
    struct curl_pool *pool;
    struct polled_socket *prev, *next;
};

struct curl_pool {
    struct loop *loop;
    CURLM *multi;
    struct timer *timer;
    struct polled_socket *sockets;
    void (*ended)(CURL *easy, CURLcode result);
    size_t references;
    bool takes_turns; /* For its handshakes. */
    bool delayed;     /* The timer was started with a delay. */
};

static void advance(struct curl_pool *pool, curl_socket_t fd, int events)
{
    int count = 0;
    curl_multi_socket_action(pool->multi, fd, events, &count);
    for (const CURLMsg *message; (message = curl_multi_info_read(pool->multi, &count));) {
        pool->ended(message->easy_handle, message->data.result);
    }
}

static void on_timeout(void *arg)
{
    struct curl_pool *pool = arg;
    /* This may start handshakes, and only timers without a delay yield when a turn of the loop grows long. */
    if (pool->delayed) {
        pool->delayed = false;
        timer_start(pool->timer, 0);
    } else {
        advance(pool, CURL_SOCKET_TIMEOUT, 0);
    }
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct polled_socket *socket = poll->data;
    if (status == 0 && socket->handshake_steps) {
        if (!loop_allows_handshake(poll->loop, HANDSHAKE_AS_CLIENT)) {
            return;
        }
        socket->handshake_steps--;
    }
    /* On an error libuv stops polling. libcurl finds the cause, and any last bytes, by using the socket. */
    if (status < 0) {
        events = UV_READABLE | UV_WRITABLE;
    }
    advance(socket->pool, socket->fd,
            (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0) |
                (status < 0 ? CURL_CSELECT_ERR : 0));
}

static void on_socket_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void forget_socket(struct curl_pool *pool, struct polled_socket *socket)
{
    DL_DELETE(pool->sockets, socket);
    uv_close((uv_handle_t *)&socket->poll, on_socket_closed);
}

static int follow_socket(CURL *easy, curl_socket_t fd, int what, void *arg, void *socket_arg)
{
    struct curl_pool *pool = arg;
    struct polled_socket *socket = socket_arg;
    if (what == CURL_POLL_REMOVE) {
        if (socket) {
            forget_socket(pool, socket);
        }
        return 0;
    }
    if (!socket) {
        socket = NEW(struct polled_socket);
        curl_off_t sent_us = 0;
        curl_easy_getinfo(easy, CURLINFO_PRETRANSFER_TIME_T, &sent_us);
        *socket = (struct polled_socket){
            .fd = fd, .pool = pool, .handshake_steps = sent_us || !pool->takes_turns ? 0 : HANDSHAKE_STEPS};
        if (uv_poll_init_socket(loop_uv(pool->loop), &socket->poll, fd) != 0) {
            free(socket); /* The transfer then ends by its deadline. */
            return 0;
        }
        socket->poll.data = socket;
        DL_APPEND(pool->sockets, socket);
        curl_multi_assign(pool->multi, fd, socket);
    }
    uv_poll_start(&socket->poll,
                  (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0),
                  on_ready);
    return 0;
}

static int follow_timeout(UNUSED CURLM *multi, long delay_ms, void *arg)
{
    struct curl_pool *pool = arg;
    pool->delayed = delay_ms > 0;
    if (delay_ms < 0) {
        timer_stop(pool->timer);
    } else {
        /* libcurl counts microseconds, and does not ask again if it is woken too early. */
        timer_start(pool->timer, delay_ms ? delay_ms + 2 : 0);
    }
    return 0;
}

struct curl_pool *curl_pool_new(struct loop *loop, bool takes_turns,
                                void (*ended)(CURL *easy, CURLcode result))
{
    struct curl_pool *pool = NEW(struct curl_pool);
    *pool = (struct curl_pool){.loop = loop,
                               .multi = curl_multi_init(),
                               .ended = ended,
                               .references = 1,
                               .takes_turns = takes_turns};
    if (!pool->multi) {
        out_of_memory();
    }
    pool->timer = timer_new(loop_clock(loop), on_timeout, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, follow_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, follow_timeout);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_MAXCONNECTS, (long)MAX_KEPT_CONNECTIONS);
    return pool;
}

void curl_pool_release(struct curl_pool *pool)
{
    if (!pool || --pool->references) {
        return;
    }
    curl_multi_cleanup(pool->multi);
    while (pool->sockets) {
        forget_socket(pool, pool->sockets);
    }
    timer_free(pool->timer);
    free(pool);
}

void curl_pool_add(struct curl_pool *pool, CURL *easy)
{
    pool->references++;
    if (curl_multi_add_handle(pool->multi, easy) != CURLM_OK) {
        out_of_memory();
    }
}

void curl_pool_remove(struct curl_pool *pool, CURL *easy)
{
    curl_multi_remove_handle(pool->multi, easy);
    curl_pool_release(pool);
}
