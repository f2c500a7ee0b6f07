/* Which job a queued Pod of the manager cluster belongs to, and which part of it. Pure; both give a new
 * string. */
#pragma once

#include "common/base/jx.h"

/* The name of the JobView of its group, Deployment, StatefulSet or LeaderWorkerSet. NULL if it has none. */
char *pod_parent_view(const json_t *pod);
/* NULL unless its job has a Workload for each replica. */
char *pod_part_name(const json_t *pod);
