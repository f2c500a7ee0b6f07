/* Seats the pod sets that must keep apart from, or together with, pods of their own job. That a set's pods
 * each need a node of their own is not among these rules: pod_need sees to that. */
#pragma once

#include "manager/scheduler/fit/room.h"

/* A set's rules of one sort, "apart" or "with"; may be NULL. */
const json_t *neighbours_rules_of(const struct shape *shape, uint32_t set, const char *sort);
bool neighbours_stays_with_itself(const struct shape *shape, uint32_t set, const char *key);
/* NULL if the node is in no domain of this key. */
const char *neighbours_domain_of(const struct node *node, const char *key);

/* Whether the set is in such a rule. Rules count only until a pod is bound. For a set with topology,
 * domain_rules.c sees to them. */
bool neighbours_bind(const struct assignment *assignment, uint32_t set);
/* How many of the set's pods fit by the rules that are about it alone, up to all. */
int32_t neighbours_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                         struct worker_model *worker, enum room_view view);
/* Seats all the sets that are in rules, or none of them. */
bool neighbours_fill(struct scheduler *s, struct assignment *assignment);
