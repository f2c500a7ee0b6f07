/* A Job with ANNOTATION_SPLIT, and the copies that share its indexes. Pure.
 *
 * Each copy runs one pod at a time, through one range of indexes: its batch. It has the Job's own
 * completions, and a status that calls every other index completed. So the worker's Job controller gives each
 * pod its true index, and takes a batch's end away when that is added to the status. CONDITION_BATCH, which
 * is written with each such change, tells what the copy has really completed. */
#pragma once

#include "common/kinds/index_set.h"
#include "common/kinds/kind.h"

#define SPLIT_INDEXES "indexes"

enum {
    SPLIT_MAX_PODS = 2000,          /* At once. Their batches must fit in one annotation, */
    SPLIT_RECORD_BYTES = 128 << 10, /* which takes no more than this. */
};

/* Whether it asks to be split, and is of a sort that can be. */
bool job_is_split(const struct job_kind *kind, const json_t *job);
/* Whether it does not ask, and would gain by asking. */
bool job_may_split(const struct job_kind *kind, const json_t *job);
/* Refuses a job that asks to be split, and has something that could not hold over the whole of it. */
bool split_check(const struct job_kind *kind, const json_t *job, bool volumes_are_shared, struct error *err);

/* The Job as each of its copies has it. A new reference, which shares the template. */
json_t *split_one_pod(const json_t *job);
/* The new status that a copy starts from. `done` are the Job's finished indexes. */
json_t *split_seed(const json_t *job, struct index_range batch, const struct indexes *done, int64_t failed,
                   int64_t wall_ms);
/* The batch that a copy's status names; false if there is none. */
bool split_batch_in(const json_t *status, struct index_range *batch);
/* A new merge patch of such a status, which ends its batch at `end`. */
json_t *split_shorten(const json_t *status, int64_t end);
