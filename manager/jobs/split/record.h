/* Which slot has which indexes. It is kept in ANNOTATION_BATCHES, and written together with the Job's status,
 * which has the finished indexes. So no index is ever in two batches, or counted twice.
 *
 * {"version": 1, "uid": the Job's,
 *  "workers": [[name, how many indexes have ended there, some pods that failed there?], ...],
 *  "slots":   {number: [end of the attempt's name, position in "workers", first index, how many, failed
 * pods?]}} */
#pragma once

#include "manager/jobs/split/slot.h"

/* A new record, which is empty if the annotation is absent or came with a copy of another Job. NULL if it is
 * unreadable: starting afresh could run an index twice. */
json_t *split_record_read(const json_t *job, struct error *err);
/* One of its "slots". Zeroed for NULL. */
struct batch split_record_batch(const json_t *entry);
/* Adds a report's "failedPods", which may be NULL, to one of its "workers". Slots do not last, so this does.
 */
void split_record_note_failures(json_t *workers, size_t position, const json_t *failed_pods);
/* A new string. `batches` has one for each slot. */
char *split_record_text(const json_t *job, const json_t *workers, struct slot *const *slots,
                        const struct batch *batches, size_t count);
