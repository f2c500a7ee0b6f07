/* The flags that one join leaves for the next, as an object by their names: "worker-server", "image",
 * "image-pull-secret" and "extras" are strings, and "agent" is false. One that has its default is absent. */
#pragma once

#include "common/base/jx.h"

/* A new object: the earlier flags, overlaid by the `given` ones, of which "" and true restore the default.
 * The user is told of those that are carried over. `cluster` is the MultiKueueCluster, or NULL at a first
 * join. */
json_t *join_flags_recall(const json_t *cluster, const json_t *given, struct error *err);
void join_flags_store(json_t *cluster, const json_t *flags);
