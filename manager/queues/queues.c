/* Follows the catalog: judges each queue object, and tells the scheduler. */
#include "manager/queues/queues.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/provisioning.h"
#include "manager/queues/record.h"
#include "manager/queues/validity.h"

static void record_free(void *pointer)
{
    struct queue_record *record = pointer;
    if (record) {
        json_decref(record->object);
        json_decref(record->sent);
        json_decref(record->wiring);
        verdict_clear(&record->verdict);
        free(record->pruned_version);
        free(record);
    }
}

static enum placement_policy fleet_policy(const json_t *fleet)
{
    const char *name = object_annotation(fleet, ANNOTATION_PLACEMENT);
    if (text_is(name, "Pack")) {
        return PLACEMENT_PACK;
    }
    return text_is(name, "Spread")    ? PLACEMENT_SPREAD
           : text_is(name, "Ordered") ? PLACEMENT_ORDERED
                                      : PLACEMENT_AUTO;
}

static void feed_cluster_queue(const struct queues *queues, struct queue_record *record)
{
    const struct catalog *catalog = queues->with.catalog;
    const char *name = object_name(record->object);
    struct route route = catalog_route_from(catalog, name);
    /* A provisioning check is answered on the worker, so it does not come before the choice of one. */
    size_t checks = json_array_size(jx_get(record->object, "spec.admissionChecksStrategy.admissionChecks")) -
                    queue_provisioning_checks(catalog, record->object);
    json_auto_t *provisioned =
        route.dispatch_check ? NULL : queue_provisioned_flavors(catalog, record->object);
    struct queue_wiring wiring = {
        .inactive = record->verdict.active ? NULL : record->verdict.message,
        .dispatches = route.dispatch_check != NULL,
        .places_later = route.dispatch_check && (checks > 1 || queues->with.settings->external_dispatcher),
        .provisioned_flavors = provisioned,
        .workers = route.workers,
        .policy = fleet_policy(
            catalog_fleet_of(catalog, catalog_get(catalog, CATALOG_CHECK, NULL, route.dispatch_check))),
    };
    /* Being told again would make the scheduler try every waiting job again. */
    json_auto_t *told = record->wiring;
    record->wiring = json_pack("[o? b b O? O? i]", jx_text(wiring.inactive), wiring.dispatches,
                               wiring.places_later, provisioned, wiring.workers, (int)wiring.policy);
    if (!json_equal(told, record->wiring)) {
        scheduler_set_queue(queues->with.scheduler, name, record->object, &wiring);
    }
}

static void rejudge_local_queues(struct queues *queues, const char *cluster_queue)
{
    struct followed_kind *followed = &queues->followed_kinds[CATALOG_LOCAL_QUEUE];
    MAP_EACH (&followed->records, at) {
        if (jx_is(((struct queue_record *)at.value)->object, "spec.clusterQueue", cluster_queue)) {
            reconciler_touch(followed->judging, at.key);
        }
    }
}

static struct verdict with_forbidding_workers(const struct queues *queues, struct verdict verdict)
{
    AUTO_BUFFER workers = {0};
    JX_EACH_KEY (queues->cannot_provision, name, yes) {
        buffer_join(&workers, ", ", "%s", name);
    }
    if (!verdict.active || !workers.length) {
        return verdict;
    }
    verdict_clear(&verdict);
    return (struct verdict){
        true, REASON_LACKS_RIGHTS,
        xasprintf("Davit may not make ProvisioningRequests on %.2000s, so jobs go there on trust",
                  workers.data)};
}

static struct verdict verdict_of(const struct followed_kind *followed, const json_t *object)
{
    const struct queues *queues = followed->queues;
    if (followed->kind == CATALOG_CLUSTER_QUEUE) {
        return verdict_of_cluster_queue(queues->with.catalog, object);
    }
    if (followed->kind == CATALOG_LOCAL_QUEUE) {
        const struct queue_record *feeds = map_get(&queues->followed_kinds[CATALOG_CLUSTER_QUEUE].records,
                                                   jx_str(object, "spec.clusterQueue"));
        return verdict_of_local_queue(object, feeds ? &feeds->verdict : NULL);
    }
    if (followed->kind == CATALOG_COHORT) {
        return verdict_of_cohort(queues->with.catalog, object);
    }
    if (followed->kind == CATALOG_CHECK && jx_is(object, "spec.controllerName", MANAGED_BY)) {
        return verdict_of_check(queues->with.catalog, object);
    }
    if (followed->kind == CATALOG_CHECK && jx_is(object, "spec.controllerName", PROVISIONING_CONTROLLER)) {
        return with_forbidding_workers(queues, verdict_of_check(queues->with.catalog, object));
    }
    return (struct verdict){0};
}

