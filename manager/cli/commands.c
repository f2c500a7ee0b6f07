#include "manager/cli/commands.h"

#include <string.h>

#include "common/base/log.h"
#include "manager/cli/kubectl.h"
#include "manager/cli/print.h"

const struct command *const commands[] = {
    &jobs_command,    &status_command,       &why_command,   &logs_command,   &pods_command,
    &exec_command,    &port_forward_command, &cp_command,    &queues_command, &clusters_command,
    &usage_command,   &ui_command,           &join_command,  &leave_command,  &onboard_command,
    &cordon_command,  &uncordon_command,     &drain_command, &doctor_command, &migrate_command,
    &cleanup_command, &completion_command,   NULL,
};

const struct command *command_find(const char *name)
{
    const struct command *const *command = commands;
    while (*command && !text_is((*command)->name, name)) {
        command++;
    }
    return *command;
}

struct flag *command_flags(const struct command *command, struct shared_flags *shared, size_t *count)
{
    const struct {
        bool taken;
        struct flag flag;
    } offers[] = {
        {command->traits & TAKES_NAMESPACE,
         {"namespace", "NAME", "Default: the context's namespace", 'n', .text = &shared->namespace}},
        {command->traits & TAKES_ALL,
         {"all-namespaces", NULL, "In every namespace", 'A', .on = &shared->all}},
        {command->traits & TAKES_OUTPUT,
         {"output", "FORMAT", text_or(command->formats, "wide, json, yaml or name"), 'o',
          .text = &shared->output}},
        {true,
         {"kubeconfig", "FILE", "The manager cluster's. Default: as kubectl finds it",
          .text = &shared->kubeconfig}},
        {true, {"context", "NAME", "The kubeconfig's context to use", .text = &shared->context}},
        {true,
         {"request-timeout", "DURATION", "How long to wait for one answer",
          .duration_ms = &shared->request_timeout_ms}},
    };
    size_t own = 0;
    while (command->flags && command->flags[own].name) {
        own++;
    }
    struct flag *flags = xcalloc(own + COUNT_OF(offers), sizeof(struct flag));
    for (*count = 0; *count < own; ++*count) {
        flags[*count] = command->flags[*count];
    }
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        if (offers[i].taken) {
            flags[(*count)++] = offers[i].flag;
        }
    }
    return flags;
}

int command_position(int argc, char *const *argv)
{
    static const char *const with_value[] = {
        "-n", "--namespace", "-o", "--output", "--kubeconfig", "--context", "--request-timeout"};
    int at = 1;
    for (; at < argc && argv[at][0] == '-'; at++) {
        for (size_t i = 0; i < COUNT_OF(with_value); i++) {
            if (text_is(argv[at], with_value[i])) {
                at++;
                break;
            }
        }
    }
    return at < argc ? at : argc;
}

static int show_overview(int argc, char *const *argv)
{
    for (int i = 1; i < argc; i++) {
        if (text_is(argv[i], "--version") || text_is(argv[i], "version")) {
            print_line("kubectl-davit " DAVIT_VERSION);
            return 0;
        }
    }
    print_line("Usage: kubectl davit COMMAND [flags]");
    print_blank();
    print_line("Shows and operates a Davit fleet, through the manager cluster's API server.");
    print_blank();
    struct table table = {.indent = 2};
    for (const struct command *const *command = commands; *command; command++) {
        table_cell(&table, "%s %s", (*command)->name, text_or((*command)->arguments, ""));
        table_cell(&table, "%s", (*command)->summary);
        table_end_row(&table);
    }
    table_print(&table);
    print_blank();
    print_line("As with kubectl, --kubeconfig, --context and KUBECONFIG choose the cluster.");
    print_line("\"kubectl davit COMMAND --help\" lists a command's flags, and --version shows the version.");
    return 0;
}

