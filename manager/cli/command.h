/* A command of kubectl-davit. A new one is one file, and one line each here and in the table of commands.c.
 * The process runs one command, so a command keeps the values of its flags in static variables. */
#pragma once

#include "common/base/flags.h"
#include "manager/cli/remote.h"

enum command_trait {
    TAKES_NAMESPACE = 1, /* -n */
    TAKES_ALL = 2,       /* -A */
    TAKES_OUTPUT = 4,    /* -o */
    OFFLINE = 8,         /* Needs no kubeconfig. */
    NAMES_JOB = 16,      /* These three say what to complete its arguments with. */
    NAMES_WORKER = 32,
    NAMES_JOB_OR_FILE = 64,
    TAKES_COMMAND = 128, /* After "--". */
};

struct cli {
    struct loop *loop;
    struct remote *manager;
    const char *kubeconfig;
    const char *context;
    const char *namespace; /* NULL with -A. */
    const char *output;    /* NULL, "wide", "json", "yaml" or "name". */
    const json_t *arguments;
    char *const *command; /* Ended by NULL. */
    int64_t request_timeout_ms;
    json_t
        *successor; /* An array; see kubectl.h. A command that succeeds is followed by what it puts here. */
};

struct command {
    const char *name;
    const char *arguments; /* As the help shows them. */
    const char *summary;
    const char *details; /* Optional. */
    /* False gives exit status 1, and prints the error unless its message is empty. */
    bool (*run)(const struct cli *cli, struct error *err);
    unsigned traits;
    size_t min_arguments;
    size_t max_arguments;
    const struct flag *flags; /* Ended by one without a name; or NULL. */
    const char *formats;      /* What -o takes, with commas between, where that is not the usual. */
};

extern const struct command clusters_command;
extern const struct command queues_command;
extern const struct command jobs_command;
extern const struct command status_command;
extern const struct command why_command;
extern const struct command logs_command;
extern const struct command pods_command;
extern const struct command exec_command;
extern const struct command port_forward_command;
extern const struct command cp_command;
extern const struct command usage_command;
extern const struct command ui_command;
extern const struct command join_command;
extern const struct command leave_command;
extern const struct command onboard_command;
extern const struct command cordon_command;
extern const struct command uncordon_command;
extern const struct command drain_command;
extern const struct command doctor_command;
extern const struct command migrate_command;
extern const struct command cleanup_command;
extern const struct command completion_command;

static inline const char *cli_argument(const struct cli *cli, size_t index)
{
    return json_string_value(json_array_get(cli->arguments, index));
}
