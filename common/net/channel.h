/* The bytes of one accepted connection, through TLS or in plain. Private to this library. */
#pragma once

#include <openssl/ssl.h>
#include <uv.h>

#include "common/net/pki.h"

struct channel;

/* Called from the loop, never from inside the functions below. Only `closed` follows channel_close(). */
struct channel_listener {
    void (*received)(void *arg, const char *data, size_t length);
    void (*written)(void *arg);
    void (*closed)(void *arg); /* By either side. The channel is gone afterwards. */
};

/* A new context that asks for a client certificate, but leaves judging it to channel_peer(). */
SSL_CTX *channel_tls_context(const struct pki_pair *pair, struct error *err);

/* `tls` may be NULL. */
struct channel *channel_accept(uv_stream_t *listening, SSL_CTX *tls, const struct channel_listener *listener,
                               void *arg);
void channel_close(struct channel *channel);
/* Sends what is queued, then tells the peer that nothing follows. */
void channel_finish(struct channel *channel);
void channel_pause(struct channel *channel, bool paused);
void channel_write(struct channel *channel, const char *data, size_t length);
/* The bytes for which `written` is still to come. */
size_t channel_queued(const struct channel *channel);
/* As http_peer(). */
const char *channel_peer(struct channel *channel, const struct pki_trust *trust);
