/* Shell completion. kubectl and the scripts below all ask `kubectl-davit __complete WORD...`, which answers
 * with a candidate a line and then a directive. */
#include <string.h>

#include "common/base/log.h"
#include "manager/cli/commands.h"
#include "manager/cli/job_pods.h"
#include "manager/cli/listing.h"

#define NO_FILES ":4"
#define FILES ":0"
#define NO_SPACE ":6"

enum {
    PATIENCE_MS = 2000
};

static void offer(const char *typed, const char *candidate)
{
    if (text_starts(candidate, typed)) {
        print_line("%s", candidate);
    }
}

static void offer_words(const char *typed, const char *list)
{
    json_auto_t *words = jx_split(list);
    JX_EACH (words, word) {
        offer(typed, json_string_value(word));
    }
}

static void offer_objects(const char *typed, const struct shared_flags *shared, const char *api_version,
                          const char *resource)
{
    struct loop *loop = loop_new();
    struct remote *manager = remote_open(loop, shared->kubeconfig, shared->context, PATIENCE_MS, NULL);
    if (manager) {
        bool jobs = text_is(resource, "jobviews");
        json_auto_t *list =
            remote_get(manager, api_version, resource,
                       jobs ? text_or(shared->namespace, remote_namespace(manager)) : NULL, NULL, NULL);
        JX_EACH (jx_get(list, "items"), item) {
            AUTO_FREE char *title = jobs ? job_title(item) : xstrdup(object_name(item));
            offer(typed, title);
        }
    }
    remote_close(manager);
    loop_free(loop);
}

/* The parts, pods or containers of the job that `argument` names, as the flag of that name takes them. */
static void offer_inside(const char *typed, const struct shared_flags *shared, const char *argument,
                         const char *flag)
{
    struct error err = {0};
    json_auto_t *arguments = json_pack("[s#]", argument, (int)strcspn(argument, ":"));
    struct cli cli = {.loop = loop_new(), .arguments = arguments};
    cli.manager = remote_open(cli.loop, shared->kubeconfig, shared->context, PATIENCE_MS, NULL);
    cli.namespace = cli.manager ? text_or(shared->namespace, remote_namespace(cli.manager)) : NULL;
    json_auto_t *job = cli.manager ? job_fetch(&cli, &err) : NULL;
    json_auto_t *listed = job ? job_pods_fetch(&cli, job, -1, &err) : NULL;
    json_auto_t *pods = job_pods_choose(listed, &(struct pod_choice){0}, &err);
    json_auto_t *names = json_object();
    JX_EACH (pods, pod) {
        JX_EACH (jx_get(pod, "containers"), container) {
            const char *name =
                jx_str(text_is(flag, "container") ? container : pod, text_is(flag, "part") ? "part" : "name");
            if (name) {
                json_object_set_new(names, name, json_true());
            }
        }
    }
    JX_EACH_KEY (names, name, unused) {
        offer(typed, name);
    }
    remote_close(cli.manager);
    loop_free(cli.loop);
}

/* The command's own name is the first of the arguments. */
static const char *job_argument(const struct command *command, const json_t *arguments)
{
    JX_EACH (arguments, argument) {
        const char *word = json_string_value(argument);
        if (JX_INDEX(argument) && (command->traits & NAMES_JOB || strchr(word, ':'))) {
            return word;
        }
    }
    return NULL;
}

static const struct flag *awaits_value(const struct command_line *line, const char *word)
{
    for (const struct flag *flag = line->flags; flag < line->flags + line->count; flag++) {
        bool named = text_starts(word, "--")
                         ? text_is(word + 2, flag->name)
                         : flag->letter && word[0] == '-' && word[1] == flag->letter && !word[2];
        if (named && !flag->on) {
            return flag;
        }
    }
    return NULL;
}

