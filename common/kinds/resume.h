/* Carries a job's finished work from one copy to the next. That work is stored nowhere but in the original's
 * own status. Pure.
 *
 * A batch Job's copy that is evicted is suspended first: its controller then counts the pods that had ended,
 * and none of those that it stops. The next copy is created held back, is given that status, and is then
 * released. A JobSet's next copy is built without its finished stages. Other kinds carry nothing. */
#pragma once

#include "common/kinds/kind.h"

/* Whether its copy is given the finished work as its status. */
bool resume_is_by_status(const struct job_kind *kind);
/* For the other kinds: a new reference to the job without that work. It is all there unless the claims that
 * the job made have been kept. */
json_t *resume_skip(const struct job_kind *kind, const json_t *job, const struct copy_options *options);
/* The fields of `status` that a copy with this job's spec must start from, as a new object; NULL if none. */
json_t *resume_progress(const struct job_kind *kind, const json_t *job, const json_t *status);
/* The original's status with the progress of a copy that is being stopped, as a new object. */
json_t *resume_keep(const struct job_kind *kind, const json_t *job, const json_t *copy_status);
/* A waiting job's status.reclaimablePods: the pods that its remaining work cannot use. NULL if none. */
json_t *resume_reclaimable(const struct job_kind *kind, const json_t *job, const json_t *pod_sets);

/* What stands between an evicted copy and its deletion. */
struct work_at_stake {
    bool runs;      /* Suspending it would settle its counters. */
    bool unsettled; /* It is suspended, and its controller has yet to account for every pod. */
    bool unstored;  /* The original lacks some of its progress. */
};
struct work_at_stake resume_at_stake(const struct job_kind *kind, const json_t *job,
                                     const json_t *copy_status, bool copy_suspended);

/* Edits a built copy so that nothing starts it. */
void resume_hold_back(json_t *copy);
/* A new merge patch that undoes that. */
json_t *resume_release(const json_t *copy);
