/* Decides quota, flavor and worker together. Pure: it is told about the world, and asked for decisions.
 * Everything passed in is copied. A NULL object removes the thing named. The order of calls does not matter:
 * a job may name a queue, flavor or worker that is not known yet, or no longer.
 *
 * Each folder calls only those before it: model, quota, fit, order, preempt, plan. Flavor, cohort,
 * assignment, reservation and cycle mean what they do in Kueue. These words are Davit's own:
 *
 *   shape    What a job asks for. Jobs that ask for the same share one.
 *   lane     The waiting jobs of one LocalQueue and shape, in order. Only its head is tried. If that fails,
 *            the lane is parked until an event that could help it.
 *   seat     Room on one node, promised to pods that the worker's scheduler has yet to bind.
 *   hold     Quota or room kept for a waiting job, so that later jobs cannot take it bit by bit.
 *   forecast The jobs that a starving job's hold waits for, and when they will have ended.
 *   trial    One try at admitting a lane. It changes the real state, and undoes what it does not keep.
 *   lift     To take a job's quota or room away during a trial, as if it had been evicted.
 *   piece    The share of an automatically split job that goes to one worker.
 *   bucket   32 neighbouring nodes, which a search can pass over together.
 *   memo     A table of answers that are dear to work out. Each is good for one generation of its subject. */
#pragma once

#include "common/base/jx.h"
#include "common/kinds/needs.h"
#include "manager/scheduler/model/decision.h"

struct scheduler;

/* Admission fair sharing. */
struct usage_options {
    int64_t sampling_ms; /* 0 turns it off. */
    int64_t half_life_ms;
    const json_t *resource_weights; /* By name; 1 for the others. */
};

struct scheduler_options {
    bool fair_sharing;
    const json_t *preemption_strategies; /* Names; NULL for both. */
    int64_t starvation_ms; /* How long a job lacks room or quota before they are held for it; 0 for never. */
    bool ignores_undeclared; /* A resource that a queue does not cover takes no quota there. */
    struct usage_options usage;
};

struct scheduler *scheduler_new(const struct scheduler_options *options);
void scheduler_free(struct scheduler *scheduler);
/* `wake` is called, from inside the functions below, when scheduler_next() may have something new. */
void scheduler_on_change(struct scheduler *scheduler, void (*wake)(void *arg), void *arg);

/* Quota: Kueue's objects, whole. */

enum placement_policy {
    PLACEMENT_AUTO, /* Ordered, but while a job starves for room, where least of that is broken up. */
    PLACEMENT_ORDERED,
    PLACEMENT_PACK,
    PLACEMENT_SPREAD,
};

struct queue_wiring {
    const char *inactive; /* Why the queue admits nothing; NULL if it is active. */
    bool dispatches;      /* It has a MultiKueue check. Otherwise quota alone decides. */
    /* Other checks or an outside dispatcher come between quota and placement: a job is admitted only if some
     * worker could hold it, but gets none, and no room, until it is put again with wants_worker. */
    bool places_later;
    /* In a queue that does not dispatch: the flavors whose nodes a check asks for. A job that would get
     * domains in one of them is given only quota, until it is put again with wants_domains. */
    const json_t *provisioned_flavors;
    const json_t *workers; /* Names, most preferred first. */
    enum placement_policy policy;
};

void scheduler_set_flavor(struct scheduler *scheduler, const char *name, const json_t *flavor);
void scheduler_set_topology(struct scheduler *scheduler, const char *name, const json_t *topology);
void scheduler_set_cohort(struct scheduler *scheduler, const char *name, const json_t *cohort);
void scheduler_set_queue(struct scheduler *scheduler, const char *name, const json_t *cluster_queue,
                         const struct queue_wiring *wiring);
void scheduler_set_namespace(struct scheduler *scheduler, const char *name, const json_t *labels);

/* Admission fair sharing. None of these does anything while it is off. */

/* Takes in a LocalQueue's weight, and at first the usage that its status has stored. */
void scheduler_set_local_queue(struct scheduler *scheduler, const json_t *local_queue, int64_t wall_ms);
void scheduler_remove_local_queue(struct scheduler *scheduler, const json_t *local_queue);
/* Moves each LocalQueue's usage toward what its admitted jobs hold. Call it once each sampling interval. */
void scheduler_sample_usage(struct scheduler *scheduler, int64_t wall_ms);
/* The weighted usage by which its jobs are ordered, which may be infinite. */
double scheduler_local_queue_usage(const struct scheduler *scheduler, const json_t *local_queue);

