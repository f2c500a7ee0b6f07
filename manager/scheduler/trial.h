/* Trying a lane: flavors, then a worker, then victims. A trial works on the real state and undoes what it
 * does not keep. It needs the forest fresh and the workers settled. */
#pragma once

#include "manager/scheduler/state.h"

/* Quota that a trial lacked. */
struct shortage {
    const struct cell *cell; /* NULL if there was none. */
    wide needs;
    wide has;
    bool for_ever;
    bool withheld; /* Some of it is there, and held for a waiting job. */
};

/* Why a trial failed. */
struct explanation {
    unsigned awaits; /* The events that could change that. */
    bool lacks_quota;
    bool lacks_room; /* Quota would do, and some worker would if it were less busy. */
    bool lacks_worker;
    bool fits_in_part; /* In words only: it may be split, and a worker that is too small could hold some of
                          its pods. */
    bool closed;       /* Later notes no longer count toward the cause. */
    uint64_t cause;    /* A sum over the kinds of obstacle, without amounts. */
    /* In words, unless these are NULL. */
    json_t *quota;
    json_t *workers;
    struct shortage shortage; /* The one that tells most. */
    size_t most_workers;      /* Further ones are only named. */
    const struct job *of_job; /* NULL if the words are for all the jobs of a lane. */
};

/* Adds to the cause. In words, too, if the explanation wants them. Accepts a NULL explanation. */
void explanation_note(struct explanation *why, uint64_t subject, const char *format, ...) PRINTF_LIKE(3);
void explanation_note_worker(struct explanation *why, const char *worker, uint64_t kind, const char *format,
                             ...) PRINTF_LIKE(4);
/* Says that the job could preempt, once its victims have had their minimum run time. */
void explanation_note_protection(struct explanation *why, int64_t until_ms);
/* Whether words about this worker are wanted. */
bool explanation_describes(const struct explanation *why, const char *worker);
/* Forgets all but the events awaited. */
void explanation_reset(struct explanation *why);

static inline bool explanation_in_words(const struct explanation *why)
{
    return why && why->quota;
}

/* The workers that a group is on. */
struct worker_span {
    struct map used;
    int64_t allowance; /* How many more it may use. */
};

struct victim {
    struct reservation *reservation;
    const char *reason;
};

struct victims {
    struct victim *at;
    uint32_t count;
    uint32_t capacity;
};

struct plan_part {
    struct job *job;
    struct assignment *assignment;
    int piece; /* -1 unless the job is split. */
};

/* Assignments that are in force, and those who must leave first. */
struct plan {
    ARRAY(struct plan_part) parts;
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
    struct explanation *why; /* May be NULL. */
    bool ignores_quota;
    bool ignores_room;
    bool ignores_min_run_time;
    const struct assignment *flavors_of; /* Use these flavors and counts only. */
    struct worker_model *only;           /* Use this worker only. */
    /* If set, quota is counted as there, and only workers of the same price are used. */
    const struct worker_model *priced_as;
    uint64_t only_marked;     /* Unless 0, use only workers with this mark. */
    struct worker_span *span; /* For a group with a bound on its workers. */
    bool may_pause;           /* A long step may end early, and leave the rest to the lane's next turn. */
    bool paused;
    bool thrifty; /* Prefer workers in the span, then the roomiest. */
};

static inline struct trial trial_of(struct scheduler *s, struct lane *lane, struct explanation *why)
{
    return (struct trial){.s = s, .lane = lane, .queue = lane->local_queue->queue, .why = why};
}

/* The proposal may be NULL, which counts as one without a topology. */
static inline bool trial_needs_room(const struct trial *trial, const struct assignment *assignment)
{
    return (trial->queue->dispatches || (assignment && assignment->has_topology)) && !trial->ignores_room;
}

/* Flavors. */

/* A proposal for the job with these counts (-1 leaves a set out; NULL for its own), not yet in force; or
 * NULL. `victims` may be NULL with REACH_FREE. */
struct assignment *assign_flavors(struct trial *trial, const struct job *job, const int32_t *counts,
                                  enum reach reach, struct victims *victims);
/* The borrow level of the lane's head by quota alone. Optionally gives its demand, and whether it is one that
 * only preemption could meet. */
int assign_estimate(struct scheduler *s, struct lane *lane, struct tally *demand, bool *contested);

/* Workers. */

static inline bool trial_spans(const struct trial *trial, const struct worker_model *worker)
{
    return trial->span && map_get(&trial->span->used, worker->name);
}

static inline bool trial_span_allows(const struct trial *trial, const struct worker_model *worker)
{
    return !trial->span || trial->span->allowance > 0 || trial_spans(trial, worker);
}

/* A group is placed as one, so it has waited as long as any of its waiting members. */
static inline int64_t job_waiting_since_ms(const struct job *job)
{
    int64_t since_ms = job->waiting_since_ms;
    for (uint32_t i = 0; job->group && i < job->group->members.count; i++) {
        const struct job *member = job->group->members.at[i];
        since_ms = member->lane ? LESSER(since_ms, member->waiting_since_ms) : since_ms;
    }
    return since_ms;
}

/* From when a worker that makes jobs wait takes this one. One that ran there last, runs there, or has no
 * other in its queue need not wait. */
