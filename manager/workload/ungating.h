/* Which of a pod set's gated Pods goes to which domain of its topology assignment. Pure.
 *
 * It keeps nothing between calls: a Pod's node selector says which domain it was given. So no domain gets too
 * many Pods, provided that those passed in show every patch that has been sent and may still land. */
#pragma once

#include "manager/workload/topology_assignment.h"

/* It starts zeroed, and gathers the steps for any number of pod sets. */
struct ungating {
    json_t *patches; /* [{"name", "patch"}, ...]: merge patches, which fail if the Pod has changed. */
    /* Pods that were ungated, have no node, and have no place in the assignment any more. Their node selector
     * cannot be changed, so they must make way for new ones. */
    json_t *stranded;
    size_t left_gated;    /* They wait for other Pods to leave their domains. */
    int64_t wake_wall_ms; /* When time alone changes the answer; 0 if never. */
};

void ungating_clear(struct ungating *ungating);
#define AUTO_UNGATING __attribute__((cleanup(ungating_clear))) struct ungating

/* `pod_set` is a Workload's, and `pods` is an array of all that set's Pods. A Pod's rank comes from the
 * labels that the set's topologyRequest names, to which job_rank_labels() may have been added. It is less
 * ANNOTATION_POD_INDEX_OFFSET of the Pod or of the set's template, or else less their podIndexOffset. A Pod
 * without a rank, or whose rank's domain is full, takes the first free place. */
void ungating_add_set(struct ungating *ungating, const json_t *pod_set,
                      const struct topology_assignment *assignment, const json_t *pods, int64_t wall_ms);

bool pod_awaits_domain(const json_t *pod);
/* A new Pod with only what this file reads, and its owners and finalizers. */
json_t *ungating_slim_pod(const json_t *pod);

/* How many pods its domains take together. */
int64_t ungating_places(const struct topology_assignment *assignment);
/* Takes places away, the last first, until `most` are left or all that are left have one of these Pods. */
void ungating_trim(struct topology_assignment *assignment, const json_t *pods, int64_t most);
