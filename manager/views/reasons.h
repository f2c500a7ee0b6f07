/* The words in which a job is explained. `why`, `status` and the page only lay them out. Pure. */
#pragma once

#include "common/base/jx.h"

/* A part's "attempts", out of history_of(): each has its "outcome", and like ones are one with "through".
 * Steals the entries; NULL if there are none. */
json_t *reasons_timeline(json_t *history, const char *state);
/* Gives a part that is otherwise complete its "headline", unless it has one, and its further "reasons". */
void reasons_of_part(json_t *part);
/* Gives a JobView that is otherwise complete its "headline". */
void reasons_of_job(json_t *view);
