/* exec, port-forward and cp: each finds one of a job's Pods, and leaves the rest to kubectl. */
#include <inttypes.h>
#include <string.h>

#include "common/base/timestamp.h"
#include "manager/cli/job_pods.h"
#include "manager/cli/kubectl.h"
#include "manager/cli/listing.h"

enum {
    LOOK_AGAIN_MS = 500
};

static struct {
    struct pod_choice choice;
    int64_t patience_ms;
    bool quiet;
    bool pass_stdin;
    bool tty;
    const char *address;
    bool no_preserve;
    int64_t retries;
} options = {.patience_ms = 60000, .address = "localhost"};

static json_t *look_for_pod(const struct cli *cli, const json_t *job, struct error *err)
{
    json_auto_t *listed = job_pods_fetch(cli, job, -1, err);
    json_auto_t *pods = listed ? job_pods_choose(listed, &options.choice, err) : NULL;
    const json_t *pod = pods ? job_pods_pick(listed, pods, &options.choice, err) : NULL;
    if (pod && json_array_size(pods) > 1 && !options.quiet) {
        print_note("Defaulted pod \"%s\" out of %zu; choose with --pod%s", jx_str(pod, "name"),
                   json_array_size(pods), jx_str(pod, "part") ? " or --part" : "");
    }
    return jx_ref(pod);
}

static json_t *await_pod(const struct cli *cli, const json_t *job, struct error *err)
{
    const struct clock *clock = loop_clock(cli->loop);
    int64_t began_ms = clock_now_ms(clock);
    AUTO_FREE char *title = job_title(job);
    AUTO_FREE char *shown = NULL;
    json_t *pod = NULL;
    while (!(pod = look_for_pod(cli, job, err)) && err->code == ERROR_NOT_SENT) {
        if (clock_now_ms(clock) - began_ms >= options.patience_ms) {
            error_wrap(err, "gave up after %s (--pod-running-timeout)",
                       duration_format(options.patience_ms).text);
            break;
        }
        if (text_replace(&shown, err->message) && !options.quiet) {
            print_note("waiting: %s", shown);
        }
        remote_pause(cli->manager, LOOK_AGAIN_MS);
    }
    if (!pod) {
        error_wrap(err, "%s", title);
    }
    return pod;
}

/* Leads kubectl to the job's Pod, and returns that Pod's new name. `verb` is a Pod's subresource. */
static char *reach(const struct cli *cli, const char *target, const char *verb, struct error *err)
{
    json_auto_t *arguments = target ? json_pack("[o]", jx_text(target)) : jx_ref(cli->arguments);
    struct cli naming = *cli;
    naming.arguments = arguments;
    json_auto_t *job = job_fetch(&naming, err);
    json_auto_t *pod = job ? await_pod(cli, job, err) : NULL;
    if (!pod) {
        return NULL;
    }
    const char *name = text_or(jx_str(pod, "name"), "");
    AUTO_FREE char *prefix = NULL;
    if (jx_str(pod, "worker")) {
        AUTO_FREE char *resource = xasprintf("jobviews/%s", verb);
        AUTO_FREE char *base = kube_path(READ_API, resource, cli->namespace, object_name(job));
        prefix = xasprintf("%s/%s", base, jx_str(pod, "worker"));
        /* kubectl would bury a refusal among complaints about discovery. */
        AUTO_FREE char *own = kube_path("v1", "pods", cli->namespace, name);
        AUTO_FREE char *path = xasprintf("%s%s", prefix, own);
        json_auto_t *outline = remote_view_at(cli->manager, path, err);
        if (!outline) {
            return NULL;
        }
    }
    return kubectl_prepare(cli, prefix, err) ? xstrdup(name) : NULL;
}

static void add_container(const struct cli *cli)
{
    if (options.choice.container) {
        kubectl_add(cli, "--container=%s", options.choice.container);
    }
}

static bool run_exec(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *pod = reach(cli, NULL, "exec", err);
    if (!pod) {
        return false;
    }
    kubectl_add(cli, "exec");
    kubectl_add(cli, "%s", pod);
    add_container(cli);
    kubectl_add(cli, "--stdin=%s", options.pass_stdin ? "true" : "false");
    kubectl_add(cli, "--tty=%s", options.tty ? "true" : "false");
    kubectl_add(cli, "--quiet=%s", options.quiet ? "true" : "false");
    kubectl_add(cli, "--");
    for (char *const *word = cli->command; *word; word++) {
        kubectl_add(cli, "%s", *word);
    }
    return true;
}

