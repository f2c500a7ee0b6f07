#include "common/kube/exec_plugin.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/kube/kubeconfig_parts.h"
#include "common/net/pki.h"

enum {
    TIMEOUT_MS = 30000,
    INTERACTIVE_TIMEOUT_MS = 600000,
    LAST_OUTPUT_MS = 500, /* After its exit; a child that it left behind may hold the pipe open. */
    MAX_OUTPUT_BYTES = 1 << 20,
};

struct exec_run {
    uv_process_t process;
    uv_pipe_t pipe;
    int open_handles;
    bool running;
    bool output_ended;
    struct timer *timer; /* Ends the run. */
    json_t *exec;
    struct buffer output;
    struct error err;
    exec_done_fn *done;
    void *arg;
};

static void on_handle_closed(uv_handle_t *handle)
{
    struct exec_run *run = handle->data;
    if (--run->open_handles == 0) {
        json_decref(run->exec);
        buffer_free(&run->output);
        free(run);
    }
}

void exec_run_cancel(struct exec_run *run)
{
    if (!run) {
        return;
    }
    timer_free(run->timer);
    run->timer = NULL;
    uv_close((uv_handle_t *)&run->pipe, on_handle_closed);
    if (run->running) {
        uv_process_kill(&run->process, SIGKILL);
    }
}

static bool check_output(const json_t *exec, json_t *output, struct error *err)
{
    const char *version = jx_str(exec, "apiVersion");
    if (!jx_is(output, "kind", "ExecCredential") || !jx_is(output, "apiVersion", version)) {
        return error_set(err, ERROR_INVALID, "did not print an ExecCredential of %s", version);
    }
    const char *token = text_or(jx_str(output, "status.token"), NULL);
    struct pki_pair pair = {(char *)text_or(jx_str(output, "status.clientCertificateData"), NULL),
                            (char *)text_or(jx_str(output, "status.clientKeyData"), NULL)};
    if ((pair.cert_pem || pair.key_pem) && !pki_check_pair(&pair, err)) {
        return false;
    }
    if (!token) {
        return pair.cert_pem || error_set(err, ERROR_INVALID, "gave neither a token nor a certificate");
    }
    AUTO_FREE char *clean = token_clean(token, err);
    jx_set(output, "status.token", jx_text(clean));
    return clean != NULL;
}

static void finish(void *arg)
{
    struct exec_run *run = arg;
    /* The parser's message would quote the output. */
    json_auto_t *output = jx_parse(buffer_text(&run->output), run->output.length, NULL);
    if (!run->err.code && run->running) {
        error_set(&run->err, ERROR_INVALID, "did not finish in time");
    }
    bool good = !run->err.code && check_output(run->exec, output, &run->err);
    if (!good) {
        error_wrap(&run->err, "exec plugin \"%s\"", jx_str(run->exec, "command"));
    }
    exec_run_cancel(run);
    run->done(run->arg, good ? jx_get(output, "status") : NULL, good ? NULL : &run->err);
}

static void on_exited(uv_process_t *process, int64_t status, int signal)
{
    struct exec_run *run = process->data;
    run->running = false;
    uv_close((uv_handle_t *)process, on_handle_closed);
    if (!run->timer) {
        return;
    }
    if ((status || signal) && !run->err.code) {
        error_set(&run->err, ERROR_INVALID, "ended with %s %d; run it by hand to see why",
                  signal ? "signal" : "status", signal ? signal : (int)status);
    }
    timer_start(run->timer, run->output_ended ? 0 : LAST_OUTPUT_MS);
}

static void lend_buffer(UNUSED uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    *buffer = (uv_buf_t){.base = xmalloc(suggested), .len = suggested};
}

static void on_output(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer)
{
    struct exec_run *run = stream->data;
    AUTO_FREE char *data = buffer->base;
    if (count > 0) {
        buffer_add(&run->output, data, (size_t)count);
    }
    if (run->output.length > MAX_OUTPUT_BYTES) {
        error_set(&run->err, ERROR_INVALID, "printed more than 1 MiB");
    }
    if (count < 0 || run->err.code) {
        uv_read_stop(stream);
        run->output_ended = true;
        if (!run->running || run->err.code) {
            timer_start(run->timer, 0);
        }
    }
}

