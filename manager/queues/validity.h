/* What can be said of one queue object by looking at it alone. The webhook refuses an invalid one; one that
 * got past the webhook is made inactive. Types, enumerations and list sizes are left to the CRDs. */
#pragma once

#include "common/base/jx.h"

/* Any kind of kueue.x-k8s.io but Workload. The error starts with the field. */
bool queue_object_check(const json_t *object, struct error *err);
/* The rules for a flavor's topologyName, which hold only where Topologies can be read. */
bool flavor_check_topology(const json_t *flavor, struct error *err);
bool toleration_check(const json_t *toleration, struct error *err);
