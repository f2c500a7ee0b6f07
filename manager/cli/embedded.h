/* Text files of the project that are built into the program. */
#pragma once

#include "common/base/text.h"

struct embedded_file {
    const char *path; /* From the project's root; NULL ends the table. */
    const char *text;
};
extern const struct embedded_file embedded_files[];

/* NULL if there is no such file. */
static inline const char *embedded_text(const char *path)
{
    const struct embedded_file *file = embedded_files;
    while (file->path && !text_is(file->path, path)) {
        file++;
    }
    return file->text;
}
