/* The list of ConfigMaps and Secrets that may be copied for a job, as it is recorded on the job. Entries are
 * those of job_dependencies(). */
#pragma once

#include "common/base/jx.h"

enum {
    DEPENDENCIES_MAX = 64
};

json_t *dependency_new(bool secret, const char *name, bool optional);
/* NULL or an empty list removes the record. */
void dependencies_record(json_t *job, const json_t *dependencies);
/* A new array; empty if nothing readable is recorded. */
json_t *dependencies_recorded(const json_t *job);
