/* Leader election on a coordination.k8s.io Lease. It trusts only this process's monotonic clock. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

enum {
    LEASE_DURATION_MS = 15000, /* Others wait this long after they last saw the record change. */
    LEASE_VALID_MS = 10000,    /* The holder writes for this long after it sent its last good renewal. */
    LEASE_RETRY_MS = 2000,
};

struct lease;

/* Copied. */
struct lease_options {
    const char *namespace;
    const char *name;
    const char *identity; /* Unique to this process. */
    const char *address;  /* Where other replicas reach it while it leads; optional. */
    /* Leadership began or ended. Must not free the lease. */
    void (*changed)(void *arg, bool leading);
    void *arg;
};

struct lease *lease_new(struct kube_api *api, const struct clock *clock, const struct lease_options *options);
void lease_free(struct lease *lease);
/* Checks the clock, so it turns false on time even if the loop was held up. */
bool lease_held(const struct lease *lease);
/* The address of another process that holds it, or NULL. */
const char *lease_leader_address(const struct lease *lease);
/* A new array of [from, to], in wall-clock milliseconds: the latest times in which, as far as the store
 * knows, nobody led. Whatever a leader did in one of them was lost in a restore. */
json_t *lease_gaps(const struct lease *lease);
/* Stops for good, without calling `changed`, and hands the Lease on if it is held. `done` fires within 2 s.
 */
void lease_release(struct lease *lease, void (*done)(void *arg), void *arg);
