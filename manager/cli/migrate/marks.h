/* Taking Davit's traces off an object, so that Kueue can go on with it and a later takeover starts afresh.
 * Pure. Each gives a new merge patch guarded by resourceVersion, or NULL if there is nothing to do. */
#pragma once

#include "common/base/jx.h"

/* Kueue's field manager for a Workload's status. */
#define KUEUE_STATUS_MANAGER "kueue-admission"

/* Edits in place. What users write stays. */
void marks_remove(json_t *object);
/* For a job or a Workload on the manager. A Workload comes with its managedFields: Kueue clears a status
 * field by leaving it out of an apply, which works only if no other field manager holds it. */
json_t *marks_patch(const json_t *object);
/* Deactivates the Workload of a job that its user has suspended: Kueue would start that job again. It goes by
 * the hold that marks_status_patch() lifts, so send it first. */
json_t *marks_hold_patch(const json_t *object);
/* For the status subresource: Kueue would leave Davit's conditions and holds standing for ever. */
json_t *marks_status_patch(const json_t *object);
