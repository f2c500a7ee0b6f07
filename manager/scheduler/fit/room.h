/* Workers and their nodes, and the seats on them that are promised to pods not yet bound. */
#pragma once

#include "manager/scheduler/fit/label_index.h"
#include "manager/scheduler/model/pool.h"
#include "manager/scheduler/quota/assignment.h"

/* Resources of one worker's nodes beyond this many count as absent. */
#define MAX_COLUMNS 128
#define WITHOUT_ROOM_HINT " (if it needs no node, list it in davit.resourcesWithoutRoom)"

struct stay;

/* One resource of one node. */
struct level {
    int64_t room; /* Free, less what is promised or held; it may be negative. */
    int64_t free;
    int64_t promised;
    int64_t allocatable;
};

struct node {
    struct level *levels;     /* By the worker's columns. */
    uint64_t room_generation; /* When its room last grew. */
    uint32_t bucket;          /* While it is laid out. */
    bool laid_out;
    bool schedulable;
    bool cordoned; /* Not schedulable, but open to pods that tolerate that. */
    bool free_known;
    uint32_t position; /* In the worker's rows. */
    uint32_t kinds;    /* How many resources it has. */
    uint64_t mark;     /* Scratch, with `slot`. */
    uint32_t slot;
    ARRAY(struct stay *) stays;
    const char *name;
    char *hostname;
    struct pool *pool;
    /* NULL, or what is free to pods that preempt nobody and then as in a report's "preemptible". Its levels
     * count all of those Pods as gone. */
    json_t *tiers;
};

/* BUCKET_SIZE neighbouring rows, or those that are left, which a search can pass over together. */
struct bucket {
    uint32_t first;
    uint32_t count;
    uint64_t room_generation;
    int64_t *most_room; /* By column. No node has more, but none need have as much. */
    int64_t *most_allocatable;
};

/* The rows that have the same taints. */
struct tainted_rows {
    const struct document *taints; /* Their pools'. */
    bucket_bits *rows;
};

struct column {
    const struct symbol *resource;
    wide room;   /* Over the schedulable nodes that are laid out. */
    wide spare;  /* Over all that are laid out, and not less what any node lacks. */
    wide in_use; /* Allocatable less free, over all nodes. */
};

/* It exists while it is known, has nodes or rules, or something refers to it. */
struct worker_model {
    /* Each of these is a new serial when its subject changes, which outdates what the memo has. */
    uint64_t generation;         /* The fields from `known` to `namespace_rules`. */
    uint64_t layout_generation;  /* Nodes, labels, taints and allocatable amounts. */
    uint64_t room_generation;    /* Room, but only when it grows. */
    uint64_t jobs_revision;      /* Its jobs, where their pods are, and when they end. */
    uint64_t domains_generation; /* Room in any way, and only while it has `trees`. */
    uint64_t number;
    struct domain_tree *trees;
    ARRAY(struct column) columns; /* These two are here, in one cache line, for comparing workers. */
    int64_t assignment_count;
    bool known;
    bool own; /* It is OWN_CLUSTER. */
    bool nodes_unknown;
    char *unavailable;
    json_t *abilities;
    json_t *elastic; /* With no bound on the devices that only its pools name. */
    json_t *node_pools;
    int64_t overflow_after_ms;
    struct document *classes;   /* NULL while its rules are unknown. */
    struct map namespace_rules; /* Name to document. */

    const char *name;
    uint64_t name_hash;
    size_t refs;
    struct map nodes;
    ARRAY(struct node *) rows; /* The schedulable and cordoned nodes, in the order they are filled. */
    ARRAY(struct bucket) buckets;
    int64_t *bucket_amounts;
    ARRAY(struct tainted_rows) tainted;
    struct label_index labels;
    struct kept_rows *kept_rows;

    struct assignment *assignments;
    struct tally promised; /* To all pods not yet bound, seated or not. */
    struct lane *holder;   /* The starving lane that room is held for. */

