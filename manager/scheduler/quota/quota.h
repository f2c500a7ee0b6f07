/* Flavors, and the forest of cohorts and queues with Kueue's arithmetic on it. */
#pragma once

#include "manager/scheduler/model/ordered.h"
#include "manager/scheduler/model/values.h"
#include "manager/scheduler/scheduler.h"

#define NO_LIMIT (-1)

struct candidate;
struct contender;
struct lane;
struct worker_model;

struct flavor {
    json_t *spec;
    uint64_t id;                     /* Changes with the spec. */
    const char *topology_name;       /* Inside spec; NULL if it has none. */
    const struct topology *topology; /* NULL unless that exists. */
};

/* One flavor and resource in one queue or cohort. */
struct cell {
    const struct symbol *flavor;
    const struct symbol *resource;
    int64_t nominal;
    int64_t borrowing_limit;
    int64_t lending_limit;
    struct branch *branch;
    struct cell *parent;
    wide quota; /* Its own, and what those below it lend. */
    wide kept;  /* The part of that which it does not lend. */
    wide used;
    wide withheld; /* From the lane that is being tried, for starving jobs. */
};

/* What a ClusterQueue or Cohort says of quota. */
struct terms {
    json_t *spec;
    const char *parent; /* Inside spec; NULL if none. */
    double weight;
    ARRAY(struct cell) listed;
};

/* How a branch would stand under fair sharing if its winner ran. Siblings' lie side by side, as each turn
 * compares them all. */
struct contender_rank {
    struct contender *winner; /* NULL if it has none. */
    double share;
    int64_t queued_ms;
    int32_t priority;
    bool borrows;
};

/* A queue or cohort in the forest. Valid only while the forest is not stale. */
struct branch {
    const char *name;
    const struct terms *terms; /* NULL for a cohort that is only named. */
    struct queue *queue;       /* NULL for a cohort. */
    struct branch *parent;
    struct branch *child;
    struct branch *sibling;
    struct branch *root;
    int height;
    bool cyclic; /* Its line of parents never ends, so it stands alone and admits nothing. */
    ARRAY(struct cell) cells;
    uint64_t sweep;    /* The last wake-up sweep that went through this root. */
    uint64_t revision; /* Of what is reserved and held under this root. */
    unsigned sweep_events;
    /* Scratch for a sweep: the lowest priority on a worker that grew, of a queue's jobs or a root's
     * borrowers'. */
    uint64_t lowest_sweep;
    int32_t lowest_priority;

    /* Scratch for a cycle of fair sharing: who goes first from here, and how each child stands. */
    struct contender *winner;
    ARRAY(struct contender_rank) ranks;
    uint32_t place; /* Among its parent's standings. */
    /* Scratch for a search for victims: how many candidates are left below, and a queue's first. */
    uint32_t candidates;
    struct candidate *candidate;
};

struct resource_group {
    ARRAY(const struct symbol *) resources;
    ARRAY(const struct symbol *) flavors;
};

enum preemption_policy {
    PREEMPT_NEVER,
    PREEMPT_LOWER,
    PREEMPT_LOWER_OR_NEWER,
    PREEMPT_ANY,
};

struct queue_rules {
    bool strict;
    bool by_usage; /* Its LocalQueues take turns by admission fair sharing. */
    bool borrowing_tries_next;
    bool preempting_tries_next;
    bool prefers_preempting;
    enum preemption_policy within;
    enum preemption_policy reclaim;
    bool preempts_while_borrowing;
    int64_t victim_priority_limit;
    int64_t min_run_ms;
};

/* What the jobs of a ClusterQueue or LocalQueue come to. */
struct ledger {
    int64_t pending;
    int64_t quota_holders;
    int64_t admitted;
    struct tally reserved;
    struct tally in_use;
};

/* It exists while it is known or something refers to it. */
struct queue {
    struct branch branch;
    size_t refs;
    bool known;
    struct terms terms;
    ARRAY(struct resource_group) groups;
    struct queue_rules rules;

    char *inactive;
    bool dispatches;
    bool places_later;
    json_t *provisioned_flavors;
    enum placement_policy policy;
    ARRAY(struct worker_model *) workers; /* OWN_CLUSTER if it does not dispatch. */
    uint64_t workers_id;                  /* The same for queues with the same list. */

    struct tally charged; /* Reservations, and what is held for preemptors. */
    struct ledger ledger;
    uint64_t revision;
    struct ordered reservations; /* Lowest priority first. */

    struct lane *lanes;      /* A list of all. */
    struct lane *parked;     /* A list of those that wait for an event. */
    struct ordered line;     /* Lanes that are to be tried, and those that block them. */
    struct ordered by_usage; /* With that rule: the LocalQueues that have lanes in line. */
    bool ready;              /* It is listed for the next cycle. */
    unsigned tree_events;    /* Not yet posted to the queues under its root. */
    unsigned waking;         /* The events that its lanes are yet to hear of. */
};

struct queue *queue_ref_named(struct scheduler *s, const char *name);
void queue_unref(struct scheduler *s, struct queue *queue);
bool resource_group_covers(const struct resource_group *group, const struct symbol *resource);
bool queue_may_preempt(const struct queue *queue);
/* Frees flavors, topologies, cohorts, queues and namespaces, once no job is left. */
void quota_forget_all(struct scheduler *s);

/* Makes the branches anew. */
void forest_rebuild(struct scheduler *s);
void forest_free_cohorts(struct scheduler *s);

struct cell *branch_cell(const struct branch *branch, const struct symbol *flavor,
                         const struct symbol *resource);
/* A branch is under itself. */
bool branch_is_under(const struct branch *branch, const struct branch *cohort);
/* For two queues of one tree: the child of their lowest common cohort on the side of `branch`. */
const struct branch *branch_side(const struct branch *branch, const struct branch *other);
/* Adds to a queue's usage, or with a negative amount takes from it. */
void queue_charge(struct scheduler *s, struct queue *queue, const struct symbol *flavor,
                  const struct symbol *resource, wide amount);
void queue_charge_all(struct scheduler *s, struct queue *queue, const struct tally *amounts, int sign);
/* The same for what is only held, where the queue may have changed since: pairs that it lacks are left out.
 */
void queue_charge_listed(struct scheduler *s, struct queue *queue, const struct tally *amounts, int sign);
wide cell_available(const struct cell *cell);
/* The same with nothing withheld. It is negative if more is used than may be. */
wide cell_headroom(const struct cell *cell);
/* What would be available if nothing were used. */
wide cell_most(const struct cell *cell);
/* 0 within the queue's own quota, else the height of the lowest cohort that holds the amount. */
int cell_borrow_level(const struct cell *cell, wide amount);
/* The highest borrow level over a demand. */
int demand_level(const struct queue *queue, const struct tally *demand);
/* Whether a queue that lacks this amount is entitled to look for victims. */
bool cell_may_preempt_for(const struct scheduler *s, const struct cell *cell, wide amount);
/* Whether it uses more than its quota in any of these pairs, or in any at all if `pairs` is NULL. */
bool branch_borrows(const struct branch *branch, const struct tally *pairs);
/* The weighted share, in thousandths; infinite for a borrower of weight 0. */
double branch_share(const struct branch *branch);
