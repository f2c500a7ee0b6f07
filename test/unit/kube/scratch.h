/* A temporary folder for a test's files. */
#pragma once

/* A new path in the folder, holding `text` unless that is NULL. The file may be run. */
char *scratch_file(const char *name, const char *text);
const char *scratch_folder(void);
/* A cmocka teardown. */
int scratch_remove(void **state);
