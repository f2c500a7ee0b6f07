/* A HyperJob's templates are repeated in a Workload and a copy for each part, so their size counts that
 * often. */
#pragma once

#include "common/base/error.h"
#include "common/base/jx.h"

/* As size_limits_check(), which it includes. It takes an object that has not been read or checked. */
bool hyperjob_check_bulk(const json_t *object, const json_t *old, struct error *err);
