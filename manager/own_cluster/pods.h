/* The Pods of the manager's own cluster, and the room that they take. The scheduler counts a pod set that has
 * a topology assignment by that, so such a set's Pods take none here. Pure. A zeroed one is empty. */
#pragma once

#include "common/observer/room.h"

struct own_pods {
    struct room room;
    struct map jobs;    /* By Workload key: those that have an assignment, or that Pods name. */
    size_t assigned;    /* How many have one. */
    char *last_version; /* The newest resourceVersion seen. */
    void (*changed)(void *arg, const char *key); /* For a job with an assignment. */
    void *arg;
};

/* For a source of Pods, with the struct as its argument. Free the source before clearing that. */
extern const struct source_hooks own_pod_hooks;
void own_pods_clear(struct own_pods *pods);

/* The next three stand behind their namesakes in own_cluster.h. */
void own_pods_set_workload(struct own_pods *pods, const char *key, const json_t *workload);
bool own_pods_has(const struct own_pods *pods, const char *key);
json_t *own_pods_by_set(const struct own_pods *pods, const char *key);
/* Calls `changed` for each job that has an assignment. */
void own_pods_announce(const struct own_pods *pods);
