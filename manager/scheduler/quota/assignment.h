/* Quota and room for one job: as proposed, as held for it, or as given. */
#pragma once

#include "manager/scheduler/model/shape.h"

struct reservation;
struct queue;

/* Quota of one resource for a whole pod set. */
struct charge {
    const struct symbol *flavor;
    const struct symbol *resource;
    int64_t amount;
    int32_t set; /* -1 for a pod set that the job does not have. */
};

/* Some pods of one set on one node. */
struct seat {
    struct node *node;
    uint32_t set;
    int32_t pods;
};

struct seats {
    struct seat *at;
    uint32_t count;
    uint32_t capacity;
};

struct assigned_set {
    int32_t count; /* As admitted; -1 if the admission leaves the set out. */
    int32_t bound;
    /* Once `strays_counted`: how many of those are in its domains. The others, such as those on a node that
     * was replaced, are yet to be made up for. */
    int32_t bound_inside;
    bool strays_counted;
    int32_t seated;
    bool needs_no_room;              /* On OWN_CLUSTER, for lack of a topology. */
    bool lacks_nodes_yet;            /* They are to be provisioned, so it counts as having no topology. */
    uint64_t filter_id;              /* Of its filter together with its flavors. */
    const struct topology *topology; /* Its flavor's, or NULL. Kept up only while it is placed. */
    const struct topology *idle_topology; /* In place of that, while it has no pods. */
    uint64_t topology_id;                 /* Of that together with its request; or 0. */
    struct topology_assignment domains;   /* Absent until it is given. */
};

struct assignment {
    struct shape *shape; /* Borrowed from the job. */
    struct queue *queue; /* Kept alive by the reservation, or by the job's LocalQueue. */
    ARRAY(struct charge) charges;
    bool charged;
    bool has_topology;  /* Some set has. */
    bool domains_later; /* Some set lacks its nodes yet, so the job is given only quota for now. */

    struct worker_model *worker; /* Where it is placed, or for a proposal where it would be. */
    bool placed;
    bool held;      /* Its seats are kept from others, and no pods are on their way to them. */
    bool set_aside; /* It is held, but its seats are room to the lane that is being tried. */
    struct reservation *reservation; /* NULL until it is given. */
    struct seats seats;              /* For pods not yet bound. */
    struct assignment *prev;         /* Among those placed on its worker. */
    struct assignment *next;
    struct assigned_set sets[];
};

/* With every set left out. */
struct assignment *assignment_new(struct shape *shape, struct queue *queue);
struct assignment *assignment_read(struct scheduler *s, struct shape *shape, struct queue *queue,
                                   const struct placement *placement);
/* Gives back its quota and room, and wakes nobody. Accepts NULL. */
void assignment_free(struct scheduler *s, struct assignment *assignment);
/* A new placement. */
struct placement *assignment_placement(const struct assignment *assignment);
bool assignment_same_admission(const struct assignment *a, const struct assignment *b);
/* Whether some set has a topology assignment. */
bool assignment_has_domains(const struct assignment *assignment);
/* For OWN_CLUSTER, before it is placed: only the sets with a topology assignment take room. */
void assignment_need_only_domains(struct assignment *assignment);

/* The pods of a set that count: those admitted, less the reclaimable. */
static inline int32_t assignment_pods(const struct assignment *assignment, uint32_t set)
{
    return GREATER(LESSER(assignment->sets[set].count, assignment->shape->sets[set].count), 0);
}

static inline int32_t assignment_unbound(const struct assignment *assignment, uint32_t set)
{
    const struct assigned_set *assigned = &assignment->sets[set];
    int32_t bound =
        assigned->strays_counted ? LESSER(assigned->bound, assigned->bound_inside) : assigned->bound;
    return assigned->needs_no_room ? 0 : GREATER(assignment_pods(assignment, set) - bound, 0);
}

/* What one pod of a set asks of a node, for the memo. */
static inline uint64_t seat_question(const struct assignment *assignment, uint32_t set)
{
    return pod_set_question(assignment->shape, set) + assignment->sets[set].filter_id;
}

/* What its unbound pods ask of a worker's nodes, for the memo. */
static inline uint64_t assignment_question(const struct assignment *assignment)
{
    uint64_t question = 0;
    for (uint32_t set = 0; set < assignment->shape->set_count; set++) {
        question = hash_mix(question + seat_question(assignment, set) + assignment->sets[set].topology_id,
                            (uint64_t)assignment_unbound(assignment, set));
    }
    return question;
}

/* Adds what its unbound pods ask of this worker's nodes, times `sign`, to a tally without flavors. */
void assignment_tally_unbound(struct scheduler *s, const struct assignment *assignment,
                              const struct worker_model *worker, struct tally *tally, int sign);
/* Adds the quota it takes, times `sign`, to a tally. */
void assignment_tally(const struct assignment *assignment, struct tally *tally, int sign);
/* Makes it count in its queue's usage, or not. */
void assignment_set_charged(struct scheduler *s, struct assignment *assignment, bool charged);
/* The known flavors of one set, each once. Returns how many. */
#define MAX_SET_FLAVORS 16
size_t assignment_flavors(const struct assignment *assignment, uint32_t set,
                          const struct flavor *flavors[MAX_SET_FLAVORS]);
/* Must follow any change of its flavors or counts, before nodes are looked at. */
void assignment_identify_filters(struct assignment *assignment);
