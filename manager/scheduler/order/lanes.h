/* A lane is the waiting jobs of one LocalQueue that ask for the same, for about as long, in order; or the
 * waiting members of one group. Its head has the best chance of them all, so only the head is tried. A lane
 * that fails is parked until something happens that could help it. */
#pragma once

#include "manager/scheduler/order/forecast.h"

enum wake_event {
    EVENT_QUOTA = 1,     /* Quota came back somewhere under the queue's root. */
    EVENT_ROOM = 2,      /* Room grew on a worker. */
    EVENT_FLEET = 4,     /* A worker or its nodes changed in kind. */
    EVENT_NAMESPACE = 8, /* A namespace became known. */
    EVENT_VICTIMS = 16,  /* Under the queue's root, a job may have become one that can be preempted. */
    EVENT_ANYTHING = 32, /* Every lane hears this. */
};

/* A cause is a hash, with its kind in the low bits. */
enum cause_kind {
    CAUSE_INADMISSIBLE,
    CAUSE_QUOTA,
    CAUSE_NO_WORKER,
    CAUSE_ROOM,
    CAUSE_PREEMPTING,
    CAUSE_BEHIND,
};
#define CAUSE_KIND_MASK 7U
#define CAUSE_MARKER 8U

enum hold_kind {
    HOLD_NONE,
    HOLD_FREED,   /* Quota and room, while its victims stop. */
    HOLD_STARVED, /* Quota and room, as they come free. */
};

/* What is held for a lane's head. */
struct hold {
    enum hold_kind kind;
    ARRAY(struct assignment *) assignments;
    int64_t review_ms; /* It is not planned again before this. */
    int64_t lapses_ms; /* When it is given up, now that its victims no longer cover it; or 0. */
    /* Of the lane that is being tried: */
    bool quota_set_aside;
    bool room_set_aside;
    bool withholds;

    /* With HOLD_STARVED. */
    uint32_t needed;             /* How many of the assignments it takes to start. The rest are spares. */
    bool quota_only;             /* Other jobs hold the workers that it could use. */
    uint32_t seats;              /* How many it had when it was planned, */
    uint64_t planned_generation; /* and the last serial when it was found to have all that it could gather. */
    struct forecast forecast;
};

struct lane {
    struct ordered_link in_line; /* In `home`. */
    int64_t queued_ms; /* These two are those of its head, which a search of the line then need not visit. */
    int32_t priority;
    uint64_t
        band; /* In a line that goes by usage, its LocalQueue's id, whose lanes stand together; else 0. */
    struct ordered *home;
    struct ordered jobs;
    struct job *head;
    size_t count;
    struct local_queue *local_queue;
    struct group *group;
    bool blocked; /* Its jobs are not considered. */
    bool placing; /* Its jobs hold quota, and want a worker. */

    bool inherited; /* Its head was waiting before the scheduler started, and room may have been held for it.
                     */

    bool parked;
    bool blocks;       /* Parked, it keeps those behind it waiting. */
    unsigned awaits;   /* The events that end its parking. */
    struct lane *prev; /* In its queue's list. */
    struct lane *next;
    struct lane *prev_parked;
    struct lane *next_parked;
    struct ordered_link in_timers;
    int64_t due_ms;

    struct job *to_prepare;       /* Where prepare_lane() goes on; NULL once it is through. */
    uint64_t prepared_generation; /* The fleet_generation that it began with. */
    struct tally demand;          /* A group's, if its last turn was paused before the search for victims. */

    struct hold hold;
    int64_t victims_due_ms; /* With HOLD_FREED, unless 0: nobody is evicted until its victims have had their
                               minimum run time. */
    int64_t short_since_ms; /* When its head first lacked quota or room; or 0. */
    int64_t next_hold_ms;
    uint32_t times_held;     /* How often room has been planned for its head. */
    struct tally quota_hold; /* Quota that later heads of other queues leave for a blocking head. */
    int quota_hold_level;

    uint32_t cause;          /* What its jobs are told; 0 if nothing. */
    bool shortage;           /* That cause is one that jobs ending can lift. */
    bool behind;             /* Its jobs are told that others block them. */
    int64_t wavers_since_ms; /* Since when another shortage has been the cause; or 0. */
    struct ordered_link in_telling;
    struct job *to_tell; /* Those before it have been told. */
    size_t untold;       /* At most this many have not. */

    const char *key;
    uint64_t id;
};

