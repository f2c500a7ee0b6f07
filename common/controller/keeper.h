/* Keeps one object as the manager wants it, by server-side apply, and puts it back when
 * someone changes or deletes it. */
#pragma once

#include "common/controller/anchor.h"

struct keeper;

/* The namespace is NULL for a cluster-scoped object. The anchor, unless NULL, owns the object, and must be
 * freed right after its keepers. */
struct keeper *keeper_new(struct kube_api *api, const struct clock *clock, const struct anchor *anchor,
                          const char *api_version, const char *resource, const char *namespace,
                          const char *name);
/* Leaves the object in place. Accepts NULL. */
void keeper_free(struct keeper *keeper);
/* Steals the object. Of its metadata, only the annotations are kept up. */
void keeper_want(struct keeper *keeper, json_t *object);
/* Holds the stored object, for as long as the keeper lives. */
struct cache *keeper_cache(const struct keeper *keeper);
