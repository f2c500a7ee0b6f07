/* What the scheduler decides. A decision is already applied: a job holds what it was given until it is put
 * again or removed. */
#pragma once

#include "manager/workload/placement.h"

/* What part of a Workload a job of the scheduler's stands for. */
enum job_share {
    JOB_WHOLE,
    JOB_GROWTH, /* The further pods that a running one asks for. */
    JOB_PIECE,  /* One worker's part of one that was split, until it is named. */
};

struct job_id {
    char *key;
    enum job_share share;
    int piece;
};

enum decision_kind {
    DECISION_BUSY,    /* Nothing yet; ask again. */
    DECISION_ADMIT,   /* Also the answer to wants_worker and wants_domains. */
    DECISION_PREEMPT, /* Victims count as evicted, and what they free is held for the subject. */
    /* Given once per cause: when the kind of obstacle changes, but not when only the free amounts do. A
     * change from one shortage to another is given once it has lasted five seconds. */
    DECISION_WAIT,
};

struct admitted_job {
    struct job_id id;
    struct placement *placement;
};

struct preempted_job {
    struct job_id id;
    const char *reason; /* Kueue's, such as "InClusterQueue". */
};

struct decision {
    enum decision_kind kind;

    char *group; /* NULL unless the jobs are admitted as members of one. */
    struct admitted_job *jobs;
    size_t job_count;

    struct job_id subject; /* Who preempts, or waits. */
    struct preempted_job *victims;
    size_t victim_count;

    char *message; /* With the amounts of this moment. */
    bool awaits_victims;
    bool queue_inactive;
};

struct decision *decision_new(enum decision_kind kind);
/* Both take over the id's key and the placement. */
void decision_add_job(struct decision *decision, struct job_id id, struct placement *placement);
void decision_add_victim(struct decision *decision, struct job_id id, const char *reason);
/* Accepts NULL. */
void decision_free(struct decision *decision);

static inline void decision_free_pointee(struct decision **decision)
{
    decision_free(*decision);
}
#define AUTO_DECISION __attribute__((cleanup(decision_free_pointee))) struct decision
