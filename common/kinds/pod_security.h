/* Kubernetes' Pod Security Standards, as of 1.34. A copy's pods never meet the manager cluster's admission,
 * so its namespace's level is applied to the job instead. */
#pragma once

#include "common/kinds/kind.h"

bool pod_security_is_level(const char *text);

struct pod_security {
    const char *namespace;
    const char *level;
    int minor; /* Of the version that it is pinned to. */
};
/* Points into its arguments. `fallback` is the level for a Namespace that names none, and may be NULL. */
struct pod_security pod_security_of(const json_t *namespace, const char *fallback);

/* Checks every pod spec, whole or partial, that `value` has at any depth. ERROR_FORBIDDEN names the field. */
bool pod_security_check(const struct pod_security *policy, const json_t *value, struct error *err);
/* The same for a job, and for its pods as its operator makes them. The kind may be NULL. */
bool pod_security_check_job(const struct pod_security *policy, const struct job_kind *kind, const json_t *job,
                            const struct kind_lookup *lookup, struct error *err);
