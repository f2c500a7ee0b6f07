/* The ClusterRole that stands for the installation, and owns what the manager registers. Uninstalling deletes
 * it, and the garbage collector then deletes the rest, also what a manager puts back as it stops. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/cache.h"

#define ANCHOR_ROLE "davit-installation"

struct anchor;

struct anchor *anchor_new(struct kube_api *api, const struct clock *clock);
/* Accepts NULL. */
void anchor_free(struct anchor *anchor);
/* A borrowed ownerReference; NULL if there is no such role, or it may not be read. */
const json_t *anchor_reference(const struct anchor *anchor);
/* To hear of changes. */
struct cache *anchor_cache(const struct anchor *anchor);
