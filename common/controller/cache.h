/* One watched resource, mirrored in memory in packed form. Keys are "namespace/name", or "name".
 * An object goes back to an older version only with its store, and cache_absorb() lets a writer read its own
 * writes. */
#pragma once

#include "common/base/map.h"
#include "common/controller/kube_api.h"

struct cache;

struct cache_spec {
    struct kube_watch_spec watch;
    /* Optional. Drops unneeded fields in place; false leaves the object out, as if it did not exist. */
    bool (*keep)(void *arg, json_t *object);
    void *keep_arg;
    /* Holds parsed trees: twenty times the memory, for small sets that are read often. */
    bool trees;
};

struct cache_listener {
    /* `object` is borrowed, and NULL once the key is absent. Must not free the cache. */
    void (*changed)(void *arg, const char *key, const json_t *object);
    /* Optional. After each complete list, and when the watch fails or resumes. */
    void (*synced)(void *arg);
    /* Optional. The object exists but cannot be parsed; its last readable version, if any, stays. */
    void (*unreadable)(void *arg, const json_t *stub, const struct error *err);
};

struct cache *cache_new(struct kube_api *api, const struct cache_spec *spec);
/* Tells no listener. */
void cache_free(struct cache *cache);
/* The listener is borrowed until the cache is freed. */
void cache_listen(struct cache *cache, const struct cache_listener *listener, void *arg);

/* Whether a list has completed. Absence means nothing before that. */
bool cache_synced(const struct cache *cache);
/* Whether it is also being followed, so that absence means the object was deleted. */
bool cache_current(const struct cache *cache);
/* Why the cache may be stale; NULL while its watch works. */
const struct error *cache_fault(const struct cache *cache);

/* A new reference, or NULL. It is shared with other readers: jx_clone() before editing. */
json_t *cache_get(struct cache *cache, const char *key);
/* Only with `trees`: borrowed until control returns to the loop. The namespace may be NULL. */
const json_t *cache_peek(const struct cache *cache, const char *namespace, const char *name);
/* For MAP_EACH; the values are opaque. */
const struct map *cache_keys(const struct cache *cache);

/* Takes in the object that a write or a GET returned, unless the watch is already past it. Listeners hear of
 * it. */
void cache_absorb(struct cache *cache, json_t *object);
