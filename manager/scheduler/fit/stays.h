/* Until when the jobs with a time limit stay on each node. A job's stay is shared by its nodes, which forget
 * it once it is over, so that neither points to the other. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* One reference is the caller's, and goes with stay_end(). */
struct stay *stay_begin(int64_t ends_by_ms);
void stay_add_node(struct stay *stay, struct node *node);
/* Accepts NULL. */
void stay_end(struct stay *stay);

/* The latest end among the node's stays; 0 if it has none. */
int64_t stays_end_ms(struct node *node);
void stays_forget(struct node *node);
