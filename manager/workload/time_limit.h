/* How long a Workload can keep its quota and room. Pure. */
#pragma once

#include "common/base/jx.h"

/* From its admission until its pods have stopped, by what is left of its maximum execution time or by its
 * job's deadline, whichever is less. A deadline of 0 is none, and so is a result of 0. */
int64_t workload_time_limit_ms(const json_t *workload, int64_t deadline_s);
