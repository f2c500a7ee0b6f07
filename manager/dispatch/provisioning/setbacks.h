/* The flavors that workers have failed to grow for each job. A job's parts and slots share them. Pure.
 *
 * A job goes through its choices in rounds. Each failure renews the waits of those that failed earlier in the
 * round, so that two slow refusals cannot take turns for ever while a third choice is never tried. */
#pragma once

#include "manager/dispatch/provisioning/answer.h"

struct flavor_setback {
    const char *job_uid;
    const struct placement *placement; /* Its worker, and all of its flavors that `only` has. */
    const json_t *only;                /* Empty for all. */
    const char *why;
    struct retry_strategy strategy;
};

/* `setbacks` starts as an empty object. A flavor that is still set back is left as it is. */
void flavor_setbacks_add(json_t *setbacks, const struct flavor_setback *setback, int64_t now_ms);
/* A new value for sched_job.cannot_grow, or NULL; and in how long that changes, or 0. */
json_t *flavor_setbacks_of(const json_t *setbacks, const char *job_uid, int64_t now_ms,
                           int64_t *changes_in_ms);
