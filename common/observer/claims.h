/* The names of a cluster's PersistentVolumeClaims, and the nodes that can mount them, for a report's
 * "claims". */
#pragma once

#include "common/controller/discovery.h"
#include "common/observer/changes.h"

struct claims;

/* It borrows `origin`. `changed` is called whenever a report may have something new to say. */
struct claims *claims_new(struct kube_api *api, const struct clock *clock, const char *origin,
                          void (*changed)(void *arg), void *arg);
void claims_free(struct claims *claims);
/* Starts to watch, if they are served. */
void claims_follow(struct claims *claims, const struct discovery *discovery);
/* False until they have been listed, or that has failed. */
bool claims_settled(const struct claims *claims);
/* Adds to a report's "blind" if they may not be read. */
void claims_note_blind(const struct claims *claims, json_t *blind);

struct changes *claims_changes(struct claims *claims);
void claims_start_snapshot(struct claims *claims);
/* As changes_write(). */
bool claims_write(struct claims *claims, struct buffer *report);
