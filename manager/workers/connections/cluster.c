#include "manager/workers/connections/cluster.h"

#include <malloc.h>

#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/observer/report.h"

enum {
    FILE_POLL_MS = 2000,
    /* An agent that is expected gets a head start, which spares the manager listing the worker's Pods. */
    UNKNOWN_AGENT_HEAD_START_MS = 2000,
    KNOWN_AGENT_HEAD_START_MS = 5000,
    /* It runs anew whenever another agent arrives: a large fleet's agents take a while to get through. */
    LONGEST_HEAD_START_MS = 30000,
    /* A Secret and its MultiKueueCluster are often deleted together, the Secret first. */
    CREDENTIALS_KEPT_MS = 30000,
};

static const struct metric reports_total = {
    "davit_reports_total",
    METRIC_COUNTER,
    "Reports about workers, by who made them and what became of them.",
    {"cluster", "source", "result"}};
static const struct metric report_bytes_total = {
    "davit_report_bytes_total", METRIC_COUNTER, "Bytes of reports about workers.", {"cluster", "source"}};

json_t *cluster_report(struct cluster *cluster, enum report_source source, const char *text, size_t length,
                       struct error *err)
{
    const struct worker *worker = roster_find(cluster->all->options.roster, cluster->name);
    bool had_agent = worker && worker->has_agent;
    json_t *reply = roster_report(cluster->all->options.roster, cluster->name, source, text, length, err);
    const char *by = source == REPORT_BY_AGENT ? "agent" : "manager";
    metric_add(&reports_total, LABELS(cluster->name, by, reply ? "accepted" : "refused"), 1);
    metric_add(&report_bytes_total, LABELS(cluster->name, by), (double)length);
    if (reply && source == REPORT_BY_AGENT) {
        cluster->agent = AGENT_HEARD;
        if (worker && !had_agent && worker->has_agent) {
            cluster->all->agent_arrived_ms = clock_now_ms(cluster->all->clock);
        }
    }
    return reply;
}

static void on_own_report(void *arg, const char *text, size_t length)
{
    struct cluster *cluster = arg;
    json_auto_t *reply = cluster_report(cluster, REPORT_BY_MANAGER, text, length, NULL);
    observer_answer(cluster->observer, reply);
}

static void stop_observing(struct cluster *cluster)
{
    turnstile_turn_end(cluster->observing);
    if (cluster->observer) {
        observer_free(cluster->observer);
        cluster->observer = NULL;
        /* A large worker's records would otherwise stay resident for good. */
        malloc_trim(0);
    }
}

static void stop_delivery(struct cluster *cluster)
{
    delivery_free(cluster->delivery);
    cluster->delivery = NULL;
}

void cluster_touch(struct cluster *cluster)
{
    timer_start(cluster->review, 0);
}

static void touch(void *arg)
{
    cluster_touch(arg);
}

static void touch_duplicates(struct clusters *all)
{
    MAP_EACH (&all->by_name, at) {
        struct cluster *other = at.value;
        if (other->duplicate.reason) {
            cluster_touch(other);
        }
    }
}

/* The agent's certificate names both the registration and the cluster behind it, so it stops counting when
 * the MultiKueueCluster is made anew, or its kubeconfig comes to lead elsewhere. */
static void set_identity(struct cluster *cluster, const char *identity)
{
    AUTO_FREE char *both = identity ? xasprintf("%s %s", object_uid(cluster->object), identity) : NULL;
    AUTO_FREE char *agent_uid = both ? text_digest(both, 32) : NULL;
    if (text_is(agent_uid, cluster->agent_uid)) {
        return;
    }
    stop_delivery(cluster);
    stop_observing(cluster);
    bool had_one = cluster->agent_uid;
    text_replace(&cluster->agent_uid, agent_uid);
    text_replace(&cluster->identity, identity);
    if (had_one) {
        roster_forget_reports(cluster->all->options.roster, cluster->name);
        touch_duplicates(cluster->all);
    }
}

/* Where the cluster's UID may not be read, equal addresses are the only sign. */
static bool same_cluster(const struct link *link, const char *identity, const char *address)
{
    bool unnamed = text_is(link->identity, link->address) || !identity || text_is(identity, address);
    return link->identity &&
           (text_is(link->identity, identity) || (unnamed && text_is(link->address, address)));
}

