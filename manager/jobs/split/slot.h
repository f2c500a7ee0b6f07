/* A slot is one pod's worth of a split Job: a Workload and, once that is placed, a copy that works through
 * one batch of indexes (common/kinds/split.h). Slots queue, run, stall and are preempted each by itself. */
#pragma once

#include "common/kinds/split.h"
#include "common/observer/copy_report.h"

/* The end of an attempt's name, which is all that the record has room for. */
struct attempt_tag {
    char text[16];
};
struct attempt_tag attempt_tag(const char *attempt);

/* What the Job's record gives a slot. */
struct batch {
    struct attempt_tag attempt; /* Empty if it has none. */
    size_t worker;              /* A position in the record's workers. */
    struct index_range indexes;
    int64_t failed; /* How many of its copy's failed pods the Job's status has. */
};

/* What a worker shows of a slot's copy. */
struct slot_copy {
    bool present; /* And released. */
    bool has_batch;
    bool ended;
    struct index_range batch;
    struct indexes completed; /* These two are within the batch. */
    struct indexes failed_indexes;
    int64_t failed;
    int64_t active;
    int64_t ready;
    int64_t terminating;
    json_t *failed_pods; /* As in a report; may be NULL. */
    json_t *failure;     /* Its Failed condition, if that fails the whole Job. */
};

struct slot_copy slot_copy_read(const json_t *job, const struct copy_report *report);
void slot_copy_clear(struct slot_copy *copy);
#define AUTO_SLOT_COPY __attribute__((cleanup(slot_copy_clear))) struct slot_copy
/* How many indexes of its batch have yet to end. */
int64_t slot_copy_left(const struct slot_copy *copy);
/* Where its batch would end with only the first `keep` of those. */
int64_t slot_copy_end_after(const struct slot_copy *copy, int64_t keep);

enum slot_phase {
    SLOT_ABSENT,   /* Its Workload is gone. */
    SLOT_ORPHANED, /* So is this one's, but its copy may still run. */
    SLOT_WAITING,
    SLOT_DEACTIVATED,
    SLOT_PLACED,
    SLOT_LEAVING,
    SLOT_FINISHED,
};

struct slot {
    int64_t number;
    enum slot_phase phase;
    struct attempt_tag attempt;
    char *worker; /* NULL unless it has a placement. */
    struct batch batch;
    struct slot_copy copy;
    int64_t live; /* Pods. */
    int64_t unbound;
    int64_t restarts;
    bool has_problem;
    bool told_to_wait;
    bool unseen;        /* Its worker shows nothing current, so its copy may have ended. */
    bool may_shorten;   /* Its worker can be reached, and has not refused that. */
    bool relieved;      /* Its copy has ended, and any slot that is to follow it is in the queue. */
    bool shed;          /* It is to be evicted, since the Job has more than its parallelism. */
    int64_t changed_ms; /* When its copy or its pods last did. */
};

/* Whether the batch is for the placement that the slot has now. */
bool slot_holds(const struct slot *slot, const struct batch *batch);
/* Whether its copy runs that batch. After a restore it may have another. */
bool slot_copy_runs(const struct slot_copy *copy, const struct batch *batch);
