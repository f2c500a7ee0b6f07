/* What a job asks for, stored once for all jobs that ask the same; and which flavors, nodes and workers suit
 * it. */
#pragma once

#include "manager/scheduler/scheduler.h"
#include "manager/scheduler/values.h"

struct flavor;
struct node;
struct worker;

struct request {
    const struct symbol *resource;
    int64_t amount;
};

/* What one pod takes, by resource name, its one of `pods` included. */
struct requests {
    struct request *at;
    uint32_t count;
    uint32_t capacity;
};

struct pod_set {
    char *name;
    int32_t count;     /* Less the reclaimable. */
    int32_t min_count; /* At most count. */
    bool stretches;
    bool once;
    bool names_nodes;        /* The filter may tell two nodes of one pool apart. */
    struct document *filter; /* {"selector", "terms", "tolerations", "flavors"} */
    struct requests of_node; /* Without zeros. */
    struct requests of_quota;
    struct request main; /* A device if it asks for one, else CPU, else whatever it does ask for. */
    int main_rank;       /* Higher in that order. */
    uint64_t id;         /* Of the filter and of_node. */
};

struct shape {
    const char *key;
    uint64_t id;
    size_t refs;
    struct document *rules; /* {"needs", "clusters", "avoid", "disfavour"} */
    const struct symbol *split_resource;
    int64_t split_total;
    const struct symbol *main_resource; /* The one by which workers are compared. */
    uint64_t sweep;                     /* The wake-up sweep that sweep_fits is for. */
    bool sweep_fits;
    uint32_t set_count;
    struct pod_set sets[];
};

struct shape *shape_intern(struct scheduler *s, const struct sched_job *job);
void shape_unref(struct scheduler *s, struct shape *shape);
/* The index of a pod set, or -1. */
int32_t shape_set_named(const struct shape *shape, const char *name);
/* Which pod is the harder to place, by its main request. */
int pod_size_compare(const struct pod_set *a, const struct pod_set *b);
int64_t requests_of(const struct requests *requests, const struct symbol *resource);

enum flavor_match {
    FLAVOR_SUITS,
    FLAVOR_TAINTED,
    FLAVOR_MISLABELLED,
};
enum flavor_match match_flavor(struct scheduler *s, const struct pod_set *set, const struct flavor *flavor);
/* Whether a pod of the set may run on the node once it has the labels and tolerations of these flavors. */
bool match_node(const struct pod_set *set, const struct flavor *const *flavors, size_t flavor_count,
                const struct node *node);

enum worker_match {
    WORKER_SUITS,
    WORKER_DISFAVOURED, /* Usable; those below are not. */
    WORKER_UNPINNED,
    WORKER_UNKNOWN,
    WORKER_UNAVAILABLE,
    WORKER_AVOIDED,
    WORKER_UNABLE,
};
enum worker_match match_worker(struct scheduler *s, const struct shape *shape, const struct worker *worker);
/* The first of the shape's needs that the worker does not meet, in words; or NULL. */
const char *match_unmet_need(const struct shape *shape, const struct worker *worker);