/* Events that have not reached their lanes yet. */
struct wakeups {
    unsigned everywhere;
    ARRAY(struct queue *) trees; /* Queues with events for all under their root. */
    ARRAY(struct worker_model *) grown;
    ARRAY(struct queue *) waking;
    uint64_t sweep;
    uint64_t surveyed; /* The sweep in which the jobs on grown workers were looked at. */
    bool any_leaving;
    uint64_t heard; /* The room_generation up to which lanes have heard of growth. */
};

/* With `alone`, into a lane of its own. */
void lane_join(struct scheduler *s, struct job *job, bool alone);
/* Frees the lane if that empties it. Does nothing if the job is in none. */
void lane_leave(struct scheduler *s, struct job *job);
void lane_wake(struct scheduler *s, struct lane *lane);
void lane_park(struct scheduler *s, struct lane *lane, unsigned awaits, bool blocks);
/* Wakes it at this time, if that is sooner than it would be. */
void lane_wake_at(struct scheduler *s, struct lane *lane, int64_t wall_ms);
/* Lists it for telling, if it may have jobs to tell. */
void lane_list_for_telling(struct scheduler *s, struct lane *lane);
/* Has all its jobs told anew why they wait. */
void lane_tell_all(struct lane *lane);
/* Replaces its quota hold, taking over the tally. */
void lane_set_quota_hold(struct scheduler *s, struct lane *lane, struct tally quota_hold, int level);
void lanes_remove_from(struct lane **lanes, uint32_t *count, const struct lane *lane);
/* How many more members must start at once; 0 or less once the others may follow singly. */
int64_t members_lacking(const struct lane *lane, int64_t extra_pieces);
/* Must follow a change of its usage. */
void lanes_rerank(struct scheduler *s, struct local_queue *local_queue);
/* Must follow a change of whether it goes by usage. */
void lanes_refile_all(struct scheduler *s, struct queue *queue);
/* The first lane in the queue's line, or NULL. */
struct lane *queue_first_lane(const struct queue *queue);

void wakeups_post(struct scheduler *s, enum wake_event event);
void wakeups_post_to(struct scheduler *s, struct queue *queue, unsigned events);
/* Without waking the owner. */
void wakeups_post_quietly(struct scheduler *s, struct queue *queue, unsigned events);
void wakeups_quota_freed(struct scheduler *s, struct queue *queue);
/* For a change in what the queue's jobs hold, or in how they rank. */
void wakeups_victims_changed(struct scheduler *s, struct queue *queue);
void wakeups_room_grew(struct scheduler *s, struct worker_model *worker);
/* Wakes the lanes that events and timers concern, within the work allowed. Returns whether it is done. */
bool wakeups_deliver(struct scheduler *s, uint64_t work_limit);
void wakeups_clear(struct scheduler *s);

/* With `wake`, those who wait hear of what this frees. */
void hold_drop(struct scheduler *s, struct lane *lane, bool wake);
/* Adds an assignment that is in force to the lane's hold. */
void hold_add(struct scheduler *s, struct lane *lane, enum hold_kind kind, struct assignment *assignment);
/* When a queue uses more, quota holds in its tree may shrink, or bind other lanes than they did. */
void quota_holds_outdate(struct scheduler *s, struct queue *queue);
/* Whether a starving job's hold binds another lane, which would borrow or not. */
bool hold_outranks(const struct lane *holder, const struct lane *lane, bool borrows);
/* Whether the lane's jobs may use what that hold has gathered: they end soon enough, or it waits for them. No
 * trial may be under way. */
bool hold_lets_backfill(struct scheduler *s, struct lane *holder, const struct lane *lane);
/* For a job that has begun, or whose end has moved: others may now fit in before a hold is due. */
void holds_note_job(struct scheduler *s, const struct reservation *reservation);
/* For a trial of this lane: sets aside the holds that do not bind it, and withholds the quota of those that
 * do. holds_restore() follows within the step. */
void holds_set_aside(struct scheduler *s, struct lane *lane, int level, bool may_backfill);
/* Setting aside a hundred starving jobs' seats is dear, so a trial calls this before it looks for room. With
 * a proposal, for which no job may be lifted, it skips the workers where that is known to be of no use. */
void holds_yield_room(struct scheduler *s, const struct queue *queue, struct assignment *proposal);
void holds_restore(struct scheduler *s, struct lane *lane, int level);
