/* The smallest Job that an API server takes, for dry runs. */
#pragma once

#include "common/base/jx.h"

/* A new one, with a generated name, no queue and no namespace. */
json_t *trial_job_new(void);
