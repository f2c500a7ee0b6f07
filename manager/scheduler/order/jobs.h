/* Jobs, what they hold, and the groups they form. */
#pragma once

#include "manager/scheduler/quota/assignment.h"
#include "manager/scheduler/quota/quota.h"

struct stay;

/* Of one resource, in cores, bytes or units. */
struct consumption {
    const struct symbol *resource;
    double amount;
};

/* What admission fair sharing keeps for a LocalQueue. */
struct usage {
    bool known; /* Its object exists, which is one reference. */
    double weight;
    ARRAY(struct consumption) consumed;
    struct tally entering; /* What its jobs hold whose entry penalties are not in `consumed` yet. */
    int64_t sampled_ms;
    int64_t updated_ms; /* The last sample that was not all zeros. */
    double weighted;
};

/* A LocalQueue, as the jobs that name it show it. */
struct local_queue {
    const char *key;
    uint64_t id;
    size_t refs;
    char *namespace;
    char *name;
    struct queue *queue;
    struct ledger ledger;
    struct usage usage;
    struct lane *first_lane;         /* Of those in its queue's line, if that goes by usage. */
    struct ordered_link in_by_usage; /* While it has one. */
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

struct reservation {
    struct job *job;
    struct assignment *assignment;
    struct ordered_link in_queue;
    struct ordered_link in_leaving;
    int64_t reserved_ms;
    int64_t ends_by_ms; /* 0 if it has no time limit. */
    struct stay *stay;
    uint64_t mark;
    int64_t at_risk_since_ms; /* Unless that is earlier. It only orders victims, so it changes without waking
                                 anyone. */
    bool admitted;
    bool evicted;
    bool unstoppable;
    bool wants_worker;
    bool wants_domains; /* The worker that it wants is OWN_CLUSTER. */
    bool awaits_nodes;
    bool quota_lifted;
    bool room_lifted;
    char *bindings;              /* As JSON text, which is smaller; NULL if not known. */
    struct seats bound_pods;     /* Where its bound pods are, while its worker is located. */
    uint64_t located_generation; /* The worker's layout in which `bindings` gave those; or 0. */
};

struct job {
    struct ordered_link in_lane;
    int64_t queued_ms;
    int64_t time_limit_ms;
    int64_t waiting_since_ms;
    int32_t priority;
    uint32_t told; /* The cause it was last given for waiting, or 0. */
    char *uid;
    uint64_t family; /* A hash; 0 for none. */
    const char *key; /* Its map's, but a piece owns it. */
    enum job_share share;
    int piece;
    struct local_queue *local_queue;
    struct shape *shape;
    struct group *group;
    struct lane *lane;               /* While it waits for quota or for a worker. */
    struct reservation *reservation; /* While it holds quota. */
    bool blocked;
    bool owes_penalty;    /* It got quota by usage, and is not admitted yet. */
    bool awaited_victims; /* Under an earlier scheduler, until this one has tried it. */
};

/* When the work began that evicting the job would lose. */
static inline int64_t reservation_at_risk_since_ms(const struct reservation *reservation)
{
    return GREATER(reservation->reserved_ms, reservation->at_risk_since_ms);
}

/* If it starts now; 0 if it has no time limit. */
static inline int64_t job_ends_by_ms(const struct job *job, int64_t now_ms)
{
    return job->time_limit_ms ? now_ms + job->time_limit_ms : 0;
}

/* With a new key. */
struct job_id job_id_of(const struct job *job);
/* An order that depends only on names. */
int job_compare_ids(const struct job *a, const struct job *b);
/* Higher priority, then older. */
bool job_goes_before(const struct job *a, const struct job *b);
/* The same, but in a queue that goes by usage, the lighter user's job comes first. */
bool job_waits_ahead(const struct job *a, const struct job *b);
/* Makes a waiting job hold an assignment that is in force, or gives a reservation the worker that it wanted.
 */
void job_take_assignment(struct scheduler *s, struct job *job, struct assignment *assignment);
/* A new job like `whole`, that holds the assignment. */
struct job *job_cut_piece(struct scheduler *s, const struct job *whole, int piece,
                          struct assignment *assignment);
void job_forget(struct scheduler *s, struct job *job);
struct local_queue *local_queue_ref_named(struct scheduler *s, const char *namespace, const char *name,
                                          const char *cluster_queue);
/* Accepts NULL. */
void local_queue_unref(struct scheduler *s, struct local_queue *local_queue);
/* A new string. */
char *local_queue_key(const char *namespace, const char *local_queue, const char *cluster_queue);

/* The assignment is in force already. */
void reservation_begin(struct scheduler *s, struct job *job, struct assignment *assignment);
/* Gives back its quota and room, and wakes those who wait for them. */
void reservation_end(struct scheduler *s, struct reservation *reservation);
/* Enters the job in its ledgers and its reservation in the queue's order, or with -1 takes them out. Whatever
 * those depend on changes only in between. */
void job_enrol(struct scheduler *s, struct job *job, int sign);
/* Must follow any change of its seats, its bindings or its end. */
void reservation_note_stay(struct scheduler *s, struct reservation *reservation);
/* Takes over what was said of the job's pods before it had this worker. */
void reservation_adopt_pods(struct scheduler *s, struct reservation *reservation);
/* Sets aside what is known of the job's pods, for a reservation that is about to replace this one. */
void reservation_bequeath_pods(struct scheduler *s, const struct reservation *reservation);
/* Pretends that the job has left, or with `lifted` false that it is back. Both must be done within one step.
 */
void reservation_lift_quota(struct scheduler *s, struct reservation *reservation, bool lifted);
void reservation_lift_room(struct scheduler *s, struct reservation *reservation, bool lifted);
