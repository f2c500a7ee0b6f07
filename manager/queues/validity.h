/* What can be said of one queue object by looking at it alone. The webhook refuses an invalid one; one that
 * got past the webhook is made inactive. Types, enumerations and list sizes are left to the CRDs. */
#pragma once

#include "manager/scheduler/scheduler.h"

/* Any kind of kueue.x-k8s.io but Workload. The error starts with the field. */
bool queue_object_check(const json_t *object, struct error *err);
/* A new array of the fields that are set and that Davit does not implement. Workloads too. */
json_t *queue_object_unimplemented(const json_t *object);

bool toleration_check(const json_t *toleration, struct error *err);
/* False if a MultiKueueConfig's annotation names no policy. */
bool fleet_policy(const json_t *fleet, enum placement_policy *policy);
