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
/* A new reference to the job as a copy with these `limits` must have it next, on the way to its present spec.
 */
json_t *job_as_due(const struct job_kind *kind, const json_t *job, const char *limits);
