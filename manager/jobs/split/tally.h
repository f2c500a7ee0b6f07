/* How far a split Job has come, and what that means for its status. Pure. */
#pragma once

#include "common/kinds/split.h"

struct split_tally {
    struct indexes completed;
    struct indexes failed_indexes;
    struct indexes done; /* Both. */
    int64_t failed;      /* Pods. */
    int64_t restarts;    /* Of the containers of live pods. */
    int64_t active;
    int64_t ready;
    int64_t terminating;
    const json_t *failure; /* A copy's condition that fails the whole Job, or NULL. */
    bool has_copies;       /* Some may still have pods. */
};

/* What the Job's status has. */
struct split_tally split_tally_read(const json_t *job);
/* Call after adding indexes. One that is stored as failed stays so; otherwise a success counts. */
void split_tally_settle(struct split_tally *tally, const struct split_tally *stored);
void split_tally_clear(struct split_tally *tally);

/* The outcome that the status is bound to, and since when. Its pods may have yet to stop. */
enum job_outcome split_outcome(const json_t *job, int64_t *since_wall_ms);
/* When its activeDeadlineSeconds run out; 0 if never. */
int64_t split_deadline_wall_ms(const json_t *job);
/* A new status, with the policies applied as the Job controller would. */
json_t *split_status(const json_t *job, const struct split_tally *tally, int64_t wall_ms);
