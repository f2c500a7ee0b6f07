/* What became of each attempt of a Workload. It is kept in a condition, which every Workload CRD has room
 * for, and changes only together with the rest of the status. What the status says anyway is not stored
 * again, so a job that succeeds at once has no such condition. Pure.
 *
 * An entry is {"attempt": from 1, "worker"?, "placed"?, "started"?, "ended"?, "reason"?, "message"?,
 * "succeeded"?: the job's progress by then, "failedPodCount"?, "failedPods"?: [{"pod", "node"?,
 * "container"?, "exitCode"?, "reason", "at"?}, ...]}. */
#pragma once

#include "common/observer/copy_report.h"

#define CONDITION_ATTEMPTS "davit.dev/Attempts"

enum {
    HISTORY_MAX_ATTEMPTS = 8,
    HISTORY_MAX_BYTES = 4096,
};

/* Adds the end of the present attempt to a status that is about to replace the Workload's, if it shows one.
 * `job` may be NULL. */
void history_note(json_t *status, const json_t *workload, const json_t *job, const struct pod_summary *pods,
                  int64_t wall_ms);
/* A new array of the stored entries and the present attempt's, oldest first. `pods` may be NULL. */
json_t *history_of(const json_t *workload, const struct pod_summary *pods);
/* A new "failedPods" of an entry, out of a report's; NULL if there are none. */
json_t *history_failed_pods(const json_t *reported);

struct progress {
    int64_t succeeded;
    int64_t total; /* 0 unless the job counts its work, and has more than one piece of it. */
};
/* A Job's completions, or a JobSet's Jobs. Accepts NULL. */
struct progress progress_of(const json_t *job);