    bool unsettled;    /* It is listed for promises_settle(), because of one of the next four. */
    bool layout_stale; /* Its rows and buckets are empty. */
    bool overdrawn;    /* Some node has less free than is promised. */
    bool crowded;      /* Some pods have no seat. */
    bool grew;
    bool located; /* Its reservations' bound_pods are current. */
    bool probing; /* Seats are being tried and given back, which the memo must not see. */
    uint64_t mark;

    /* Of the schedulable nodes, kept up so that a view of a large fleet need not visit each. */
    int64_t schedulable_count;
    struct {
        wide allocatable;
        wide free;
    } totals[MAX_COLUMNS];
};

struct worker_model *worker_ref_named(struct scheduler *s, const char *name);
void worker_unref(struct scheduler *s, struct worker_model *worker);
/* -1 if none of its nodes has the resource. */
int worker_column(const struct worker_model *worker, const struct symbol *resource);
/* Whether it has nodes with the resource, can grow some, or has nodes that are not known. */
bool worker_may_have(const struct worker_model *worker, const struct symbol *resource);
bool workers_may_have(struct scheduler *s, const struct symbol *resource);
/* For a change in one worker that bears on whether the others suit a job. */
void workers_outdate_all(struct scheduler *s);
void worker_spoil_layout(struct scheduler *s, struct worker_model *worker);
void worker_lay_out(struct scheduler *s, struct worker_model *worker);
void worker_note_growth(struct scheduler *s, struct worker_model *worker, struct node *node);
void worker_add_room(struct scheduler *s, struct worker_model *worker, struct node *node, int column,
                     int64_t amount);
/* Lists it for promises_settle(). */
void worker_unsettle(struct scheduler *s, struct worker_model *worker, bool grew);
void workers_forget_all(struct scheduler *s);

/* Which rows suit a set's pod, once it has the labels and tolerations of the assignment's flavors. */

/* These two are borrowed until the next set is worked out. */
const bucket_bits *affinity_rows(struct scheduler *s, struct worker_model *worker,
                                 const struct affinity *affinity);
const bucket_bits *suitable_rows(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                                 const struct admitted_pod *pod, struct worker_model *worker);
/* A new set, by names and labels alone. */
bucket_bits *selected_rows(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                           const struct admitted_pod *pod, struct worker_model *worker);
/* The first of a pool's taints that keeps the pod off, or NULL. */
const json_t *untolerated_taint(struct scheduler *s, const struct assignment *assignment, uint32_t set,
                                const struct admitted_pod *pod, const struct document *taints);
bool affinity_rows_are_kept(const struct worker_model *worker, const struct affinity *affinity);
void suitable_group_by_taints(struct worker_model *worker);
/* Before the worker's rows change. */
void suitable_forget(struct worker_model *worker);

/* What one pod takes, by a worker's columns. */
struct pod_need {
    uint32_t count;
    uint8_t columns[MAX_COLUMNS];
    int64_t amounts[MAX_COLUMNS];
    int32_t most_per_node;
    const struct admitted_pod *pod;
    const struct worker_model *worker;
};
/* False if the worker lacks one of the resources altogether. */
bool pod_need_of(struct scheduler *s, const struct shape *shape, uint32_t set,
                 const struct worker_model *worker, struct pod_need *pod_need);
/* How many pods the amount at this offset in each level holds, up to `limit`. */
int32_t pod_need_pods(const struct pod_need *pod_need, const struct level *levels, size_t offset,
                      int32_t limit);
/* The same for the node's room, as far as this pod can have it. */
int32_t pod_need_room(const struct pod_need *pod_need, const struct node *node, int32_t limit);
/* How much of what counts as free on the node is taken by Pods that this one may not preempt. */
int64_t node_withheld(const struct worker_model *worker, const struct node *node, int column,
                      const struct admitted_pod *pod);

/* By a bucket's `most_room` or `most_allocatable`. */
static inline bool bucket_may_hold(const struct pod_need *pod_need, const int64_t *most)
{
    for (uint32_t i = 0; i < pod_need->count; i++) {
        if (most[pod_need->columns[i]] < pod_need->amounts[i]) {
            return false;
        }
    }
    return true;
}

