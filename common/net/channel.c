#include "common/net/channel.h"

#include <openssl/err.h>
#include <string.h>

#include "common/net/loop.h"

enum {
    PIECE_BYTES = 64 << 10,
    /* A memory BIO never shrinks, so one that has held more is replaced: a fleet has thousands of
     * connections. */
    KEPT_BIO_BYTES = 8 << 10,
};

/* Checking a signature costs more than serving a request, so a connection remembers the outcome. */
struct checked_peer {
    uint64_t trust_id;
    char *name;
};

struct channel {
    uv_tcp_t tcp;
    uv_shutdown_t shutdown;
    SSL *ssl;
    const struct channel_listener *listener;
    void *arg;
    size_t queued;
    bool paused;
    bool finished;
    struct checked_peer verdicts[4];
    size_t verdict_count;
};

struct outgoing {
    uv_write_t request;
    size_t length;
    char data[];
};

static bool is_closing(const struct channel *channel)
{
    return uv_is_closing((const uv_handle_t *)&channel->tcp);
}

static void on_closed(uv_handle_t *handle)
{
    struct channel *channel = handle->data;
    channel->listener->closed(channel->arg);
    for (size_t i = 0; i < COUNT_OF(channel->verdicts); i++) {
        free(channel->verdicts[i].name);
    }
    SSL_free(channel->ssl);
    free(channel);
}

void channel_close(struct channel *channel)
{
    if (!is_closing(channel)) {
        uv_close((uv_handle_t *)&channel->tcp, on_closed);
    }
}

static void on_written(uv_write_t *request, int status)
{
    struct channel *channel = request->handle->data;
    struct outgoing *outgoing = CONTAINER_OF(request, struct outgoing, request);
    channel->queued -= outgoing->length;
    free(outgoing);
    if (status < 0) {
        channel_close(channel);
    } else if (!is_closing(channel)) {
        channel->listener->written(channel->arg);
    }
}

static void send_raw(struct channel *channel, const char *data, size_t length)
{
    if (!length || channel->finished || is_closing(channel)) {
        return;
    }
    struct outgoing *outgoing = xmalloc(sizeof(*outgoing) + length);
    outgoing->length = length;
    memcpy(outgoing->data, data, length);
    uv_buf_t buffer = {.base = outgoing->data, .len = length};
    if (uv_write(&outgoing->request, (uv_stream_t *)&channel->tcp, &buffer, 1, on_written) == 0) {
        channel->queued += length;
    } else {
        free(outgoing);
        channel_close(channel);
    }
}

static void flush_tls(struct channel *channel)
{
    BIO *out = SSL_get_wbio(channel->ssl);
    char *data = NULL;
    long length = BIO_get_mem_data(out, &data);
    if (length > 0) {
        send_raw(channel, data, (size_t)length);
        (void)BIO_reset(out);
    }
    if (length > KEPT_BIO_BYTES) {
        SSL_set0_wbio(channel->ssl, BIO_new(BIO_s_mem()));
    }
}

void channel_write(struct channel *channel, const char *data, size_t length)
{
    for (size_t at = 0; at < length && !is_closing(channel); at += PIECE_BYTES) {
        size_t piece = length - at < PIECE_BYTES ? length - at : PIECE_BYTES;
        if (!channel->ssl) {
            send_raw(channel, data + at, piece);
        } else if (SSL_write(channel->ssl, data + at, (int)piece) > 0) {
            flush_tls(channel);
        } else {
            ERR_clear_error();
            channel_close(channel);
        }
    }
}

static void decrypt(struct channel *channel, const char *data, size_t length)
{
    BIO_write(SSL_get_rbio(channel->ssl), data, (int)length);
    while (!is_closing(channel) && !channel->finished) {
        char plain[SSL3_RT_MAX_PLAIN_LENGTH];
        ERR_clear_error();
        int count = SSL_read(channel->ssl, plain, sizeof(plain));
        bool waiting = count <= 0 && SSL_get_error(channel->ssl, count) == SSL_ERROR_WANT_READ;
        flush_tls(channel);
        if (count > 0) {
            channel->listener->received(channel->arg, plain, (size_t)count);
        } else if (waiting) {
            if (length > KEPT_BIO_BYTES) {
                SSL_set0_rbio(channel->ssl, BIO_new(BIO_s_mem()));
            }
            return;
        } else {
            ERR_clear_error();
            channel_close(channel);
        }
    }
}

