/* Keeps the Secret that gives one worker's agent its identity in place and current. */
#pragma once

#include "manager/server/authority.h"
#include "manager/workers/connections/fault.h"

/* Of a fault: the worker has jobs of this very manager under another origin, which would run again. */
#define REASON_ORIGIN_CHANGED "OriginChanged"

struct delivery;

/* Borrowed for the delivery's life. */
struct delivery_options {
    struct kube_api *api; /* The worker's. */
    const struct clock *clock;
    const struct authority *authority;
    const char *origin;
    const char *url;
    const char *namespace;
    struct agent_identity agent;
    /* After each check. Must not free the delivery. */
    void (*checked)(void *arg);
    void *arg;
};

/* The authority must be ready. */
struct delivery *delivery_new(const struct delivery_options *options);
/* Accepts NULL. */
void delivery_free(struct delivery *delivery);

/* Checks the Secret now, as when the issuers have changed. */
void delivery_check(struct delivery *delivery);
/* While the agent reports, its Secret needs little looking after. */
void delivery_set_agent(struct delivery *delivery, bool reporting);
/* Whether a first check has ended. */
bool delivery_checked(const struct delivery *delivery);
/* Why the Secret is not in place; its reason is NULL if it is, or before the first check. */
const struct fault *delivery_fault(const struct delivery *delivery);
