/* One client's watches: list in pages, follow, resume, and list again when too late or after an outage.
 * Private to this library. */
#pragma once

#include "common/controller/kube_api.h"
#include "common/kube/wire.h"

struct watch;

struct watches {
    struct wire *wire;
    const struct clock *clock;
    struct watch *all;
};

struct kube_watch *watches_add(struct watches *watches, const struct kube_watch_spec *spec,
                               kube_event_fn *on_event, void *arg);
void watches_relist(struct watches *watches);
/* Each reports the failure, from the loop, and lists again once the server is back. */
void watches_fail(struct watches *watches, const struct error *why);
/* Cuts any backoff short. */
void watches_retry(struct watches *watches);
