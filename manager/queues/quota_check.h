/* The spec.resourceGroups of a ClusterQueue or Cohort. */
#pragma once

#include "common/base/jx.h"

/* The error starts with the field. */
bool quota_check(const json_t *object, struct error *err);
/* A new array of the names of its flavors. */
json_t *quota_flavors(const json_t *object);
