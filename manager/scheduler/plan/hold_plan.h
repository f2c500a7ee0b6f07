/* Chooses what to hold for a starving job: the nodes that will be free first, and the quota to go with them.
 */
#pragma once

#include "manager/scheduler/trial.h"

struct hold_wish {
    int level;        /* How far up the job would borrow. */
    bool lacks_quota; /* In every flavor that has room, or could have. */
    uint32_t
        placements; /* How many to hold if no start time is known, in case a job in the way never ends. */
    bool stays;     /* Look only at the worker that it holds room on. */
};

/* Replaces the lane's hold. It may end up with none. */
void hold_plan(struct scheduler *s, struct lane *lane, struct hold_wish wish);
