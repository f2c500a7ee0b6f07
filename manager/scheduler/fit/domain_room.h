/* How many pods of one kind each domain holds, and which domains they take. Only fit/domain_*.c include this.
 */
#pragma once

#include "manager/scheduler/fit/domain_tree.h"
#include "manager/scheduler/state.h"

#define NO_LEADER (-1)

/* Some pods of one set that are to be placed together on one worker. */
struct domain_need {
    struct assignment *assignment;
    struct worker_model *worker;
    struct domain_tree *tree;
    enum room_view view;
    uint32_t set;
    int32_t leader; /* The set whose one pod goes with them, or NO_LEADER. */
    int32_t pods;
    int32_t padded; /* The same, rounded up to whole slices. */
    enum topology_mode mode;
    uint32_t depth;                               /* Of the domain that should hold them all. */
    uint32_t slice_depth;                         /* Of the widest slices; without any, of the leaves. */
    int32_t slice_sizes[MAX_TOPOLOGY_LEVELS + 1]; /* By depth; 0 where there are no slices. */
    uint32_t within;                              /* The domain that they may not leave. */
    /* By the job's own affinity and anti-affinity: */
    const bucket_bits *allowed; /* NULL, or the only rows that they may use. */
    bool one_per_node;
    bool leads_alone;          /* The leader shares no node with the others. */
    const struct node *barred; /* Then, once it is seated: its node. */
};

/* All of a set's unbound pods, without a leader. The topology must suit the set's request. */
struct domain_need domain_need_of(struct scheduler *s, struct assignment *assignment, uint32_t set,
                                  struct worker_model *worker, const struct topology *topology);
/* Makes it about this many pods, in the set's slices from this layer down. */
void domain_need_resize(struct domain_need *need, int32_t pods, uint32_t first_layer);

/* By domain. With a leader in the domain too, both are -1 where that does not fit. */
struct domain_counts {
    int32_t *pods;
    int32_t *usable; /* Those that make whole slices. */
};

struct domain_room {
    UT_hash_handle hh;
    uint64_t question;
    size_t bytes;
    uint64_t as_of; /* A serial. */
    struct domain_counts alone;
    struct domain_counts led; /* The same as `alone` if there is no leader. */
    int32_t cells[];
};

/* Has at least the domains down to the need's depth. Counts again only those that have changed. Borrowed
 * until the next call. */
const struct domain_room *domain_room_for(struct scheduler *s, const struct domain_need *need);
/* New counts of all within one domain, to be freed; NULL if domain_room_for() has those. */
struct domain_room *domain_room_below(struct scheduler *s, const struct domain_need *need, uint32_t top);

/* One set's pod on one worker. */
struct pod_fit {
    struct pod_need need;
    const bucket_bits *suitable; /* NULL if it fits nowhere. */
    const bucket_bits *allowed;
    enum room_view view;
};

/* Good until another set's rows are worked out. */
void pod_fit_of(struct scheduler *s, const struct domain_need *need, uint32_t set, struct pod_fit *fit);
int32_t pod_fit_on(const struct pod_fit *fit, const struct node *node);
/* The node of a leaf where the leader costs the others least, or NULL. */
struct node *domain_leader_node(struct scheduler *s, const struct domain_need *need, uint32_t leaf);

/* The tightest domain that holds the need, as narrow as it asks for if there is one; or NO_DOMAIN. */
uint32_t domain_tightest(struct scheduler *s, const struct domain_need *need, const struct domain_room *room);
/* Seats all the pods, in the order of their ranks, or none. */
bool domain_need_seat(struct scheduler *s, const struct domain_need *need);
/* The same, but heeds only those of the job's own rules that the need has. */
bool domain_need_seat_anywhere(struct scheduler *s, const struct domain_need *need);
/* Seats up to this many pods on a leaf's nodes, and returns how many. */
int32_t domain_seat_in_leaf(struct scheduler *s, const struct domain_need *need, uint32_t leaf, int32_t pods);

/* A run of ranks. */
struct rank_run {
    uint32_t leaf; /* NO_DOMAIN if it is not known, or if the run is vacant. */
    int32_t pods;
    bool vacant;
    json_t *values; /* Borrowed from a topology assignment; NULL for a run that is new. */
};

struct rank_runs {
    struct rank_run *at;
    uint32_t count;
    uint32_t capacity;
};

/* The runs of a topology assignment, with their leaves in the need's tree. */
struct rank_runs rank_runs_of(struct scheduler *s, const struct domain_need *need,
                              const struct topology_assignment *domains);
/* A leaf of the first run that has one, or NO_DOMAIN. */
uint32_t rank_runs_anchor(const struct rank_runs *runs);
/* Seats the vacant runs so that they keep to their slices' domains and, if one is required, to that of the
 * leaf `anchor`. If that fails, some seats may have been taken. */
bool rank_runs_fill(struct scheduler *s, const struct domain_need *need, uint32_t anchor,
                    struct rank_runs *runs);

/* For a set that holds a topology assignment: by leaf of the need's tree, how many of its pods are bound
 * there, as a new array. */
int32_t *domains_bound(struct scheduler *s, const struct domain_need *need);
/* Sets its `bound_inside`, from its runs and what domains_bound() gave. */
void domains_count_strays(struct scheduler *s, const struct domain_need *need, const struct rank_runs *runs,
                          const int32_t *bound);
/* The need of such a set, in a tree of the assignment's own levels. */
struct domain_need domain_need_pinned(struct scheduler *s, struct assignment *assignment, uint32_t set);
