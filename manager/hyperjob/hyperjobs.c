/* Watches HyperJobs and all that bears on them. */
#include "manager/hyperjob/hyperjobs.h"

#include "manager/hyperjob/entry.h"
#include "manager/hyperjob/parts/forms.h"

bool hyperjobs_synced(const struct hyperjobs *hyperjobs)
{
    return catalog_synced(hyperjobs->env.catalog) && (!hyperjobs->cache || cache_synced(hyperjobs->cache));
}

static void on_hyperjob(void *arg, const char *key, const json_t *object)
{
    struct hyperjob_entry *entry = entry_ensure(arg, key);
    bool continues = entry->state == ENTRY_ACTIVE && text_is(object_uid(object), object_uid(entry->object));
    json_auto_t *record_before = json_incref(entry->record);
    entry_load(entry, object);
    if (continues) {
        report_change(entry, record_before);
    }
}

static void on_unreadable(void *arg, const json_t *stub, const struct error *err)
{
    const struct hyperjobs *hyperjobs = arg;
    events_warning(hyperjobs->env.events, stub, "Unreadable", "Davit cannot read this HyperJob: %s",
                   err->message);
}

/* Has each HyperJob read anew, in a turn of its own: whether it is ours depends on the catalog. */
static void reload_all(void *arg)
{
    struct hyperjobs *hyperjobs = arg;
    MAP_EACH (&hyperjobs->entries, at) {
        struct hyperjob_entry *entry = at.value;
        if (!hyperjobs->cache) {
            entry_load(entry, NULL);
        } else if (entry->state != ENTRY_FINISHED) {
            entry->must_reload = true;
            entry_touch(entry);
        }
        entry_touch_workloads(entry);
    }
}

static void touch_unfinished(void *arg)
{
    struct hyperjobs *hyperjobs = arg;
    MAP_EACH (&hyperjobs->entries, at) {
        struct hyperjob_entry *entry = at.value;
        if (entry->state != ENTRY_FINISHED) {
            entry_touch(entry);
        }
    }
}

static json_t *without_pod_sets(const json_t *workload)
{
    json_t *slim = json_copy((json_t *)workload);
    jx_set(slim, "spec", json_copy(jx_get(workload, "spec")));
    jx_set(slim, "spec.podSets", NULL);
    return slim;
}

static void on_workload(void *arg, const char *key, const json_t *workload)
{
    struct hyperjobs *hyperjobs = arg;
    struct hyperjob_entry *entry = map_remove(&hyperjobs->by_workload, key);
    if (entry) {
        json_object_del(entry->owned, key);
        entry_touch(entry);
    }
    const json_t *owner = object_controller(workload);
    if (jx_is(owner, "kind", HYPERJOB_KIND) && jx_is(owner, "apiVersion", HYPERJOB_API)) {
        AUTO_FREE char *owner_key =
            xasprintf("%s/%s", object_namespace(workload), text_or(jx_str(owner, "name"), ""));
        entry = entry_ensure(hyperjobs, owner_key);
        json_object_set_new(entry->owned, key, without_pod_sets(workload));
        map_put(&hyperjobs->by_workload, key, entry);
        entry_touch(entry);
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    const struct hyperjobs *hyperjobs = arg;
    if (!key || (kind == CATALOG_NAMESPACE && hyperjobs->env.settings->managed_namespaces)) {
        reload_all(arg);
    } else if (kind == CATALOG_WORKLOAD_PRIORITY || kind == CATALOG_POD_PRIORITY) {
        touch_unfinished(arg);
    }
}

static void on_discovery(void *arg)
{
    static const struct cache_listener listener = {
        .changed = on_hyperjob, .synced = reload_all, .unreadable = on_unreadable};
    struct hyperjobs *hyperjobs = arg;
    bool served = discovery_serves(hyperjobs->env.discovery, HYPERJOB_API, HYPERJOB_RESOURCE);
    if (served && !hyperjobs->cache) {
        AUTO_FREE char *path = kube_path(HYPERJOB_API, HYPERJOB_RESOURCE, NULL, NULL);
        hyperjobs->cache = cache_new(hyperjobs->env.api, &(struct cache_spec){.watch = {.path = path}});
        cache_listen(hyperjobs->cache, &listener, hyperjobs);
    } else if (!served && hyperjobs->cache) {
        cache_free(hyperjobs->cache);
        hyperjobs->cache = NULL;
        reload_all(hyperjobs);
    }
}

struct hyperjobs *hyperjobs_new(const struct dispatch_env *env, struct dispatch *dispatch)
{
    static const struct cache_listener workloads = {.changed = on_workload, .synced = touch_unfinished};
    static const struct roster_listener workers = {.settled = touch_unfinished};
    struct hyperjobs *hyperjobs = NEW(struct hyperjobs);
    hyperjobs->owner = (struct owner){
        .ops = &hyperjob_owner_ops,
        .api_version = HYPERJOB_API,
        .kind = HYPERJOB_KIND,
        .resource = HYPERJOB_RESOURCE,
        .copy_kinds = {kinds_find("batch/v1", "Job"), kinds_find(VOLCANO_JOB_API, "Job")},
    };
    hyperjobs->env = *env;
    hyperjobs->started_ms = clock_now_ms(env->clock);
    hyperjobs->dispatch = dispatch;
    hyperjobs->reconciler = reconciler_new(env->clock, reconcile_hyperjob, hyperjobs);
    dispatch_add_owner(dispatch, &hyperjobs->owner);
    cache_listen(dispatch_workloads(dispatch), &workloads, hyperjobs);
    catalog_listen(env->catalog, on_catalog, hyperjobs);
    roster_listen(env->roster, &workers, hyperjobs);
    discovery_listen(env->discovery, on_discovery, hyperjobs);
    on_discovery(hyperjobs);
    return hyperjobs;
}

void hyperjobs_free(struct hyperjobs *hyperjobs)
{
    if (!hyperjobs) {
        return;
    }
    discovery_unlisten(hyperjobs->env.discovery, hyperjobs);
    roster_unlisten(hyperjobs->env.roster, hyperjobs);
    catalog_unlisten(hyperjobs->env.catalog, hyperjobs);
    reconciler_free(hyperjobs->reconciler);
    if (hyperjobs->cache) {
        cache_free(hyperjobs->cache);
    }
    map_clear(&hyperjobs->by_workload, NULL);
    map_clear(&hyperjobs->entries, entry_free);
    free(hyperjobs);
}
