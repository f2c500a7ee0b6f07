/* Which resources an API server serves, kept current to within a few seconds. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct discovery;

struct discovery *discovery_new(struct kube_api *api, const struct clock *clock);
void discovery_free(struct discovery *discovery);
/* Called after the first answer, and whenever the set changes. */
void discovery_listen(struct discovery *discovery, void (*changed)(void *arg), void *arg);
void discovery_unlisten(struct discovery *discovery, void *arg);

bool discovery_synced(const struct discovery *discovery);
/* A failed poll, or a group that is briefly unavailable, withdraws nothing. */
bool discovery_serves(const struct discovery *discovery, const char *api_version, const char *resource);
