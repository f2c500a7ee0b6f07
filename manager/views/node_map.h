/* A worker's GPUs by rack, in a size that does not grow with its nodes. It names no job. Pure. */
#pragma once

#include "manager/scheduler/scheduler.h"

enum {
    MAP_MAX_NAMED_NODES = 256, /* On a larger worker, the nodes of a rack that are alike share one entry. */
    MAP_MAX_RACKS = 64,        /* Further racks share the last entry, */
    MAP_MAX_GROUPS = 12,       /* and so do a rack's further sorts of node. */
};

/* Adds a node to `nodes`, an object; this suits scheduler_visit_gpu_nodes(). */
void node_map_add(void *nodes, const char *rack, const char *node, struct node_gpus gpus);
/* New "racks", as docs/read-api.md describes them. */
json_t *node_map_racks(const json_t *nodes);
