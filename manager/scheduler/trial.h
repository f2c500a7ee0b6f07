/* Trying a lane: flavors, then a worker, then victims. A trial works on the real state and undoes what it
 * does not keep. It needs the forest fresh and the workers settled. */
#pragma once

#include "manager/scheduler/state.h"

/* Why a trial failed. */
struct account {
    unsigned awaits; /* The events that could change that. */
    bool lacks_quota;
    bool lacks_room; /* Quota would do, and some worker would if it were less busy. */
    bool lacks_worker;
    bool closed;    /* Later notes no longer count toward the cause. */
    uint64_t cause; /* A sum over the kinds of obstacle, without amounts. */
    /* In words, unless these are NULL. */
    json_t *quota;
    json_t *workers;
    size_t most_workers; /* Further ones are only named. */
};

/* Adds to the cause. In words, too, if the account wants them. Accepts a NULL account. */
void account_note(struct account *why, uint64_t subject, const char *format, ...) PRINTF_LIKE(3);
void account_note_worker(struct account *why, const char *worker, uint64_t kind, const char *format, ...)
    PRINTF_LIKE(4);
/* Whether words about this worker are wanted. */
bool account_describes(const struct account *why, const char *worker);
/* Forgets all but the events awaited. */
void account_reset(struct account *why);

static inline bool account_in_words(const struct account *why)
{
    return why && why->quota;
}

/* The workers that a group is on. */
struct span {
    struct map used;
    int64_t allowance; /* How many more it may use. */
};

struct victim {
    struct holding *holding;
    const char *reason;
};

struct victims {
    struct victim *at;
    uint32_t count;
    uint32_t capacity;
};

struct part {
    struct job *job;
    struct grant *grant;
    int piece; /* -1 unless the job is split. */
};

/* Grants that are in force, and those who must leave first. */
struct plan {
    ARRAY(struct part) parts;
    struct victims victims;
};

enum reach {
    REACH_FREE,  /* Only what is unused. */
    REACH_QUOTA, /* Also victims, where quota is short. */
    REACH_ANY,   /* Also victims for room alone. */
};

struct trial {
    struct scheduler *s;
    struct lane *lane;
    struct queue *queue;
    struct account *why; /* May be NULL. */
    bool ignores_quota;
    bool ignores_room;
    const struct grant *flavors_of; /* Use these flavors and counts only. */
    struct worker *only;            /* Use this worker only. */
    /* If set, quota is counted as there, and only workers of the same price are used. */
    const struct worker *priced_as;
    uint64_t only_marked; /* Unless 0, use only workers with this mark. */
    struct span *span;    /* For a group with a bound on its workers. */
    bool may_pause;       /* A long step may end early, and leave the rest to the lane's next turn. */
    bool paused;
    bool thrifty; /* Prefer workers in the span, then the roomiest. */
};

static inline struct trial trial_of(struct scheduler *s, struct lane *lane, struct account *why)
{
    return (struct trial){.s = s, .lane = lane, .queue = lane->source->queue, .why = why};
}

static inline bool trial_needs_room(const struct trial *trial)
{
    return trial->queue->dispatches && !trial->ignores_room;
}

/* Flavors. */

/* A proposal for the job with these counts (-1 leaves a set out; NULL for its own), not yet in force; or
 * NULL. `victims` may be NULL with REACH_FREE. */
struct grant *assign_flavors(struct trial *trial, const struct job *job, const int32_t *counts,
                             enum reach reach, struct victims *victims);
/* The borrow level of the lane's head by quota alone. Optionally gives its demand, and whether it is one that
 * only preemption could meet. */
int assign_estimate(struct scheduler *s, struct lane *lane, struct tally *demand, bool *contested);

/* Workers. */

static inline bool trial_spans(const struct trial *trial, const struct worker *worker)
{
    return trial->span && map_get(&trial->span->used, worker->name);
}

static inline bool trial_span_allows(const struct trial *trial, const struct worker *worker)
{
    return !trial->span || trial->span->allowance > 0 || trial_spans(trial, worker);
}

/* What a proposal asks of the queue's workers, for the memo. */
static inline uint64_t place_question(const struct queue *queue, const struct grant *grant)
{
    return hash_mix(hash_mix(queue->workers_id, grant->shape->rules->id),
                    grant_question(grant) + grant->shape->admission_id);
}

/* Whether the trial may put this shape there at all. */
bool place_allowed(const struct trial *trial, const struct shape *shape, const struct worker *worker);
/* Sets the proposal's worker by the queue's policy; false if none has room. */
bool place_choose(const struct trial *trial, struct grant *grant);
/* Notes for each worker why the proposal is not going there. */
void place_account(const struct trial *trial, struct grant *grant);
/* Notes the workers that cannot be used at all. */
void place_account_barred(const struct trial *trial, const struct shape *shape);

/* Plans. */

