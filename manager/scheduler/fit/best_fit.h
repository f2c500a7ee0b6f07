/* Moves an assignment's seats to better nodes of the same worker. The search for room takes the first nodes
 * that fit, which is quick; which nodes a job gets matters only once it is certain to have some. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* To the fullest nodes, so that whole ones stay free, and among those to nodes whose jobs end when this one
 * does. Nodes that are held for another job come last, or first for a job that ends in time. `ends_by_ms` may
 * be 0. */
void best_fit_tighten(struct scheduler *s, struct assignment *assignment, int64_t ends_by_ms,
                      const struct lane *lane);
/* To the nodes that have least to lose before the pods could start. */
void best_fit_nearest(struct scheduler *s, struct assignment *assignment);
/* How much the proposal's largest pod would break up on a worker that it fits: the cost of its best node if
 * that is in use, and otherwise more, the more whole nodes there are. Lower is better. */
double best_fit_cost(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                     int64_t ends_by_ms);
