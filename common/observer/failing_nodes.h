/* Finds the nodes on which the pods of unrelated jobs fail while their neighbours' do well. Pure. A zeroed
 * one is empty. Times are by the wall clock. */
#pragma once

#include "common/base/jx.h"

enum {
    FAILING_JOBS = 3,               /* So many must have failed on a node, and on no other, */
    FAILING_WINDOW_MS = 10 * 60000, /* within this time. */
    FAILING_NAMESPACES = 2,         /* With fewer, the node is only named. */
    FAILING_FOR_MS = 30 * 60000,
    FAILING_NODES_PER_AVOIDED = 10, /* The share of its peers that may be avoided, */
    FAILING_NODES_FOR_ONE = 4,      /* and the fewest that can spare one. */
};

struct failing_nodes {
    json_t *failures; /* By job: {"node", "namespace", "atMs"}, without "node" once it has failed on two. */
    json_t *healthy; /* The last nodes on which a pod succeeded or became ready, and none has failed since. */
    json_t *found;   /* A report's "failingNodes", and for each "untilMs". */
};

/* What is remembered of a Pod, to tell what has changed. Zeroed before it is first seen. */
struct pod_health {
    int32_t restarts;
    bool seen;
    bool ready;
    bool ended;
};

/* Takes in one of Davit's Pods. Returns whether `found` may have to change, by failing_nodes_judge(). */
bool failing_nodes_see(struct failing_nodes *nodes, struct pod_health *health, const json_t *pod,
                       int64_t wall_ms);
/* For a node that is gone. Another may take its name. */
void failing_nodes_forget(struct failing_nodes *nodes, const char *node);
/* A new object whose keys are a node's peers: those with the same sorts of devices, itself included. Only
 * they can show that the jobs are not to blame, and only they can stand in for it. */
typedef json_t *node_peers_fn(const void *arg, const char *node);
/* Brings `found` up to date. Returns when time alone next changes it, or 0. */
int64_t failing_nodes_judge(struct failing_nodes *nodes, node_peers_fn *peers_of, const void *arg,
                            int64_t wall_ms);
void failing_nodes_clear(struct failing_nodes *nodes);
