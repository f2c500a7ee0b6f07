/* An HTTP/1.1 server, over TLS or in plain. A request that exceeds a limit is refused at once. */
#pragma once

#include "common/base/jx.h"
#include "common/net/loop.h"
#include "common/net/pki.h"

enum {
    HTTP_MAX_HEADER_BYTES = 64 << 10,
    HTTP_MAX_BODY_BYTES = 8 << 20,       /* Unless the route says otherwise. */
    HTTP_MAX_BUFFERED_BYTES = 128 << 20, /* Of all request bodies together. */
    HTTP_MAX_CONNECTIONS = 2048,         /* Beyond it, the one that has waited longest makes way. */
    HTTP_REQUEST_TIMEOUT_MS = 30000,     /* To send a request, the TLS handshake included. */
    HTTP_IDLE_TIMEOUT_MS = 120000,       /* Between requests, and for a peer that reads nothing. */
    HTTP_STREAM_WINDOW_BYTES = 128 << 10,
};

struct http_server;
/* One request and its reply. It is valid until it is answered with http_reply() or http_stream_end(), which
 * must happen exactly once, now or later, even if the peer has gone or the server has been freed. */
struct http_exchange;

typedef void http_route_fn(void *arg, struct http_exchange *exchange);

struct http_route {
    const char *method; /* NULL for any. */
    const char *path;   /* Exact, or with a final "*" a prefix. The longest match wins. */
    http_route_fn *serve;
    void *arg;
    size_t max_body_bytes;
    /* Optional. Runs before the body is read, and must not answer; false refuses the request with 401. */
    bool (*admit)(void *arg, struct http_exchange *exchange, struct error *err);
};

/* `address` is HOST:PORT, with an empty host for all interfaces and port 0 for any. With `tls`, connections
 * are closed until there is a certificate. */
struct http_server *http_server_new(struct loop *loop, const char *address, bool tls, struct error *err);
/* Accepts NULL. Must not be called from a route. */
void http_server_free(struct http_server *server);
int http_server_port(const struct http_server *server);
/* Copies the route, whose strings must outlive the server. */
void http_server_route(struct http_server *server, const struct http_route *route);
struct tls_policy;
/* Copies the policy, whose lists must outlive the server. */
bool http_server_set_tls_policy(struct http_server *server, const struct tls_policy *policy,
                                struct error *err);
/* For new connections. */
bool http_server_set_certificate(struct http_server *server, const struct pki_pair *pair, struct error *err);

const char *http_method(const struct http_exchange *exchange);
/* The path and query as they were sent. */
const char *http_target(const struct http_exchange *exchange);
/* Unescaped, without the query. */
const char *http_path(const struct http_exchange *exchange);
/* Unescaped; NULL if absent. */
const char *http_query(const struct http_exchange *exchange, const char *name);
/* The first value, or NULL. The name is in lower case. */
const char *http_header(const struct http_exchange *exchange, const char *name);
/* Lower-case name to an array of values. */
const json_t *http_headers(const struct http_exchange *exchange);
/* Whether the headers Connection and Upgrade ask for another protocol. */
bool http_asks_upgrade(const struct http_exchange *exchange);
/* Never NULL, and NUL-terminated. */
const char *http_body(const struct http_exchange *exchange, size_t *length);
/* The common name of the peer's certificate, if `trust` vouches for it as a client; else NULL. Any
 * certificate passes the handshake, so this is the only check. `trust` may be NULL. */
const char *http_peer(struct http_exchange *exchange, const struct pki_trust *trust);

/* For the reply that follows. A value with a line break is dropped. */
void http_add_header(struct http_exchange *exchange, const char *name, const char *value);
void http_reply(struct http_exchange *exchange, int status, const char *content_type, const char *body,
                size_t length);
void http_reply_json(struct http_exchange *exchange, int status, const json_t *body);
void http_reply_text(struct http_exchange *exchange, int status, const char *format, ...) PRINTF_LIKE(3);

struct http_listener {
    /* The peer has gone, or the server. The exchange must still be answered, and may be from here. */
    void (*gone)(void *arg);
    /* Optional. A stream that was full has room again. */
    void (*drained)(void *arg);
    /* For http_stream_switch(): what the peer sends. */
    void (*received)(void *arg, const char *data, size_t length);
};
/* For a reply that comes later. The listener is copied, and is never called from inside these functions. */
void http_listen(struct http_exchange *exchange, const struct http_listener *listener, void *arg);

void http_stream_begin(struct http_exchange *exchange, int status, const char *content_type);
/* Instead of that, answers 101. The stream is then bare bytes both ways, and the listener must set the
 * deadlines. Add the header Upgrade first. */
void http_stream_switch(struct http_exchange *exchange);
/* Stops or resumes reading such a stream. What one read has brought is still received. */
void http_stream_pause(struct http_exchange *exchange, bool paused);
/* Always takes the data. False means the window is full: stop producing until `drained`. */
bool http_stream_write(struct http_exchange *exchange, const char *data, size_t length);
/* Unless `whole`, the connection is cut, so that the peer can tell. */
void http_stream_end(struct http_exchange *exchange, bool whole);
