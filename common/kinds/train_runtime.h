/* A TrainJob holds no pod template: its pods follow from a runtime and from the job's changes to it. */
#pragma once

#include "common/kinds/kind.h"

/* The runtime that the job names, borrowed; ERROR_NOT_FOUND if the manager has none. */
const json_t *train_runtime_find(const json_t *job, const struct kind_lookup *lookup, struct error *err);
/* The JobSet, as {"spec": ...}, that the Trainer makes of the two. */
json_t *train_runtime_resolve(const json_t *job, const json_t *runtime, struct error *err);
