/* Jobs, what they hold, and the groups they form. */
#pragma once

#include "manager/scheduler/quota/assignment.h"
#include "manager/scheduler/quota/quota.h"

/* A LocalQueue, as the jobs that name it show it. */
struct source {
    const char *key;
    uint64_t id;
    size_t refs;
    char *namespace;
    char *local_queue;
    struct queue *queue;
    struct ledger ledger;
};

/* It exists while it is known or has members. */
struct group {
    const char *name;
    uint64_t id;
    bool known;
    size_t expected;
    int32_t min_members;
    int32_t max_workers;
    json_t *used_workers;
    ARRAY(struct job *) members; /* In no order. */
};

struct holding {
    struct job *job;
    struct grant *grant;
    struct link in_queue;
    struct link in_leaving;
    int64_t reserved_ms;
    bool admitted;
    bool evicted;
    bool unstoppable;
    bool wants_worker;
    bool quota_lifted;
    bool room_lifted;
    char *bindings;      /* As JSON text, which is smaller; NULL if not known. */
    struct seats stands; /* Where its bound pods are, while its worker is located. */
};

struct job {
    struct link in_lane;
    int64_t queued_ms;
    int32_t priority;
    uint32_t told; /* The cause it was last given for waiting, or 0. */
    char *uid;
    const char *key; /* Its map's, but a piece owns it. */
    enum job_share share;
    int piece;
    struct source *source;
    struct shape *shape;
    struct group *group;
    struct lane *lane;       /* While it waits for quota or for a worker. */
    struct holding *holding; /* While it holds quota. */
    bool blocked;
    bool claimed; /* Under an earlier scheduler, until this one has tried it. */
};

/* With a new key. */
struct job_id job_id_of(const struct job *job);
/* An order that depends only on names. */
int job_compare_ids(const struct job *a, const struct job *b);
/* Higher priority, then older. */
bool job_goes_before(const struct job *a, const struct job *b);
/* Makes a waiting job hold a grant that is in force, or gives a holding the worker that it wanted. */
void job_take_grant(struct scheduler *s, struct job *job, struct grant *grant);
/* A new job like `whole`, that holds the grant. */
struct job *job_cut_piece(struct scheduler *s, const struct job *whole, int piece, struct grant *grant);
void job_forget(struct scheduler *s, struct job *job);
/* A new string. */
char *source_key(const char *namespace, const char *local_queue, const char *cluster_queue);

/* The grant is in force already. */
void holding_begin(struct scheduler *s, struct job *job, struct grant *grant);
/* Gives back its quota and room, and wakes those who wait for them. */
void holding_end(struct scheduler *s, struct holding *holding);
/* Enters the job in its ledgers and its holding in the queue's order, or with -1 takes them out. Whatever
 * those depend on changes only in between. */
void job_enrol(struct scheduler *s, struct job *job, int sign);
/* Takes over what was said of the job's pods before it had this worker. */
void holding_adopt_pods(struct scheduler *s, struct holding *holding);
/* Sets aside what is known of the job's pods, for a holding that is about to replace this one. */
void holding_bequeath_pods(struct scheduler *s, const struct holding *holding);
/* Pretends that the job has left, or with `lifted` false that it is back. Both must be done within one step.
 */
void holding_lift_quota(struct scheduler *s, struct holding *holding, bool lifted);
void holding_lift_room(struct scheduler *s, struct holding *holding, bool lifted);
