/* HTTP/1.1 over libcurl, with a keep-alive pool of its own. Redirects are never followed, and only a GET is
 * ever sent twice.
 * Callbacks run from the loop, never inside the call that started the work, and may start or stop anything,
 * the client included. */
#pragma once

#include "common/base/error.h"
#include "common/net/loop.h"

enum {
    HTTP_MAX_RESPONSE_BYTES = 64 << 20,
    HTTP_PIECE_BYTES = 64 << 10, /* The most of a streamed body that one turn of the loop hands over. */
};

struct http_client;
struct http_transfer;
struct upgrade;

/* Copied. Every field is optional. */
struct http_client_options {
    const char *ca_pem; /* Without it, the system's roots. */
    const char *cert_pem;
    const char *key_pem;
    const char *server_name; /* The name to send in the handshake and to verify, instead of the URL's host. */
    const char *verified_name; /* A DNS name to verify instead, while the URL's host is still sent. */
    /* Without it, HTTPS_PROXY applies unless the URL's host is loopback or in NO_PROXY. "" for none. */
    const char *proxy_url;
    bool insecure;
    bool compress;
    /* Its handshakes take turns with those of the others. A Lease's renewal must not wait in that line. */
    bool one_of_many;
};

struct http_request {
    const char *method; /* Default: GET. */
    const char *url;
    const char *const *headers; /* "Name: value" lines, ended by NULL. */
    const char *body;
    size_t length;
    int64_t timeout_ms; /* For the whole transfer; 0 for none. Connecting takes 10 s at most. */
    /* The headers ask for another protocol, on a connection of its own; see tunnel.h. It has no body, and
     * nothing is streamed. */
    bool upgrade;
};

/* Borrowed for the callback. */
struct http_response {
    /* NULL if a whole response came, whatever its status. Else ERROR_NOT_SENT or ERROR_NO_ANSWER. */
    const struct error *err;
    int status;
    const char *body; /* Never NULL, and NUL-terminated. */
    size_t length;
    const struct http_transfer *transfer;
    struct upgrade *upgrade; /* For tunnel_open(). */
};

struct http_handler {
    /* Fires exactly once, unless the transfer is canceled. The handle is valid until then. */
    void (*done)(void *arg, const struct http_response *response);
    /* Optional. Streams a 2xx body instead of collecting it; other bodies still go to `done`. */
    void (*data)(void *arg, const char *data, size_t length);
    /* Optional, with `data`: the headers of a 2xx response have come. */
    void (*opened)(void *arg, const struct http_response *response);
    /* Optional. Asked once connected, just before sending; false fails the transfer with ERROR_NOT_SENT.
     * It runs inside libcurl, so it must only answer. */
    bool (*may_send)(void *arg);
};

struct http_client *http_client_new(struct loop *loop, const struct http_client_options *options);
/* For transfers started from now on; they share no connection with those of other certificates. */
void http_client_configure(struct http_client *client, const struct http_client_options *options);
/* Closes the idle connections, and the others when their transfers end. For a server that went silent. */
void http_client_drop_connections(struct http_client *client);
/* Cancels its transfers. Accepts NULL. */
void http_client_free(struct http_client *client);

/* Copies the request and the handler. */
struct http_transfer *http_send(struct http_client *client, const struct http_request *request,
                                const struct http_handler *handler, void *arg);
/* No callback follows. Accepts NULL. */
void http_cancel(struct http_transfer *transfer);
/* Stops or resumes reading a streamed body. */
void http_pause(struct http_transfer *transfer, bool paused);
/* NULL if absent. */
const char *http_response_header(const struct http_response *response, const char *name);
