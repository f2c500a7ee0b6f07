/* Runs the life of every Workload while this replica leads: into the scheduler, onto a worker, and off it
 * again.  All that it relies on is stored, so a new leader
 * carries on. */
#pragma once

#include "common/controller/events.h"
#include "manager/queues/queues.h"
#include "manager/workers/state/roster.h"

struct dispatch;

/* What is known of times that the manager's store has no record of. */
struct history {
    const json_t *gaps;       /* As lease_gaps() gives them; NULL without an election. */
    int64_t restored_wall_ms; /* When this process last saw the store go back; 0 if never. */
};

/* All borrowed for the life of the dispatch, but the history only for dispatch_new(). */
struct dispatch_env {
    struct kube_api *api;
    const struct clock *clock;
    const struct settings *settings;
    struct discovery *discovery;
    struct catalog *catalog;
    struct events *events;
    struct scheduler *scheduler;
    struct roster *roster;
    struct queues *queues;
    struct history history;
};

struct dispatch *dispatch_new(const struct dispatch_env *env);
void dispatch_free(struct dispatch *dispatch);

/* Whether all stored Workloads are accounted for, and new ones are being admitted. */
bool dispatch_running(const struct dispatch *dispatch);
/* The Workloads, by "namespace/name". Owners absorb their own writes into it. */
struct cache *dispatch_workloads(const struct dispatch *dispatch);

/* For those who show jobs to users. */
/* The "namespace/name" of the Workload's controller, or `key` if it has none. Borrowed until control returns
 * to the loop. */
const char *dispatch_job_key(const struct dispatch *dispatch, const char *key);
/* A new reference to the Workload's job as its controller knows it, or NULL. */
json_t *dispatch_job(const struct dispatch *dispatch, const json_t *workload);
/* For a Workload of a split Job, a new object of all that Job's slots, by worker or under "" if they have
 * none:
 * {"workload": the key of one that can stand for them, "slots": how many are unfinished, "live",
 * "unscheduled": their pods, "ended"?: indexes, "failedPods"?}. A worker without slots has only the last two.
 * NULL for any other Workload. */
json_t *dispatch_slots_by_worker(const struct dispatch *dispatch, const char *key);
/* A new array, with a stand-in for each job that cannot be given a Workload. Its QuotaReserved says why. */
json_t *dispatch_unqueued(const struct dispatch *dispatch);
bool dispatch_is_slot(const struct dispatch *dispatch, const char *key);
/* Whether a Workload is placed on the worker with this attempt, and has not been evicted since. */
bool dispatch_attempt_is_present(const struct dispatch *dispatch, const char *attempt, const char *worker);
/* A new object: how many unfinished Workloads are placed on each worker. */
json_t *dispatch_placements(const struct dispatch *dispatch);
/* The same for those that wait for a silent worker, and will not move by themselves. */
json_t *dispatch_stranded(const struct dispatch *dispatch);
/* The same for running copies that no Workload claims, and that are kept in case one does. */
json_t *dispatch_unclaimed(const struct dispatch *dispatch);
/* What the Workload does about its silent worker, borrowed; or NULL. */
const char *dispatch_silence(const struct dispatch *dispatch, const json_t *workload);
/* How many Workloads of a LocalQueue have finished and still exist. */
size_t dispatch_finished(const struct dispatch *dispatch, const char *namespace, const char *local_queue);
/* Why the Workload cannot be taken over from MultiKueue yet, borrowed; or NULL. */
const char *dispatch_adoption_waits(const struct dispatch *dispatch, const json_t *workload);
