/* The API server judges every write to a batch Job's status. These hooks give only what it accepts. */
#pragma once

#include "common/kinds/kind.h"

/* Its failures then include the pods that its controller stopped. */
bool batch_job_is_failing(const json_t *status);
void batch_job_mirror(const json_t *job, json_t *status, int64_t wall_ms);
void batch_job_stop(const struct job_kind *kind, const json_t *job, json_t *status, int64_t wall_ms);
