#include "common/controller/cache.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/listeners.h"
#include "common/base/object.h"
#include "common/base/packed.h"

enum {
    RECENT_TREES = 32, /* A reconcile usually follows a change at once, so the trees used last are kept. */
    LARGE_TREES = 2,   /* So many of those are for large objects, whose trees can take megabytes each. */
    LARGE_BYTES = 8192,
    RECENT_WRITES = 64,
    VERSION_SIZE = 24,
};

struct cache_entry {
    json_t *tree;
    unsigned listing; /* The last list that showed it. */
    unsigned taken;   /* The last list that had begun when it was taken in. */
    bool large;
    char version[VERSION_SIZE];
    char packed[];
};

struct cache {
    struct kube_api *api;
    struct cache_spec spec;
    struct kube_watch *watch;
    struct listeners listeners;
    struct map entries;
    char *watch_version; /* Every change up to this one has been seen. */
    unsigned listing;
    bool in_list;
    bool synced;
    struct error fault;
    struct cache_entry *recent[RECENT_TREES];
    size_t next_recent;
    size_t next_large;
    char absorbed[RECENT_WRITES][VERSION_SIZE]; /* The watch will show these again. */
    size_t next_absorbed;
};

static void entry_free(void *pointer)
{
    struct cache_entry *entry = pointer;
    if (entry) {
        json_decref(entry->tree);
        free(entry);
    }
}

static void keep_tree(struct cache *cache, struct cache_entry *entry, json_t *tree)
{
    entry->tree = json_incref(tree);
    if (!cache->spec.trees) {
        size_t place = entry->large ? cache->next_large++ % LARGE_TREES
                                    : LARGE_TREES + cache->next_recent++ % (RECENT_TREES - LARGE_TREES);
        struct cache_entry **slot = &cache->recent[place];
        if (*slot) {
            json_decref((*slot)->tree);
            (*slot)->tree = NULL;
        }
        *slot = entry;
    }
}

static void forget(struct cache *cache, struct cache_entry *entry)
{
    for (size_t i = 0; entry && entry->tree && i < RECENT_TREES; i++) {
        cache->recent[i] = cache->recent[i] == entry ? NULL : cache->recent[i];
    }
    entry_free(entry);
}

static void tell_changed(struct cache *cache, const char *key, const json_t *object)
{
    LISTENERS_EACH (&cache->listeners, each) {
        const struct cache_listener *listener = each->callbacks;
        listener->changed(each->arg, key, object);
    }
}

static void tell_synced(struct cache *cache)
{
    LISTENERS_EACH (&cache->listeners, each) {
        const struct cache_listener *listener = each->callbacks;
        if (listener->synced) {
            listener->synced(each->arg);
        }
    }
}

/* A list cannot be older than what was known before it was asked for, unless the store was restored. So it
 * overrules such an entry, whatever their versions. */
static bool predates_list(const struct cache *cache, const struct cache_entry *entry)
{
    return cache->in_list && entry->taken != cache->listing;
}

static void notice_restore(const struct cache *cache, const char *known, const char *listed)
{
    if (cache->api->restored && kube_version_compare(known, listed) > 0) {
        cache->api->restored(cache->api->restored_arg);
    }
}

/* Removes the key unless what is held is newer than `version`. */
static void drop(struct cache *cache, const char *key, const char *version)
{
    struct cache_entry *entry = map_get(&cache->entries, key);
    if (entry && (predates_list(cache, entry) || kube_version_compare(entry->version, version) <= 0)) {
        AUTO_FREE char *kept_key = xstrdup(key);
        forget(cache, map_remove(&cache->entries, kept_key));
        tell_changed(cache, kept_key, NULL);
    }
}

static void put(struct cache *cache, json_t *object, bool ahead_of_watch)
{
    AUTO_FREE char *key = object_key(object);
    AUTO_FREE char *version = xstrdup(text_or(jx_str(object, "metadata.resourceVersion"), ""));
    struct cache_entry *old = map_get(&cache->entries, key);
    bool overrules = old && !ahead_of_watch && predates_list(cache, old);
    if (old && !ahead_of_watch) {
        old->listing = cache->listing;
    }
    if (overrules) {
        notice_restore(cache, old->version, version);
    } else if (old && kube_version_compare(version, old->version) <= 0) {
        return;
    }
    if (cache->spec.keep && !cache->spec.keep(cache->spec.keep_arg, object)) {
        drop(cache, key, version);
        return;
    }
    /* A restored store gives out the same versions again. */
    json_auto_t *held = overrules && text_is(version, old->version) ? cache_get(cache, key) : NULL;
    if (json_equal(held, object)) {
        return;
    }
    AUTO_BUFFER bytes = {0};
    packed_write(&bytes, cache->spec.trees ? NULL : object);
    struct cache_entry *entry = xmalloc(sizeof(*entry) + bytes.length);
    *entry = (struct cache_entry){.listing = old              ? old->listing
                                             : ahead_of_watch ? 0
                                                              : cache->listing,
                                  .taken = cache->listing};
    memcpy(entry->version, version, strnlen(version, sizeof(entry->version) - 1));
    entry->large = bytes.length > LARGE_BYTES;
    memcpy(entry->packed, bytes.data, bytes.length);
    if (ahead_of_watch) {
        memcpy(cache->absorbed[cache->next_absorbed++ % RECENT_WRITES], entry->version, VERSION_SIZE);
    }
    map_put(&cache->entries, key, entry);
    forget(cache, old);
    keep_tree(cache, entry, object);
    tell_changed(cache, key, object);
}

