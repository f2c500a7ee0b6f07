/* Reads what a MultiKueueCluster's annotations say of the nodes that it can get. Both accept NULL text, and
 * their errors name the annotation. Pure. */
#pragma once

#include "common/base/jx.h"

/* A new array: [{"flavor"?, "labels", "taints", "allocatable": amounts, "maxNodes"}, ...]. */
json_t *node_pools_read(const char *text, struct error *err);
/* Gives 0 for none. */
bool overflow_after_read(const char *text, int64_t *ms, struct error *err);
