/* The ConfigMaps and Secrets that pods name, and the list of those that may be copied for a job, as it is
 * recorded on the job. Entries are those of job_dependencies(). */
#pragma once

#include "common/base/jx.h"

enum {
    DEPENDENCIES_MAX = 64
};

json_t *dependency_new(bool secret, const char *name, bool optional);
/* A new array of what these pod templates name, each once. */
json_t *dependencies_of_templates(const json_t *templates);
/* NULL or an empty list removes the record. */
void dependencies_record(json_t *job, const json_t *dependencies);
/* A new array; empty if nothing readable is recorded. */
json_t *dependencies_recorded(const json_t *job);
