/* The table of commands, and the command line that leads to one. */
#pragma once

#include "manager/cli/command.h"

#define OUTPUT_FORMATS "wide,json,yaml,name"

/* Ended by NULL. */
extern const struct command *const commands[];

/* The flags that commands share. */
struct shared_flags {
    const char *kubeconfig;
    const char *context;
    const char *namespace;
    const char *output;
    bool all;
    int64_t request_timeout_ms;
    char *const *command;
};

/* NULL if there is no such command. */
const struct command *command_find(const char *name);
/* The position of the command's name, which shared flags may precede; argc if there is none. */
int command_position(int argc, char *const *argv);
/* A new array: the command's own flags, then the shared ones that it takes. */
struct flag *command_flags(const struct command *command, struct shared_flags *shared, size_t *count);

/* These two return the exit status. */
int commands_main(int argc, char **argv);
/* Prints what the last word may become, in the form that kubectl asks of a plugin. */
int complete_main(int argc, char **argv);
