/* The bytes of one connection that we made, both ways. libcurl has dialled it, so it has the proxies and the
 * TLS of any other request. Private to this library. */
#pragma once

#include "common/net/curl_pool.h"

struct upstream;

/* Called from the loop, never from inside the functions below. Each may free the upstream. */
struct upstream_listener {
    void (*received)(void *arg, const char *data, size_t length);
    void (*written)(void *arg); /* Optional. */
    void (*closed)(void *arg);  /* All that the peer sent has been received. Nothing follows. */
};

/* Takes over a handle that has connected with CURLOPT_CONNECT_ONLY, alone in its pool. NULL, having taken
 * nothing, if the connection is gone. Give it a listener before returning to the loop. */
struct upstream *upstream_new(struct loop *loop, struct curl_pool *pool, CURL *easy);
/* Drops what is queued. Accepts NULL. */
void upstream_free(struct upstream *upstream);
void upstream_listen(struct upstream *upstream, const struct upstream_listener *listener, void *arg);
void upstream_pause(struct upstream *upstream, bool paused);
/* Has the end of what was just received come again, for the next listener. */
void upstream_unread(struct upstream *upstream, const char *data, size_t length);
void upstream_write(struct upstream *upstream, const char *data, size_t length);
/* The bytes for which `written` is still to come. */
size_t upstream_queued(const struct upstream *upstream);
