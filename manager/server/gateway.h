/* A replica's one HTTPS port. It tells agents, the API server's front proxy and other replicas apart by the
 * issuer of their certificates, and hands their requests to the leader, wherever that is. */
#pragma once

#include "common/net/http_server.h"
#include "manager/server/authority.h"

/* Agents may call any path below this one. */
#define AGENT_PATH_PREFIX "/agent/"

struct gateway;

struct gateway_options {
    const char *listen;
    const json_t *hosts; /* What its certificate must cover besides MANAGER_SERVER_NAME. */
    /* The URL of the leader if that is another replica, else NULL. */
    const char *(*leader_url)(void *arg);
    void *arg;
};

struct gateway *gateway_new(struct loop *loop, struct kube_api *api, struct authority *authority,
                            const struct gateway_options *options, struct error *err);
void gateway_free(struct gateway *gateway);
/* For routes that need no identity. One that is longer than the gateway's own, such as "/apis/x/v1", wins. */
struct http_server *gateway_server(struct gateway *gateway);

/* The leader sets these handlers, and sets NULL when its term ends. Without one, a request is forwarded to
 * the leader, or gets 503. A handler must answer the exchange; the identity is borrowed for the call. */

/* The certificate is verified. Whether that cluster is still registered is for the handler to check. */
typedef void gateway_agent_fn(void *arg, const struct agent_identity *agent, struct http_exchange *exchange);
void gateway_serve_agents(struct gateway *gateway, gateway_agent_fn *serve, void *arg);

/* Everything below /apis and /openapi that the API server forwards after applying RBAC.
 * user: {"username", "groups": [], "extra": {}}, as in a review. */
typedef void gateway_user_fn(void *arg, const json_t *user, struct http_exchange *exchange);
void gateway_serve_users(struct gateway *gateway, gateway_user_fn *serve, void *arg);
