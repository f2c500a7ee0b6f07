/* A cluster's nodes, and what its Pods take of each. A zeroed room is empty. */
#pragma once

#include "common/observer/changes.h"
#include "common/observer/failing_nodes.h"
#include "common/observer/source.h"

/* Gives a node's devices as new amounts, or NULL. `facts` are its members of a report. */
struct room_devices {
    json_t *(*amounts)(void *arg, const char *node, const char *facts, bool less_claims);
    void *arg;
};

struct room {
    struct map nodes;
    struct map shapes; /* Distinct requests, which the many Pods of one template share. */
    struct changes changes;
    struct failing_nodes failing;
    struct room_devices devices;
    uint64_t revision; /* Grows when a node's allocatable amounts change. */
};

/* For a source of Nodes, with the room as its argument. */
extern const struct source_hooks room_node_hooks;

/* A node_peers_fn, whose argument is the room. */
json_t *room_peers_of(const void *arg, const char *name);
/* An avoided node is reported as not schedulable. */
void room_avoid(struct room *room, const char *name, bool avoided);

/* Has a node's free devices reported again, and with `stock` also those that it has in all. */
void room_touch(struct room *room, const char *name, bool stock);
/* Whether some node lists the resource itself. */
bool room_lists(const struct room *room, const char *resource);

/* What one Pod takes. The node need not be known yet. With a negative priority it is preemptible. */
struct pod_usage;
struct pod_usage *room_claim(struct room *room, const char *node, const json_t *requests, int64_t priority);
/* Accepts NULL. */
void room_release(struct room *room, struct pod_usage *claim);
bool claim_is(const struct pod_usage *claim, const char *node, const json_t *requests, int64_t priority);

/* Has the next reports describe every node in full. */
void room_start_snapshot(struct room *room);
/* As changes_write(). */
bool room_write(struct room *room, struct buffer *report);
