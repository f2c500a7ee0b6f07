/* The manager's own Nodes and Pods, for queues that have a topology and no workers. It watches them only
 * while such a queue, or a job that one has admitted, exists, and gives them to the scheduler as OWN_CLUSTER.
 *
 * pods.c remembers the Pods, and own_cluster.c watches and feeds. Dispatch
 * ungates the Pods, as it does on a worker. */
#pragma once

#include "common/base/clock.h"
#include "manager/catalog/catalog.h"
#include "manager/scheduler/scheduler.h"

struct own_cluster;

/* All borrowed for the life of the result. */
struct own_cluster_spec {
    struct kube_api *api;
    const struct clock *clock;
    struct catalog *catalog;
    struct scheduler *scheduler;
    /* A Pod of the Workload with this "namespace/name" has changed, or the Pods have become known. */
    void (*pods_changed)(void *arg, const char *key);
    void *arg;
};

struct own_cluster *own_cluster_new(const struct own_cluster_spec *spec);
void own_cluster_free(struct own_cluster *own);

/* For each change of a Workload, which is NULL once it is gone. */
void own_cluster_set_workload(struct own_cluster *own, const char *key, const json_t *workload);
/* Whether the Workload holds a topology assignment on this cluster. */
bool own_cluster_has(const struct own_cluster *own, const char *key);
/* Why the scheduler cannot use the cluster, as in "the cluster ..."; NULL if it can. */
const char *own_cluster_obstacle(const struct own_cluster *own);
/* Whether that is for want of a right. */
bool own_cluster_is_forbidden(const struct own_cluster *own);

/* Tells the scheduler where the Workload's Pods are bound. Returns whether any has no node. */
bool own_cluster_feed_bindings(struct own_cluster *own, const char *key);
/* Its live Pods as ungating.h takes them, in a new {"main": [pod, ...]}. */
json_t *own_cluster_pods(const struct own_cluster *own, const char *key);
/* Whether those show the write that gave a Pod this resourceVersion. */
bool own_cluster_has_seen(const struct own_cluster *own, const char *version);
