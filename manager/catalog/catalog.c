#include "manager/catalog/catalog.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/listeners.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/kinds/devices.h"
#include "manager/hyperjob/parts/naming.h"

#define TRAINER_API "trainer.kubeflow.org/v1alpha1"

static const struct catalog_resource resources[CATALOG_KINDS] = {
    [CATALOG_TOPOLOGY] = {KUEUE_API, "Topology", "topologies"},
    [CATALOG_FLAVOR] = {KUEUE_API, "ResourceFlavor", "resourceflavors"},
    [CATALOG_COHORT] = {KUEUE_API, "Cohort", "cohorts"},
    [CATALOG_CLUSTER_QUEUE] = {KUEUE_API, "ClusterQueue", "clusterqueues"},
    [CATALOG_LOCAL_QUEUE] = {KUEUE_API, "LocalQueue", "localqueues"},
    [CATALOG_CHECK] = {KUEUE_API, "AdmissionCheck", "admissionchecks"},
    [CATALOG_PROVISIONING] = {KUEUE_API, "ProvisioningRequestConfig", "provisioningrequestconfigs"},
    [CATALOG_FLEET] = {KUEUE_API, "MultiKueueConfig", "multikueueconfigs"},
    [CATALOG_CLUSTER] = {KUEUE_API, "MultiKueueCluster", "multikueueclusters"},
    [CATALOG_WORKLOAD_PRIORITY] = {KUEUE_API, "WorkloadPriorityClass", "workloadpriorityclasses"},
    [CATALOG_POD_PRIORITY] = {"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"},
    [CATALOG_NAMESPACE] = {"v1", "Namespace", "namespaces"},
    [CATALOG_LIMIT_RANGE] = {"v1", "LimitRange", "limitranges"},
    [CATALOG_RUNTIME_CLASS] = {"node.k8s.io/v1", "RuntimeClass", "runtimeclasses"},
    [CATALOG_DEVICE_CLASS] = {DEVICE_API, "DeviceClass", "deviceclasses"},
    [CATALOG_CLAIM_TEMPLATE] = {DEVICE_API, "ResourceClaimTemplate", "resourceclaimtemplates"},
    [CATALOG_TRAINING_RUNTIME] = {TRAINER_API, "TrainingRuntime", "trainingruntimes"},
    [CATALOG_CLUSTER_TRAINING_RUNTIME] = {TRAINER_API, "ClusterTrainingRuntime", "clustertrainingruntimes"},
    [CATALOG_HYPERJOB] = {HYPERJOB_API, HYPERJOB_KIND, HYPERJOB_RESOURCE},
};

struct shelf {
    struct catalog *catalog;
    enum catalog_kind kind;
    struct cache *cache; /* NULL while the kind is not served. */
};

struct catalog {
    struct kube_api *api;
    struct discovery *discovery;
    const struct settings *settings;
    struct shelf shelves[CATALOG_KINDS];
    struct listeners listeners;
    struct kind_lookup lookup;
};

const struct catalog_resource *catalog_resource(enum catalog_kind kind)
{
    return &resources[kind];
}

static void announce(const struct shelf *shelf, const char *key)
{
    LISTENERS_EACH (&shelf->catalog->listeners, listener) {
        ((catalog_changed_fn *)listener->function)(listener->arg, shelf->kind, key);
    }
}

static void on_changed(void *arg, const char *key, UNUSED const json_t *object)
{
    if (((const struct shelf *)arg)->kind != CATALOG_HYPERJOB) {
        announce(arg, key);
    }
}

static void on_synced(void *arg)
{
    announce(arg, NULL);
}

static bool drop_last_applied(UNUSED void *arg, json_t *object)
{
    object_set_annotation(object, "kubectl.kubernetes.io/last-applied-configuration", NULL);
    return true;
}

static bool keep_names(UNUSED void *arg, json_t *object)
{
    naming_trim(object);
    return true;
}

static void open_shelf(struct shelf *shelf)
{
    static const struct cache_listener listener = {.changed = on_changed, .synced = on_synced};
    const struct catalog_resource *resource = &resources[shelf->kind];
    AUTO_FREE char *path = kube_path(resource->api_version, resource->plural, NULL, NULL);
    struct cache_spec spec = {.watch = {.path = path}, .keep = drop_last_applied, .trees = true};
    spec.keep = shelf->kind == CATALOG_HYPERJOB ? keep_names : spec.keep;
    shelf->cache = cache_new(shelf->catalog->api, &spec);
    cache_listen(shelf->cache, &listener, shelf);
}

static void close_shelf(struct shelf *shelf)
{
    json_auto_t *keys = json_array();
    MAP_EACH (cache_keys(shelf->cache), at) {
        json_array_append_new(keys, jx_text(at.key));
    }
    cache_free(shelf->cache);
    shelf->cache = NULL;
    JX_EACH (keys, key) {
        announce(shelf, json_string_value(key));
    }
}

static void on_discovery(void *arg)
{
    struct catalog *catalog = arg;
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        struct shelf *shelf = &catalog->shelves[kind];
        if (!shelf->cache &&
            discovery_serves(catalog->discovery, resources[kind].api_version, resources[kind].plural)) {
            open_shelf(shelf);
        }
    }
    /* Only now, with a cache for every served kind, is catalog_synced() true to its word for the listeners.
     */
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        struct shelf *shelf = &catalog->shelves[kind];
        if (shelf->cache &&
            !discovery_serves(catalog->discovery, resources[kind].api_version, resources[kind].plural)) {
            close_shelf(shelf);
            announce(shelf, NULL);
        }
    }
}

