/* A cluster's ResourceSlices, and the devices that its ResourceClaims have been given. */
#pragma once

#include "common/base/map.h"
#include "common/observer/source.h"

enum {
    WHOLE_SHARE =
        1000 /* Of a device, or of a counter set: all of the hardware that partitions are cut from. */
};

struct device {
    const char *name;
    const char **facts; /* As in device_selector.h. */
    size_t fact_count;
    /* NULL, or those that it has of "taints", "consumes": {set: {counter: amount}} and "shareable". */
    const json_t *traits;
    const char *node;    /* NULL if several nodes can reach it: */
    const json_t *reach; /* then their node selector terms, or NULL for all. */
    const char *traits_text;
    const char *reach_text;
    uint64_t selections; /* The bits of those that may match it. */
    int64_t share;       /* As device_pool_weigh() left it. */
};

struct device_slice {
    struct device_pool *pool;
    struct device_slice *prev, *next;
    int64_t generation;
    const json_t *counters; /* NULL, or {set: {counter: amount}}. */
    const char *counters_text;
    size_t count;
    struct device devices[];
};

/* One device of one claim. */
struct device_use {
    struct device_claim *claim;
    struct device_pool *pool;
    const char *name;
    struct device_use *prev, *next;
};

struct device_pool {
    const char *key;
    struct device_slice *slices;
    int64_t generation; /* The newest. Slices of an older one do not count. */
    struct device_use *uses;
    bool weighed;
};

/* Zeroed but for the callbacks, it is empty. */
struct device_pools {
    struct map pools;   /* By "driver/pool". */
    struct map sites;   /* By node, or "" for devices that several can reach. */
    struct map claims;  /* By "namespace/name". */
    struct map awaited; /* By node: the claims that its Pods have, and that have not been seen. */
    struct shared_text *texts;
    /* Gives a new device its selections. */
    void (*classify)(void *arg, struct device *device);
    /* What is free on a node has changed, or with `stock` what it has. A NULL node stands for all. */
    void (*changed)(void *arg, const char *node, bool stock);
    void *arg;
};

/* For sources whose argument is the struct device_pools. */
extern const struct source_hooks device_slice_hooks;
extern const struct source_hooks device_claim_hooks;

/* The pools that have slices for a node, or with "" for several. */
struct device_site {
    struct device_site *next;
    struct device_pool *pool;
    size_t devices;
};
const struct device_site *device_pools_at(const struct device_pools *pools, const char *node);
bool device_is_taken(const struct device_pool *pool, const struct device *device);

#define POOL_EACH_DEVICE(pool, device)                                                                       \
    for (struct device_slice *device##_slice = (pool)->slices; device##_slice;                               \
         device##_slice = device##_slice->next)                                                              \
        for (struct device *device = device##_slice->devices;                                                \
             device##_slice->generation == (pool)->generation &&                                             \
             (device) < device##_slice->devices + device##_slice->count;                                     \
             (device)++)

/* Pods and claims come by separate watches, and a claim outlives its Pod by a moment. So that a job's devices
 * go and come together with its other room, the claims that were made for one of Davit's Pods follow it: its
 * node has none free until they have been seen, and they hold none once it has ended. */
struct pod_claims;
/* For a live Pod that is bound. NULL if it has no such claims. */
struct pod_claims *pod_claims_begin(struct device_pools *pools, const json_t *pod);
/* Accepts NULL. Kubernetes 1.34 keeps the claim for extended resources until the Pod is deleted, so while
 * `pod_stays` that one holds its devices for as long as it says so. */
void pod_claims_end(struct device_pools *pools, struct pod_claims *claims, bool pod_stays);
bool device_pools_await(const struct device_pools *pools, const char *node);
