/* The leader's job of converting strays: objects that were written as v1beta1 before the CRDs had a webhook.
 * The API server stores those with their old fields, for which the CRDs of deploy/ leave room. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct strays;

struct strays *strays_new(struct kube_api *api, const struct clock *clock);
/* Accepts NULL. */
void strays_free(struct strays *strays);
/* A new merge patch that leaves a stray as the webhook would have stored it; NULL for any other object. */
json_t *stray_patch(const json_t *object);
