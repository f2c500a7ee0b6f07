/* Limits on each part of a tenant's object whose size drives Davit's time or memory. They go by the names of
 * fields, wherever those are, so they hold alike for every kind, a HyperJob and a Workload. */
#pragma once

#include "common/base/error.h"
#include "common/base/jx.h"

enum {
    LIMIT_NAMES_IN_LIST = 128
}; /* Of workers, gates or tasks. */

/* Takes time in proportion to the object. `old` is the stored object, or NULL: what that has beyond a limit
 * may stay, and may not grow. The error names the field and the limit. */
bool size_limits_check(const json_t *object, const json_t *old, struct error *err);

/* How many objects, arrays, strings and other values it consists of. */
size_t size_in_values(const json_t *value);
/* As compact JSON; 0 for NULL. */
size_t size_in_bytes(const json_t *value);
