/* The Topologies that a ClusterQueue's flavors name, and what a pod set may ask of them. */
#pragma once

#include "common/kinds/roles.h"
#include "manager/catalog/catalog.h"

#define HOSTNAME_LEVEL "kubernetes.io/hostname"
#define TOPOLOGIES_UNREADABLE "the manager cannot read Topologies; see kubectl davit doctor"

/* A new array of those that exist, each once. The queue may be NULL. */
json_t *queue_topologies(const struct catalog *catalog, const json_t *cluster_queue);

enum topology_use {
    TOPOLOGY_UNREADABLE, /* The manager lacks the CRD or the right, so nothing about topology has an effect.
                          */
    TOPOLOGY_UNKNOWN,    /* The queue, one of its flavors or a Topology that they name does not exist yet. */
    TOPOLOGY_UNUSED,     /* None of its flavors names one. */
    TOPOLOGY_USED,
};
enum topology_use queue_topology_use(const struct catalog *catalog, const json_t *cluster_queue);

/* What the scheduler is to go by: the request, or NULL where it has no effect. A mere preference does not
 * keep a job out of a queue without any topology. */
const json_t *queue_topology_request(const struct catalog *catalog, const json_t *cluster_queue,
                                     const json_t *request);
/* For a further Workload of a job that may have begun while its annotations were ignored: takes the requests
 * out if its queue has no topology, where they would stop the job halfway. */
void queue_excuse_requests(const struct catalog *catalog, json_t *workload);
/* Whether the queue can meet what each role asks for. True while that cannot be told. Errors name the
 * annotation. */
bool queue_check_levels(const struct catalog *catalog, const json_t *cluster_queue, const struct roles *roles,
                        struct error *err);
