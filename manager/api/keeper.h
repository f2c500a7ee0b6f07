/* Keeps one object as the manager wants it, by server-side apply, and puts it back when
 * someone changes or deletes it. */
#pragma once

#include "common/base/clock.h"
#include "common/store/cache.h"

struct keeper;

/* The namespace is NULL for a cluster-scoped object. */
struct keeper *keeper_new(struct kube_api *api, const struct clock *clock, const char *api_version,
                          const char *resource, const char *namespace, const char *name);
/* Leaves the object in place. Accepts NULL. */
void keeper_free(struct keeper *keeper);
/* Steals the object. Nothing is written while the stored one equals it outside of metadata and status. */
void keeper_want(struct keeper *keeper, json_t *object);
/* Holds the stored object, for as long as the keeper lives. */
struct cache *keeper_cache(const struct keeper *keeper);