/* The copies would be missed on the new cluster, and run twice. A new address alone proves nothing. */
static bool leaves_jobs_behind(const struct cluster *cluster)
{
    const struct link *link = &cluster->link;
    return cluster->identity && !text_is(cluster->identity, link->identity) &&
           link_identity_is_uid(cluster->identity) && link_identity_is_uid(link->identity) &&
           roster_may_be_held(cluster->all->options.roster, cluster->name);
}

/* Under two names, each would take the other's copies for orphans. The name that had the cluster first keeps
 * it.
 */
static void claim_identity(struct cluster *cluster)
{
    if (!cluster->link.identity) {
        fault_clear(&cluster->duplicate);
        return;
    }
    if (!text_is(cluster->identity, cluster->link.identity)) {
        MAP_EACH (&cluster->all->by_name, at) {
            const struct cluster *other = at.value;
            if (other != cluster && other->identity &&
                same_cluster(&cluster->link, other->identity, other->link.address)) {
                fault_set(&cluster->duplicate, "DuplicateCluster",
                          "this is the cluster that is already registered as %s: delete one of the two "
                          "MultiKueueClusters, or fix this one's kubeconfig",
                          other->name);
                set_identity(cluster, NULL);
                return;
            }
        }
    }
    if (leaves_jobs_behind(cluster)) {
        fault_set(&cluster->duplicate, "ClusterReplaced",
                  "its kubeconfig leads to another cluster than the one that has its jobs: restore the "
                  "kubeconfig or, if that cluster is gone for good, run kubectl davit drain --force %s",
                  cluster->name);
        timer_ensure(cluster->review, FILE_POLL_MS);
        return;
    }
    fault_clear(&cluster->duplicate);
    set_identity(cluster, cluster->link.identity);
}

static void forget_spare_credentials(struct cluster *cluster)
{
    json_decref(cluster->spare_credentials);
    cluster->spare_credentials = NULL;
}

static void follow_credentials(struct cluster *cluster, int64_t now_ms)
{
    const struct settings *settings = cluster->all->options.settings;
    if (cluster->removed) {
        if (cluster->spare_credentials) {
            link_use(&cluster->link, settings, cluster->spare_credentials);
        }
        return;
    }
    struct fault fault = {0};
    json_auto_t *found = credentials_find(cluster->all->credentials, cluster->object, &fault);
    if (found || now_ms >= cluster->spare_until_ms) {
        forget_spare_credentials(cluster);
    }
    if (found && !cluster->link.credentials && !turnstile_turn_take(cluster->connecting)) {
        return;
    }
    if (found) {
        link_use(&cluster->link, settings, found);
        free(cluster->edition);
        cluster->edition = credentials_edition(cluster->all->credentials, cluster->object);
    } else if (fault.reason) {
        if (cluster->link.client) {
            cluster->spare_credentials = jx_ref(cluster->link.credentials);
            cluster->spare_until_ms = now_ms + CREDENTIALS_KEPT_MS;
        }
        link_refuse(&cluster->link, &fault);
    }
    fault_clear(&fault);
    if (!cluster->link.probe || probe_decided(cluster->link.probe)) {
        turnstile_turn_end(cluster->connecting);
    }
}

const struct fault *cluster_fault(const struct cluster *cluster)
{
    return cluster->link.fault.reason ? &cluster->link.fault : &cluster->duplicate;
}

const char *cluster_agent_namespace(const struct cluster *cluster)
{
    const char *namespace =
        text_or(object_annotation(cluster->object, ANNOTATION_AGENT_NAMESPACE), AGENT_NAMESPACE);
    return text_is_dns_label(namespace) ? namespace : NULL;
}

