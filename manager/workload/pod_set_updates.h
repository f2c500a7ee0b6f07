/* What admission checks ask to have added to a Workload's pods. Pure. */
#pragma once

#include "common/base/jx.h"

/* False if a check gives a label, annotation or node selector another value than the job, or an earlier
 * check, has given it. */
bool pod_set_updates_agree(const json_t *pod_sets, const json_t *checks, struct error *err);
/* The set's pod spec with the checks' node selectors and tolerations, as a new reference that is not to be
 * edited. */
json_t *pod_set_updated_spec(const json_t *pod_set, const json_t *checks);
