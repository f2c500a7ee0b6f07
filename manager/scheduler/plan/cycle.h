/* A cycle gives the first waiting job of each queue one turn, as in Kueue. */
#pragma once

#include "manager/scheduler/quota/quota.h"

struct contender {
    struct queue *queue; /* Referenced. */
    int level;           /* How far up it would borrow. */
    int32_t priority;
    int64_t queued_ms;
    struct tally demand; /* Under fair sharing. */
};

struct cycle {
    ARRAY(struct queue *) next; /* Referenced. */
    ARRAY(struct contender) contenders;
    uint32_t nominated;
    uint32_t turns;
};

/* Lists the queue for the next cycle, if it has a line. */
void cycle_enlist(struct scheduler *s, struct queue *queue);
/* Whether a cycle is under way. */
bool cycle_running(const struct scheduler *s);
/* False if no queue is listed. */
bool cycle_start(struct scheduler *s);
/* Does a small part of the cycle; returns a decision if that made one. */
struct decision *cycle_step(struct scheduler *s);
/* Rebuilds the forest if its terms have changed. That ends the cycle early, and lists its queues for the
 * next. */
void cycle_refresh_forest(struct scheduler *s);
void cycle_clear(struct scheduler *s);
