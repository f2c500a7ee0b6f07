/* Requests to one API server with its credentials on, and its answers as errors. Calls, watches and streams
 * all go through here. Private to this library. */
#pragma once

#include "common/kube/kubeconfig.h"
#include "common/net/http_client.h"

struct wire;
struct wire_transfer;

/* Copied. */
struct wire_request {
    const char *method;
    const char *path;
    const char *body;
    const char *content_type;
    const char *accept;
    const char *if_none_match;
    int64_t timeout_ms;
    const json_t *upgrade; /* As tunnel_offer() gives it. */
};

/* Takes over the config. */
struct wire *wire_new(struct loop *loop, struct kube_config *config);
/* Its transfers must have ended or been canceled. */
void wire_free(struct wire *wire);
void wire_reconfigure(struct wire *wire, struct kube_config *config);
const struct kube_config *wire_config(const struct wire *wire);
void wire_drop_connections(struct wire *wire);

/* As http_send(), but a response's err also covers its status. A 401 is tried again with newer credentials.
 */
struct wire_transfer *wire_send(struct wire *wire, const struct wire_request *request,
                                const struct http_handler *handler, void *arg);
void wire_cancel(struct wire_transfer *transfer);
void wire_pause(struct wire_transfer *transfer, bool paused);

/* The error for an HTTP status of 300 or more, whose body may be a Status or plain text. */
void status_error(struct error *err, int status, const char *body, size_t length);
/* How long the server asks to be spared such requests. It says so also when only one CRD is broken. */
int64_t retry_after_ms(const struct http_response *response);
