/* One UTC day's totals, and the ConfigMaps that store them. Pure.
 *
 * A row holds a whole total and the time up to which it was counted, never an increment. So each version of a
 * row is right by itself, whoever wrote it and however often, and of two versions one is kept, never their
 * sum.
 */
#pragma once

#include "common/base/jx.h"
#include "common/base/map.h"
#include "common/base/timestamp.h"

/* On each ConfigMap: its day as a number such as 20260131, which label selectors can compare. */
#define LABEL_USAGE_DAY "davit.dev/usage-day"
/* Stands for users and workers once a day has DAY_MAX_ROWS. */
#define USAGE_OTHER "(other)"

enum {
    DAY_MS = 24 * 3600 * 1000,
    DAYS_KEPT = 400,
    DAY_MAX_ROWS = 20000,
    SHARD_BYTES = 256 * 1024, /* A quarter of what a ConfigMap holds, so that one is quick to read. */
};

enum usage_key {
    USAGE_NAMESPACE,
    USAGE_QUEUE,
    USAGE_USER,   /* "" if none was recorded. */
    USAGE_WORKER, /* "" in a queue without workers. */
    USAGE_FLAVOR,
    USAGE_RESOURCE,
    USAGE_KEYS,
};

/* Of one unit each: a core, a byte or a device. The last two are parts of the first. */
struct resource_seconds {
    double used;
    double borrowed;
    double lost;
};
void resource_seconds_add(struct resource_seconds *sum, struct resource_seconds more);

struct usage_row {
    const char *keys[USAGE_KEYS];
    struct resource_seconds total;
    struct resource_seconds unpublished; /* What the Prometheus counters lack. */
    int64_t through_ms;                  /* Nothing later is in the total. */
    int64_t inherited_ms;                /* `through_ms` as an earlier leader stored it. */
    size_t shard;
    bool own; /* This leader has counted in it. */
    char text[];
};

/* One ConfigMap. */
struct usage_shard {
    char *version; /* NULL if it is not known to exist. */
    size_t bytes;
    bool dirty;
    bool unreadable; /* It is never written. */
};

struct usage_day {
    int64_t number; /* Since 1970. */
    struct map rows;
    struct usage_shard *shards;
    size_t shard_count;
    int64_t written_ms; /* When a shard that was read had last been written. */
    struct error fault; /* Of an unreadable shard. */
};

/* "2026-01-31" */
struct time_text day_text(int64_t number);
/* Negative unless it is a date of that form. */
int64_t day_parse(const char *text);
/* The value of LABEL_USAGE_DAY. */
struct time_text day_label(int64_t number);

struct usage_day *usage_day_new(int64_t number);
/* Accepts NULL. */
void usage_day_free(void *pointer);
/* Made if it is missing. */
struct usage_row *usage_day_row(struct usage_day *day, const char *const keys[USAGE_KEYS]);
/* Call it for a row that has been changed. */
void usage_day_touch(struct usage_day *day, struct usage_row *row);

/* The day that a ConfigMap's name gives; negative if it is not a shard's. */
int64_t usage_day_of(const json_t *config_map);
/* Takes in a shard of this day. Rows that are the leader's own stay as they are. */
void usage_day_absorb(struct usage_day *day, const json_t *config_map);
/* A new ConfigMap, with the version that it replaces. */
json_t *usage_day_encode(const struct usage_day *day, size_t shard, int64_t wall_ms);
