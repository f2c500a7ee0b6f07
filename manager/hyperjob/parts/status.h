/* A HyperJob's outcome and its one status. "Progress" here is an object from part name to what
 * manager/hyperjob/parts/progress.h describes; a part that it lacks has not started. */
#pragma once

#include "manager/hyperjob/parts/progress.h"

struct part_counts {
    size_t completed;
    size_t failed;
    const struct part *broke_group; /* The first failed part that its group cannot do without; or NULL. */
};
struct part_counts status_tally(const struct layout *layout, const json_t *progress);
/* Whether minAvailable parts have completed, so that no further part is to start. */
bool status_suffices(const struct layout *layout, const json_t *progress);
/* `under_way`: some unfinished part is on a worker. */
enum job_outcome status_judge(const struct layout *layout, const json_t *progress, bool under_way);
/* What a stored status says. Once it is not JOB_UNFINISHED the status never changes. */
enum job_outcome status_outcome(const json_t *status);
/* A part's entry in jobStates, borrowed; or NULL. */
json_t *status_state_of(const json_t *status, const char *part);
/* For a final status: whether the part had no result of its own when the HyperJob ended. */
bool status_cut_short(const json_t *status, const char *part);

/* A new status, built on the stored one. With an outcome, unfinished parts are shown as Terminated. */
json_t *status_make(const struct layout *layout, const json_t *progress, enum job_outcome outcome,
                    int64_t wall_ms);
/* The stored status of a HyperJob whose spec is unusable, saying why. */
json_t *status_refused(const json_t *object, const char *message, int64_t wall_ms);
/* Leaves out the summary, which only kubectl's columns read and upstream's CRD prunes. */
bool status_differs(const json_t *stored, const json_t *wanted);
