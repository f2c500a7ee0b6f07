/* What one attempt of one Workload uses: for each pod that has a node and has not ended, what that pod takes
 * of quota. Where Pods cannot be seen, the pods that hold quota stand in for them. Pure.
 *
 * While nothing is known of its pods, as under a new leader or on a silent worker, a run is blind and counts
 * nothing. The next sight of it settles that time. */
#pragma once

#include "common/observer/copy_report.h"
#include "manager/usage/borrowing.h"
#include "manager/usage/ledger.h"
#include "manager/workload/workload.h"

/* One resource of one pod set. */
struct run_line {
    char *set;
    struct quota_gauge *gauge;
    double pod_units;
    int64_t held;    /* The amount in its gauge. */
    int64_t charged; /* Pods that hold quota. */
    int64_t pods;    /* Those that are counted. */
    double reading;  /* Of its gauge, at the run's `read_ms`. */
    double spent;    /* Resource-seconds of this attempt; */
    double kept;     /* and those of them that its eviction does not undo. */
};

struct usage_run {
    char *namespace;
    char *queue;
    char *user;
    char *worker; /* "" on the manager. */
    struct attempt attempt;
    int64_t evictions;
    struct run_line *lines;
    size_t line_count;
    int64_t counted_ms;
    int64_t read_ms;
    int64_t changed_ms; /* The latest step that its reports' history has shown. */
    int64_t ready_ms;
    int64_t finished_ms; /* Only if it finished while it was blind. */
    int64_t succeeded;   /* These two are as in struct pod_summary. */
    int64_t mean_created_ms;
    bool admitted;
    bool started;
    bool evicted;
    bool blind;
    bool saw_pods;
};

/* Where runs are counted, and when. */
struct run_books {
    struct usage_ledger *ledger;
    struct map *gauges;
    int64_t wall_ms;
};

/* What its worker shows of a run. */
struct run_sight {
    const struct copy_report *report; /* NULL while there is no current one. */
    int64_t until_ms;                 /* Until when its pods are known. */
    bool pods_unreadable;
    bool jobs_unreadable; /* Those of some kind. */
};

/* For a Workload that has an admission. It has no lines yet. */
struct usage_run *run_new(const json_t *workload, const struct run_books *books);
void run_free(struct usage_run *run, const struct run_books *books);
/* Counts up to this time, at which its pods are known to have been the same, unless it is blind. */
void run_advance(struct usage_run *run, int64_t until_ms, const struct run_books *books);
/* Takes in its Workload, after run_advance(). `queue` is the ClusterQueue, or NULL. */
void run_follow(struct usage_run *run, const json_t *workload, const json_t *queue,
                const struct run_books *books);
void run_see(struct usage_run *run, const struct run_sight *sight, const struct run_books *books);
/* For a blind run on the manager: it went on until then, or with 0 nobody knows. */
void run_see_local(struct usage_run *run, int64_t until_ms, const struct run_books *books);

/* As its eviction begins: notes the work that outlasts it. `job` is needed only on the manager. */
void run_note_eviction(struct usage_run *run, const json_t *workload, const json_t *job);
/* Once the eviction is done. */
void run_lose(const struct usage_run *run, const struct run_books *books);

/* When a job of any kind, or a Pod, ended by its own status; 0 if that does not say. */
int64_t status_ended_ms(const json_t *status);
