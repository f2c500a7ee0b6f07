/* Follows a cluster's DeviceClasses, ResourceSlices and ResourceClaims, and adds its devices to its nodes'
 * room and their table to its rules. */
#pragma once

#include "common/controller/discovery.h"
#include "common/observer/device_pools.h"
#include "common/observer/room.h"
#include "common/observer/rules.h"

struct devices;

/* It borrows `room` and `rules`. `changed` is called whenever a report may have something new to say. */
struct devices *devices_new(struct kube_api *api, const struct clock *clock, struct room *room,
                            struct rules *rules, void (*changed)(void *arg), void *arg);
void devices_free(struct devices *devices);
/* Starts to watch, if they are served. */
void devices_follow(struct devices *devices, const struct discovery *discovery);
/* The manager's selections, by name. May be NULL. */
void devices_set_selections(struct devices *devices, const json_t *selections);
struct device_pools *devices_pools(struct devices *devices);

/* False while one of the three is being listed, or its watch fails for another cause than a missing right. */
bool devices_settled(const struct devices *devices);
/* Adds to a report's "blind" if one may not be read. No device is counted then. */
void devices_note_blind(const struct devices *devices, json_t *blind);
/* Brings the room's and the rules' changes up to date. Call it before either is looked at. */
void devices_update(struct devices *devices);
/* True, once, when many amounts have gone. A manager forgets their names only with a snapshot. */
bool devices_want_snapshot(struct devices *devices);
