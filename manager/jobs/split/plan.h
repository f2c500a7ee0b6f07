/* What to do next about a split Job: pure functions of the Job and its slots. */
#pragma once

#include "manager/jobs/split/slot.h"
#include "manager/jobs/split/tally.h"

enum {
    SPLIT_MAX_WAITING = 64,    /* Slots in the queue. Each that is admitted is followed by another. */
    SPLIT_MAX_DEACTIVATED = 8, /* With so many, none is added: the next would fare no better. */
    SPLIT_MAX_FINISHED = 500,  /* Slots that are kept for their logs. */
    /* A Job controller acts a second after a pod has ended. After this long, it has nothing left to act on.
     */
    SPLIT_QUIET_MS = 1500,
    SPLIT_PAUSE_MS = 5000, /* Without a placed slot for this long, the Job is suspended. */
};

struct split_view {
    const json_t *job;
    const struct split_tally *stored;
    const json_t *workers;     /* The record's. */
    struct slot *const *slots; /* By number. */
    size_t slot_count;
    const struct slot_copy *strays; /* Copies of this Job that a restored store has no Workload for. */
    size_t stray_count;
    int64_t now_ms;
    int64_t wall_ms;
};

/* What the Job is to store. */
struct split_write {
    json_t *status;
    char *record; /* NULL if the stored one will do. */
    bool urgent;  /* A slot waits for it. */
};
struct split_write split_advance(const struct split_view *view);
void split_write_clear(struct split_write *write);

/* Whether the Job has all that a slot's copy shows. `batch` is NULL if the slot holds none. */
bool split_has_stored(const struct split_tally *stored, const struct slot_copy *copy,
                      const struct batch *batch);

enum split_action {
    SPLIT_NOTHING,
    SPLIT_START, /* Unsuspend the Job. */
    SPLIT_SUSPEND,
    SPLIT_ADD,
    SPLIT_REMOVE,
    SPLIT_SHED,
    SPLIT_SHORTEN, /* The slot's batch, for a slot that has none. */
};

struct split_step {
    enum split_action action;
    struct slot *slot;
    int64_t end; /* Of a shortened batch. */
    int64_t wake_in_ms;
};
/* For when nothing urgent is to be stored. */
struct split_step split_decide(const struct split_view *view);