static const json_t *find_by_kind_name(void *arg, const char *kind_name, const char *namespace,
                                       const char *name)
{
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        if (text_is(resources[kind].kind, kind_name)) {
            return catalog_get(arg, kind, namespace, name);
        }
    }
    return NULL;
}

struct catalog *catalog_new(struct kube_api *api, struct discovery *discovery,
                            const struct settings *settings)
{
    struct catalog *catalog = NEW(struct catalog);
    catalog->api = api;
    catalog->discovery = discovery;
    catalog->settings = settings;
    catalog->lookup = (struct kind_lookup){.find = find_by_kind_name, .arg = catalog};
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        catalog->shelves[kind] = (struct shelf){.catalog = catalog, .kind = kind};
    }
    discovery_listen(discovery, on_discovery, catalog);
    if (discovery_synced(discovery)) {
        on_discovery(catalog);
    }
    return catalog;
}

void catalog_free(struct catalog *catalog)
{
    if (!catalog) {
        return;
    }
    discovery_unlisten(catalog->discovery, catalog);
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        if (catalog->shelves[kind].cache) {
            cache_free(catalog->shelves[kind].cache);
        }
    }
    listeners_clear(&catalog->listeners);
    free(catalog);
}

void catalog_listen(struct catalog *catalog, catalog_changed_fn *changed, void *arg)
{
    listeners_add(&catalog->listeners, (struct listener){.function = (void (*)(void))changed, .arg = arg});
}

void catalog_unlisten(struct catalog *catalog, void *arg)
{
    listeners_remove(&catalog->listeners, arg);
}

/* The last kinds serve one kind of job each, so a broken CRD among them holds up only that. Topologies are
 * done without only for want of the right: a passing fault must not scatter jobs that need one rack. */
static bool is_excused(enum catalog_kind kind, const struct error *fault)
{
    bool is_newer = kind == CATALOG_TOPOLOGY || kind == CATALOG_PROVISIONING;
    return fault && (kind >= CATALOG_DEVICE_CLASS || (is_newer && fault->code == ERROR_FORBIDDEN));
}

bool catalog_reads(const struct catalog *catalog, enum catalog_kind kind)
{
    const struct cache *cache = catalog ? catalog->shelves[kind].cache : NULL;
    return cache && cache_synced(cache);
}

bool catalog_synced(const struct catalog *catalog)
{
    for (enum catalog_kind kind = 0; kind < CATALOG_KINDS; kind++) {
        const struct cache *cache = catalog->shelves[kind].cache;
        bool excused = cache && is_excused(kind, cache_fault(cache));
        if (cache
                ? !cache_synced(cache) && !excused
                : discovery_serves(catalog->discovery, resources[kind].api_version, resources[kind].plural)) {
            return false;
        }
    }
    return discovery_synced(catalog->discovery);
}

const json_t *catalog_get(const struct catalog *catalog, enum catalog_kind kind, const char *namespace,
                          const char *name)
{
    const struct cache *cache = catalog ? catalog->shelves[kind].cache : NULL;
    return cache && name ? cache_peek(cache, namespace, name) : NULL;
}

static int by_name(const void *a, const void *b)
{
    const json_t *left = *(const json_t *const *)a;
    const json_t *right = *(const json_t *const *)b;
    int order = strcmp(object_name(left), object_name(right));
    return order ? order : strcmp(object_namespace(left), object_namespace(right));
}

json_t *catalog_list(const struct catalog *catalog, enum catalog_kind kind, const char *namespace)
{
    json_t *list = json_array();
    const struct cache *cache = catalog->shelves[kind].cache;
    if (!cache || map_size(cache_keys(cache)) == 0) {
        return list;
    }
    AUTO_FREE const json_t **found = xcalloc(map_size(cache_keys(cache)), sizeof(const json_t *));
    size_t count = 0;
    MAP_EACH (cache_keys(cache), at) {
        if (!namespace || (text_starts(at.key, namespace) && at.key[strlen(namespace)] == '/')) {
            found[count] = cache_peek(cache, NULL, at.key);
            count += found[count] != NULL;
        }
    }
    qsort(found, count, sizeof(const json_t *), by_name);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(list, jx_ref(found[i]));
    }
    return list;
}

void catalog_absorb(struct catalog *catalog, enum catalog_kind kind, json_t *object)
{
    if (object && catalog->shelves[kind].cache) {
        cache_absorb(catalog->shelves[kind].cache, object);
    }
}

const struct settings *catalog_settings(const struct catalog *catalog)
{
    return catalog->settings;
}

const struct kind_lookup *catalog_lookup(const struct catalog *catalog)
{
    return &catalog->lookup;
}

bool catalog_manages_namespace(const struct catalog *catalog, const char *namespace)
{
    const struct settings *settings = catalog->settings;
    if (!settings->managed_namespaces) {
        return !text_is(namespace, "kube-system") && !text_is(namespace, settings->namespace);
    }
    /* A namespace too new to be here is known to have one label. */
    const json_t *object = catalog_get(catalog, CATALOG_NAMESPACE, NULL, namespace);
    json_auto_t *labels = object ? jx_ref(jx_get(object, "metadata.labels"))
                                 : json_pack("{ss?}", "kubernetes.io/metadata.name", namespace);
    return selector_matches(settings->managed_namespaces, labels);
}
