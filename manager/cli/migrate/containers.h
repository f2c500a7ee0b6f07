/* Davit's Workloads hold only the containers' names and resources. Kueue compares whole containers with the
 * job's, and stops a job whose Workload differs. Pure. The results are new Workloads. */
#pragma once

#include "common/kinds/kind.h"

bool containers_are_partial(const json_t *workload);
/* With the containers of the pod sets of the same names in a Workload that Kueue made. */
json_t *containers_from_workload(const json_t *workload, const json_t *kueues);
/* With the job's. NULL where its operator adds to them, since Kueue may then describe them otherwise. */
json_t *containers_from_job(const json_t *workload, const struct job_kind *kind, const json_t *job);
/* A new list of containers, only for comparing. A custom resource keeps its author's spelling until Kueue
 * writes it, which respells quantities and adds and drops empty fields. */
json_t *containers_plain(const json_t *containers);
/* Whether two jobs, such as an original that may have been edited and its copy, are seen to differ in them.
 */
bool containers_differ(const struct job_kind *kind, const json_t *a, const json_t *b);
/* Whether the job is seen to have other pod sets or counts than Kueue expects of it under this Workload. */
bool pod_counts_differ(const struct job_kind *kind, const json_t *job, const json_t *workload);
