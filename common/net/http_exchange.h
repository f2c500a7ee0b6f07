/* What the server's two halves share: http_server.c reads requests, and http_exchange.c answers them. */
#pragma once

#include "common/net/channel.h"
#include "common/net/http_reader.h"
#include "common/net/http_server.h"

struct http_exchange {
    struct http_message request;
    struct channel *channel; /* NULL once the peer has gone. */
    /* Told when bytes are queued, and with `ended` when the exchange is about to be freed. */
    void (*progressed)(void *connection, bool ended);
    void *connection;
    struct buffer reply_headers;
    struct http_listener listener;
    void *listener_arg;
    bool full;
    bool switched; /* To another protocol, which has no more requests and no chunks. */
};

void http_exchange_free(struct http_exchange *exchange);
