#include "manager/runtime/replica.h"

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/names.h"
#include "common/kube/lease.h"
#include "common/net/tls_policy.h"
#include "common/observer/probe.h"
#include "manager/runtime/addresses.h"
#include "manager/runtime/rival.h"
#include "manager/runtime/term.h"
#include "manager/server/scrapes.h"
#include "manager/webhook/webhooks.h"

enum {
    PREPARE_INTERVAL_MS = 20,
    QUIET_START_MS = 2000, /* A wait that is over by then is not worth a warning. */
    ASK_AGAIN_MS = 1000,
    /* For the other caches to list again. One that takes longer renews the term once more. */
    RELIST_MS = 1000,
    FLUSH_PATIENCE_MS = 5000,
};

struct replica {
    struct term_env shared;
    struct options *options;
    const struct clock *clock;
    struct kube_api *api;
    struct probe *probe;
    struct webhooks *webhooks;
    struct scrapes *scrapes;
    struct timer *timer; /* Getting ready, and later the shutdown delay. */
    int64_t started_ms;

    char *username;
    struct kube_call *asking;
    int64_t ask_at_ms;
    struct error ask_problem;
    struct error told;

    bool ready;
    bool stopping;
    struct lease *lease;
    struct rival *rival; /* While it holds the lease. */
    struct term *term;
    struct timer *renewal;  /* Begins the term anew. */
    struct timer *handover; /* Once it is stopping: ends the term. */
    bool term_outdated;
    int64_t restored_wall_ms;
};

static const struct metric leader_gauge = {"davit_leader", METRIC_GAUGE, "Whether this replica leads."};

static bool may_write(void *arg)
{
    const struct replica *replica = arg;
    return replica->term && !replica->term_outdated &&
           (!replica->lease || (lease_held(replica->lease) && rival_is_out(replica->rival)));
}

static const char *leader_url(void *arg)
{
    const struct replica *replica = arg;
    return replica->lease ? lease_leader_address(replica->lease) : NULL;
}

static void set_leading(void *arg, bool leading)
{
    struct replica *replica = arg;
    if (leading == (replica->term != NULL)) {
        return;
    }
    log_info(leading ? "leading" : "no longer leading", "origin", replica->options->settings.origin);
    term_free(replica->term);
    json_auto_t *gaps = replica->lease ? lease_gaps(replica->lease) : NULL;
    replica->term =
        leading ? term_new(&replica->shared, (struct history){gaps, replica->restored_wall_ms}) : NULL;
    replica->term_outdated = false;
    metric_set(&leader_gauge, NULL, leading);
}

static void renew_term(void *arg)
{
    struct replica *replica = arg;
    if (replica->term_outdated) {
        set_leading(replica, false);
        set_leading(replica, true);
    }
}

/* All that a leader remembers is of a future that the store no longer has. */
static void on_restore(void *arg)
{
    struct replica *replica = arg;
    if (!replica->term_outdated) {
        log_warn("the manager cluster has gone back in time, as after a restore");
    }
    replica->restored_wall_ms = clock_wall_ms(replica->clock);
    replica->term_outdated = replica->term != NULL;
    timer_ensure(replica->renewal, RELIST_MS);
}

static void set_elected(void *arg, bool elected)
{
    struct replica *replica = arg;
    set_leading(replica, false);
    rival_free(replica->rival);
    replica->rival = elected ? rival_new(replica->api, replica->clock, replica->options->settings.namespace,
                                         set_leading, replica)
                             : NULL;
}

static void on_username(void *arg, const struct kube_reply *reply)
{
    struct replica *replica = arg;
    json_auto_t *review = kube_reply_object(reply);
    replica->asking = NULL;
    replica->ask_at_ms = clock_now_ms(replica->clock) + ASK_AGAIN_MS;
    replica->username = xstrdup(jx_str(review, "status.userInfo.username"));
    replica->shared.own_username = replica->username;
    if (reply->err) {
        replica->ask_problem = *reply->err;
    }
}

