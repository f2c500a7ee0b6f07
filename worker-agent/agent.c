#include "worker-agent/agent.h"

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/names.h"
#include "common/controller/cache.h"
#include "common/kinds/abilities.h"
#include "common/observer/observer.h"
#include "common/observer/probe.h"
#include "common/observer/report.h"
#include "worker-agent/identity.h"

enum {
    REPORT_TIMEOUT_MS = 5000
};

static const struct metric reports_total = {
    "davit_agent_reports_total", METRIC_COUNTER, "Reports sent, by what became of them.", {"result"}};
static const struct metric report_bytes_total = {"davit_agent_report_bytes_total", METRIC_COUNTER,
                                                 "Bytes of reports sent."};
static const struct metric connected = {"davit_agent_connected", METRIC_GAUGE,
                                        "1 while the manager accepts the agent's reports."};
static const struct metric synced = {"davit_agent_synced", METRIC_GAUGE,
                                     "1 while the agent's view of its cluster is current."};

struct agent {
    struct loop *loop;
    struct kube_client *client;
    char *secret_key;
    struct cache *secrets;
    struct probe *probe;
    struct identity identity;
    struct http_client *http;
    struct http_transfer *transfer;
    struct observer *observer; /* NULL until there is an identity. */
    int last_status;           /* Of the manager's answers: 0 for none, -1 before the first. */
};

/* Says each change once, since a failure repeats every second. */
static void log_answer(struct agent *agent, const struct http_response *response, int status)
{
    if (status == agent->last_status) {
        return;
    }
    agent->last_status = status;
    if (status == 200) {
        log_info("reporting to the manager", "cluster", agent->identity.cluster, "url", agent->identity.url);
    } else if (response->err) {
        log_warn("cannot reach the manager", "url", agent->identity.url, "error", response->err->message);
    } else {
        AUTO_FREE char *answer = xasprintf("%d %.300s", status, response->body);
        log_warn("the manager refuses the reports", "url", agent->identity.url, "answer", answer);
    }
}

static void on_answer(void *arg, const struct http_response *response)
{
    struct agent *agent = arg;
    agent->transfer = NULL;
    int status = response->err ? 0 : response->status;
    log_answer(agent, response, status);
    metric_add(&reports_total, LABELS(status == 200 ? "accepted" : status ? "refused" : "unanswered"), 1);
    json_auto_t *reply = status == 200 ? jx_parse(response->body, response->length, NULL) : NULL;
    if (status == 0 || status >= 500) {
        /* Behind a load balancer, a new connection may find a healthier replica. */
        http_client_drop_connections(agent->http);
    }
    observer_answer(agent->observer, reply);
}

static void send_report(void *arg, const char *report, size_t length)
{
    static const char *const headers[] = {"Content-Type: application/json", NULL};
    struct agent *agent = arg;
    struct http_request request = {.method = "POST",
                                   .url = agent->identity.url,
                                   .headers = headers,
                                   .body = report,
                                   .length = length,
                                   .timeout_ms = REPORT_TIMEOUT_MS};
    metric_add(&report_bytes_total, NULL, (double)length);
    agent->transfer = http_send(agent->http, &request, &(struct http_handler){.done = on_answer}, agent);
}

static void start_observing(struct agent *agent)
{
    http_cancel(agent->transfer);
    agent->transfer = NULL;
    observer_free(agent->observer);
    json_auto_t *interests = abilities_of_interest();
    struct observer_options options = {.origin = agent->identity.origin,
                                       .fences = true,
                                       .interests = interests,
                                       .send = send_report,
                                       .arg = agent};
    agent->observer = observer_new(kube_client_api(agent->client), loop_clock(agent->loop), &options);
    observer_set_outage(agent->observer, probe_outage(agent->probe));
}

/* A Secret that goes or breaks changes nothing: the last identity may still work, and its copies need
 * fencing. */
static void on_secret(void *arg, const char *key, const json_t *secret)
{
    struct agent *agent = arg;
    struct identity identity = {0};
    struct error err = {0};
    if (!secret) {
        return;
    }
    if (!identity_read(&identity, secret, &err)) {
        log_warn("waiting for the manager to write the Secret", "secret", key, "why", err.message);
        identity_clear(&identity);
        return;
    }
    bool same_origin = text_is(identity.origin, agent->identity.origin);
    identity_clear(&agent->identity);
    agent->identity = identity;
    log_info("read the agent's identity", "cluster", identity.cluster, "origin", identity.origin);
    /* Every replica has this name, also one that was started with another advertised address. */
    http_client_configure(agent->http, &(struct http_client_options){.ca_pem = identity.ca_pem,
                                                                     .cert_pem = identity.cert_pem,
                                                                     .key_pem = identity.key_pem,
                                                                     .verified_name = MANAGER_SERVER_NAME});
    if (!same_origin) {
        start_observing(agent);
    }
}

static void on_secrets_synced(void *arg)
{
    struct agent *agent = arg;
    const struct error *fault = cache_fault(agent->secrets);
    if (fault && fault->code == ERROR_FORBIDDEN) {
        log_error("cannot read the agent's Secret: let its account list and watch it", "secret",
                  agent->secret_key, "error", fault->message);
    } else if (!fault && !agent->observer) {
        log_info("waiting for the manager to write the Secret", "secret", agent->secret_key, "why",
                 "it does once this cluster is registered");
    }
}

static void on_probe(void *arg)
{
    struct agent *agent = arg;
    const struct error *outage = probe_outage(agent->probe);
    if (outage) {
        log_warn("cannot use the API server", "error", outage->message);
        kube_client_restart(agent->client, outage);
    } else {
        kube_client_retry_watches(agent->client);
    }
    if (agent->observer) {
        observer_set_outage(agent->observer, outage);
    }
}

static void collect_metrics(void *arg)
{
    const struct agent *agent = arg;
    metric_set(&connected, NULL, agent->last_status == 200);
    metric_set(&synced, NULL, agent->observer && observer_current(agent->observer, NULL));
}

struct agent *agent_new(struct loop *loop, struct kube_client *client, const char *namespace)
{
    static const struct cache_listener listener = {.changed = on_secret, .synced = on_secrets_synced};
    struct kube_api *api = kube_client_api(client);
    AUTO_FREE char *path = kube_path("v1", "secrets", namespace, NULL);
    struct agent *agent = NEW(struct agent);
    *agent = (struct agent){
        .loop = loop,
        .client = client,
        .secret_key = xasprintf("%s/" AGENT_SECRET, namespace),
        .secrets = cache_new(
            api,
            &(struct cache_spec){.watch = {.path = path, .field_selector = "metadata.name=" AGENT_SECRET}}),
        .probe = probe_new(api, loop_clock(loop), on_probe, agent),
        .http = http_client_new(loop, &(struct http_client_options){0}),
        .last_status = -1,
    };
    cache_listen(agent->secrets, &listener, agent);
    metrics_add_collector(collect_metrics, agent);
    return agent;
}

void agent_free(struct agent *agent)
{
    metrics_remove_collector(agent);
    http_client_free(agent->http);
    observer_free(agent->observer);
    probe_free(agent->probe);
    cache_free(agent->secrets);
    identity_clear(&agent->identity);
    free(agent->secret_key);
    free(agent);
}
