/* Whether an elastic worker can get the nodes that a job lacks there. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* For a proposal that does not fit on the worker's nodes. If not, and the worker is elastic, adds the reason
 * to `why`, which may be NULL. */
bool growth_suffices(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                     enum room_view view, struct buffer *why);
/* Why the job may not count on the worker to grow one of the proposal's flavors for now; or NULL. */
const char *growth_set_back(const struct assignment *assignment, const struct worker_model *worker);
/* Whether an elastic worker's limits cover the proposal beside all that is in use or promised there. */
bool growth_is_within_bounds(struct scheduler *s, const struct assignment *assignment,
                             const struct worker_model *worker);
