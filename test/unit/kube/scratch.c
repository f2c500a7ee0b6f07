#include "test/unit/kube/scratch.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "test/unit/check.h"

static char *folder;

const char *scratch_folder(void)
{
    if (!folder) {
        folder = xasprintf("%s/davit-test-XXXXXX", text_or(getenv("TMPDIR"), "/tmp"));
        assert_non_null(mkdtemp(folder));
    }
    return folder;
}

char *scratch_file(const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", scratch_folder(), name);
    if (text) {
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0700);
        assert_int_equal(write(fd, text, strlen(text)), strlen(text));
        close(fd);
    }
    return path;
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *at)
{
    return remove(path);
}

int scratch_remove(UNUSED void **state)
{
    int result = folder ? nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) : 0;
    text_replace(&folder, NULL);
    return result;
}
