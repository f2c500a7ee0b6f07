#include "manager/own_cluster/own_cluster.h"

#include "common/base/object.h"
#include "common/controller/rights.h"
#include "manager/catalog/topologies.h"
#include "manager/own_cluster/pods.h"

#define UNREAD "has not shown its Nodes and Pods yet"

struct own_cluster {
    struct own_cluster_spec with;
    struct timer
        *timer; /* Every change is acted on from here, so that no source is freed inside its event. */
    bool queues_changed;
    bool queue_needs_it;
    struct rights *rights;      /* NULL while nothing needs the cluster. */
    struct source *node_source; /* These two are NULL until the rights are granted. */
    struct source *pod_source;
    struct own_pods pods;
    char *obstacle;
};

static void schedule(void *arg)
{
    timer_ensure(((struct own_cluster *)arg)->timer, 0);
}

static bool some_queue_needs_it(const struct catalog *catalog)
{
    json_auto_t *queues = catalog_list(catalog, CATALOG_CLUSTER_QUEUE, NULL);
    JX_EACH (queues, queue) {
        struct route route = catalog_route_from(catalog, object_name(queue));
        if (route.checks_known && !route.dispatch_check &&
            queue_topology_use(catalog, queue) == TOPOLOGY_USED) {
            return true;
        }
    }
    return false;
}

static struct source *watch(struct own_cluster *own, const char *path, const struct source_hooks *hooks,
                            void *arg)
{
    struct source_spec spec = {
        .watch = {.path = path}, .hooks = hooks, .hooks_arg = arg, .changed = schedule, .arg = own};
    return source_new(own->with.api, own->with.clock, &spec);
}

static void stop_watching(struct own_cluster *own)
{
    source_free(own->pod_source);
    source_free(own->node_source);
    rights_free(own->rights);
    own->pod_source = own->node_source = NULL;
    own->rights = NULL;
}

static const struct error *fault_of(const struct own_cluster *own)
{
    if (!own->node_source) {
        return NULL;
    }
    return source_fault(own->node_source) ? source_fault(own->node_source) : source_fault(own->pod_source);
}

/* A new string, or NULL. */
static char *find_obstacle(const struct own_cluster *own)
{
    if (own_cluster_is_forbidden(own)) {
        return xasprintf(
            "does not let the manager %s, which a topology in a queue without workers needs; apply "
            "deploy/manager/extras/local-topology.yaml",
            rights_denied(own->rights));
    }
    if (fault_of(own)) {
        return xasprintf("does not show its Nodes and Pods: %s", fault_of(own)->message);
    }
    return own->node_source && source_current(own->node_source) && source_current(own->pod_source)
               ? NULL
               : xstrdup(UNREAD);
}

/* The room speaks in pages of a worker's report, which is the form that the scheduler takes nodes in. */
static void feed_nodes(struct own_cluster *own)
{
    for (bool done = false; !done;) {
        AUTO_BUFFER page = {0};
        buffer_printf(&page, "{\"page\":true");
        done = room_write(&own->pods.room, &page);
        buffer_printf(&page, "}");
        json_auto_t *report = jx_parse(page.data, page.length, NULL);
        JX_EACH_KEY (jx_get(report, "nodes"), name, node) {
            scheduler_set_node(own->with.scheduler, OWN_CLUSTER, name, json_is_null(node) ? NULL : node);
        }
    }
}

static void feed(struct own_cluster *own)
{
    AUTO_FREE char *obstacle = find_obstacle(own);
    /* Half a list would show room that is not there. */
    if (!obstacle || !own->node_source) {
        feed_nodes(own);
    }
    if (text_replace(&own->obstacle, obstacle)) {
        scheduler_set_worker(own->with.scheduler, OWN_CLUSTER,
                             &(struct sched_worker){.unavailable = obstacle});
        own_pods_announce(&own->pods);
    }
}

