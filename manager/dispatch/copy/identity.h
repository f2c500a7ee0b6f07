/* How a placement's copy and its Pods are known on their worker, and what can be done with them. A copy that
 * Davit made differs in this from one that it took over from MultiKueue, and only this file knows how. */
#pragma once

#include "manager/workers/state/roster.h"
#include "manager/workload/workload.h"

struct copy_traits {
    bool comes_with_placement; /* It was there first, and must not be created. */
    bool has_marks;            /* It was made with Davit's labels, on its pods too. */
    bool follows_edits;        /* Edits would bring Davit's labels into the templates of one without them. */
    bool can_be_fenced;
    bool may_expire;           /* It has the job's time to live, so it may vanish because it has ended. */
    bool original_was_changed; /* The job on the manager has what Kueue added to its pods. */
};

const struct copy_traits *copy_traits(const json_t *workload);

/* New queries that list the copy's jobs, and its Pods. What they list must still pass the two tests below. */
char *copy_jobs_query(const json_t *workload, const struct settings *settings);
char *copy_pods_query(const json_t *workload, const struct settings *settings);
bool copy_has_listed_job(const json_t *workload, const json_t *job);
/* For any Pod of its namespace. */
bool copy_has_pod(const json_t *workload, const struct settings *settings, const json_t *pod);
/* Whether an object bears this origin's marks for the attempt. */
bool copy_is_marked(const json_t *object, const struct settings *settings, const char *attempt);

/* Whether MultiKueue made this job for the Workload of this name. */
bool copy_is_multikueues(const json_t *job, const char *workload_name);

/* A new report of the copy. The worker may be NULL. */
const struct copy_report *copy_report_on(const struct worker *worker, const json_t *workload,
                                         const struct settings *settings);
/* The origin of MultiKueue's objects in a report if that is another manager's; else NULL. */
const char *copy_foreign_origin(const struct copy_report *report, const struct settings *settings);

/* As copy_pods_query() and copy_has_pod(), but a slot stands for all those of its Job. */
char *shown_pods_query(const json_t *workload, const struct settings *settings);
bool shown_pods_have(const json_t *workload, const struct settings *settings, const json_t *pod);