static void end_list(struct cache *cache, const char *version)
{
    /* Listeners may absorb objects, so the keys are gathered before any is told. */
    json_auto_t *missing = json_array();
    MAP_EACH (&cache->entries, at) {
        if (((struct cache_entry *)at.value)->listing != cache->listing) {
            json_array_append_new(missing, jx_text(at.key));
        }
    }
    JX_EACH (missing, key) {
        drop(cache, json_string_value(key), version);
    }
    cache->in_list = false;
    cache->synced = true;
}

static void note_unreadable(struct cache *cache, const struct kube_event *event)
{
    AUTO_FREE char *key = object_key(event->object);
    struct cache_entry *entry = map_get(&cache->entries, key);
    if (entry) {
        entry->listing = cache->listing;
    }
    LISTENERS_EACH (&cache->listeners, each) {
        const struct cache_listener *listener = each->callbacks;
        if (listener->unreadable) {
            listener->unreadable(each->arg, event->object, event->err);
        }
    }
}

static void on_event(void *arg, const struct kube_event *event)
{
    struct cache *cache = arg;
    const char *version = event->object ? jx_str(event->object, "metadata.resourceVersion") : event->version;
    if (event->type == KUBE_LIST_END) {
        notice_restore(cache, cache->watch_version, version);
    }
    if (version && (!cache->in_list || event->type == KUBE_LIST_END)) {
        text_replace(&cache->watch_version, version);
    }
    switch (event->type) {
    case KUBE_LIST_BEGIN:
        cache->in_list = true;
        cache->listing++;
        memset(cache->absorbed, 0, sizeof(cache->absorbed));
        break;
    case KUBE_PUT:
        put(cache, event->object, false);
        break;
    case KUBE_UNREADABLE:
        note_unreadable(cache, event);
        break;
    case KUBE_DELETE: {
        AUTO_FREE char *key = object_key(event->object);
        drop(cache, key, cache->watch_version);
        break;
    }
    case KUBE_LIST_END:
        end_list(cache, version);
        /* fall through */
    case KUBE_RESUMED:
    case KUBE_FAILED:
        cache->fault = event->err ? *event->err : (struct error){0};
        tell_synced(cache);
        break;
    }
}

static bool has_absorbed(void *arg, const char *version)
{
    const struct cache *cache = arg;
    for (size_t i = 0; i < RECENT_WRITES; i++) {
        if (text_is(cache->absorbed[i], version)) {
            return true;
        }
    }
    return false;
}

struct cache *cache_new(struct kube_api *api, const struct cache_spec *spec)
{
    struct cache *cache = NEW(struct cache);
    cache->api = api;
    cache->spec = *spec;
    cache->spec.watch.has_version = has_absorbed;
    cache->watch = kube_watch(api, &cache->spec.watch, on_event, cache);
    return cache;
}

void cache_free(struct cache *cache)
{
    if (!cache) {
        return;
    }
    kube_watch_stop(cache->watch);
    listeners_clear(&cache->listeners);
    map_clear(&cache->entries, entry_free);
    free(cache->watch_version);
    free(cache);
}

void cache_listen(struct cache *cache, const struct cache_listener *listener, void *arg)
{
    listeners_add(&cache->listeners, (struct listener){.callbacks = listener, .arg = arg});
}

bool cache_synced(const struct cache *cache)
{
    return cache->synced;
}

bool cache_current(const struct cache *cache)
{
    return cache->synced && !cache->in_list && !cache_fault(cache);
}

const struct error *cache_fault(const struct cache *cache)
{
    return cache->fault.code == ERROR_NONE ? NULL : &cache->fault;
}

json_t *cache_get(struct cache *cache, const char *key)
{
    struct cache_entry *entry = map_get(&cache->entries, key);
    if (!entry) {
        return NULL;
    }
    if (entry->tree) {
        return json_incref(entry->tree);
    }
    json_t *tree = packed_read(entry->packed);
    keep_tree(cache, entry, tree);
    return tree;
}

const json_t *cache_peek(const struct cache *cache, const char *namespace, const char *name)
{
    AUTO_FREE char *key = name && namespace && *namespace ? xasprintf("%s/%s", namespace, name) : NULL;
    const struct cache_entry *entry = map_get(&cache->entries, key ? key : name);
    return entry ? entry->tree : NULL;
}

const struct map *cache_keys(const struct cache *cache)
{
    return &cache->entries;
}

void cache_absorb(struct cache *cache, json_t *object)
{
    /* A watch that is past this version may have seen the object deleted, which must not be undone. */
    if (object &&
        kube_version_compare(jx_str(object, "metadata.resourceVersion"), cache->watch_version) > 0) {
        put(cache, object, true);
    }
}
