#include "common/base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "common/base/text.h"

char *file_read(const char *path, size_t *length, struct error *err)
{
    AUTO_BUFFER text = {0};
    FILE *file = fopen(path, "re");
    int problem = file ? 0 : errno;
    while (!problem && !feof(file)) {
        char piece[4096];
        size_t count = fread(piece, 1, sizeof(piece), file);
        problem = ferror(file) ? errno : text.length + count > FILE_MAX_BYTES ? EFBIG : 0;
        buffer_add(&text, piece, count);
    }
    if (file) {
        (void)fclose(file);
    }
    if (problem) {
        error_set(err, problem == ENOENT ? ERROR_NOT_FOUND : ERROR_INVALID, "cannot read %s: %s", path,
                  strerror(problem));
        return NULL;
    }
    if (length) {
        *length = text.length;
    }
    return buffer_take(&text);
}