/* One buffer serves all: each read is consumed before the next. */
static void lend_buffer(uv_handle_t *handle, UNUSED size_t suggested, uv_buf_t *buffer)
{
    static char shared[PIECE_BYTES];
    const struct channel *channel = handle->data;
    bool put_off = channel->ssl && !SSL_is_init_finished(channel->ssl) &&
                   !loop_allows_handshake(handle->loop, HANDSHAKE_AS_SERVER);
    *buffer = uv_buf_init(shared, put_off ? 0 : sizeof(shared));
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct channel *channel = stream->data;
    if (count == UV_ENOBUFS) {
        return; /* It was lent none. */
    }
    if (count < 0) {
        channel_close(channel);
    } else if (count == 0 || channel->finished) {
        return; /* Unread input would make the kernel reset the connection, and lose our last words. */
    } else if (channel->ssl) {
        decrypt(channel, buffer->base, (size_t)count);
    } else {
        channel->listener->received(channel->arg, buffer->base, (size_t)count);
    }
}

struct channel *channel_accept(uv_stream_t *listening, SSL_CTX *tls, const struct channel_listener *listener,
                               void *arg)
{
    struct channel *channel = NEW(struct channel);
    channel->listener = listener;
    channel->arg = arg;
    uv_tcp_init(listening->loop, &channel->tcp);
    channel->tcp.data = channel;
    if (tls) {
        channel->ssl = SSL_new(tls);
        if (!channel->ssl) {
            out_of_memory();
        }
        SSL_set_bio(channel->ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
        SSL_set_accept_state(channel->ssl);
    }
    if (uv_accept(listening, (uv_stream_t *)&channel->tcp) != 0 ||
        uv_read_start((uv_stream_t *)&channel->tcp, lend_buffer, on_read) != 0) {
        channel_close(channel);
        return channel;
    }
    uv_tcp_nodelay(&channel->tcp, 1);
    uv_tcp_keepalive(&channel->tcp, 1, 60);
    return channel;
}

void channel_pause(struct channel *channel, bool paused)
{
    if (channel->paused == paused || is_closing(channel)) {
        return;
    }
    channel->paused = paused;
    if (paused) {
        uv_read_stop((uv_stream_t *)&channel->tcp);
    } else {
        uv_read_start((uv_stream_t *)&channel->tcp, lend_buffer, on_read);
    }
}

void channel_finish(struct channel *channel)
{
    if (channel->finished || is_closing(channel)) {
        return;
    }
    if (channel->ssl) {
        SSL_shutdown(channel->ssl);
        ERR_clear_error();
        flush_tls(channel);
    }
    channel->finished = true;
    channel_pause(channel, false);
    if (uv_shutdown(&channel->shutdown, (uv_stream_t *)&channel->tcp, NULL) != 0) {
        channel_close(channel);
    }
}

size_t channel_queued(const struct channel *channel)
{
    return channel->queued;
}

const char *channel_peer(struct channel *channel, const struct pki_trust *trust)
{
    X509 *cert = channel->ssl ? SSL_get0_peer_certificate(channel->ssl) : NULL;
    if (!trust || !cert || X509_cmp_current_time(X509_get0_notAfter(cert)) <= 0 ||
        X509_cmp_current_time(X509_get0_notBefore(cert)) >= 0) {
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(channel->verdicts); i++) {
        if (channel->verdicts[i].trust_id == pki_trust_id(trust)) {
            return channel->verdicts[i].name;
        }
    }
    struct checked_peer *verdict = &channel->verdicts[channel->verdict_count++ % COUNT_OF(channel->verdicts)];
    free(verdict->name);
    *verdict = (struct checked_peer){pki_trust_id(trust),
                                     pki_verify_client(trust, cert, SSL_get_peer_cert_chain(channel->ssl))};
    return verdict->name;
}

/* The handshake still proves that the peer holds its certificate's key. */
static int accept_any_issuer(UNUSED X509_STORE_CTX *context, UNUSED void *arg)
{
    return 1;
}

SSL_CTX *channel_tls_context(const struct pki_pair *pair, struct error *err)
{
    if (!pki_check_pair(pair, err)) {
        return NULL;
    }
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context) {
        out_of_memory();
    }
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20");
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, accept_any_issuer, NULL);
    /* A resumed session would lack the peer's chain. */
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);

    STACK_OF(X509) *chain = pki_read_certs(pair->cert_pem);
    X509 *leaf = sk_X509_shift(chain);
    EVP_PKEY *key = pki_read_key(pair->key_pem);
    if (SSL_CTX_use_cert_and_key(context, leaf, key, chain, 1) != 1) {
        error_set(err, ERROR_INVALID, "TLS cannot use the certificate: %s",
                  text_or(ERR_reason_error_string(ERR_peek_last_error()), "no reason given"));
        ERR_clear_error();
        SSL_CTX_free(context);
        context = NULL;
    }
    X509_free(leaf);
    EVP_PKEY_free(key);
    pki_free_certs(chain);
    return context;
}