static void inform_roster(struct cluster *cluster)
{
    const struct clusters *all = cluster->all;
    const struct link *link = &cluster->link;
    const struct worker *worker = roster_find(all->options.roster, cluster->name);
    bool verified = link->identity && !cluster->duplicate.reason && all->own_address;
    bool connecting = link->client && !cluster_fault(cluster)->reason;
    const struct fault *undelivered = cluster->delivery ? delivery_fault(cluster->delivery) : NULL;
    struct worker_link told = {
        /* A removed worker without a connection leaves at once. */
        .api = verified || (connecting && cluster->removed) ? kube_client_api(link->client) : NULL,
        .reachable = verified && link->reachable,
        .fault = cluster_fault(cluster)->message,
        .bar =
            undelivered && text_is(undelivered->reason, REASON_ORIGIN_CHANGED) ? undelivered->message : NULL,
        /* New credentials for the same address keep it reachable, but prove nothing until they are probed. */
        .accepted_secret =
            verified && link->reachable && probe_decided(link->probe) ? cluster->edition : NULL,
        .is_manager =
            verified ? same_cluster(link, all->own_identity, all->own_address) : worker && worker->is_manager,
        .removed = cluster->removed,
        .settings = jx_get(cluster->object, "metadata.annotations"),
    };
    roster_put(all->options.roster, cluster->name, &told);
}

static void tend_delivery(struct cluster *cluster, const struct worker *worker)
{
    const struct clusters_options *options = &cluster->all->options;
    const char *namespace = cluster_agent_namespace(cluster);
    bool wanted = worker->reachable && !cluster->removed && namespace && options->advertise_url &&
                  authority_ready(options->authority);
    if (!wanted || !text_is(namespace, cluster->agent_namespace)) {
        stop_delivery(cluster);
    }
    if (wanted && !cluster->delivery) {
        text_replace(&cluster->agent_namespace, namespace);
        cluster->delivery = delivery_new(&(struct delivery_options){
            .api = worker->api,
            .clock = cluster->all->clock,
            .authority = options->authority,
            .origin = options->settings->origin,
            .url = options->advertise_url,
            .namespace = cluster->agent_namespace,
            .agent = {cluster->name, cluster->agent_uid},
            .checked = touch,
            .arg = cluster,
        });
    }
    if (cluster->delivery) {
        delivery_set_agent(cluster->delivery, worker->has_agent);
    }
}

/* When the manager stops waiting for an agent's first report. */
static int64_t head_start_ends_ms(const struct cluster *cluster)
{
    bool undeliverable = cluster->delivery ? delivery_fault(cluster->delivery)->reason != NULL
                                           : authority_ready(cluster->all->options.authority);
    if (cluster->removed || cluster->agent == AGENT_MISSED ||
        (cluster->agent == AGENT_UNKNOWN && undeliverable)) {
        return 0;
    }
    int64_t since_ms = cluster->usable_since_ms;
    int64_t arrived_ms = cluster->all->agent_arrived_ms;
    int64_t ends_ms =
        (arrived_ms > since_ms ? arrived_ms : since_ms) +
        (cluster->agent == AGENT_HEARD ? KNOWN_AGENT_HEAD_START_MS : UNKNOWN_AGENT_HEAD_START_MS);
    return ends_ms < since_ms + LONGEST_HEAD_START_MS ? ends_ms : since_ms + LONGEST_HEAD_START_MS;
}

static void tend_observer(struct cluster *cluster, const struct worker *worker, int64_t now_ms)
{
    if (!worker->reachable || (worker->has_agent && !worker->agent_outdated)) {
        stop_observing(cluster);
    } else if (cluster->observer && worker->fresh) {
        turnstile_turn_end(cluster->observing);
    } else if (!cluster->observer && now_ms >= head_start_ends_ms(cluster) &&
               turnstile_turn_take(cluster->observing)) {
        log_info("observing a worker through its kubeconfig", "cluster", cluster->name, "why",
                 worker->agent_outdated ? "its agent is outdated" : "no agent reports");
        cluster->agent = AGENT_MISSED;
        cluster->observer = observer_new(
            worker->api, cluster->all->clock,
            &(struct observer_options){
                .origin = cluster->all->options.settings->origin, .send = on_own_report, .arg = cluster});
    }
}

static void note_since(int64_t *since_ms, bool holds, int64_t now_ms)
{
    if (holds != (*since_ms != 0)) {
        *since_ms = holds ? now_ms : 0;
    }
}

