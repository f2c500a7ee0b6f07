/* The pods of a part's tasks that have succeeded, as {task: completed indexes}. They are carried from an
 * evicted copy to the next (common/kinds/resume.h) where the part runs as batch Jobs and needs no other part.
 * Volcano itself runs every pod of a resumed job again, and the members of a group can only start together.
 * Functions that return JSON give a new reference, or NULL for nothing. */
#pragma once

#include "common/kinds/resume.h"
#include "common/observer/copy_report.h"
#include "manager/hyperjob/parts/layout.h"

/* What the record has for the part as it is now. Borrowed. */
const json_t *finished_stored(const json_t *record, const struct part *part);
/* The same as a copy shows it. */
json_t *finished_with(const json_t *record, const struct part *part, const struct copy_report *report);
bool finished_differs(const json_t *record, const struct part *part, const json_t *finished);
/* Stores it, unless the record's "finished" would then take more than `room` bytes. */
void finished_store(json_t *record, const struct part *part, const json_t *finished, size_t room);
struct work_at_stake finished_at_stake(const json_t *record, const struct part *part,
                                       const struct copy_report *report);

/* In dispatch's terms. */
json_t *finished_progress(const struct part *part, const json_t *finished);
json_t *finished_reclaimable(const json_t *finished);
