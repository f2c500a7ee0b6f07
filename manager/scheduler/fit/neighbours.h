/* Seats the pod sets that must keep apart from, or together with, pods of their own job. That a set's pods
 * each need a node of their own is not among these rules: pod_need sees to that. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* Whether the set is in such a rule. Rules count only until a pod is bound, and not for a set with topology.
 */
bool neighbours_bind(const struct assignment *assignment, uint32_t set);
/* How many of the set's pods fit by the rules that are about it alone, up to all. */
int32_t neighbours_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                         struct worker_model *worker, enum room_view view);
/* Seats all the sets that are in rules, or none of them. */
bool neighbours_fill(struct scheduler *s, struct assignment *assignment);