static void judge(void *arg, const char *key)
{
    struct followed_kind *followed = arg;
    struct queue_record *record = map_get(&followed->records, key);
    if (!record) {
        return;
    }
    AUTO_VERDICT before = record->verdict;
    record->verdict = verdict_of(followed, record->object);
    if (followed->kind == CATALOG_CLUSTER_QUEUE) {
        feed_cluster_queue(followed->queues, record);
        if (!text_is(before.message, record->verdict.message)) {
            rejudge_local_queues(followed->queues, key);
        }
    }
    reconciler_touch(followed->writing, key);
}

static void rejudge_all(struct followed_kind *followed)
{
    MAP_EACH (&followed->records, at) {
        reconciler_touch(followed->judging, at.key);
    }
}

static void rewrite_deleting(struct followed_kind *followed)
{
    MAP_EACH (&followed->records, at) {
        if (object_deleting(((struct queue_record *)at.value)->object)) {
            reconciler_touch(followed->writing, at.key);
        }
    }
}

static void rejudge_dependents(struct queues *queues, enum catalog_kind kind, const char *key)
{
    if (kind == CATALOG_FLAVOR) {
        rewrite_deleting(&queues->followed_kinds[CATALOG_TOPOLOGY]);
    }
    if (kind == CATALOG_CLUSTER_QUEUE) {
        rejudge_local_queues(queues, key);
        rewrite_deleting(&queues->followed_kinds[CATALOG_FLAVOR]);
        rewrite_deleting(&queues->followed_kinds[CATALOG_CHECK]);
    } else if (kind != CATALOG_LOCAL_QUEUE) {
        rejudge_all(&queues->followed_kinds[CATALOG_CHECK]);
        rejudge_all(&queues->followed_kinds[CATALOG_COHORT]);
        rejudge_all(&queues->followed_kinds[CATALOG_CLUSTER_QUEUE]);
    }
}

/* Most changes are our own status writes, which bear on no other object. */
static bool matters(enum catalog_kind kind, const json_t *before, const json_t *after)
{
    bool status_is_input = kind == CATALOG_CHECK || kind == CATALOG_CLUSTER;
    return !before || !after || !jx_same_at(before, after, "spec") ||
           !jx_same_at(before, after, "metadata.uid") || !jx_same_at(before, after, "metadata.annotations") ||
           object_deleting(before) != object_deleting(after) ||
           (status_is_input && condition_true(jx_get(before, "status"), "Active") !=
                                   condition_true(jx_get(after, "status"), "Active"));
}

static void feed_flavor(const struct queues *queues, const char *name, const json_t *flavor)
{
    json_auto_t *usable = jx_clone(flavor);
    if (usable && !queues->reads_topologies) {
        jx_set(usable, "spec.topologyName", NULL);
    }
    scheduler_set_flavor(queues->with.scheduler, name, usable);
}

/* The CRD or the right may come, or go, while the manager runs. */
static void follow_topology_access(struct queues *queues)
{
    bool reads = catalog_reads(queues->with.catalog, CATALOG_TOPOLOGY);
    if (reads != queues->reads_topologies) {
        queues->reads_topologies = reads;
        MAP_EACH (&queues->followed_kinds[CATALOG_FLAVOR].records, at) {
            feed_flavor(queues, at.key, ((struct queue_record *)at.value)->object);
        }
        rejudge_dependents(queues, CATALOG_TOPOLOGY, NULL);
    }
}

static void feed_local_queue(const struct queues *queues, const json_t *before, const json_t *after)
{
    if (before &&
        (!jx_same_at(before, after, "metadata.uid") || !jx_same_at(before, after, "spec.clusterQueue"))) {
        scheduler_remove_local_queue(queues->with.scheduler, before);
    }
    if (after) {
        scheduler_set_local_queue(queues->with.scheduler, after, clock_wall_ms(queues->with.clock));
    }
}

