/* Where a job's PersistentVolumeClaims let it run. Pure. */
#pragma once

#include "manager/dispatch/decide.h"

/* How what volumes_explain() adds begins. */
#define VOLUMES_TIE ". It runs only on worker "

/* Stores that a job which may write to a claim has had a Pod on its present worker. */
void volumes_note_worker(const struct workload_view *view, json_t *status);
/* The last worker for which that was stored, borrowed; or NULL. */
const char *volumes_written_on(const json_t *workload);
bool volumes_are_shared(const struct workload_view *view);
/* The one worker that has what the job wrote, borrowed; NULL if it may run on any. */
const char *volumes_worker(const struct workload_view *view);
/* Whether it may have written to a claim on a worker that is not known, as when its Workload was replaced. */
bool volumes_are_untraced(const struct workload_view *view);
/* A new message: the scheduler's reason for a wait, and how to free a job that is tied to a worker. */
char *volumes_explain(const struct workload_view *view, const char *wait_message);
/* Adds to `avoid` each of these workers that may lack one of its claims, with the reason. */
void volumes_avoid(const struct workload_view *view, const struct map *workers, json_t *avoid);
/* A new sched_pod_set's `mountable_on`. */
json_t *volumes_node_terms(const struct workload_view *view, const struct map *workers, const char *pod_set);