/* The searches below need the worker laid out. They are about an assignment's unbound pods. */

enum room_view {
    ROOM_NOW,
    ROOM_EMPTY, /* As if nothing ran. */
};

enum room_fit {
    FITS_ON_NODES,
    FITS_ON_TRUST, /* On nodes that may not be read, or that do not exist yet. */
    FITS_NOT,
};

enum room_fit seating_test(struct scheduler *s, struct assignment *assignment, struct worker_model *worker);
/* Whether each set fits on nodes when taken alone. */
bool seating_each_set_fits(struct scheduler *s, struct assignment *assignment, struct worker_model *worker,
                           enum room_view view);
/* Whether the room that it would take is promised to pods that have no seat. */
bool seating_spoken_for(struct scheduler *s, const struct assignment *assignment,
                        const struct worker_model *worker);
/* Whether each set might fit there if nothing else ran. */
bool seating_conceivable(struct scheduler *s, struct assignment *assignment, struct worker_model *worker);
/* Exactly how many pods of one set fit on nodes, up to all. */
int32_t seating_count(struct scheduler *s, struct assignment *assignment, uint32_t set,
                      struct worker_model *worker, enum room_view view);
/* Whether a node whose room grew after that generation has room for one such pod, whatever its labels. */
bool seating_any_new(struct scheduler *s, const struct shape *shape, uint32_t set,
                     const struct worker_model *worker, uint64_t since);
/* Whether it is certain not to fit until the worker's generation or room_generation changes. */
bool seating_ruled_out(struct scheduler *s, struct assignment *assignment, struct worker_model *worker);

/* Promises the pods on the worker, without seats yet. */
void seating_enter(struct scheduler *s, struct assignment *assignment, struct worker_model *worker);
/* Seats all the pods that have none, or else as many as fit. Returns whether all have seats. */
bool seating_fill(struct scheduler *s, struct assignment *assignment);
bool seating_fill_set(struct scheduler *s, struct assignment *assignment, uint32_t set);
/* For an assignment without seats: seats all its pods or none. */
bool seating_fill_together(struct scheduler *s, struct assignment *assignment);
void seating_take(struct scheduler *s, struct assignment *assignment, const struct pod_need *pod_need,
                  struct seat seat);
void seating_vacate(struct scheduler *s, struct assignment *assignment);
void seating_vacate_set(struct scheduler *s, struct assignment *assignment, uint32_t set);
/* Gives a placed assignment those of another's seats that it has pods for, even on held nodes. */
void seating_inherit(struct scheduler *s, struct assignment *assignment, const struct shape *shape,
                     const struct seats *seats);
/* Vacates its seats and undoes seating_enter(). Does nothing unless the assignment is placed. */
void seating_leave(struct scheduler *s, struct assignment *assignment);
/* With -1, makes a placed assignment's promise count for nothing until it is called with 1. */
void seating_weigh(struct scheduler *s, struct assignment *assignment, int sign);
enum seat_use {
    SEATS_HELD,
    SEATS_PROMISED,
    SEATS_BOUND,
};
/* Takes room for seats, or with -1 gives it. */
void seats_weigh(struct scheduler *s, const struct assignment *assignment, const struct seats *seats,
                 int sign, enum seat_use use);

/* Keeping promises true as nodes change. */

/* Settles listed workers, within the work allowed. Returns whether none is left. */
bool promises_settle(struct scheduler *s, uint64_t work_limit);
/* Vacates the assignments with a seat on this node, or on any if it is NULL. They are seated again on
 * settling. */
void promises_evacuate(struct scheduler *s, struct worker_model *worker, const struct node *node);
/* With -1, sets aside all room that is held on the worker, until it is called with 1. */
void promises_weigh_held(struct scheduler *s, const struct worker_model *worker, int sign);
void promises_flavor_changed(struct scheduler *s, const struct symbol *flavor);
/* Gives each reservation on the worker its bound_pods. */
void promises_locate(struct scheduler *s, struct worker_model *worker);
