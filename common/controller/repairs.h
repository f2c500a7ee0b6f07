/* When to put back an object that someone else has changed. A lone edit is undone at once. Against a rival
 * that keeps rewriting it, the waits double. Pure. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RIVAL_WARNING                                                                                        \
    "something else keeps rewriting this, so it is put back ever more slowly; see kubectl davit doctor"

/* Starts zeroed. Times are monotonic. */
struct repairs {
    int64_t written_ms;
    int64_t due_ms;  /* 0 until the last write is found undone. */
    unsigned streak; /* Writes in a row that were soon undone. */
};

/* For each reconcile that finds the last write undone: how long to wait yet. */
int64_t repairs_wait_ms(struct repairs *repairs, int64_t now_ms);
/* After a write that the server took. True once for each rival, when it is worth a warning. */
bool repairs_written(struct repairs *repairs, int64_t now_ms);
