/* The flags that one join leaves for the next, as an object by their names: "worker-server", "image",
 * "image-pull-secret" and "extras" are strings, and "agent" is false. One that has its default is absent. */
#pragma once

#include "manager/cli/membership.h"

struct earlier_join {
    struct remote *manager;
    struct remote *worker;
    const json_t *cluster; /* The MultiKueueCluster; NULL at a first join. */
    const char *manager_namespace;
    const char *default_image;
};

/* A new object: the earlier flags, overlaid by the `given` ones, of which "" and true restore the default.
 * The user is told of those that are carried over. */
json_t *join_flags_recall(const struct earlier_join *earlier, const json_t *given, struct error *err);
void join_flags_store(json_t *cluster, const json_t *flags);
