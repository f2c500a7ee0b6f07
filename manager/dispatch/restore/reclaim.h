/* Whether a copy that was found after a restore is a job's own, and the status that takes it over. Pure. */
#pragma once

#include "manager/scheduler/scheduler.h"
#include "manager/workload/workload.h"

/* An attempt's number comes from a worker. */
enum {
    RECLAIM_MAX_ATTEMPT = 10000
};

enum likeness_of_work {
    WORK_UNRELATED, /* They have other names or kinds. */
    WORK_DIFFERS,
    WORK_SAME,
};
/* Whether the jobs in `found` are those of `plan`, as launch_plan() gives it, and do the same work. A value
 * that is the job's UID may differ, since a job that is submitted again has a new one. */
enum likeness_of_work reclaim_compare(const json_t *plan, const json_t *found, const char *job_uid);

struct reclaim {
    const json_t *workload;
    const struct sched_pod_set *pod_sets;
    size_t pod_set_count;
    const struct catalog *catalog;
    const struct route *route;
    const char *worker;
    const char *attempt;
    const json_t *found; /* The copy's jobs, whole. Their node selectors tell which flavors it was given. */
    int64_t wall_ms;
};
/* A new status. It takes quota whether or not any is free, since the pods run already. */
json_t *reclaim_status(const struct reclaim *reclaim);
