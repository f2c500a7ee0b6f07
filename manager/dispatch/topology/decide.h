/* What a placed Workload's waiting Pods call for, before its domains are reviewed. Pure. */
#pragma once

#include "common/observer/copy_report.h"
#include "manager/workload/placement.h"
#include "manager/workload/ungating.h"

struct landing_view {
    const json_t *workload;
    const json_t *pods_by_set;
    const json_t *ranks;       /* As job_rank_labels() gives them. */
    const json_t *reclaimable; /* As job_reclaimable() does. */
    const struct pod_summary *summary;
    int64_t wall_ms;
};

enum landing_verdict {
    LANDING_UNGATE,
    /* It has places that its finished pods gave up, whose room may be another job's by now. `placement` is to
     * be stored first, so that a review is of the very places that its Pods will take. */
    LANDING_TRIM,
    LANDING_STUCK,      /* Some Pod can never run in this attempt. */
    LANDING_UNASSIGNED, /* The same, because a restore lost the topology assignment. */
};

struct landing {
    enum landing_verdict verdict;
    struct ungating ungating;
    struct placement *placement;
    struct error why; /* For the last two verdicts. */
};

struct landing landing_decide(const struct landing_view *view);
void landing_clear(struct landing *landing);
#define AUTO_LANDING __attribute__((cleanup(landing_clear))) struct landing
