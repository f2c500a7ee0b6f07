/* When a copy that waits for its worker's own quota should give up its place there. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A worker's Kueue admits at once where it can. A copy that is suspended for longer is taken to be waiting.
 */
enum {
    WAITING_AFTER_MS = 3000
};

/* How long a copy must have waited before it moves to a worker that has room for it. `setbacks` counts how
 * often that worker has already failed this job. */
int64_t waiting_patience_ms(bool target_runs_kueue, int64_t setbacks);
