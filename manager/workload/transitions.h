/* The changes that a Workload's status goes through. Each edits a private copy of it in place. Pure. */
#pragma once

#include "manager/workload/workload.h"

/* Starts the reason of an eviction that is counted as Deactivated, with the rest as its cause. */
#define DEACTIVATED_DUE_TO "DeactivatedDueTo"

#define REASON_FAILED_TO_START "FailedToStart"
#define CHECK_WAS_RESET "Reset by an eviction"

/* Edits one entry of status.admissionChecks. */
void status_set_check(json_t *check, const char *state, const char *message, int64_t wall_ms);
/* Makes status.admissionChecks list the checks that the queue applies to the flavors held. */
void status_sync_checks(json_t *status, const struct route *route, int64_t wall_ms);
/* The first check in this state, or NULL. */
const json_t *status_check_in(const json_t *status, const char *state);
/* Whether all checks are Ready, but those that are answered with or after the choice of a worker. */
bool status_checks_ready(const json_t *status, const struct route *route);

void status_wait(json_t *status, const char *reason, const char *message, int64_t wall_ms);
void status_reserve(json_t *status, const struct placement *placement, const struct route *route,
                    int64_t wall_ms);
/* The worker is NULL for a job that runs on the manager. */
void status_admit(json_t *status, const char *worker, const struct route *route, int64_t wall_ms);
/* A copy's wait for its worker's own quota is no run time. So when it ends the job counts as admitted anew,
 * as under MultiKueue, and its time limit and deadlines count from then. */
void status_begin_worker_wait(json_t *status, int64_t wall_ms);
/* The same holds for its wait for nodes, during which it has no copy. */
void status_begin_provisioning(json_t *status, const char *message, int64_t wall_ms);
bool status_provisions(const json_t *status);
/* For either. */
bool status_waits_on_worker(const json_t *status);
void status_end_worker_wait(json_t *status, int64_t wall_ms);
/* Keeps the quota and the placement, which status_release() gives back once the pods are gone. */
void status_evict(json_t *status, const char *reason, const char *message, int64_t wall_ms);
void status_release(json_t *status, int64_t wall_ms);
/* Two parts of that. Where another controller releases the quota, they are all that falls to Davit. */
void status_count_eviction(json_t *status);
void status_drop_admission(json_t *status);
/* Gives the Workload's generation to each condition that differs from the one that it has stored. */
void status_stamp(json_t *status, const json_t *workload);
/* Undoes the release of the last attempt, but for its quota, so that the result of its copy can be taken. */
void status_reinstate(json_t *status, const char *worker, int64_t wall_ms);
/* Whether nothing is stored that says its pods have started. */
bool status_awaits_start(const json_t *status);
/* Whether its pods have been ready since its admission. */
bool status_has_started(const json_t *status);
/* Notes that what kept an evicted Workload out of its queue has passed. */
void status_requeue(json_t *status, int64_t wall_ms);
/* Counts one more requeue and sets its time. False, with nothing changed, if that would exceed the limit. */
bool status_back_off(json_t *status, const struct settings *settings, int64_t wall_ms);
/* Between reserving and admitting: makes `attempt` the present one, after so many evictions that a restore
 * has lost. */
void status_reclaim(json_t *status, const char *attempt, int64_t evictions, int64_t wall_ms);
