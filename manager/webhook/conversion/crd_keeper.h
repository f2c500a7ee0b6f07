/* The leader's job of keeping v1beta1 served and converted. It takes the address and the trust bundle from
 * our mutating webhook configuration, so it starts once that answers and follows every rotation. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct crd_keeper;

struct crd_keeper *crd_keeper_new(struct kube_api *api, const struct clock *clock,
                                  const char *webhook_configuration);
void crd_keeper_free(struct crd_keeper *keeper);