/* Room. */

/* The worker that stands for the manager's own nodes. A queue that does not dispatch uses it for pod sets
 * whose flavor has a topology, and no placement names it. What its nodes have free is not less the pods of
 * such sets, which count by their topology assignments for as long as their jobs hold quota. */
#define OWN_CLUSTER "/"

struct sched_worker {
    const char *unavailable; /* Why it takes no new jobs, such as "is cordoned"; NULL if it does. */
    bool nodes_unknown;      /* Its nodes may not be read, so it counts as having room. */
    const json_t *abilities;
    const json_t *elastic;     /* Amounts it can grow to, or NULL. */
    const json_t *node_pools;  /* The nodes that it can grow, as node_pools_read() gives them; or NULL. */
    int64_t overflow_after_ms; /* It takes only jobs that have waited this long. */
};

void scheduler_set_worker(struct scheduler *scheduler, const char *name, const struct sched_worker *worker);
/* node: {"labels": {}, "taints": [], "schedulable": true, "allocatable": amounts, "free": amounts}, where
 * amounts include "pods". A key that is absent keeps its last value. Beside "schedulable" there may be
 * "cordoned": the node is ready, and its taints say who may still go there. Beside "free" there may be
 * "preemptible": [{"priority", "free"}, ...], lowest first: what is free once other tenants' Pods of up to
 * that priority have gone. */
void scheduler_set_node(struct scheduler *scheduler, const char *worker, const char *name,
                        const json_t *node);
void scheduler_clear_nodes(struct scheduler *scheduler, const char *worker);
/* What the worker's API server applies to new Pods. For a namespace, {"limitRanges": {name: {}},
 * "annotations": {}}. With none, {"runtimeClasses": {name: {}}, "priorityClasses": {name, or "" for the
 * default: {}}, "devices"?: their table}; until that is given, the worker is taken to admit each Pod as the
 * manager would. */
void scheduler_set_rules(struct scheduler *scheduler, const char *worker, const char *namespace,
                         const json_t *rules);
void scheduler_clear_rules(struct scheduler *scheduler, const char *worker);

/* Jobs: one per Workload. */

/* Turns requests into new amounts of quota. `arg` must outlive the scheduler. */
struct quota_converter {
    json_t *(*convert)(const void *arg, const json_t *requests);
    const void *arg;
};

struct sched_pod_set {
    const char *name;
    int32_t count;
    int32_t min_count; /* 0 unless it may be admitted in part. */
    int32_t reclaimable;
    const json_t *template_spec;     /* What workers' rules apply to; NULL if none do. */
    const json_t *pod_spec;          /* As pod_constraints() gives it, by the manager's own rules. */
    const json_t *requests;          /* Amounts that one pod takes of a node. */
    const json_t *devices;           /* What its claims ask, as in common/kinds/devices.h; may be NULL. */
    const json_t *quota_requests;    /* Amounts that one pod takes of quota; NULL if the same. */
    struct quota_converter to_quota; /* For a worker's own requests; zeroed if they count as they are. */
    const struct pod_set_placement *runs_in; /* For growth: it may get only the flavors and nodes of this. */
    const json_t *neighbours;                /* Its entry in job_neighbours(); may be NULL. */
    const json_t *topology_request;          /* As in a Workload; may be NULL. */
    const json_t *without_room;              /* Names of resources that take none. */
    const json_t *optional;                  /* Names of resources that take none if no worker has them. */
    /* NULL, or by worker: for each of its volumes that not every node can mount, the node selector terms of
     * those that can. */
    const json_t *mountable_on;
    bool class_missing;  /* The manager lacks a class that the template names. */
    bool cannot_preempt; /* Its scheduler does not preempt by priority. */
    bool provisioned;    /* In one of its queue's provisioned_flavors, nodes would be asked for it. */
    const char *cannot_preempt_with; /* NULL, or an ability: on workers that have it, the same holds. */
    bool stretches;                  /* In a job that splits: `count` is the most it can have in total. */
    bool once; /* In a job that splits: only in piece 0. Other sets are in every piece. */
};

