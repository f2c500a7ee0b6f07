/* A JSON value in a form for keeping in memory: a fraction of the size of its text, since keys and common
 * strings are numbers, and quicker to turn into a tree again. It means nothing outside this process. */
#pragma once

#include "common/base/jx.h"

/* Appends the value's bytes, which may hold NULs. */
void packed_write(struct buffer *bytes, const json_t *value);
/* A new tree from what packed_write() wrote. */
json_t *packed_read(const char *bytes);
