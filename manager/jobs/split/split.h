/* The controller of split Jobs, as that of ordinary jobs calls it. Start at slot.h. */
#pragma once

#include "manager/jobs/source.h"

/* Whether the job runs in slots. One that is annotated late keeps its one Workload until that holds nothing.
 */
bool split_takes(const struct job_source *source, const struct job_link *link, const json_t *job);

/* owner.c: as in struct owner_ops, for a slot's Workload. */
void split_describe(struct job_source *source, const struct job_link *link, const json_t *workload,
                    const struct copy_report *report, struct owner_view *view);
json_t *split_build(const struct job_source *source, const json_t *job, const json_t *workload,
                    const struct copy_options *options, struct error *err);
bool split_has_result(const json_t *job, const json_t *workload, const struct copy_report *report);
struct work_at_stake split_at_stake(struct job_source *source, const json_t *job, const json_t *workload,
                                    const struct copy_report *report);
json_t *split_by_worker(const struct job_source *source, const char *key);

/* reconcile.c */
/* Notes that a Workload or its copy has changed. False if that is no slot's. */
bool split_wake(struct job_source *source, const char *key, const char *workload_key);
/* Has each slot's Workload compared with the Job again. */
void split_recheck(struct job_source *source, const char *key);
void split_reconcile(struct job_source *source, const char *key, const struct job_link *link,
                     const json_t *job);
/* For a job that is gone, or is not split. */
void split_forget(struct job_source *source, const char *key);