/* The last of the words is the one being typed. Returns the directive. */
static const char *complete_for(const struct command *command, int argc, char **argv)
{
    struct shared_flags shared = {0};
    size_t count = 0;
    AUTO_FREE struct flag *flags = command_flags(command, &shared, &count);
    json_auto_t *arguments = json_array();
    const struct command_line line = {.flags = flags, .count = count, .arguments = arguments};
    struct error ignored = {0};
    flags_parse(&line, argc - 1, argv, &ignored);
    const char *typed = argv[argc - 1];
    const struct flag *flag = awaits_value(&line, argv[argc - 2]);
    if (flag && text_is(flag->value, "FILE")) {
        return FILES;
    }
    const char *job = job_argument(command, arguments);
    if (!flag && *typed != '-' && command->traits & NAMES_JOB_OR_FILE) {
        if (job || strspn(typed, "./~") || strchr(typed, ':')) {
            return strchr(typed, ':') ? NO_FILES : FILES;
        }
        offer_objects(typed, &shared, READ_API, "jobviews");
        return NO_SPACE;
    }
    /* The command's own name is among the arguments. */
    bool takes_more =
        !flag && json_array_size(arguments) <= (command->traits & NAMES_JOB ? 1 : command->max_arguments);
    if (flag && text_is(flag->name, "output")) {
        offer_words(typed, text_or(command->formats, OUTPUT_FORMATS));
    } else if (flag && text_is(flag->name, "namespace")) {
        offer_objects(typed, &shared, "v1", "namespaces");
    } else if (flag && job &&
               (text_is(flag->name, "part") || text_is(flag->name, "pod") ||
                text_is(flag->name, "container"))) {
        offer_inside(typed, &shared, job, flag->name);
    } else if (!flag && *typed == '-') {
        for (size_t i = 0; i < count; i++) {
            AUTO_FREE char *spelling = xasprintf("--%s", flags[i].name);
            offer(typed, spelling);
        }
    } else if ((flag && text_is(flag->name, "worker")) || (takes_more && command->traits & NAMES_WORKER)) {
        offer_objects(typed, &shared, READ_API, "workerviews");
    } else if (takes_more && command->traits & NAMES_JOB) {
        offer_objects(typed, &shared, READ_API, "jobviews");
    } else if (takes_more && command == &completion_command) {
        offer_words(typed, "bash,zsh,fish,kubectl");
    }
    return NO_FILES;
}

int complete_main(int argc, char **argv)
{
    log_set_level("off");
    int at = command_position(argc - 1, argv);
    const struct command *command = at < argc - 1 ? command_find(argv[at]) : NULL;
    if (at >= argc - 1) {
        for (const struct command *const *each = commands; *each; each++) {
            offer(argc > 1 ? argv[argc - 1] : "", (*each)->name);
        }
    }
    print_line("%s", command ? complete_for(command, argc, argv) : NO_FILES);
    return 0;
}

static const struct {
    const char *shell;
    const char *script;
} scripts[] = {
    {"kubectl", "#!/bin/sh\n"
                "exec kubectl-davit __complete \"$@\"\n"},
    {"bash", "_kubectl_davit() {\n"
             "    local words\n"
             "    read -ra words <<<\"${COMP_LINE:0:COMP_POINT}\"\n"
             "    [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && words+=('')\n"
             "    mapfile -t COMPREPLY < <(kubectl-davit __complete \"${words[@]:1}\" 2>/dev/null)\n"
             "    [[ ${COMPREPLY[-1]} == " FILES " ]] && compopt -o default\n"
             "    [[ ${COMPREPLY[-1]} == " NO_SPACE " ]] && compopt -o nospace\n"
             "    unset 'COMPREPLY[-1]'\n"
             "}\n"
             "complete -F _kubectl_davit kubectl-davit\n"},
    {"zsh",
     "_kubectl_davit() {\n"
     "    local -a lines=(\"${(@f)$(kubectl-davit __complete \"${(@)words[2,CURRENT]}\" 2>/dev/null)}\")\n"
     "    if [[ $lines[-1] == " FILES " ]]; then _files; else compadd -- \"${(@)lines[1,-2]}\"; fi\n"
     "}\n"
     "compdef _kubectl_davit kubectl-davit\n"},
    {"fish", "function __kubectl_davit\n"
             "    set -l typed (commandline -ct)\n"
             "    set -l lines (kubectl-davit __complete (commandline -opc)[2..] \"$typed\" 2>/dev/null)\n"
             "    test \"$lines[-1]\" = " FILES "; and __fish_complete_path \"$typed\"\n"
             "    string match -v ':*' -- $lines\n"
             "end\n"
             "complete -c kubectl-davit -f -a '(__kubectl_davit)'\n"},
};

static bool run_completion(const struct cli *cli, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(scripts); i++) {
        if (text_is(scripts[i].shell, cli_argument(cli, 0))) {
            return fputs(scripts[i].script, stdout) >= 0;
        }
    }
    return error_set(err, ERROR_INVALID, "completion takes bash, zsh, fish or kubectl, not \"%s\"",
                     cli_argument(cli, 0));
}

const struct command completion_command = {
    "completion",
    "SHELL",
    "Print a completion script: bash, zsh, fish or kubectl",
    "Source a shell's script to complete kubectl-davit. To complete \"kubectl davit\", save kubectl's as an\n"
    "executable called kubectl_complete-davit on your PATH.",
    run_completion,
    OFFLINE,
    1,
    1,
};
