#include "manager/server/gateway.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/names.h"
#include "manager/server/front_proxy.h"
#include "manager/server/relay.h"

/* How a replica says whom it has verified. They mean nothing from any other peer. */
#define HEADER_AGENT "davit-v1-agent"
#define HEADER_USER "davit-v1-user"

struct gateway {
    const struct clock *clock;
    struct authority *authority;
    struct http_server *server;
    struct front_proxy *front_proxy;
    json_t *hosts;
    const char *(*leader_url)(void *arg);
    void *leader_arg;

    struct pki_pair identity; /* Towards the leader. It is renewed with the serving certificate. */
    struct http_client *to_leader;
    char *relayed_to;
    struct relay *relays;

    gateway_agent_fn *serve_agent;
    void *agent_arg;
    gateway_user_fn *serve_user;
    void *user_arg;
};

static void renew(struct gateway *gateway)
{
    struct error err = {0};
    AUTO_PKI_PAIR serving = {0};
    pki_pair_clear(&gateway->identity);
    if (!authority_mint_replica(gateway->authority, PKI_SERVER, gateway->hosts, &serving, &err) ||
        !http_server_set_certificate(gateway->server, &serving, &err) ||
        !authority_mint_replica(gateway->authority, PKI_CLIENT, NULL, &gateway->identity, &err)) {
        log_error("cannot renew this replica's certificates", "error", err.message);
    }
}

static void on_authority(void *arg)
{
    struct gateway *gateway = arg;
    if (!authority_replica_current(gateway->authority, gateway->identity.cert_pem)) {
        renew(gateway);
    }
    http_client_configure(gateway->to_leader,
                          &(struct http_client_options){.ca_pem = authority_bundle(gateway->authority),
                                                        .cert_pem = gateway->identity.cert_pem,
                                                        .key_pem = gateway->identity.key_pem,
                                                        .server_name = MANAGER_SERVER_NAME,
                                                        .proxy_url = ""});
}

static bool from_replica(const struct gateway *gateway, struct http_exchange *exchange)
{
    return text_is(http_peer(exchange, authority_replica_trust(gateway->authority)), MANAGER_SERVER_NAME);
}

static const char *agent_of(const struct gateway *gateway, struct http_exchange *exchange)
{
    const char *name = http_peer(exchange, authority_agent_trust(gateway->authority));
    return !name && from_replica(gateway, exchange) ? http_header(exchange, HEADER_AGENT) : name;
}

static json_t *user_of(const struct gateway *gateway, struct http_exchange *exchange)
{
    if (!from_replica(gateway, exchange)) {
        return front_proxy_user(gateway->front_proxy, exchange);
    }
    const char *text = text_or(http_header(exchange, HEADER_USER), "");
    return jx_parse(text, strlen(text), NULL);
}

static bool admit_agent(void *arg, struct http_exchange *exchange, struct error *err)
{
    return agent_of(arg, exchange) ||
           error_set(err, ERROR_UNAUTHORIZED,
                     "this path needs the current certificate of one of this manager's agents");
}

static bool admit_user(void *arg, struct http_exchange *exchange, struct error *err)
{
    json_auto_t *user = user_of(arg, exchange);
    return user || error_set(err, ERROR_UNAUTHORIZED, "this path is served only through the API server");
}

static void forward(struct gateway *gateway, struct http_exchange *exchange, const char *name,
                    const char *value)
{
    const char *leader = gateway->leader_url(gateway->leader_arg);
    /* One hop only: two replicas may each think that the other leads. */
    if (!leader || from_replica(gateway, exchange)) {
        http_add_header(exchange, "Retry-After", "1");
        http_reply_text(exchange, 503, "no replica of the manager leads at the moment\n");
        return;
    }
    if (text_replace(&gateway->relayed_to, leader)) {
        relays_end(&gateway->relays);
    }
    AUTO_FREE char *header = xasprintf("%s: %s", name, value);
    relay_start(&gateway->relays, gateway->clock, gateway->to_leader, leader, header, exchange);
}

static void serve_agent(void *arg, struct http_exchange *exchange)
{
    struct gateway *gateway = arg;
    AUTO_FREE char *name = xstrdup(agent_of(gateway, exchange));
    struct agent_identity agent;
    if (name && !gateway->serve_agent) {
        forward(gateway, exchange, HEADER_AGENT, name);
    } else if (agent_identity_split(name, &agent)) {
        gateway->serve_agent(gateway->agent_arg, &agent, exchange);
    } else {
        http_reply_text(exchange, 401, "the certificate no longer names an agent\n");
    }
}

static void serve_user(void *arg, struct http_exchange *exchange)
{
    struct gateway *gateway = arg;
    json_auto_t *user = user_of(gateway, exchange);
    if (!user) {
        http_reply_text(exchange, 401, "the certificate is no longer the API server's\n");
    } else if (gateway->serve_user) {
        gateway->serve_user(gateway->user_arg, user, exchange);
    } else if (gateway->serve_agent) {
        http_reply_text(exchange, 404, "nothing is served at this path\n");
    } else {
        AUTO_FREE char *text = json_dumps(user, JSON_COMPACT | JSON_ENSURE_ASCII);
        forward(gateway, exchange, HEADER_USER, text);
    }
}

struct gateway *gateway_new(struct loop *loop, struct kube_api *api, struct authority *authority,
                            const struct gateway_options *options, struct error *err)
{
    static const char *const user_paths[] = {"/apis", "/apis/*", "/openapi/*"};
    struct http_server *server = http_server_new(loop, options->listen, true, err);
    if (!server) {
        return NULL;
    }
    struct gateway *gateway = NEW(struct gateway);
    *gateway = (struct gateway){.clock = loop_clock(loop),
                                .authority = authority,
                                .server = server,
                                .front_proxy = front_proxy_new(api),
                                .hosts = json_pack("[s]", MANAGER_SERVER_NAME),
                                .leader_url = options->leader_url,
                                .leader_arg = options->arg,
                                .to_leader = http_client_new(loop, &(struct http_client_options){0})};
    json_array_extend(gateway->hosts, (json_t *)options->hosts);
    http_server_route(server, &(struct http_route){NULL, AGENT_PATH_PREFIX "*", serve_agent, gateway,
                                                   HTTP_MAX_BODY_BYTES, admit_agent});
    for (size_t i = 0; i < COUNT_OF(user_paths); i++) {
        http_server_route(server,
                          &(struct http_route){NULL, user_paths[i], serve_user, gateway, 0, admit_user});
    }
    authority_listen(authority, on_authority, gateway);
    if (authority_ready(authority)) {
        on_authority(gateway);
    }
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway) {
        return;
    }
    authority_unlisten(gateway->authority, gateway);
    relays_end(&gateway->relays);
    http_client_free(gateway->to_leader);
    http_server_free(gateway->server);
    front_proxy_free(gateway->front_proxy);
    pki_pair_clear(&gateway->identity);
    json_decref(gateway->hosts);
    free(gateway->relayed_to);
    free(gateway);
}

struct http_server *gateway_server(struct gateway *gateway)
{
    return gateway->server;
}

void gateway_serve_agents(struct gateway *gateway, gateway_agent_fn *serve, void *arg)
{
    gateway->serve_agent = serve;
    gateway->agent_arg = arg;
    relays_end(&gateway->relays);
}

void gateway_serve_users(struct gateway *gateway, gateway_user_fn *serve, void *arg)
{
    gateway->serve_user = serve;
    gateway->user_arg = arg;
}