static inline int64_t job_may_overflow_ms(const struct job *job, const struct worker_model *worker)
{
    bool waits = worker->overflow_after_ms && job->share != JOB_GROWTH &&
                 job->local_queue->queue->workers.count > 1 && !text_is(job->shape->preferred, worker->name);
    /* Stored times are cut to whole seconds, and no wait may end early. */
    return waits ? job_waiting_since_ms(job) + 1000 + worker->overflow_after_ms : 0;
}

static inline bool trial_is_early_for(const struct trial *trial, const struct worker_model *worker)
{
    const struct job *job = trial->why && trial->why->of_job ? trial->why->of_job : trial->lane->head;
    return worker->overflow_after_ms && job_may_overflow_ms(job, worker) > trial->s->wall_ms;
}

/* What a proposal asks of the queue's workers, for the memo. */
static inline uint64_t place_question(const struct queue *queue, const struct assignment *assignment)
{
    return hash_mix(hash_mix(queue->workers_id, assignment->shape->rules->id),
                    assignment_question(assignment) + assignment->shape->admission_id);
}

/* Whether the trial may put this shape there at all. */
bool place_allowed(const struct trial *trial, const struct shape *shape, const struct worker_model *worker);
/* Sets the proposal's worker by the queue's policy; false if none has room. */
bool place_choose(const struct trial *trial, struct assignment *assignment);
/* Notes for each worker why the proposal is not going there. */
void place_explain(const struct trial *trial, struct assignment *assignment);
/* Notes the workers that cannot be used at all. */
void place_explain_barred(const struct trial *trial, const struct shape *shape);

/* Plans. */

/* Puts the proposal in force and adds it to the plan. */
void plan_add(const struct trial *trial, struct plan *plan, struct plan_part part);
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
    struct reservation *reservation;
    enum candidate_class class;
    int64_t protected_until_ms; /* 0 unless that is being ignored. */
    struct candidate *next;     /* In its queue, under fair sharing. */
};

/* A search for the jobs to evict, by Kueue's rules. */
struct victim_search {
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
    /* Unless NULL, the victims for room come from this worker. Those for quota may be anywhere. */
    const struct worker_model *worker;
    bool seeks_room_only; /* It is taking the former. */

    struct tally contested;
    ARRAY(struct candidate) candidates; /* In the order they are taken. */
    struct victims victims;
    uint32_t next_check;
    int level; /* The demand's borrow level once the victims are gone. */
};

void victim_search_gather(struct victim_search *search);
/* Finds a minimal set of victims, and leaves everything as it was. */
bool victim_search_run(struct victim_search *search);
void victim_search_end(struct victim_search *search);
/* Whether the queue's policies let this job evict that one, whoever borrows. */
bool victim_search_may_evict(const struct job *job, const struct job *victim);
/* Until when its queue's minimum run time protects a job, or its group; 0 if that does not now. */
int64_t victim_protected_until_ms(const struct scheduler *s, const struct job *victim);
/* Lifts a job and, if it is in a group, all the members that are not leaving anyway. */
void victim_lift(struct scheduler *s, struct reservation *reservation, bool with_room, bool lifted);
void victims_lift(struct scheduler *s, const struct victims *victims, bool lifted);
void victims_copy(struct victims *to, const struct victims *from);

/* For the two ways of taking victims. */
bool victim_search_in_scope(const struct victim_search *search, const struct candidate *candidate);
/* Adds a victim; returns whether that was seen to be enough. */
bool victim_search_take(struct victim_search *search, const struct candidate *candidate, const char *reason,
                        bool may_borrow);
void victim_search_add_demand(const struct victim_search *search, int sign);
bool victim_search_quota_fits(const struct victim_search *search, bool may_borrow);
void victim_search_lift(const struct victim_search *search, struct reservation *reservation, bool lifted);
wide victim_search_still_needed(const struct victim_search *search, const struct tally_entry *entry);

void victim_search_take_fairly(struct victim_search *search);

/* Finds the victims, and the worker, that let this proposal start. */
bool preempt_for(const struct trial *trial, struct assignment *assignment, struct victims *victims);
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
/* After a failed turn: holds quota and room for a lane that has lacked them too long. `why` is NULL for one
 * that may have no hold. */
void starving_review(struct scheduler *s, struct lane *lane, int level, const struct explanation *why);
/* Holds again what an earlier scheduler may have held for an inherited lane, before any job can take it. */
void starving_recover(struct scheduler *s, struct lane *lane);

/* After a failed trial in words, before its holds are restored: the lane whose hold is in its way, or NULL.
 */
const struct lane *headline_holder(const struct trial *trial);
/* The main obstacle in a few words, as a new string; NULL if it is no matter of amounts. */
json_t *headline_of_amounts(const struct trial *trial, const struct job *job);
/* The same if it is for ever. */
json_t *headline_of_size(const struct trial *trial, const struct job *job);

/* Takes in why a lane was just parked. */
void waits_record(struct scheduler *s, struct lane *lane, const struct explanation *why);
/* The next "wait" decision; NULL if there is none, or if this step found none. */
struct decision *waits_step(struct scheduler *s);