/* Returns whether other objects may be affected. */
static bool follow(struct followed_kind *followed, const char *key, const json_t *object)
{
    struct queue_record *record = map_get(&followed->records, key);
    bool changed = matters(followed->kind, record ? record->object : NULL, object);
    if (changed && followed->kind == CATALOG_LOCAL_QUEUE &&
        followed->queues->with.settings->usage.sampling_ms) {
        feed_local_queue(followed->queues, record ? record->object : NULL, object);
    }
    if (!object) {
        record_free(map_remove(&followed->records, key));
    } else {
        if (!record) {
            record = NEW(struct queue_record);
            map_put(&followed->records, key, record);
        }
        json_decref(record->object);
        record->object = jx_ref(object);
        record->suspect = true;
        record->recount |= changed;
        reconciler_touch(followed->writing, key);
    }
    if (!changed) {
        return false;
    }
    struct scheduler *scheduler = followed->queues->with.scheduler;
    if (followed->kind == CATALOG_TOPOLOGY) {
        scheduler_set_topology(scheduler, key, queue_object_check(object, NULL) ? object : NULL);
    } else if (followed->kind == CATALOG_FLAVOR) {
        feed_flavor(followed->queues, key, object);
    } else if (followed->kind == CATALOG_COHORT) {
        scheduler_set_cohort(scheduler, key, object);
    } else if (followed->kind == CATALOG_CLUSTER_QUEUE && !object) {
        scheduler_set_queue(scheduler, key, NULL, NULL);
    } else if (followed->kind == CATALOG_CLUSTER_QUEUE) {
        json_decrefp(&record->wiring);
    }
    judge(followed, key);
    return true;
}

static void feed_namespace(const struct queues *queues, const char *name, const json_t *namespace)
{
    json_auto_t *none = json_object();
    const json_t *labels = jx_get(namespace, "metadata.labels");
    scheduler_set_namespace(queues->with.scheduler, name, namespace && !labels ? none : labels);
}

/* The catalog lists ClusterQueues before LocalQueues, whose verdicts rest on theirs. */
static void load(struct queues *queues)
{
    json_auto_t *namespaces = catalog_list(queues->with.catalog, CATALOG_NAMESPACE, NULL);
    JX_EACH (namespaces, namespace) {
        feed_namespace(queues, object_name(namespace), namespace);
    }
    for (size_t i = 0; i < FOLLOWED_KINDS; i++) {
        struct followed_kind *followed = &queues->followed_kinds[i];
        json_auto_t *objects = catalog_list(queues->with.catalog, followed->kind, NULL);
        JX_EACH (objects, object) {
            AUTO_FREE char *key = object_key(object);
            follow(followed, key, object);
        }
    }
    queues->synced = true;
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct queues *queues = arg;
    follow_topology_access(queues);
    if (!queues->synced) {
        if (catalog_synced(queues->with.catalog)) {
            load(queues);
        }
        return;
    }
    const json_t *object = catalog_get(queues->with.catalog, kind, NULL, key);
    if (!key && kind == CATALOG_PROVISIONING) {
        rejudge_dependents(queues, kind, NULL);
    } else if (key && kind == CATALOG_NAMESPACE) {
        feed_namespace(queues, key, object);
    } else if (key && (size_t)kind < FOLLOWED_KINDS && follow(&queues->followed_kinds[kind], key, object)) {
        rejudge_dependents(queues, kind, key);
    }
}

void queues_set_cannot_provision(struct queues *queues, const char *worker, bool cannot)
{
    if (cannot == (json_object_get(queues->cannot_provision, worker) != NULL)) {
        return;
    }
    if (cannot) {
        json_object_set_new(queues->cannot_provision, worker, json_true());
    } else {
        json_object_del(queues->cannot_provision, worker);
    }
    rejudge_all(&queues->followed_kinds[CATALOG_CHECK]);
}

bool queues_synced(const struct queues *queues)
{
    return queues->synced;
}

struct queues *queues_new(const struct queues_spec *spec)
{
    struct queues *queues = NEW(struct queues);
    queues->with = *spec;
    queues->cannot_provision = json_object();
    queues->sample_timer = timer_new(spec->clock, counters_on_sample, queues);
    queues->count_timer = timer_new(spec->clock, counters_on_timer, queues);
    for (size_t i = 0; i < FOLLOWED_KINDS; i++) {
        struct followed_kind *followed = &queues->followed_kinds[i];
        *followed = (struct followed_kind){.queues = queues,
                                           .kind = (enum catalog_kind)i,
                                           .judging = reconciler_new(spec->clock, judge, followed),
                                           .writing = reconciler_new(spec->clock, record_write, followed)};
    }
    catalog_listen(spec->catalog, on_catalog, queues);
    on_catalog(queues, CATALOG_FLAVOR, NULL);
    return queues;
}

void queues_free(struct queues *queues)
{
    if (!queues) {
        return;
    }
    catalog_unlisten(queues->with.catalog, queues);
    timer_free(queues->count_timer);
    timer_free(queues->sample_timer);
    for (size_t i = 0; i < FOLLOWED_KINDS; i++) {
        reconciler_free(queues->followed_kinds[i].judging);
        reconciler_free(queues->followed_kinds[i].writing);
        map_clear(&queues->followed_kinds[i].records, record_free);
    }
    json_decref(queues->cannot_provision);
    free(queues);
}