/* "NAME=value" by name, so that a later value replaces an earlier one. */
static json_t *environment_for(const json_t *exec, bool interactive)
{
    json_t *lines = json_object();
    for (char **line = environ; *line; line++) {
        json_object_setn_new_nocheck(lines, *line, strcspn(*line, "="), json_string_nocheck(*line));
    }
    JX_EACH (jx_get(exec, "env"), variable) {
        const char *name = jx_str(variable, "name");
        json_object_set_new(lines, name, jx_textf("%s=%s", name, jx_str(variable, "value")));
    }
    json_auto_t *info =
        json_pack("{sO ss s{sb sO*}}", "apiVersion", jx_get(exec, "apiVersion"), "kind", "ExecCredential",
                  "spec", "interactive", interactive, "cluster", jx_get(exec, "cluster"));
    AUTO_FREE char *text = jx_dump(info);
    json_object_set_new(lines, "KUBERNETES_EXEC_INFO", jx_textf("KUBERNETES_EXEC_INFO=%s", text));
    return lines;
}

static int spawn(struct exec_run *run, uv_loop_t *loop, bool interactive, bool quiet)
{
    const json_t *args = jx_get(run->exec, "args");
    AUTO_FREE const char **argv = xcalloc(json_array_size(args) + 2, sizeof(char *));
    argv[0] = jx_str(run->exec, "command");
    JX_EACH (args, word) {
        argv[JX_INDEX(word) + 1] = json_string_value(word);
    }
    json_auto_t *lines = environment_for(run->exec, interactive);
    AUTO_FREE const char **env = xcalloc(json_object_size(lines) + 1, sizeof(char *));
    size_t count = 0;
    JX_EACH_KEY (lines, name, line) {
        env[count++] = json_string_value(line);
    }
    uv_stdio_container_t stdio[] = {
        {interactive ? UV_INHERIT_FD : UV_IGNORE, {.fd = STDIN_FILENO}},
        {UV_CREATE_PIPE | UV_WRITABLE_PIPE, {.stream = (uv_stream_t *)&run->pipe}},
        {quiet ? UV_IGNORE : UV_INHERIT_FD, {.fd = STDERR_FILENO}},
    };
    uv_process_options_t options = {.exit_cb = on_exited,
                                    .file = argv[0],
                                    .args = (char **)argv,
                                    .env = (char **)env,
                                    .stdio_count = COUNT_OF(stdio),
                                    .stdio = stdio};
    run->open_handles++;
    run->process.data = run;
    int result = uv_spawn(loop, &run->process, &options);
    if (result != 0) {
        uv_close((uv_handle_t *)&run->process, on_handle_closed);
    }
    return result;
}

struct exec_run *exec_run_start(struct loop *loop, const struct kube_config *config, exec_done_fn *done,
                                void *arg)
{
    struct exec_run *run = NEW(struct exec_run);
    *run = (struct exec_run){.open_handles = 1, .exec = json_incref(config->exec), .done = done, .arg = arg};
    run->timer = timer_new(loop_clock(loop), finish, run);
    uv_pipe_init(loop_uv(loop), &run->pipe, 0);
    run->pipe.data = run;
    timer_start(run->timer, 0);

    bool interactive =
        !config->untrusted && !jx_is(run->exec, "interactiveMode", "Never") && isatty(STDIN_FILENO);
    if (!interactive && jx_is(run->exec, "interactiveMode", "Always")) {
        error_set(&run->err, ERROR_INVALID, "needs a terminal, and there is none; use a token instead");
        return run;
    }
    /* What a stranger's arguments make it print, credentials perhaps, stays out of our log. */
    int result = spawn(run, loop_uv(loop), interactive, config->untrusted);
    if (result != 0) {
        error_set(&run->err, ERROR_INVALID, "cannot start: %s. %s", uv_strerror(result),
                  text_or(jx_str(run->exec, "installHint"), "Install it, or fix exec.command"));
        return run;
    }
    run->running = true;
    uv_read_start((uv_stream_t *)&run->pipe, lend_buffer, on_output);
    timer_start(run->timer, interactive ? INTERACTIVE_TIMEOUT_MS : TIMEOUT_MS);
    return run;
}
