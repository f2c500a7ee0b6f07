/* Sets of completion indexes as a batch Job's status writes them: "1,3-5". NULL is accepted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* How many of its indexes are below `completions`; 0 if it is malformed. */
int64_t index_set_size(const char *text, int64_t completions);
/* Whether it is given, well formed, and wholly below `completions`. */
bool index_set_fits(const char *text, int64_t completions);
bool index_sets_overlap(const char *one, const char *other);
/* A new text of its indexes below `completions`; empty if it is malformed. */
char *index_set_below(const char *text, int64_t completions);
