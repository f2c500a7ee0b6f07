/* Requests to one API server with its credentials on, and its answers as errors. Calls, watches and streams
 * all go through here. Private to this library. */
#pragma once

#include "common/kube/kubeconfig.h"
#include "common/net/http_client.h"

struct link;
struct link_transfer;

/* Copied. */
struct link_request {
    const char *method;
    const char *path;
    const char *body;
    const char *content_type;
    const char *accept;
    const char *if_none_match;
    int64_t timeout_ms;
};

/* Takes over the config. */
struct link *link_new(struct loop *loop, struct kube_config *config);
/* Its transfers must have ended or been canceled. */
void link_free(struct link *link);
void link_reconfigure(struct link *link, struct kube_config *config);
const struct kube_config *link_config(const struct link *link);
void link_drop_connections(struct link *link);
/* How much longer the server has asked, by Retry-After, to be left alone. */
int64_t link_held_ms(const struct link *link);

/* As http_send(), but a response's err also covers its status. A 401 is tried again with newer credentials.
 */
struct link_transfer *link_send(struct link *link, const struct link_request *request,
                                const struct http_handler *handler, void *arg);
void link_cancel(struct link_transfer *transfer);
void link_pause(struct link_transfer *transfer, bool paused);

/* The error for an HTTP status of 300 or more, whose body may be a Status or plain text. */
void status_error(struct error *err, int status, const char *body, size_t length);
