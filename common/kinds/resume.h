/* Carries a batch Job's finished work from one copy to the next. That work is stored nowhere but in the
 * original's own status. Other kinds have none to carry. Pure.
 *
 * A copy that is evicted is suspended first: its controller then counts the pods that had ended, and none of
 * those that it stops. The next copy is created held back, is given that status, and is then released. */
#pragma once

#include "common/kinds/kind.h"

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
