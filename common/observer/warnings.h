/* Follows a cluster's Events, for what only they tell: why a copy's Pods cannot be made, or cannot start. */
#pragma once

#include "common/observer/attempts.h"

struct warnings;

/* Start it once `attempts` is current: an Event about anything unknown is dropped. */
struct warnings *warnings_new(struct kube_api *api, struct attempts *attempts, const char *origin,
                              void (*changed)(void *arg), void *arg);
/* These two accept NULL. */
void warnings_free(struct warnings *warnings);
/* Why Events may not be read, or NULL. */
const char *warnings_forbidden(const struct warnings *warnings);
