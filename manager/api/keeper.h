/* Keeps one cluster-scoped object as the manager wants it, by server-side apply, and puts it back when
 * someone changes or deletes it. */
#pragma once

#include "common/base/clock.h"
#include "common/store/kube_api.h"

struct keeper;

struct keeper *keeper_new(struct kube_api *api, const struct clock *clock, const char *api_version,
                          const char *resource, const char *name);
/* Leaves the object in place. Accepts NULL. */
void keeper_free(struct keeper *keeper);
/* Steals the object. Nothing is written while the stored one equals it outside of metadata and status. */
void keeper_want(struct keeper *keeper, json_t *object);
