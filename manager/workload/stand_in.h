/* Pure. */
#pragma once

#include "common/base/jx.h"

/* A new Workload that is never stored, by which a job that cannot be given one is shown with the cause. */
json_t *workload_stand_in(const json_t *job, const char *cause);
