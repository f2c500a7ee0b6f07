/* A worker's nodes, arranged by the levels of one topology. A domain is a whole path of label values, and a
 * node that lacks one of the labels is in none. A tree is made when it is first asked for, and lasts until
 * the worker's layout changes. */
#pragma once

#include "manager/scheduler/model/topology.h"

#define NO_DOMAIN UINT32_MAX
#define ROOT_DOMAIN 0

struct domain_room;
struct node;
struct worker_model;

/* Domains are numbered by depth, and then in the order of their paths. */
struct domain {
    uint32_t parent;
    uint32_t first; /* Its children; for a leaf, its part of the tree's nodes. */
    uint32_t end;
    uint32_t depth;
};

struct domain_tree {
    struct domain_tree *next; /* Of the same worker. */
    struct topology topology;
    uint32_t depth;                           /* That of its leaves. */
    uint32_t starts[MAX_TOPOLOGY_LEVELS + 2]; /* By depth, its first domain; then how many there are. */
    struct domain *domains;
    const char **values; /* By domain: the value of its own level's label. */
    uint64_t *changed;   /* By domain: the serial at which the room of one of its nodes last changed. */
    struct node **nodes; /* By leaf. */
    uint32_t *rows;      /* Their positions, so that a search need not visit those that do not suit it. */
    uint32_t *leaf_of;   /* By row; NO_DOMAIN for a node that lacks a label. */
    struct domain_room *rooms; /* A table of those that have been counted. */
    size_t room_bytes;
};

/* Some domains of one depth. */
struct domain_range {
    uint32_t first;
    uint32_t end;
};

/* The worker must be laid out. */
struct domain_tree *domain_tree_of(struct scheduler *s, struct worker_model *worker,
                                   const struct topology *topology);
/* Frees the oldest of its `rooms`. */
void domain_tree_forget_room(struct domain_tree *tree);
/* Before the worker's rows change. */
void domain_trees_forget(struct worker_model *worker);
/* Must follow any change in what pod_need_room() gives for a node that is laid out. */
void domain_trees_note_change(struct scheduler *s, struct worker_model *worker, const struct node *node);

/* The leaf with this path, or NO_DOMAIN. */
uint32_t domain_named(const struct domain_tree *tree, const json_t *values);
/* The domain of this depth that contains the given one, or that one itself if it is no deeper. */
uint32_t domain_above(const struct domain_tree *tree, uint32_t domain, uint32_t depth);
/* The domains of this depth within the given one, or that one itself if it is as deep. */
struct domain_range domains_below(const struct domain_tree *tree, uint32_t domain, uint32_t depth);
/* A leaf's values for these levels, which are the tree's lowest. A new reference. */
json_t *domain_values(const struct domain_tree *tree, uint32_t leaf, const json_t *levels);