struct sched_job {
    const char *key;
    bool is_growth; /* It asks for further pods of the job with this key. */
    const char *uid;
    const char *family; /* NULL, or a name that jobs share which never preempt each other. */
    const char *namespace;
    const char *local_queue;
    const char *cluster_queue;
    int32_t priority;
    int64_t queued_wall_ms;
    int64_t waiting_since_wall_ms; /* If later: when it last came back to its queue. */
    int64_t
        time_limit_ms; /* How long it can keep its quota and room once it has them; 0 if there is no limit. */
    const struct sched_pod_set *pod_sets;
    size_t pod_set_count;
    bool blocked; /* Counted as pending, but not considered, and never explained. */

    const struct needs *needs; /* May be NULL. */
    const json_t *clusters;    /* Only these workers; NULL for no restriction. */
    const json_t *
        avoid; /* Workers not to use for now, each with the reason to show: {"a": "refused the copy: ..."}. */
    /* Flavors that a worker is not trusted to grow for now, with the reason to show: {"a": {"spot": "is out
     * of stock"}}. Room on its present nodes is still used. */
    const json_t *cannot_grow;
    const json_t *disfavour; /* Names of workers to use only if no other has room. */

    const char *prefer; /* NULL, or the worker to use if that has room. */
    bool may_split;     /* If no worker is large enough, it is told that its indexes could run on several. */
    const char *group;  /* NULL, or the group it belongs to. */
    /* Set for a waiting member of a group that is cut into pieces, one per worker, over the fewest workers.
     * All pieces' pod sets together ask exactly split_total of split_resource. */
    const char *split_resource;
    int64_t split_total;

    /* For a job that holds quota. */
    const struct placement *placement;
    int64_t reserved_wall_ms;
    int64_t ends_by_wall_ms; /* When it has left at the latest. With 0, that follows from time_limit_ms. */
    int64_t at_risk_since_wall_ms; /* If later: when the work began that an eviction would lose. */
    bool admitted;
    bool evicted;
    bool awaited_victims; /* It was last told that it waits for its victims. Counts only before the scheduler
                           * starts.
                           */
    bool unstoppable;     /* It is never a victim. */
    bool wants_worker;
    bool wants_domains;
    bool awaits_nodes; /* New ones are on their way to it, so it preempts nobody for room. */
};

/* Adds a job or replaces what is known of it, a decision included. Repeating what is known changes nothing.
 */
void scheduler_put(struct scheduler *scheduler, const struct sched_job *job);
void scheduler_remove(struct scheduler *scheduler, const char *key);
void scheduler_remove_growth(struct scheduler *scheduler, const char *key);
/* Makes a piece the whole job of this key, in place of any other. With NULL it is removed. */
void scheduler_name_piece(struct scheduler *scheduler, const struct job_id *piece, const char *key);
/* How many pods of each set, {"main": 2}, have been bound to nodes: the worker's free room counts those now,
 * so they are no longer promised. */
void scheduler_set_bound(struct scheduler *scheduler, const char *key, const json_t *bound);
/* Where its live pods are, {"main": {"node-1": 2}}, which tells what room evicting it frees. Without this, or
 * with NULL, that is estimated from what is in use on each node. */
void scheduler_set_bindings(struct scheduler *scheduler, const char *key, const json_t *bindings);

/* The nodes that a placed job's unbound pods should prefer, as a new {"main": [{"name", "hostname"?}, ...]}.
 * A set is left out if they may as well go anywhere, or if it has a topology assignment. */
json_t *scheduler_preferred_nodes(struct scheduler *scheduler, const char *key);

/* Whether the worker has this node, and it is ready. */
bool scheduler_has_ready_node(const struct scheduler *scheduler, const char *worker, const char *node);
/* Whether a placed job has pods for which its worker has no node yet. */
bool scheduler_needs_new_nodes(struct scheduler *scheduler, const char *key);

enum domains_verdict {
    DOMAINS_HOLD,     /* Each can take the pods that it lacks. */
    DOMAINS_REPLACED, /* Some could not, and others within the job's required domains stand in their place. */
    DOMAINS_LOST,     /* Some cannot, and no others can. */
};

/* For a placed job that has pods without a node. A domain fails if none of its nodes is ready, or if they
 * cannot take the pods that are not bound there. Unless all hold, `why` names the first that failed. A
 * replacement is in force, as a decision is, and `replaced` gets the job's new placement. */
enum domains_verdict scheduler_review_domains(struct scheduler *scheduler, const char *key,
                                              struct placement **replaced, struct buffer *why);