/* Puts the proposal in force and adds it to the plan. */
void plan_add(const struct trial *trial, struct plan *plan, struct part part);
/* Undoes all but the first `keep` parts. */
void plan_truncate(const struct trial *trial, struct plan *plan, uint32_t keep);
void plan_discard(const struct trial *trial, struct plan *plan);
/* These plan with what is unused. The counts are as for assign_flavors(). */
bool plan_job(struct trial *trial, struct job *job, const int32_t *counts, struct plan *plan);
/* For the lane's head, or its group. */
bool plan_lane(struct trial *trial, const int32_t *counts, struct plan *plan);

/* Groups. */

/* With `barely`, stops at as many as must start. */
bool members_plan(struct trial *trial, struct plan *plan, bool barely);
bool pieces_plan(struct trial *trial, struct job *job, struct plan *plan);

/* Victims. */

/* Other queues' jobs come in classes, by what allows their eviction. */
enum candidate_class {
    CLASS_ENTITLED,  /* The demand is within the quota of the preemptor's side. */
    CLASS_OUTRANKED, /* borrowWithinCohort allows it. */
    CLASS_RECLAIMED, /* Only if the preemptor ends up not borrowing. */
    CLASS_OWN,
};

struct candidate {
    struct holding *holding;
    enum candidate_class class;
    struct candidate *next; /* In its queue, under fair sharing. */
};

/* A search for the jobs to evict, by Kueue's rules. */
struct hunt {
    const struct trial *trial;
    const struct tally *demand;
    /* Whether there is room with the victims so far gone; NULL if only quota is sought. */
    bool (*has_room)(void *arg);
    /* With has_room: seats the pods as they would be now, and adds the quota that they need beyond `demand`.
     * Returns whether all have seats. unseat() follows in either case. */
    bool (*seat)(void *arg, struct tally *quota);
    void (*unseat)(void *arg);
    void *arg;
    bool skips_quota;   /* has_room() sees to quota, or it does not matter. */
    bool leaves_lifted; /* The victims that are found stay lifted, for the caller to put back. */
    /* Unless NULL, victims come from this worker only. */
    const struct worker *worker;

    struct tally contested;
    ARRAY(struct candidate) candidates; /* In the order they are taken. */
    struct victims victims;
    uint32_t next_check;
    int level; /* The demand's borrow level once the victims are gone. */
};

void hunt_gather(struct hunt *hunt);
/* Finds a minimal set of victims, and leaves everything as it was. */
bool hunt_run(struct hunt *hunt);
void hunt_end(struct hunt *hunt);
/* Whether the queue's policies let this job evict that one, whoever borrows. */
bool hunt_may_evict(const struct job *job, const struct job *victim);
/* Lifts a job and, if it is in a group, all the members that are not leaving anyway. */
void victim_lift(struct scheduler *s, struct holding *holding, bool with_room, bool lifted);
void victims_lift(struct scheduler *s, const struct victims *victims, bool lifted);
void victims_copy(struct victims *to, const struct victims *from);

/* For the two ways of taking victims. */
bool hunt_in_scope(const struct hunt *hunt, const struct candidate *candidate);
/* Adds a victim; returns whether that was seen to be enough. */
bool hunt_take(struct hunt *hunt, const struct candidate *candidate, const char *reason, bool may_borrow);
void hunt_add_demand(const struct hunt *hunt, int sign);
bool hunt_quota_fits(const struct hunt *hunt, bool may_borrow);
void hunt_lift(const struct hunt *hunt, struct holding *holding, bool lifted);
wide hunt_still_needed(const struct hunt *hunt, const struct tally_entry *entry);

void hunt_take_fairly(struct hunt *hunt);

/* Finds the victims, and the worker, that let this proposal start. */
bool preempt_for(const struct trial *trial, struct grant *grant, struct victims *victims);
/* Plans for the lane as if evicted jobs had gone, with further victims if need be. The plan's room is not
 * free yet. */
bool preempt_plan(struct trial *trial, const int32_t *counts, enum reach reach, struct plan *plan);

/* Deciding. */

/* Before a lane is tried. False if there is more to prepare in another step. Accepts NULL. */
bool prepare_lane(struct scheduler *s, struct lane *lane);
/* Whether the lane may be tried at all. If not, `why` may say why. */
bool decide_may_try(const struct trial *trial);
/* Tries the lane, and parks it unless that admits its head. Returns any decision. */
struct decision *decide_lane(struct scheduler *s, struct lane *lane, int level);
/* Holds room for a lane that has lacked it too long. */
void starving_review(struct trial *trial, bool lacks_room);
/* Holds again what an earlier scheduler may have held for an inherited lane, before any job can take it. */
void starving_recover(struct scheduler *s, struct lane *lane);

/* Takes in why a lane was just parked. */
void waits_record(struct scheduler *s, struct lane *lane, const struct account *why);
/* The next "wait" decision; NULL if there is none, or if this step found none. */
struct decision *waits_step(struct scheduler *s);
