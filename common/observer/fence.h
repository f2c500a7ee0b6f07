/* Stops the copies that asked for fencing once the lease from the manager has run out. */
#pragma once

#include "common/observer/attempts.h"

/* A new process cannot know when its predecessor's lease ended, so it gives the manager only this long. */
enum {
    FENCE_START_GRACE_MS = 5000
};

struct fence;

struct fence *fence_new(struct kube_api *api, const struct clock *clock, const struct attempts *attempts);
/* Accepts NULL. */
void fence_free(struct fence *fence);
/* The lease now ends at this monotonic time. Copies that were being stopped are still stopped. */
void fence_renew(struct fence *fence, int64_t ends_ms);
/* The copies may have changed. */
void fence_notice(struct fence *fence);
