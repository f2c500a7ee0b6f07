/* Relays a connection that switches to WebSocket or SPDY, as exec and port-forward do, without looking into
 * it. Each side is read only as fast as the other takes the bytes, so a tunnel holds about two windows. */
#pragma once

#include "common/net/http_client.h"
#include "common/net/http_server.h"

enum {
    TUNNEL_IDLE_TIMEOUT_MS = 4 * 3600 * 1000, /* As on a kubelet. kubectl pings every few seconds. */
    TUNNEL_LINGER_MS = 30000,
};

struct tunnel;

/* A new array of the header lines that pass the caller's wish for another protocol on, and nothing else of
 * theirs. NULL if they ask for neither of the two. */
json_t *tunnel_offer(const struct http_exchange *exchange);

/* Called from the `done` of a request with that offer. NULL, having done nothing, unless the server has
 * switched: a connection that still speaks HTTP would take the caller's bytes for further requests of ours.
 * Otherwise the tunnel answers the exchange, and calls `ended` when either side has gone. */
struct tunnel *tunnel_open(const struct clock *clock, struct http_exchange *exchange,
                           const struct http_response *response, void (*ended)(void *arg), void *arg);
/* Ends both connections, and the exchange. Call it from `ended`, or sooner. Accepts NULL. */
void tunnel_close(struct tunnel *tunnel);
