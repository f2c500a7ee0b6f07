/* What to try for a worker that is not Active, for join and doctor alike. Pure. */
#pragma once

#include "common/kube/kubeconfig.h"

/* `reason` is that of its Active condition, and `config` the manager's way to it; either may be NULL. Gives
 * NULL where the condition's own message says all. */
const char *worker_advice(const char *reason, const struct kube_config *config);
