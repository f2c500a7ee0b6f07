/* How much of what a ClusterQueue holds is beyond its nominal quota, over time. Its jobs share that in
 * proportion, since none of them is the one that borrows. Pure. */
#pragma once

#include "common/base/jx.h"
#include "common/base/map.h"

/* One resource of one flavor in one ClusterQueue. */
struct quota_gauge {
    const char *key;
    char *cluster_queue;
    char *flavor;
    char *resource;
    size_t users;
    int64_t held;
    int64_t nominal;    /* Negative if the queue no longer has this quota. */
    double borrowed_ms; /* The integral of its borrowed share, up to `at_ms`. */
    int64_t at_ms;
};

/* `queue` is the ClusterQueue of that name, or NULL. Each call needs a gauge_release(). */
struct quota_gauge *gauge_acquire(struct map *gauges, const char *name, const json_t *queue,
                                  const char *flavor, const char *resource, int64_t wall_ms);
void gauge_release(struct map *gauges, struct quota_gauge *gauge);
void gauge_hold(struct quota_gauge *gauge, int64_t change, int64_t wall_ms);
void gauges_set_queue(struct map *gauges, const char *name, const json_t *queue, int64_t wall_ms);

/* From 0 to 1. */
double gauge_share(const struct quota_gauge *gauge);
/* Two readings differ by the mean share times the milliseconds between them. */
double gauge_reading(const struct quota_gauge *gauge, int64_t wall_ms);
