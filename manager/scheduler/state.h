/* All that the scheduler knows. Only this folder includes it, or the headers it brings in. */
#pragma once

#include "common/base/containers.h"
#include "manager/scheduler/fit/domains.h"
#include "manager/scheduler/fit/room.h"
#include "manager/scheduler/model/shape.h"
#include "manager/scheduler/order/jobs.h"
#include "manager/scheduler/order/lanes.h"
#include "manager/scheduler/order/usage.h"
#include "manager/scheduler/plan/cycle.h"
#include "manager/scheduler/quota/assignment.h"
#include "manager/scheduler/quota/quota.h"
#include "manager/scheduler/scheduler.h"

enum fair_rule {
    FAIR_NONE,
    FAIR_FINAL_SHARE,
    FAIR_INITIAL_SHARE,
};

struct scheduler {
    bool fair_sharing;
    enum fair_rule fair_rules[2];
    int64_t starvation_ms;
    bool ignores_undeclared;
    struct usage_options usage; /* Its weights are owned. */
    void (*wake)(void *arg);
    void *wake_arg;

    bool started; /* It has been asked for a decision. */
    bool preemptors_recovered;
    int64_t wall_ms;
    uint64_t serial;        /* The last number given out as an id, generation or revision. */
    uint64_t work;          /* Since scheduler_next() was called, in steps of about 10 ns. */
    uint64_t step_began;    /* What `work` was then. */
    uint64_t misfit_work;   /* Of this step's, what went into orders of pod sets that did not fit. */
    uint64_t unrested_work; /* Of the earlier calls since the caller was last told to let others run. */

    struct map symbols;
    const struct symbol *pods;
    struct documents documents;
    struct pools pools;
    struct affinity *affinities;
    struct map shapes;
    struct map tenants;
    struct memo memo;

    struct map flavors;
    struct map topologies;
    struct map cohort_terms;
    struct map cohorts; /* Name to branch; made anew with the forest. */
    struct map queues;
    struct map namespaces;
    bool forest_stale;
    uint64_t forest_revision;

    struct map workers;
    size_t elastic_count;  /* Of those, how many can grow, */
    size_t overflow_count; /* and how many make jobs wait. */
    ARRAY(struct worker_model *) unsettled;
    uint64_t fleet_generation; /* The latest generation or layout_generation of any worker. */
    uint64_t room_generation;  /* The latest of those, or of any room_generation. */

    struct map jobs; /* Whole ones, by key. */
    struct map growths;
    ARRAY(struct job *) pieces;
    struct map local_queues;
    struct map groups;
    json_t *early_pods;     /* What was said of the pods of jobs that have no worker yet, by key. */
    struct ordered leaving; /* Reservations that are evicted. */

    struct map lanes;
    struct ordered urgent; /* Lanes that go before any cycle: preemptors, and jobs that only want a worker. */
    struct ordered telling; /* Lanes with jobs that may not have been told why they wait. */
    struct ordered timers;
    ARRAY(struct lane *) holders;       /* Lanes that have a hold. */
    ARRAY(struct lane *) quota_holders; /* Lanes that have a quota hold. */
    struct wakeups wakeups;
    struct cycle cycle;
    bool buys_nothing; /* This trial counts only on nodes that exist. */
    /* Of the jobs that this trial has passed over for their minimum run time: when the first has had it; or
     * 0. */
    int64_t protection_ends_ms;

    uint64_t message_lane; /* The id of the lane that `message` explains. */
    json_t *message;
};

static inline uint64_t next_serial(struct scheduler *s)
{
    return ++s->serial;
}

/* A step cannot be resumed, since it tries things out on the real state. So past about 10 ms, its searches
 * take coarser ways, which only jobs of thousands of pods on thousands of nodes come to. */
#define LONG_STEP_WORK 1000000

static inline void step_begin(struct scheduler *s)
{
    s->step_began = s->work;
    s->misfit_work = 0;
}

static inline bool step_is_long(const struct scheduler *s)
{
    return s->work - s->step_began > LONG_STEP_WORK;
}

/* Unlike step_is_long(), this never holds for a job of one pod set, however large the fleet. */
static inline bool step_has_packed_enough(const struct scheduler *s)
{
    return s->misfit_work > LONG_STEP_WORK / 2;
}

/* Tells the owner that scheduler_next() may have something new. */
static inline void announce(const struct scheduler *s)
{
    if (s->wake) {
        s->wake(s->wake_arg);
    }
}
