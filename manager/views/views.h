/* Builds what the read API shows. Functions that return JSON give a new reference. */
#pragma once

#include "manager/views/request.h"

/* A view with the name, namespace, UID and age of the object that it shows. */
json_t *view_new(const char *kind, const json_t *object);
/* Answers with the view that the request names, or with all as a list. Steals `views`.
 * A list also gets the fields of the request's state.list. */
void views_reply(struct view_request *request, const char *kind, const char *shown_kind, json_t *views);

/* {"name", "state", "reason"?, "nodes", "total", "free", "reportAgeSeconds"?}; the name need not be known. */
json_t *worker_brief(const struct dispatch_env *env, const char *name);

/* A quantity out of the flavorsReservation or flavorsUsage of a queue's status. */
json_t *quota_taken(const json_t *flavors, const char *flavor, const char *resource);

/* A view's "quota", from the scheduler's status of a ClusterQueue and, unless NULL, of one of its
 * LocalQueues. */
json_t *quota_rows(const json_t *cluster_queue, const json_t *whole, const json_t *own);

/* The Workloads of the job that the request names. NULL, having failed the request, if there are none. */
json_t *job_workloads_or_fail(struct view_request *request);
/* A new "start" of a waiting part; NULL unless it has a hold. */
json_t *start_view(const struct readapi *readapi, const json_t *workload);
/* The JobView of one job's Workloads. The request's state remembers what serves for the next job too. */
json_t *job_view(const struct view_request *request, const json_t *workloads);

/* waiting.c */
/* From the ClusterQueue in which it holds quota, else from its LocalQueue. */
struct route route_of(const struct dispatch_env *env, const json_t *workload);
/* Gives a waiting part its "message" and "headline" of this moment and, if its job was asked for by name,
 * "why". */
void waiting_explain(const struct view_request *request, const json_t *workload, json_t *part);

/* split.c: a split Job is shown with one part for each worker, and one for the slots that wait. */
/* The Workloads with these keys, all of jobs of one name. Of a split Job's, only one for each part. */
json_t *workloads_to_show(const struct readapi *readapi, const json_t *keys);
/* Makes the parts of such Workloads stand for all slots. Returns the Job, or NULL if it is not split. */
json_t *split_show_parts(const struct readapi *readapi, const json_t *workloads, json_t *view);
void split_show_whole(const json_t *job, json_t *view);

/* Calls `allowed` if the request's user may get the job that these Workloads belong to; else fails it.
 * state.parts then holds summary_part() of each, with the Workload itself as "object". */
void job_access_check(struct view_request *request, const json_t *workloads,
                      void (*allowed)(struct view_request *));
/* The same if the user has the request's verb on Pods of that name in the namespace. */
void pod_access_check(struct view_request *request, void (*allowed)(struct view_request *));

/* attempt.c. These take entries of state.parts. */
/* Narrows the parts to the request's parameter `attempt`, if it has one. False, having failed the request. */
bool parts_choose_attempt(struct view_request *request);
/* A new query that lists the part's Pods on its worker. They must still pass the test below. */
char *part_pods_query(const struct view_request *request, const json_t *part);
bool part_has_pod(const struct view_request *request, const json_t *part, const json_t *pod);

/* Calls `found` if the request's Pod is on its worker and is of one of state.parts; else fails it. */
void job_pod_read(struct view_request *request, job_pod_fn *found);
/* With an error from the request's worker. */
void request_fail_for_worker(struct view_request *request, const struct error *err);

/* What the reply to a trial says of its worker: "Accepted", "NoNamespace", "Refused" or "Unreachable". */
const char *trial_result(const struct kube_reply *reply);

/* The worker, if the manager can call it now. */
const struct worker *worker_usable(const struct view_request *request, const char *name, struct error *err);
