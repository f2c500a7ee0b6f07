/* How a part fares, in the terms of a Volcano Job's status whichever form it runs in:
 * {"state": {"phase", "reason"?, "message"?, "lastTransitionTime"?}, "pending"?, "running"?, "succeeded"?,
 *  "failed"?, "terminating"?, "unknown"?}. Functions that return JSON give a new reference. */
#pragma once

#include "common/kinds/kind.h"
#include "common/observer/copy_report.h"
#include "manager/hyperjob/parts/layout.h"

/* From the objects of the part's copy. */
json_t *progress_observed(const struct part *part, const struct copy_report *report);
/* Volcano sets its counts to 0 as a job ends. This restores them in what progress_observed() gave, from a
 * report's pods and the same attempt's last progress, which may be NULL. */
void progress_recount(const struct part *part, json_t *progress, const struct pod_summary *pods,
                      const json_t *last);
/* For a part without pods. The reason and message may be NULL. */
json_t *progress_new(const char *phase, const char *reason, const char *message);
/* What stays true of a part once its pods are gone. */
json_t *progress_result(const json_t *progress, int64_t wall_ms);

enum job_outcome progress_outcome(const json_t *progress);
bool progress_running(const json_t *progress);
/* Adds its pod counts to those of `sum`. */
void progress_add(json_t *sum, const json_t *progress);
