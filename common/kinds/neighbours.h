/* Which of a job's own pods must run apart or together: by required pod affinity and anti-affinity, and by
 * host ports. A term that cannot be judged from the templates is left out, so that no job waits in vain.
 *
 * The result is a new object, or NULL if it would be empty. For each pod set that has any, it has
 * {"onePerNode": true, "apart": [{"set", "key"}, ...], "with": [{"set", "key"}, ...]}, where the key is a
 * node label. Both sets have a rule to keep apart. */
#pragma once

#include "common/kinds/kind.h"

json_t *job_neighbours(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup);
/* For pod templates by the names of their sets. */
json_t *neighbours_of(const json_t *templates, const char *namespace);
