/* What a job asks for, stored once for all jobs that ask the same; and which flavors, nodes and workers suit
 * it. */
#pragma once

#include "manager/scheduler/model/admitted.h"
#include "manager/scheduler/model/topology.h"

struct flavor;
struct worker_model;

enum {
    NO_PARTNER = -1,
    TOO_MANY_PARTNERS = -2,
};

#define MAX_NEIGHBOURING_SETS 32

struct pod_set {
    char *name;
    int32_t count;     /* Less the reclaimable. */
    int32_t min_count; /* At most count. */
    bool provisioned;
    bool stretches;
    bool once;
    struct admitted_pod usual; /* By the manager's own rules. */
    struct template *template;
    struct requests of_quota;
    struct topology_request topology;
    int32_t partner;               /* The other set of its topology request's group. */
    struct document *mountable_on; /* May be NULL. */
    struct document *neighbours;   /* NULL, or its "apart" and "with" rules. */
    bool one_per_node;
    struct request main; /* A device if it asks for one, else CPU, else whatever it does ask for. */
    int main_rank;       /* Higher in that order. */
    uint64_t id;         /* Of `usual` and the template. */
};

struct shape {
    const char *key;
    uint64_t id;
    size_t refs;
    struct needs needs;
    struct document *rules; /* {"needs": as text, "clusters", "avoid", "disfavour", "prefer", "maySplit"} */
    const char *preferred;  /* In those. */
    struct tenant *tenant;
    uint64_t admission_id; /* Of all that may make a worker refuse its pods. */
    const struct symbol *split_resource;
    int64_t split_total;
    const struct symbol *main_resource; /* The one by which workers are compared. */
    wide main_amount;                   /* Of that, for all its pods. */
    size_t pin_count;                   /* How many workers it is pinned to; SIZE_MAX if it is not. */
    bool has_neighbours; /* Some set has such rules, and there are at most MAX_NEIGHBOURING_SETS. */
    uint64_t sweep;      /* The wake-up sweep that sweep_fits is for. */
    bool sweep_fits;
    bool asks_topology;
    uint32_t set_count;
    struct pod_set sets[];
};

struct shape *shape_intern(struct scheduler *s, const struct sched_job *job);
void shape_unref(struct scheduler *s, struct shape *shape);
/* The index of a pod set, or -1. */
int32_t shape_set_named(const struct shape *shape, const char *name);
/* Which pod is the harder to place, by its main request. */
int pod_size_compare(const struct pod_set *a, const struct pod_set *b);

/* For the memo: what each of the set's pods asks, on whichever worker. */
static inline uint64_t pod_set_question(const struct shape *shape, uint32_t set)
{
    return shape->sets[set].id + tenant_question(shape->tenant);
}

enum flavor_match {
    FLAVOR_SUITS,
    FLAVOR_TAINTED,
    FLAVOR_MISLABELLED,
};
/* `as_copy`: its pods will run on a worker. */
enum flavor_match match_flavor(struct scheduler *s, const struct pod_set *set, const struct flavor *flavor,
                               bool as_copy);

/* The position of the first of a node's taints that keeps the pod off, once that has these flavors'
 * tolerations; or their number. */
size_t match_taints(const json_t *taints, const struct admitted_pod *pod, const struct flavor *const *flavors,
                    size_t flavor_count);

enum worker_match {
    WORKER_SUITS,
    WORKER_DISFAVOURED, /* Usable; those below are not. */
    WORKER_UNPINNED,
    WORKER_UNKNOWN,
    WORKER_UNAVAILABLE,
    WORKER_AVOIDED,
    WORKER_UNABLE,
    WORKER_REFUSING,
};
enum worker_match match_worker(struct scheduler *s, const struct shape *shape,
                               const struct worker_model *worker);
/* Whether the worker is no place for the shape's pods, whatever its room; if so, adds the reason to `why`. */
bool match_refusal(struct scheduler *s, const struct shape *shape, const struct worker_model *worker,
                   struct buffer *why);
