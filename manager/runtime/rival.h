/* Keeps Kueue and Davit from acting at once. Where Kueue's Lease exists in our namespace, the elected replica
 * must hold that too. All replicas claim it under one name and none releases it, so a change of leader takes
 * no longer, and gives a waiting Kueue no opening. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct rival;

/* `changed` says whether Kueue is out. It may repeat itself, and must not free the rival. */
struct rival *rival_new(struct kube_api *api, const struct clock *clock, const char *namespace,
                        void (*changed)(void *arg, bool out), void *arg);
/* Both accept NULL. */
void rival_free(struct rival *rival);
bool rival_is_out(const struct rival *rival);
