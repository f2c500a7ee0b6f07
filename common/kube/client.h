/* kube_api over HTTPS. Requests wait in the client's own queue for one of a few connections, by priority and
 * then in turn between namespaces. Each watch and stream has its own connection. */
#pragma once

#include "common/controller/kube_api.h"
#include "common/kube/kubeconfig.h"
#include "common/net/http_client.h"

#define FIELD_MANAGER "davit"

struct kube_client;

/* Takes over the config. */
struct kube_client *kube_client_new(struct loop *loop, struct kube_config *config);
/* Stop its watches and streams first. Calls that remain fail later, from the loop. Accepts NULL, and may be
 * called from any callback. */
void kube_client_close(struct kube_client *client);
/* Valid until the client is closed. */
struct kube_api *kube_client_api(struct kube_client *client);
/* The reverse, for an api that is known to be a client's. */
struct kube_client *kube_client_of(const struct kube_api *api);
const struct kube_config *kube_client_config(const struct kube_client *client);

/* Takes over a new config. Requests under way finish with the old one; watches list again. */
void kube_client_reconfigure(struct kube_client *client, struct kube_config *config);
/* For a server that failed a probe: drops the connections, fails the requests that wait, and has each watch
 * report KUBE_FAILED and start anew. */
void kube_client_restart(struct kube_client *client, const struct error *why);
/* Has watches that are backing off try again now, as when a probe succeeds again. */
void kube_client_retry_watches(struct kube_client *client);

/* Asked just before each write is sent; false fails it with ERROR_NOT_SENT. Reads, reviews and KUBE_URGENT
 * requests are not asked about. */
struct write_guard {
    bool (*allows)(void *arg);
    void *arg;
};
void kube_client_guard(struct kube_client *client, struct write_guard guard);

/* `restored` is called, from inside a cache's event, when that finds the store gone back in time. */
void kube_client_on_restore(struct kube_client *client, void (*restored)(void *arg), void *arg);

/* A GET whose body is handed over as it comes, such as a Pod's log. It has no deadline. */
struct kube_stream;
struct kube_stream_handler {
    void (*data)(void *arg, const char *data, size_t length);
    /* Fires once unless the stream is stopped, and the handle is gone afterwards. NULL at a clean end. */
    void (*ended)(void *arg, const struct error *err);
};
struct kube_stream *kube_stream(struct kube_client *client, const char *path,
                                const struct kube_stream_handler *handler, void *arg);
/* Asks for another protocol, with what tunnel_offer() gave. `answered` fires once unless the stream is
 * stopped, and the handle is gone afterwards. It may pass the response to tunnel_open(). */
struct kube_stream *kube_upgrade(struct kube_client *client, const char *method, const char *path,
                                 const json_t *offer,
                                 void (*answered)(void *arg, const struct http_response *response),
                                 void *arg);
void kube_stream_pause(struct kube_stream *stream, bool paused);
/* Accepts NULL. */
void kube_stream_stop(struct kube_stream *stream);
