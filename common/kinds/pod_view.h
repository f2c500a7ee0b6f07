/* What users are shown of a Pod. The rest may hold what its worker added, which is not theirs to read. Pure;
 * both functions return a new reference. */
#pragma once

#include "common/base/jx.h"

/* An entry of a part's `pods`. */
json_t *pod_view(const json_t *pod);
/* As much of it as kubectl needs to choose a container or a named port. It is still a Pod. */
json_t *pod_outline(const json_t *pod);
