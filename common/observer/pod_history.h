/* How many of an attempt's Pods had a node over time, by their own timestamps. A manager that was not
 * listening counts usage from it. Pure. */
#pragma once

#include "common/base/jx.h"

/* Each two merged steps double the age, and timestamps end with the year 9999. */
enum {
    HISTORY_MAX_STEPS = 100
};

struct pod_stay {
    int64_t from_ms;  /* 0 until it has a node. */
    int64_t until_ms; /* 0 until it has ended. */
};

struct pod_stay pod_stay_of(const json_t *pod, bool live);

/* Starts as {0}. */
struct pod_history {
    struct pod_change *changes;
    size_t count;
    size_t capacity;
};

/* Borrows `set`. */
void pod_history_add(struct pod_history *history, const char *set, struct pod_stay stay);
/* Frees its contents, and returns a new {set: [[fromMs, pods], ...]}; NULL if no Pod has had a node. */
json_t *pod_history_finish(struct pod_history *history);
