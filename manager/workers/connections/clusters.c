#include "common/base/metrics.h"
#include "common/base/object.h"
#include "common/observer/report.h"
#include "manager/workers/connections/cluster.h"

static void touch_all(struct clusters *all)
{
    MAP_EACH (&all->by_name, at) {
        cluster_touch(at.value);
    }
}

static void follow_object(struct clusters *all, const char *name)
{
    const json_t *object = catalog_get(all->options.catalog, CATALOG_CLUSTER, NULL, name);
    struct cluster *cluster = map_get(&all->by_name, name);
    if (cluster) {
        cluster_set_object(cluster, object);
    } else if (object && !object_deleting(object)) {
        cluster_new(all, object);
    }
}

static void follow_all_objects(void *arg)
{
    struct clusters *all = arg;
    if (!catalog_synced(all->options.catalog)) {
        return;
    }
    MAP_EACH (&all->by_name, at) {
        follow_object(all, at.key);
    }
    json_auto_t *objects = catalog_list(all->options.catalog, CATALOG_CLUSTER, NULL);
    JX_EACH (objects, object) {
        follow_object(all, object_name(object));
    }
    roster_set_synced(all->options.roster);
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct clusters *all = arg;
    if (!roster_synced(all->options.roster) || (kind == CATALOG_CLUSTER && !key)) {
        timer_ensure(all->start, 0);
    } else if (kind == CATALOG_CLUSTER) {
        follow_object(all, key);
    }
}

static void on_credentials(void *arg, const char *name)
{
    struct clusters *all = arg;
    MAP_EACH (&all->by_name, at) {
        struct cluster *cluster = at.value;
        if (!name || text_is(credentials_location(cluster->object), name)) {
            cluster_touch(cluster);
        }
    }
}

static void on_authority(void *arg)
{
    struct clusters *all = arg;
    MAP_EACH (&all->by_name, at) {
        struct cluster *cluster = at.value;
        if (cluster->delivery) {
            delivery_check(cluster->delivery);
        }
        cluster_touch(cluster);
    }
}

static void on_worker(void *arg, const char *name)
{
    struct clusters *all = arg;
    struct cluster *cluster = map_get(&all->by_name, name);
    if (cluster) {
        cluster_touch(cluster);
    }
}

/* No worker is used before this, since any of them may be the manager's own cluster. */
static void on_own_probe(void *arg)
{
    struct clusters *all = arg;
    if (!probe_outage(all->own_probe)) {
        all->own_identity = xstrdup(probe_identity(all->own_probe));
        all->own_address = link_address_of(kube_client_config(all->options.client));
        probe_free(all->own_probe);
        all->own_probe = NULL;
        touch_all(all);
    }
}

static void collect_metrics(void *arg)
{
    static const struct metric active = {"davit_worker_active",
                                         METRIC_GAUGE,
                                         "1 while the worker is reachable and its reports are current.",
                                         {"cluster"}};
    static const struct metric agent = {
        "davit_worker_agent", METRIC_GAUGE, "1 while an agent reports for the worker.", {"cluster"}};
    static const struct metric nodes = {
        "davit_worker_nodes", METRIC_GAUGE, "Nodes of the worker, schedulable or not.", {"cluster"}};
    static const struct metric age = {"davit_worker_report_age_seconds",
                                      METRIC_GAUGE,
                                      "Time since the worker's last current report.",
                                      {"cluster"}};
    const struct clusters *all = arg;
    MAP_EACH (roster_workers(all->options.roster), at) {
        const struct worker *worker = at.value;
        metric_set(&active, LABELS(at.key), worker->reachable && worker->fresh);
        metric_set(&agent, LABELS(at.key), worker->has_agent);
        if (worker->reported_ms) {
            metric_set(&nodes, LABELS(at.key), (double)worker_node_count(worker));
            metric_set(&age, LABELS(at.key), (double)(clock_now_ms(all->clock) - worker->reported_ms) / 1000);
        }
    }
}

static void take_report(void *arg, const struct agent_identity *agent, struct http_exchange *exchange)
{
    struct clusters *all = arg;
    /* A reply renews the agent's fencing lease, so it needs our own lease as much as a write does. */
    if (all->options.guard.allows && !all->options.guard.allows(all->options.guard.arg)) {
        http_reply_text(exchange, 503, "this replica's lease has run out");
        return;
    }
    struct cluster *cluster = map_get(&all->by_name, agent->cluster);
    if (!cluster || cluster->removed || !cluster->agent_uid || !text_is(cluster->agent_uid, agent->uid)) {
        http_reply_text(exchange, 403,
                        "this certificate is not that of a registered cluster: register the cluster, and the "
                        "manager delivers a new one");
        return;
    }
    size_t length = 0;
    const char *body = http_body(exchange, &length);
    struct error err = {0};
    json_auto_t *reply = cluster_report(cluster, REPORT_BY_AGENT, body, length, &err);
    if (reply) {
        http_reply_json(exchange, 200, reply);
    } else {
        http_reply_text(exchange, err.code == ERROR_FORBIDDEN ? 403 : 400, "%s", err.message);
    }
}

struct clusters *clusters_new(const struct clusters_options *options)
{
    static const struct roster_listener listener = {.worker_changed = on_worker};
    struct kube_api *api = kube_client_api(options->client);
    struct clusters *all = NEW(struct clusters);
    all->options = *options;
    all->connecting.width = 16;
    all->observing.width = 4; /* Each watch has a connection of its own. */
    all->clock = loop_clock(options->loop);
    all->status = reconciler_new(all->clock, cluster_write_status, all);
    all->credentials = credentials_new(api, options->discovery, options->settings, on_credentials, all);
    all->own_probe = probe_new(api, all->clock, on_own_probe, all);
    all->intake = intake_new(all->clock, take_report, all);
    all->start = timer_new(all->clock, follow_all_objects, all);
    roster_set_fence_lease(options->roster, options->settings->fence_lease_ms);
    roster_listen(options->roster, &listener, all);
    catalog_listen(options->catalog, on_catalog, all);
    authority_listen(options->authority, on_authority, all);
    metrics_add_collector(collect_metrics, all);
    timer_start(all->start, 0);
    return all;
}

void clusters_free(struct clusters *clusters)
{
    if (!clusters) {
        return;
    }
    metrics_remove_collector(clusters);
    intake_free(clusters->intake);
    authority_unlisten(clusters->options.authority, clusters);
    catalog_unlisten(clusters->options.catalog, clusters);
    roster_unlisten(clusters->options.roster, clusters);
    MAP_EACH (&clusters->by_name, at) {
        cluster_free(at.value);
    }
    timer_free(clusters->start);
    probe_free(clusters->own_probe);
    credentials_free(clusters->credentials);
    reconciler_free(clusters->status);
    free(clusters->own_identity);
    free(clusters->own_address);
    free(clusters);
}

void clusters_serve_agent(void *arg, const struct agent_identity *agent, struct http_exchange *exchange)
{
    struct clusters *all = arg;
    if (!text_is(http_path(exchange), REPORT_PATH) || !text_is(http_method(exchange), "POST")) {
        http_reply_text(exchange, 404, "this manager takes reports by POST at " REPORT_PATH);
        return;
    }
    if (!roster_synced(all->options.roster)) {
        http_reply_text(exchange, 503, "the manager is starting");
        return;
    }
    const struct worker *worker = roster_find(all->options.roster, agent->cluster);
    intake_add(all->intake, agent, worker && worker->has_agent, exchange);
}
