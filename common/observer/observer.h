/* Watches one cluster and tells a manager what it sees. It needs only a kube_api and a clock, so an agent,
 * the manager and a simulation all run it; the owner carries the reports. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct observer;

/* Copied. */
struct observer_options {
    const char *origin;
    /* For an agent: stop the copies that ask for it when the lease in the manager's replies runs out. */
    bool fences;
    /* The kinds to watch until the manager names its own, so that fencing works without it. May be NULL. */
    const json_t *interests;
    /* Hands over a report's text, borrowed for the call. No other follows until observer_answer(), which
     * may be called from here. Must not free the observer. */
    void (*send)(void *arg, const char *report, size_t length);
    void *arg;
};

struct observer *observer_new(struct kube_api *api, const struct clock *clock,
                              const struct observer_options *options);
/* Accepts NULL. */
void observer_free(struct observer *observer);

/* The manager's reply to the last report; NULL if none came, or it was refused. */
void observer_answer(struct observer *observer, const json_t *reply);
/* Why the API server fails its probes, or NULL. Idle watches cannot tell that their server has frozen. */
void observer_set_outage(struct observer *observer, const struct error *outage);
/* False, with the reason, while reports would be stale. */
bool observer_current(const struct observer *observer, struct error *why);