static void plan_next_review(struct cluster *cluster, int64_t now_ms)
{
    const int64_t times_ms[] = {
        credentials_in_file(cluster->object) ? now_ms + FILE_POLL_MS : 0,
        cluster->spare_credentials ? cluster->spare_until_ms : 0,
        cluster->usable_since_ms && !cluster->observer ? head_start_ends_ms(cluster) : 0,
        cluster->unobserved_since_ms ? cluster->unobserved_since_ms + UNOBSERVED_PATIENCE_MS : 0,
    };
    int64_t next_ms = INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        if (times_ms[i] > now_ms && times_ms[i] < next_ms) {
            next_ms = times_ms[i];
        }
    }
    if (next_ms != INT64_MAX) {
        timer_ensure(cluster->review, next_ms - now_ms);
    }
}

static void review(void *arg)
{
    struct cluster *cluster = arg;
    struct clusters *all = cluster->all;
    if (cluster->removed && !roster_find(all->options.roster, cluster->name)) {
        log_info("closed the connection to a removed worker", "cluster", cluster->name);
        metrics_forget("cluster", cluster->name);
        cluster_free(cluster);
        touch_duplicates(all);
        return;
    }
    int64_t now_ms = clock_now_ms(all->clock);
    follow_credentials(cluster, now_ms);
    claim_identity(cluster);
    inform_roster(cluster);

    const struct worker *worker = roster_find(all->options.roster, cluster->name);
    note_since(&cluster->usable_since_ms, worker->reachable, now_ms);
    note_since(&cluster->unobserved_since_ms, worker->reachable && !worker->fresh, now_ms);
    tend_delivery(cluster, worker);
    tend_observer(cluster, worker, now_ms);
    link_close_retired(&cluster->link);
    reconciler_touch(all->status, cluster->name);
    plan_next_review(cluster, now_ms);
}

void cluster_set_object(struct cluster *cluster, const json_t *object)
{
    cluster->removed = !object || object_deleting(object);
    if (object) {
        bool made_anew = !text_is(object_uid(object), object_uid(cluster->object));
        json_decref(cluster->object);
        cluster->object = jx_ref(object);
        if (made_anew) {
            AUTO_FREE char *identity = xstrdup(cluster->identity);
            set_identity(cluster, identity);
        }
    }
    cluster_touch(cluster);
}

struct cluster *cluster_new(struct clusters *all, const json_t *object)
{
    const json_t *status = jx_get(object, "status");
    struct cluster *cluster = NEW(struct cluster);
    *cluster = (struct cluster){
        .all = all,
        .review = timer_new(all->clock, review, cluster),
        .connecting = turnstile_turn_new(&all->connecting, all->clock, touch, cluster),
        .observing = turnstile_turn_new(&all->observing, all->clock, touch, cluster),
        .link = {.loop = all->options.loop, .guard = all->options.guard, .changed = touch, .arg = cluster},
    };
    cluster->name = map_put(&all->by_name, object_name(object), cluster);
    if (condition_find(status, CONDITION_AGENT)) {
        cluster->agent = condition_true(status, CONDITION_AGENT) ? AGENT_HEARD : AGENT_MISSED;
    }
    /* An earlier leader's finding holds until a probe says otherwise, so an agent can report while the
     * kubeconfig is down, and a duplicate cannot win by answering first. */
    if (condition_true(status, CONDITION_IDENTITY)) {
        cluster->identity = xstrdup(jx_str(condition_find(status, CONDITION_IDENTITY), "message"));
    }
    cluster_set_object(cluster, object);
    inform_roster(cluster);
    return cluster;
}

void cluster_free(struct cluster *cluster)
{
    stop_delivery(cluster);
    stop_observing(cluster);
    link_clear(&cluster->link);
    turnstile_turn_free(cluster->connecting);
    turnstile_turn_free(cluster->observing);
    timer_free(cluster->review);
    forget_spare_credentials(cluster);
    json_decref(cluster->object);
    fault_clear(&cluster->duplicate);
    free(cluster->edition);
    free(cluster->identity);
    free(cluster->agent_uid);
    free(cluster->agent_namespace);
    map_remove(&cluster->all->by_name, cluster->name);
    free(cluster);
}