static bool check_usage(const struct command *command, const struct shared_flags *shared,
                        const json_t *arguments, struct error *err)
{
    json_auto_t *formats = jx_split(text_or(command->formats, OUTPUT_FORMATS));
    if (shared->output && !jx_has(formats, shared->output)) {
        return error_set(err, ERROR_INVALID, "--output takes %s, not \"%s\"",
                         text_or(command->formats, "wide, json, yaml or name"), shared->output);
    }
    if (shared->namespace && !text_is_dns_label(shared->namespace)) {
        return error_set(err, ERROR_INVALID, "\"%s\" cannot be the name of a namespace", shared->namespace);
    }
    if (json_array_size(arguments) < command->min_arguments ||
        (command->traits & TAKES_COMMAND && !(shared->command && *shared->command))) {
        return error_set(err, ERROR_INVALID, "%s needs %s", command->name, command->arguments);
    }
    const char *surplus = json_string_value(json_array_get(arguments, command->max_arguments));
    return !surplus || error_set(err, ERROR_INVALID, "unexpected argument \"%s\"", surplus);
}

static bool run(const struct command *command, const struct shared_flags *shared, const json_t *arguments,
                struct error *err)
{
    json_auto_t *successor = json_array();
    struct cli cli = {.loop = loop_new(),
                      .context = shared->context,
                      .command = shared->command,
                      .successor = successor,
                      .kubeconfig = shared->kubeconfig,
                      .output = shared->output,
                      .arguments = arguments,
                      .request_timeout_ms = shared->request_timeout_ms};
    if (!(command->traits & OFFLINE)) {
        cli.manager =
            remote_open(cli.loop, shared->kubeconfig, shared->context, shared->request_timeout_ms, err);
    }
    if (cli.manager && !shared->all) {
        cli.namespace = text_or(shared->namespace, remote_namespace(cli.manager));
    }
    bool succeeded = (cli.manager || command->traits & OFFLINE) && command->run(&cli, err);
    remote_close(cli.manager);
    loop_free(cli.loop);
    if (succeeded && json_array_size(successor)) {
        kubectl_become(successor, err);
        return false;
    }
    return succeeded;
}

/* argv[0] is the command's name. */
static int invoke(const struct command *command, int argc, char *const *argv)
{
    struct shared_flags shared = {.request_timeout_ms = 60000};
    size_t count = 0;
    AUTO_FREE struct flag *flags = command_flags(command, &shared, &count);
    json_auto_t *arguments = json_array();
    AUTO_FREE char *usage = command->traits & TAKES_COMMAND
                                ? xasprintf("%s [flags] %s", command->name, command->arguments)
                                : xasprintf("%s%s%s [flags]", command->name, command->arguments ? " " : "",
                                            text_or(command->arguments, ""));
    AUTO_FREE char *about =
        xasprintf("%s.%s%s", command->summary, command->details ? "\n" : "", text_or(command->details, ""));
    const struct command_line line = {"kubectl davit", usage, about, flags, count, arguments};
    AUTO_FREE char *help = flags_help(&line);
    struct error err = {0};
    for (int at = 1; command->traits & TAKES_COMMAND && at < argc; at++) {
        if (text_is(argv[at], "--")) {
            shared.command = argv + at + 1;
            argc = at;
        }
    }
    enum flags_result result = flags_parse(&line, argc, argv, &err);
    if (result == FLAGS_HELP || result == FLAGS_VERSION) {
        (void)fputs(result == FLAGS_HELP ? help : "kubectl-davit " DAVIT_VERSION "\n", stdout);
        return 0;
    }
    if (result == FLAGS_REFUSED || !check_usage(command, &shared, arguments, &err)) {
        print_note("error: %s; see kubectl davit %s --help", err.message, command->name);
        return 1;
    }
    bool succeeded = run(command, &shared, arguments, &err);
    if (!succeeded && *err.message) {
        print_note("error: %s", err.message);
    }
    return succeeded && print_flush() ? 0 : 1;
}

int commands_main(int argc, char **argv)
{
    log_set_level("off");
    int at = command_position(argc, argv);
    if (at + 1 < argc && text_is(argv[at], "help") && command_find(argv[at + 1])) {
        return invoke(command_find(argv[at + 1]), 2, (char *[]){argv[at + 1], "--help"});
    }
    if (at == argc || text_is(argv[at], "help") || text_is(argv[at], "version")) {
        return show_overview(argc, argv);
    }
    const struct command *command = command_find(argv[at]);
    if (!command) {
        print_note("error: unknown command \"%s\"; see kubectl davit --help", argv[at]);
        return 1;
    }
    char *name = argv[at];
    memmove(argv + 2, argv + 1, (size_t)(at - 1) * sizeof(char *));
    argv[1] = name;
    return invoke(command, argc - 1, argv + 1);
}
