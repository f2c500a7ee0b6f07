/* What the manager has decided and learned about a HyperJob, kept in one annotation so that one write
 * commits it:
 *
 * {"version": 1, "uid": the HyperJob's,
 *  "splits":     {replicatedJob: [pods of the stretched task, ...]},
 *  "placements": {part: as manager/hyperjob/course.h describes},
 *  "results":    {part: as progress_result() gives it}} */
#pragma once

#include "common/base/jx.h"

/* A new record, which is empty if the annotation is absent or came with a copy of another HyperJob. NULL if
 * it is unreadable: starting afresh could run a part twice. */
json_t *record_read(const json_t *object, struct error *err);
/* Whether any part has been given a worker, or has ended. */
bool record_started(const json_t *record);