static bool run_port_forward(const struct cli *cli, struct error *err)
{
    AUTO_FREE char *pod = reach(cli, cli_argument(cli, 0), "portforward", err);
    if (!pod) {
        return false;
    }
    kubectl_add(cli, "port-forward");
    kubectl_add(cli, "--address=%s", options.address);
    kubectl_add(cli, "--");
    kubectl_add(cli, "%s", pod);
    for (size_t i = 1; cli_argument(cli, i); i++) {
        kubectl_add(cli, "%s", cli_argument(cli, i));
    }
    return true;
}

static bool run_cp(const struct cli *cli, struct error *err)
{
    const char *const ends[] = {cli_argument(cli, 0), cli_argument(cli, 1)};
    if (!strchr(ends[0], ':') == !strchr(ends[1], ':')) {
        return error_set(err, ERROR_INVALID,
                         "write one side as KIND/NAME:PATH, and the other as a local path without a colon");
    }
    const char *far = ends[strchr(ends[0], ':') ? 0 : 1];
    AUTO_FREE char *target = xstrndup(far, strcspn(far, ":"));
    AUTO_FREE char *pod = reach(cli, target, "exec", err);
    if (!pod) {
        return false;
    }
    kubectl_add(cli, "cp");
    add_container(cli);
    kubectl_add(cli, "--no-preserve=%s", options.no_preserve ? "true" : "false");
    kubectl_add(cli, "--retries=%" PRId64, options.retries);
    kubectl_add(cli, "--");
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        kubectl_add(cli, "%s%s", ends[i] == far ? pod : "", ends[i] + (ends[i] == far ? strlen(target) : 0));
    }
    return true;
}

#define POD_FLAGS                                                                                            \
    PART_FLAG(options.choice.part),                                                                          \
        {"pod", "NAME", "This pod. Default: the first that runs", .text = &options.choice.pod},              \
        {"pod-running-timeout", "DURATION", "How long to wait for the pod of a job that is starting",        \
         .duration_ms = &options.patience_ms},                                                               \
    {                                                                                                        \
        "quiet", NULL, "Do not say which pod or container was chosen", 'q', .on = &options.quiet             \
    }
#define CONTAINER_FLAG                                                                                       \
    {"container", "NAME", "This container. Default: as in kubectl", 'c', .text = &options.choice.container}
#define THROUGH_MANAGER                                                                                      \
    "It goes through the manager, so no access to a worker is needed. kubectl must be on your PATH."

static const struct flag exec_flags[] = {
    {"stdin", NULL, "Pass standard input on", 'i', .on = &options.pass_stdin},
    {"tty", NULL, "Give the command a terminal", 't', .on = &options.tty},
    CONTAINER_FLAG,
    POD_FLAGS,
    {0},
};

const struct command exec_command = {
    "exec",
    "KIND/NAME -- COMMAND...",
    "Run a command in one of a job's pods",
    "The exit status is the command's.\n" THROUGH_MANAGER,
    run_exec,
    TAKES_NAMESPACE | NAMES_JOB | TAKES_COMMAND,
    1,
    2,
    exec_flags,
};

static const struct flag port_forward_flags[] = {
    {"address", "A,B", "The local addresses to listen on", .text = &options.address},
    POD_FLAGS,
    {0},
};

const struct command port_forward_command = {
    "port-forward",
    "KIND/NAME [LOCAL:]PORT...",
    "Forward local ports to one of a job's pods",
    THROUGH_MANAGER,
    run_port_forward,
    TAKES_NAMESPACE | NAMES_JOB,
    2,
    SIZE_MAX,
    port_forward_flags,
};

static const struct flag cp_flags[] = {
    CONTAINER_FLAG,
    POD_FLAGS,
    {"no-preserve", NULL, "Do not keep the files' owners and modes in the container",
     .on = &options.no_preserve},
    {"retries", "COUNT", "How often to resume a download that is cut; -1 for ever",
     .number = &options.retries},
    {0},
};

const struct command cp_command = {
    "cp",
    "FROM TO",
    "Copy files to or from one of a job's pods",
    "One side is KIND/NAME:PATH, and the other a local path. The container needs tar.\n" THROUGH_MANAGER,
    run_cp,
    TAKES_NAMESPACE | NAMES_JOB_OR_FILE,
    2,
    2,
    cp_flags,
};
