/* A copy's result stands only for the spec that it ran under, and an edit may not have reached it in time.
 * So each copy says which limits it was given: its worker may have changed those in its spec. */
#pragma once

#include "common/kinds/kind.h"

/* Writes ANNOTATION_LIMITS, as "v1 completions=4 deadline=60 retries=6". What is not set is left out. */
void result_stamp(const struct job_kind *kind, json_t *copy);
/* Why the result in a copy's status is not the job's, or NULL. `limits` is that annotation, or NULL. */
const char *result_doubt(const struct job_kind *kind, const json_t *job, const json_t *status,
                         const char *limits);
/* Makes `edited` an edit of `copy` that its API server takes, and that gives it no more pods than either.
 * Returns whether a further edit must follow. */
bool copy_edit_step(const struct job_kind *kind, const json_t *copy, json_t *edited);
/* The completions that a copy was given; INT64_MAX if that is not known. */
int64_t result_completions(const char *limits);
/* The job as a copy with other completions must have it on the way to its present spec, and the `pods` of
 * that. NULL if the copy can go there at once, or if the job has yet to be `granted` the pods that it wants.
 */
json_t *job_growth_step(const struct job_kind *kind, const json_t *job, int64_t granted, int64_t *pods);
