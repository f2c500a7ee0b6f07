/* A round gives the first waiting job of each queue one turn, as a cycle does in Kueue. */
#pragma once

#include "manager/scheduler/quota/quota.h"

struct contender {
    struct queue *queue; /* Referenced. */
    int level;           /* How far up it would borrow. */
    int32_t priority;
    int64_t queued_ms;
    struct tally demand; /* Under fair sharing. */
};

struct round {
    ARRAY(struct queue *) next; /* Referenced. */
    ARRAY(struct contender) contenders;
    uint32_t nominated;
    uint32_t turns;
};

/* Lists the queue for the next round, if it has a line. */
void round_enlist(struct scheduler *s, struct queue *queue);
/* Whether a round is under way. */
bool round_running(const struct scheduler *s);
/* False if no queue is listed. */
bool round_start(struct scheduler *s);
/* Does a small part of the round; returns a decision if that made one. */
struct decision *round_step(struct scheduler *s);
/* Rebuilds the forest if its terms have changed. That ends the round early, and lists its queues for the
 * next. */
void round_refresh_forest(struct scheduler *s);
void round_clear(struct scheduler *s);