/* Jobs that queue, borrow, preempt and are preempted as one. Members of an unknown group wait unexplained. */
struct sched_group {
    size_t members;      /* Nothing is decided until this many are known. */
    int32_t min_members; /* How many must hold quota and room at once before any does; pieces count. 0 means
                            all. */
    int32_t max_workers; /* 0 for no bound. */
    const json_t *used_workers; /* Where members that have finished ran; these count toward max_workers. */
};
void scheduler_set_group(struct scheduler *scheduler, const char *name, const struct sched_group *group);

/* A new decision, or NULL if there is none for now. Each call does a bounded amount of work. A job that
 * splits is replaced by its pieces, each of which must then be named or removed. */
struct decision *scheduler_next(struct scheduler *scheduler, int64_t wall_ms);
/* When time alone may next change a decision; 0 if never. */
int64_t scheduler_wake_wall_ms(const struct scheduler *scheduler);

/* Views, as new references; NULL if the thing is unknown. */

/* A ClusterQueue's status without conditions: counters, flavorsReservation, flavorsUsage, fairSharing. */
json_t *scheduler_queue_status(const struct scheduler *scheduler, const char *name);
json_t *scheduler_local_queue_status(const struct scheduler *scheduler, const char *namespace,
                                     const char *name, const char *cluster_queue);
json_t *scheduler_cohort_status(const struct scheduler *scheduler, const char *name);

/* A ClusterQueue or cohort, borrowed for one call of `visit`. */
struct branch_view {
    const char *name;
    bool is_cohort;
    const char *parent; /* These two are NULL for a queue outside any cohort, and in a cycle. */
    const char *root;
    double share;     /* Weighted, in thousandths; infinite for a borrower of weight 0. */
    int64_t admitted; /* Jobs, in all its queues. */
    /* Of a cohort: [{"flavor", "resource", "quota", "reserved"}, ...], with amounts. The quota is its own and
     * what is lent to it. */
    const json_t *cells;
};
void scheduler_visit_branches(const struct scheduler *scheduler,
                              void (*visit)(void *arg, const struct branch_view *branch), void *arg);
/* Grows whenever the status of this queue, or of a LocalQueue that feeds it, may have changed. */
uint64_t scheduler_queue_revision(const struct scheduler *scheduler, const char *name);
/* How many waiting jobs are not inadmissible, by their LocalQueue: {"namespace/name": count}. */
json_t *scheduler_admissible(const struct scheduler *scheduler, const char *cluster_queue);
/* Waiting jobs in order, without growth: [{"key", "localQueue", "priority", "inadmissible"}, ...]. */
json_t *scheduler_pending(const struct scheduler *scheduler, const char *cluster_queue);
/* {"nodes": n, "allocatable": amounts, "free": amounts, "promised": amounts} over schedulable nodes. */
json_t *scheduler_worker_room(struct scheduler *scheduler, const char *worker);
/* A node's GPUs, of all vendors. */
struct node_gpus {
    int64_t used; /* Or promised to pods that are on their way. */
    int64_t free;
    int64_t held;      /* For a waiting job. */
    int64_t set_aside; /* Unused, on a node that takes no new pods. */
};
/* Visits the worker's nodes that have GPUs, in no order. The rack is "" if a node's labels name none. */
void scheduler_visit_gpu_nodes(struct scheduler *s, const char *worker,
                               void (*visit)(void *arg, const char *rack, const char *node,
                                             struct node_gpus gpus),
                               void *arg);
/* The table of its devices, borrowed until its rules change; NULL if it counts none. */
const json_t *scheduler_worker_devices(const struct scheduler *scheduler, const char *worker);
/* The names of the workers, its own aside, that have room now for a job with a placement. */
json_t *scheduler_other_workers(struct scheduler *scheduler, const struct sched_job *job);
/* Why a job waits, with the amounts of this moment: {"message", "quota": [text, ...], "workers": {name:
 * text}, "headline"?: the main obstacle in a few words, "heldFor"?: {"key", "queue"} of the job whose hold is
 * in its way, "hint"?}. */
json_t *scheduler_explain(struct scheduler *s, const char *key, int64_t wall_ms);
/* The same with only the first few workers, and good for all jobs that have this one's wait id. */
json_t *scheduler_explain_alike(struct scheduler *s, const char *key, int64_t wall_ms);
/* 0 unless the job waits. */
uint64_t scheduler_wait_id(const struct scheduler *s, const char *key);
/* For a job that has a hold because it starves: {"byMs"} or {"unknown": why}, with "waitsFor": the keys of
 * the jobs that must end first. Otherwise NULL. */
json_t *scheduler_start(struct scheduler *scheduler, const char *key, int64_t wall_ms);
