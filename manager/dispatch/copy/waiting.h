/* When a copy that waits for its worker's own quota should give up its place there. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A worker's Kueue admits at once where it can. A copy that is suspended for longer is taken to be waiting.
 */
enum {
    WAITING_AFTER_MS = 3000
};

/* Another worker that has room for the job. */
struct waiting_target {
    bool runs_kueue;
    int64_t setbacks; /* How often it has already failed this job. */
    bool has_opening; /* Since the last of those, its Kueue got quota back that no copy was seen to take. */
};

/* How long a copy must have waited before it moves there. */
int64_t waiting_patience_ms(struct waiting_target target);
