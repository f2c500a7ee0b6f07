/* What a Workload is given: quota in a ClusterQueue, a worker, and for each pod set its flavors, its count
 * and the nodes that it may use. This is the one place that reads and writes status.admission. Pure. */
#pragma once

#include "common/base/jx.h"
#include "manager/workload/topology_assignment.h"

/* Quota of one resource, for a whole pod set. */
struct flavor_usage {
    char *resource;
    char *flavor;
    int64_t amount;
};

enum {
    COUNT_AS_ASKED = -1
};

struct pod_set_placement {
    char *name;
    int32_t count; /* Or COUNT_AS_ASKED. */
    struct flavor_usage *usage;
    size_t usage_count;
    struct topology_assignment topology;
    bool awaits_domains; /* It gets them once its nodes have been provisioned. */
};

struct placement {
    char *cluster_queue;
    char *worker; /* NULL until one is chosen, and for a job that runs on the manager. */
    struct pod_set_placement *sets;
    size_t set_count;
};

struct placement *placement_new(const char *cluster_queue, const char *worker);
/* Both accept NULL. */
struct placement *placement_copy(const struct placement *placement);
void placement_free(struct placement *placement);
/* Frees what the slot holds, and takes over `placement`. */
void placement_replace(struct placement **slot, struct placement *placement);

static inline void placement_free_pointee(struct placement **placement)
{
    placement_free(*placement);
}
#define AUTO_PLACEMENT __attribute__((cleanup(placement_free_pointee))) struct placement

/* The new set is valid until the next is added. */
struct pod_set_placement *placement_add_set(struct placement *placement, const char *name, int32_t count);
void placement_add_usage(struct pod_set_placement *set, const char *resource, const char *flavor,
                         int64_t amount);

/* These accept NULL, and give NULL for what is absent. */
struct pod_set_placement *placement_set(const struct placement *placement, const char *name);
struct flavor_usage *placement_usage(const struct pod_set_placement *set, const char *resource);
/* Whether any set has one of the flavors that the array names. */
bool placement_uses_any(const struct placement *placement, const json_t *flavors);
bool placement_awaits_domains(const struct placement *placement);

/* The codec. Reading gives NULL unless there is an admission. */

struct placement *placement_from_admission(const json_t *admission, const char *worker);
struct placement *placement_from_status(const json_t *status);
/* A new value for status.admission. */
json_t *placement_to_admission(const struct placement *placement);
/* Rewrites one set that the status has, and leaves alone the fields that Davit does not know. */
void placement_store_set(json_t *status, const struct pod_set_placement *set);
/* Rewrites only the topology assignments. */
void placement_store_domains(json_t *status, const struct placement *placement);

/* Single fields, read in place. */
const char *placement_queue_in(const json_t *status);
bool placement_awaits_domains_in(const json_t *status);
int64_t placement_count_in(const json_t *status, const char *set_name, int64_t asked);