static void ask_username(struct replica *replica)
{
    if (!replica->username && !replica->asking && clock_now_ms(replica->clock) >= replica->ask_at_ms) {
        json_auto_t *review =
            json_pack("{ss ss}", "apiVersion", "authentication.k8s.io/v1", "kind", "SelfSubjectReview");
        struct kube_request request = {"POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review};
        replica->asking = kube_call(replica->api, &request, on_username, replica);
    }
}

/* False with what it waits for. */
static bool can_start(const struct replica *replica, struct error *why)
{
    static const char *const needed[] = {"workloads", "clusterqueues", "localqueues", "resourceflavors"};
    const struct term_env *shared = &replica->shared;
    const struct settings *settings = &replica->options->settings;
    if (!probe_decided(replica->probe) || probe_outage(replica->probe)) {
        return error_set(why, ERROR_NOT_SENT, "the API server: %s",
                         probe_outage(replica->probe) ? probe_outage(replica->probe)->message
                                                      : "no answer yet");
    }
    if (!settings->origin) {
        return error_set(why, ERROR_FORBIDDEN,
                         "leave to get namespace kube-system; apply deploy/manager/rbac.yaml");
    }
    if (!replica->username) {
        return error_set(why, ERROR_NOT_SENT, "a SelfSubjectReview, which needs Kubernetes 1.28 or later: %s",
                         text_or(replica->ask_problem.message, "no answer yet"));
    }
    if (!authority_ready(shared->authority)) {
        return error_set(why, ERROR_NOT_FOUND,
                         "Secret %s/" AUTHORITY_SECRET "; the log says what prevents it",
                         settings->namespace);
    }
    for (size_t i = 0; discovery_synced(shared->discovery) && i < COUNT_OF(needed); i++) {
        if (!discovery_serves(shared->discovery, KUEUE_API, needed[i])) {
            return error_set(why, ERROR_NOT_FOUND,
                             "the CRD of %s in " KUEUE_API "; run kubectl apply --server-side -f deploy/crds",
                             needed[i]);
        }
    }
    return catalog_synced(shared->catalog) ||
           error_set(why, ERROR_NOT_SENT,
                     "the first list of queues and namespaces; the log says what prevents it");
}

static void stand_for_election(struct replica *replica)
{
    AUTO_FREE char *identity = replica_identity(clock_random(replica->clock));
    AUTO_FREE char *address =
        address_for_replicas(replica->options, http_server_port(gateway_server(replica->shared.gateway)));
    log_info("ready", "address", address, "identity", identity);
    if (!replica->options->leader_elect) {
        set_leading(replica, true);
        return;
    }
    struct lease_options options = {
        replica->options->settings.namespace, MANAGER_SERVER_NAME, identity, address, set_elected, replica};
    replica->lease = lease_new(replica->api, replica->clock, &options);
}

static void prepare(struct replica *replica)
{
    ask_username(replica);
    struct error why = {0};
    if (can_start(replica, &why)) {
        replica->ready = true;
        webhooks_open(replica->webhooks);
        stand_for_election(replica);
        return;
    }
    bool slow = clock_now_ms(replica->clock) - replica->started_ms >= QUIET_START_MS;
    if (slow && !text_is(why.message, replica->told.message)) {
        replica->told = why;
        log_warn("not ready", "waiting_for", why.message);
    }
    timer_start(replica->timer, slow ? 10 * PREPARE_INTERVAL_MS : PREPARE_INTERVAL_MS);
}

static void on_timer(void *arg)
{
    struct replica *replica = arg;
    if (replica->stopping) {
        loop_stop(replica->shared.loop);
    } else {
        prepare(replica);
    }
}

/* Watches cannot tell a frozen server from an idle one. */
static void on_probe(void *arg)
{
    struct replica *replica = arg;
    const struct error *outage = probe_outage(replica->probe);
    if (outage) {
        log_warn("cannot use the manager cluster's API server", "error", outage->message);
        kube_client_restart(replica->shared.client, outage);
        return;
    }
    kube_client_retry_watches(replica->shared.client);
    if (!replica->options->settings.origin) {
        replica->options->settings.origin = xstrdup(probe_identity(replica->probe));
    }
}

static void serve_health(UNUSED void *arg, struct http_exchange *exchange)
{
    http_reply_text(exchange, 200, "ok\n");
}

/* Once ready it stays so: without the API server no other replica would do better. */
static void serve_readiness(void *arg, struct http_exchange *exchange)
{
    const struct replica *replica = arg;
    struct error why = {.message = "its own start"};
    if (replica->stopping) {
        http_reply_text(exchange, 503, "stopping\n");
    } else if (replica->ready) {
        http_reply_text(exchange, 200, "ok\n");
    } else {
        can_start(replica, &why);
        http_reply_text(exchange, 503, "waiting for %s\n", why.message);
    }
}

static bool open_port(struct replica *replica, struct error *err)
{
    struct term_env *shared = &replica->shared;
    json_auto_t *hosts = addresses_served(replica->options);
    struct gateway_options options = {replica->options->listen, hosts, leader_url, replica};
    shared->gateway = gateway_new(shared->loop, replica->api, shared->authority, &options, err);
    if (!shared->gateway) {
        return error_wrap(err, "--listen");
    }
    struct http_server *server = gateway_server(shared->gateway);
    const struct settings *settings = &shared->options->settings;
    struct tls_policy policy = {settings->tls.needs_1_3, settings->tls.ciphers, settings->tls.groups};
    if (!http_server_set_tls_policy(server, &policy, err)) {
        return error_wrap(err, "the configuration's tls");
    }
    http_server_route(server, &(struct http_route){"GET", "/healthz", serve_health});
    http_server_route(server, &(struct http_route){"GET", "/readyz", serve_readiness, replica});
    replica->scrapes = scrapes_new(server, replica->api, replica->clock, replica->options->metrics_auth);
    replica->webhooks =
        webhooks_new(server, replica->api, shared->catalog, shared->authority, &replica->options->settings);
    return true;
}

struct replica *replica_new(struct loop *loop, struct options *options, struct error *err)
{
    struct kube_config *config = kubeconfig_for_server(options->kubeconfig, err);
    if (!config) {
        return NULL;
    }
    struct replica *replica = NEW(struct replica);
    struct term_env *shared = &replica->shared;
    *shared = (struct term_env){loop, options, kube_client_new(loop, config), {may_write, replica}};
    kube_client_guard(shared->client, shared->guard);
    replica->options = options;
    replica->clock = loop_clock(loop);
    replica->api = kube_client_api(shared->client);
    replica->started_ms = clock_now_ms(replica->clock);
    replica->timer = timer_new(replica->clock, on_timer, replica);
    replica->renewal = timer_new(replica->clock, renew_term, replica);
    kube_client_on_restore(shared->client, on_restore, replica);
    replica->probe = probe_new(replica->api, replica->clock, on_probe, replica);
    shared->discovery = discovery_new(replica->api, replica->clock);
    shared->catalog = catalog_new(replica->api, shared->discovery, &options->settings);
    shared->authority = authority_new(
        replica->api, replica->clock,
        &(struct authority_options){options->settings.namespace, options->certificate_lifetime_ms});
    if (!open_port(replica, err)) {
        replica_free(replica);
        return NULL;
    }
    metric_set(&leader_gauge, NULL, 0);
    timer_start(replica->timer, 0);
    return replica;
}

static void linger(void *arg)
{
    const struct replica *replica = arg;
    timer_start(replica->timer, replica->ready ? replica->options->shutdown_delay_ms : 0);
}

static void step_down(void *arg)
{
    struct replica *replica = arg;
    set_elected(replica, false);
    if (replica->lease) {
        lease_release(replica->lease, linger, replica);
    } else {
        linger(replica);
    }
}

static void on_flushed(void *arg)
{
    timer_start(((struct replica *)arg)->handover, 0);
}

/* The next leader must find all that this one knew, so the Lease is kept until that is stored. */
void replica_stop(void *arg)
{
    struct replica *replica = arg;
    log_info("stopping");
    replica->stopping = true;
    timer_stop(replica->timer);
    replica->handover = timer_new(replica->clock, step_down, replica);
    if (may_write(replica) && !probe_outage(replica->probe)) {
        timer_start(replica->handover, FLUSH_PATIENCE_MS);
        term_flush(replica->term, on_flushed, replica);
    } else {
        step_down(replica);
    }
}

void replica_free(struct replica *replica)
{
    if (!replica) {
        return;
    }
    set_elected(replica, false);
    lease_free(replica->lease);
    webhooks_free(replica->webhooks);
    scrapes_free(replica->scrapes);
    gateway_free(replica->shared.gateway);
    authority_free(replica->shared.authority);
    catalog_free(replica->shared.catalog);
    discovery_free(replica->shared.discovery);
    probe_free(replica->probe);
    kube_cancel(replica->asking);
    kube_client_close(replica->shared.client);
    timer_free(replica->timer);
    timer_free(replica->renewal);
    timer_free(replica->handover);
    free(replica->username);
    free(replica);
}
