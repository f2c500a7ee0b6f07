/* The leader's controller of queue objects. It keeps the scheduler told of Topologies, flavors, cohorts,
 * ClusterQueues and namespaces, and writes those objects' conditions, counters and finalizers. Jobs are not
 * its concern: whoever puts one in the scheduler blocks it if its LocalQueue is stopped. */
#pragma once

#include "common/base/clock.h"
#include "manager/catalog/catalog.h"
#include "manager/scheduler/scheduler.h"

struct queues;

/* All borrowed, and must outlive the controller. */
struct queues_spec {
    struct kube_api *api;
    const struct clock *clock;
    struct catalog *catalog;
    struct scheduler *scheduler;
    const struct settings *settings;
};

struct queues *queues_new(const struct queues_spec *spec);
void queues_free(struct queues *queues);

/* Whether the scheduler has been told of the whole catalog. It turns true in a catalog callback, before any
 * listener that was added after queues_new() hears of it. */
bool queues_synced(const struct queues *queues);
/* Says that every stored Workload is in the scheduler. Until then counters would be wrong, so none is
 * written, and no ClusterQueue loses its finalizer. */
void queues_workloads_loaded(struct queues *queues);
/* Says that jobs came, went or changed in the scheduler. Cheap enough to call for each. Without it, counters
 * follow within a second or so. */
void queues_usage_changed(struct queues *queues);
/* Says whether a worker serves ProvisioningRequests and forbids them to Davit, for provisioning checks to
 * show. */
void queues_set_cannot_provision(struct queues *queues, const char *worker, bool cannot);
