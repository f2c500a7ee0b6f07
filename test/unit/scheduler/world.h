/* A scheduler with a pretend fleet around it, driven by scripts. Steps end with ";". Each is a verb, a name,
 * and the inside of a YAML flow map. Amounts are {cpu, gpu, mem} in whole CPUs, GPUs and bytes.
 *
 *   options    fair, strategies, starvation, undeclared, sampling, halfLife, weights: first, and with no name
 *   flavor F   its spec
 *   topology T levels: node labels
 *   cohort C   quota, and its spec                       quota: {F: {cpu: 4 or [nominal, borrow, lend]}}
 *   queue Q    quota or groups, workers, policy, later, provisioned, inactive, minRunTime, and its spec
 *   local L    weight, consumed: a LocalQueue of q, which jobs name as `local`; `sample all` samples usage
 *   ns N       its labels
 *   worker W   nodes, amounts, unknown, unavailable, abilities, elastic, overflowAfter in seconds, and pools,
 *              each with amounts; makes nodes W0, W1, ...
 *   node N     worker, amounts, slots, used, labels, taints, schedulable, cordoned, and tenants: amounts with
 *              a negative priority, lowest first
 *   rules W    ns, and that namespace's rules; or without it runtimeClasses and priorityClasses
 *   group G    members, min, max, used
 *   job J      queue, ns, priority, at, pins, needs, avoid, disfavour, blocked, group, split, and one pod set
 *              or `sets`: name, amounts, pods, min, reclaimable, spec, flavors, topology, stretches, once,
 *              optional, withoutRoom, classMissing, cannotPreempt, cannotPreemptWith, mountableOn;
 *              unmanaged, neighbours, and grows: the job whose pods it adds to;
 *              also limit in seconds, requeuedAt, cannotGrow, prefer, maySplit, and newPods: its pods are new
 *   edit J     the same, and wants: true for a worker, or domains, or nodes; puts the job again
 *   bind J     nodes?, quietly?: binds its pods; quietly does not say where
 *   drop KIND NAME   finish J...   requeue J...   advance MS   restart
 *
 * and these check:
 *
 *   expect TRACE     all decisions but waits: `J` or `J@W`, then `:F` if the flavor is not "f", then `*N`
 *                    for a piece or part; `+` joins a group; `J!V,V` preempts; `-` is nothing
 *   says J TEXT      the last message given to J contains the text
 *   domains J TEXT   its topology assignments: `b1/r1*2 b1/r2*1`, with ` | ` between sets and `-` for none
 *   review J TEXT    reviews its domains; "hold", "replaced: WHY" or "lost: WHY" contains the text
 *   why J TEXT       as `says`, for the explanation of this moment
 *   headline J TEXT  the job whose hold is in its way, else its headline, else `-`
 *   prefers J NODES  the nodes of its set "main"
 *   starts J TEXT    with a hold: in how many seconds, or "unknown", then the jobs that it waits for
 *   reason J REASON  why J was last preempted
 *   waits N          how many waits were given since the last such line
 */
#pragma once

#include "test/unit/check.h"

#include "manager/scheduler/scheduler.h"

#define GPU "example.com/gpu"

struct world {
    struct scheduler *scheduler;
    int64_t wall_ms;
    int64_t waits;
    json_t *options;
    json_t *setup; /* The lines that a restart repeats, by verb and name. */
    json_t *nodes; /* By name: {"worker", "allocatable", "free"}. */
    json_t *jobs;  /* By key: the fields it was given, and "admission", "worker", "evicted", "bindings". */
    json_t *said;  /* By key. */
    struct buffer trace;
};

void world_start(struct world *world);
void world_end(struct world *world);
void world_do(struct world *world, const char *format, ...) PRINTF_LIKE(2);
/* The next decision as JSON, which is easier to check; or NULL. Piece N of job J is named J#N. */
json_t *world_next(struct scheduler *scheduler, int64_t wall_ms);
/* Takes one decision and carries it out; NULL if there is none. A new reference. */
json_t *world_step(struct world *world);
/* Reviews a job's domains, and stores any replacement. */
enum domains_verdict world_review(struct world *world, const char *key, struct buffer *why);
/* What one pod of a set takes, `pods` aside. A new reference. */
json_t *world_amounts(const json_t *fields);
/* A job's pod sets, as a new array. */
json_t *world_sets(const json_t *job);

/* What the steps of a script do. */
void world_apply(struct world *world, const char *line, const char *verb, const char *name, const char *rest);
void world_drop(struct world *world, const char *kind, const char *name);
void world_stop_job(const struct world *world, const char *key, bool requeue);
void world_restart(struct world *world);

struct script {
    const char *name;
    const char *lines;
};
/* For RUN_CASES. */
void run_script(void **state);
