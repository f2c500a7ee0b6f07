/* Who submitted a job, as the webhook recorded it. Pure. */
#pragma once

#include "common/base/jx.h"

#define SUBMITTER_PREFIX "v1 "

/* Of a queued job or its Workload. Borrowed; NULL if none was recorded. */
const char *submitter_of(const json_t *object);
/* Also on a template. NULL removes it, and a very long name is cut. */
void submitter_set(json_t *object, const char *username);
