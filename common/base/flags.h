/* Command lines: `--name=value`, `--name value`, `-n value`, `-nvalue`, `-it`, and `--help` and `--version`.
 */
#pragma once

#include "common/base/jx.h"

/* Exactly one target is set, and its value before parsing is the default that the help shows. */
struct flag {
    const char *name;  /* Without dashes. */
    const char *value; /* What the help calls the value: "FILE". */
    const char *help;
    char letter;
    const char **text; /* Points into argv. */
    bool *on;          /* `--name`, `--name=true` or `--name=false`. */
    int64_t *number;
    int64_t *duration_ms;
    json_t *list; /* An array that gains each use's comma-separated items. */
    bool *given;  /* Optional, and no target: set if the command line has the flag. */
};

struct command_line {
    const char *program;
    const char *usage; /* After the program's name; default "[flags]". */
    const char *about;
    const struct flag *flags;
    size_t count;
    json_t *arguments; /* An array that gains the words that are not flags; NULL refuses them. */
};

enum flags_result {
    FLAGS_PARSED,
    FLAGS_HELP,
    FLAGS_VERSION,
    FLAGS_REFUSED,
};

/* argv[0] is skipped. */
enum flags_result flags_parse(const struct command_line *line, int argc, char *const *argv,
                              struct error *err);
/* A new string. */
char *flags_help(const struct command_line *line);
/* Parses, and prints the help, the version or the error. Returns -1 to go on, else the exit status. */
int flags_read(const struct command_line *line, int argc, char *const *argv);
