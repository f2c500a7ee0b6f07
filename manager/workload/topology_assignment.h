/* Which topology domains a pod set's pods go to, and its form in a Workload's admission. Pure. */
#pragma once

#include "common/base/jx.h"

#define MAX_TOPOLOGY_LEVELS 16

/* The next `pods` ranks go to the nodes that have these values, one for each level. */
struct assigned_domain {
    json_t *values;
    int32_t pods;
};

/* As in Kueue, the only level is the host name if that is the Topology's lowest. A zeroed one is absent. */
struct topology_assignment {
    json_t *levels;                  /* Node labels, the widest first. */
    struct assigned_domain *domains; /* In the order of ranks. One may occur twice, after a replacement. */
    size_t count;
};

/* Takes over the reference to `values`. */
void topology_assignment_add(struct topology_assignment *assignment, json_t *values, int32_t pods);
struct topology_assignment topology_assignment_copy(const struct topology_assignment *assignment);
void topology_assignment_clear(struct topology_assignment *assignment);
bool topology_assignment_equals(const struct topology_assignment *a, const struct topology_assignment *b);

/* The codec, for a pod set assignment's topologyAssignment. NULL stands for an absent one. */
struct topology_assignment topology_assignment_read(const json_t *stored);
json_t *topology_assignment_write(const struct topology_assignment *assignment);
