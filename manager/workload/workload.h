/* Reading and making Workload objects. Pure. */
#pragma once

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/catalog/catalog.h"
#include "manager/workload/placement.h"

/* The name that Kueue would give the Workload of this job. A new string. */
char *workload_name(const char *kind, const char *api_version, const char *job_name, const char *job_uid);
/* A new spec: the queue, priority and time limit come from the owner's labels. Shares pod_sets. */
json_t *workload_spec(const struct catalog *catalog, const json_t *owner, json_t *pod_sets,
                      const char *pod_priority_class, struct error *err);
/* A new Workload that `owner` controls, with those of its labels that the settings name. Shares spec. */
json_t *workload_new(const struct catalog *catalog, const json_t *owner, const char *name, json_t *spec);
/* A new ownerReference to a Workload's controller. */
json_t *workload_owner_reference(const json_t *owner);
/* A new array, without FINALIZER_IN_USE. */
json_t *finalizers_without_ours(const json_t *finalizers);

bool workload_is(const json_t *workload, const char *condition);
bool workload_reserved(const json_t *workload);
/* Whether it is one of the many of a split Job. */
bool workload_is_slot(const json_t *workload);
/* The ClusterQueue in which it holds quota, or NULL. */
const char *workload_cluster_queue(const json_t *workload);
/* A new placement; NULL unless it holds quota. */
struct placement *workload_placement(const json_t *workload);
/* Whether any of its pod sets has a topology assignment. */
bool workload_has_topology(const json_t *workload);
bool workload_active(const json_t *workload);
/* Admitted, and not evicted, finished or being deleted. */
bool workload_may_run(const json_t *workload);
/* The worker of its placement, or NULL. */
const char *workload_cluster(const json_t *workload);
/* Whether its placement's copy was taken over from MultiKueue. Outside adoption, ask copy_traits(). */
bool workload_adopted(const json_t *workload);
const char *workload_set_name(const json_t *pod_set);
/* How many pods of this set the admission grants; the set's own count if there is none. */
int64_t workload_granted(const json_t *workload, const json_t *pod_set);

/* An eviction is counted when the placement is released, so the attempt stays the same while its copy exists.
 */
int64_t workload_evictions(const json_t *workload);
struct attempt {
    char text[64];
};
struct attempt workload_attempt(const json_t *workload);
/* The one that it had after so many evictions. */
struct attempt workload_attempt_at(const json_t *workload, int64_t evictions);
struct attempt attempt_of(const char *workload_uid, int64_t evictions);
/* The reverse; negative if the attempt is another Workload's. */
int64_t attempt_number(const char *attempt, const char *workload_uid);
/* The attempt that it took over after a restore, also once that is over; or NULL. */
const char *workload_reclaimed_attempt(const json_t *workload);

/* New infos (common/kinds/kind.h) from its admission, the flavors and the checks. A worker's Kueue adds queue
 * labels of its own and refuses others, hence with_queue_labels. */
json_t *workload_infos(const json_t *workload, const struct catalog *catalog, bool with_queue_labels);
