/* Follows every Workload that holds quota, and counts its run in a ledger. It does no I/O. */
#pragma once

#include "common/observer/copy_report.h"
#include "manager/usage/ledger.h"

struct usage_meter;

struct meter_sources {
    /* A new report; NULL while the worker's are not current. */
    const struct copy_report *(*report)(void *arg, const char *worker, const char *attempt);
    /* What a worker that gave a report cannot read, as in struct worker. Borrowed. */
    const json_t *(*unreadable)(void *arg, const char *worker);
    /* For how long its next report has been due. */
    int64_t (*overdue_ms)(void *arg, const char *worker);
    /* A new reference to the job of the Workload with this key, or NULL. */
    json_t *(*job)(void *arg, const char *key);
    /* Borrowed, or NULL. */
    const json_t *(*cluster_queue)(void *arg, const char *name);
};

/* `written_ms` is when the ledger was last stored: Workloads that finished earlier have been counted. */
struct usage_meter *meter_new(struct usage_ledger *ledger, int64_t written_ms,
                              const struct meter_sources *sources, void *arg);
/* Accepts NULL. */
void meter_free(struct usage_meter *meter);

/* How many runs it follows. */
size_t meter_size(const struct usage_meter *meter);
/* The Workload is NULL once it is gone. */
void meter_workload_changed(struct usage_meter *meter, const char *key, const json_t *workload,
                            int64_t wall_ms);
/* With a NULL attempt, for all on that worker. */
void meter_report_changed(struct usage_meter *meter, const char *worker, const char *attempt,
                          int64_t wall_ms);
void meter_queue_changed(struct usage_meter *meter, const char *name, int64_t wall_ms);
/* Says that each job on the manager that ended before this leader began has had its Workload finished. */
void meter_local_jobs_known(struct usage_meter *meter, int64_t wall_ms);
/* Counts all runs up to now. Returns the earliest time that a blind one has yet to make up, or `wall_ms`. */
int64_t meter_settle(struct usage_meter *meter, int64_t wall_ms);