static void on_timer(void *arg)
{
    struct own_cluster *own = arg;
    if (own->queues_changed) {
        own->queues_changed = false;
        own->queue_needs_it = some_queue_needs_it(own->with.catalog);
    }
    bool needed = own->queue_needs_it || own->pods.assigned;
    if (!needed || (fault_of(own) && fault_of(own)->code == ERROR_FORBIDDEN)) {
        stop_watching(own);
    }
    if (needed && !own->rights) {
        /* Without the right to ungate them, an admitted job's pods would hold their quota and never start. */
        static const char *const takes[] = {"list nodes", "watch nodes", "list pods", "watch pods",
                                            "patch pods", "delete pods", NULL};
        own->rights = rights_new(own->with.api, own->with.clock, takes, schedule, own);
    }
    if (needed && !own->node_source && rights_granted(own->rights)) {
        own->node_source = watch(own, "/api/v1/nodes", &room_node_hooks, &own->pods.room);
        own->pod_source = watch(own, "/api/v1/pods", &own_pod_hooks, &own->pods);
    }
    feed(own);
}

static void on_catalog(void *arg, enum catalog_kind kind, UNUSED const char *key)
{
    struct own_cluster *own = arg;
    /* A ClusterQueue's counters are written all the time, and most installations have no Topology. */
    if (kind == CATALOG_TOPOLOGY || kind == CATALOG_FLAVOR || kind == CATALOG_CHECK ||
        kind == CATALOG_CLUSTER_QUEUE) {
        json_auto_t *topologies = catalog_list(own->with.catalog, CATALOG_TOPOLOGY, NULL);
        if (json_array_size(topologies) || own->queue_needs_it) {
            own->queues_changed = true;
            schedule(own);
        }
    }
}

struct own_cluster *own_cluster_new(const struct own_cluster_spec *spec)
{
    struct own_cluster *own = NEW(struct own_cluster);
    *own = (struct own_cluster){.with = *spec,
                                .timer = timer_new(spec->clock, on_timer, own),
                                .pods = {.changed = spec->pods_changed, .arg = spec->arg}};
    catalog_listen(spec->catalog, on_catalog, own);
    on_catalog(own, CATALOG_TOPOLOGY, NULL);
    feed(own);
    return own;
}

static void tell_nobody(UNUSED void *arg, UNUSED const char *key)
{
}

void own_cluster_free(struct own_cluster *own)
{
    if (!own) {
        return;
    }
    catalog_unlisten(own->with.catalog, own);
    own->pods.changed = tell_nobody;
    stop_watching(own);
    own_pods_clear(&own->pods);
    timer_free(own->timer);
    free(own->obstacle);
    free(own);
}

void own_cluster_set_workload(struct own_cluster *own, const char *key, const json_t *workload)
{
    bool had = own_cluster_has(own, key);
    own_pods_set_workload(&own->pods, key, workload);
    if (had != own_cluster_has(own, key)) {
        /* At once: the scheduler must not find an evicted job's room free while its Pods are still stopping.
         */
        feed(own);
        schedule(own);
    }
}

bool own_cluster_has(const struct own_cluster *own, const char *key)
{
    return own_pods_has(&own->pods, key);
}

const char *own_cluster_obstacle(const struct own_cluster *own)
{
    return own->obstacle;
}

bool own_cluster_is_forbidden(const struct own_cluster *own)
{
    return own->rights && rights_denied(own->rights);
}

bool own_cluster_feed_bindings(struct own_cluster *own, const char *key)
{
    json_auto_t *by_set = own_cluster_pods(own, key);
    json_auto_t *bound = json_object();
    json_auto_t *bindings = json_object();
    bool some_unbound = false;
    JX_EACH_KEY (by_set, set, pods) {
        json_t *nodes = jx_object(bindings, set);
        json_int_t count = 0;
        JX_EACH (pods, pod) {
            const char *node = text_or(jx_str(pod, "spec.nodeName"), NULL);
            some_unbound |= !node;
            if (node) {
                json_object_set_new(nodes, node,
                                    json_integer(json_integer_value(json_object_get(nodes, node)) + 1));
                count++;
            }
        }
        json_object_set_new(bound, set, json_integer(count));
    }
    scheduler_set_bound(own->with.scheduler, key, bound);
    scheduler_set_bindings(own->with.scheduler, key, bindings);
    return some_unbound;
}

json_t *own_cluster_pods(const struct own_cluster *own, const char *key)
{
    return own_pods_by_set(&own->pods, key);
}

bool own_cluster_has_seen(const struct own_cluster *own, const char *version)
{
    return kube_version_compare(own->pods.last_version, version) >= 0;
}
