/* Notices the PodGroups that operators make for copies. Whether an operator does is a flag of its own, which
 * no API shows. */
#pragma once

#include "common/observer/attempts.h"

struct operator_groups;

struct operator_groups *operator_groups_new(struct kube_api *api, struct attempts *attempts,
                                            const char *origin, void (*changed)(void *arg), void *arg);
void operator_groups_free(struct operator_groups *groups);
/* Watches this API, an item of abilities_of_interest(), for as long as `wanted`. */
void operator_groups_follow(struct operator_groups *groups, const json_t *interest, bool wanted);
