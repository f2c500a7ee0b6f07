/* The nodes that a worker says it can grow: whether a pod would fit one, and whether enough are left. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* As growth_suffices(), for a worker that names pools. */
bool node_pools_suffice(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                        enum room_view view, struct buffer *why);
/* Adds a reason to `why`, unless that is NULL. Returns false. */
bool growth_refusal(struct buffer *why, const char *format, ...) PRINTF_LIKE(2);
