/* What Workloads say of their job, in a user's terms. Pure; functions that return JSON give a new reference.
 */
#pragma once

#include "common/base/jx.h"
#include "common/observer/copy_report.h"

/* {"apiVersion", "kind", "name", "uid"}: as workload_job() tells it. */
json_t *summary_job_of(const json_t *workload);
/* The new name of a job's view: "rayjob.train". */
char *summary_view_name(const char *kind, const char *name);
/* Sorts Workloads whose controllers share a name into jobs: {view name: [Workload, ...]}. The Workloads of a
 * deleted job give way to those of its successor. */
json_t *summary_group(const json_t *workloads);

/* One Workload as a part of a JobView. `report` is of its placement, or NULL. */
json_t *summary_part(const json_t *workload, const struct copy_report *report);
/* Sets a view's state, message, position, start, workers and requests from its parts. */
void summary_add_up(json_t *view);
