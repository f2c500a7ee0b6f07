/* Small local files, such as configuration and credentials. */
#pragma once

#include "common/base/error.h"

enum {
    FILE_MAX_BYTES = 16 << 20
};

/* The whole file as a new, NUL-terminated string. `length` may be NULL. ERROR_NOT_FOUND if it is missing. */
char *file_read(const char *path, size_t *length, struct error *err);
