#include "manager/runtime/options.h"

#include <stdio.h>
#include <string.h>

#include "common/base/file.h"
#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/net/url.h"

#define PROGRAM "davit-manager"

static const int64_t day_ms = 86400000;

/* The flags that are checked or copied before they are used. */
struct given {
    const char *config;
    const char *log_level;
    const char *namespace;
    const char *advertise_url;
    const char *kubeconfig_folder;
};

static int read_flags(struct options *options, struct given *given, int argc, char *const *argv)
{
    struct settings *settings = &options->settings;
    const struct flag flags[] = {
        {"kubeconfig", "FILE", "How to reach the manager cluster (default: this Pod's account)",
         .text = &options->kubeconfig},
        {"namespace", "NAME", "Holds its Secrets and Lease (default davit-system)",
         .text = &given->namespace},
        {"listen", "HOST:PORT",
         "The HTTPS port for webhooks, agents, the read API, /metrics, /healthz and /readyz",
         .text = &options->listen},
        {"advertise-url", "URL",
         "Where agents reach it, and with --kubeconfig the API server too. Without it no agent is used",
         .text = &given->advertise_url},
        {"config", "FILE", "Settings in Kueue's Configuration format", .text = &given->config},
        {"leader-elect", NULL,
         "Hold a Lease before acting; turn it off only if there can be no second replica",
         .on = &options->leader_elect},
        {"metrics-auth", NULL, "Serve /metrics only for a token that RBAC allows to get it",
         .on = &options->metrics_auth},
        {"worker-lost-timeout", "DURATION",
         "How long a worker may be silent before its jobs move. Unless it is given, only those that ask do",
         .duration_ms = &settings->worker_lost_timeout_ms, .given = &settings->moves_lost_jobs},
        {"start-deadline", "DURATION",
         "How long a copy's pods may go without nodes before the job is requeued",
         .duration_ms = &settings->start_deadline_ms},
        {"starvation-after", "DURATION", "How long a job waits before quota and room are held for it",
         .duration_ms = &settings->starvation_ms},
        {"fence-lease", "DURATION", "How long a fenced job runs on when its agent cannot reach the manager",
         .duration_ms = &settings->fence_lease_ms},
        {"keep-succeeded", "DURATION", "How long a copy that succeeded stays on its worker, for its logs",
         .duration_ms = &settings->keep_succeeded_ms},
        {"keep-failed", "DURATION", "How long a copy that failed stays on its worker, for its logs",
         .duration_ms = &settings->keep_failed_ms},
        {"keep-unclaimed", "DURATION", "How long a copy waits for its job to come back after a restore",
         .duration_ms = &settings->keep_unclaimed_ms},
        {"max-kept-copies", "NUMBER", "How many finished copies a worker keeps; the oldest go first",
         .number = &settings->max_kept_copies},
        {"copy-dependencies", NULL, "Let jobs ask for their ConfigMaps and Secrets to be sent along",
         .on = &settings->copy_dependencies},
        {"allow-exec-plugin", "'COMMAND [ARGUMENT...] [VARIABLE=*...]'",
         "What a worker's kubeconfig may run, how its arguments must start, and what it may set; repeatable",
         .list = settings->exec_plugins},
        {"kubeconfig-folder", "FOLDER",
         "Where workers' kubeconfigs of locationType Path may be (default: nowhere)",
         .text = &given->kubeconfig_folder},
        {"certificate-lifetime", "DURATION",
         "Of serving and agent certificates; authorities last ten times as long",
         .duration_ms = &options->certificate_lifetime_ms},
        {"shutdown-delay", "DURATION",
         "How long it answers webhooks after SIGTERM (default 3s in a Pod, for its Service to notice)",
         .duration_ms = &options->shutdown_delay_ms},
        {"log-level", "LEVEL", "debug, info, warn, error or off", .text = &given->log_level},
    };
    struct command_line line = {
        .program = PROGRAM,
        .about = "Queues jobs under quota, and runs each on a worker cluster that has room.",
        .flags = flags,
        .count = COUNT_OF(flags)};
    return flags_read(&line, argc, argv);
}

static bool load_config(struct settings *settings, const char *path, struct error *err)
{
    size_t length = 0;
    AUTO_FREE char *text = file_read(path, &length, err);
    json_auto_t *warnings = json_array();
    settings_clear(settings);
    settings_init(settings);
    if (!text || !settings_load(settings, text, length, warnings, err)) {
        return error_wrap(err, "--config %s", path);
    }
    JX_EACH (warnings, warning) {
        log_warn("a setting has no effect", "file", path, "setting", json_string_value(warning));
    }
    return true;
}

static bool read_advertise_url(struct options *options, const char *text, struct error *err)
{
    AUTO_URL url = {0};
    if (!url_parse(text, &url, err)) {
        return error_wrap(err, "--advertise-url");
    }
    if (!text_starts(text, "https://") || url.has_extras || !text_is(url.path, "/")) {
        return error_set(err, ERROR_INVALID, "--advertise-url must be https://HOST[:PORT], and no more");
    }
    options->advertise_url = xstrndup(text, strlen(text) - text_ends(text, "/"));
    return true;
}

static bool complete(struct options *options, const struct given *given, struct error *err)
{
    struct settings *settings = &options->settings;
    if (given->namespace) {
        text_replace(&settings->namespace, given->namespace);
    }
    if (given->kubeconfig_folder) {
        text_replace(&settings->kubeconfig_folder, text_or(given->kubeconfig_folder, NULL));
    }
    options->kubeconfig = text_or(options->kubeconfig, NULL);
    if (options->shutdown_delay_ms < 0) {
        options->shutdown_delay_ms = options->kubeconfig ? 0 : 3000;
    }
    if (!text_is_dns_label(settings->namespace)) {
        return error_set(err, ERROR_INVALID, "--namespace \"%s\" cannot be a namespace's name",
                         settings->namespace);
    }
    if (options->certificate_lifetime_ms < 3000 || options->certificate_lifetime_ms > 3650 * day_ms) {
        return error_set(err, ERROR_INVALID, "--certificate-lifetime must be between 3s and 87600h");
    }
    if (settings->max_kept_copies < 0) {
        return error_set(err, ERROR_INVALID, "--max-kept-copies must not be negative");
    }
    if (settings->fence_lease_ms < 1000) {
        return error_set(err, ERROR_INVALID, "--fence-lease must be at least 1s");
    }
    return !*text_or(given->advertise_url, "") || read_advertise_url(options, given->advertise_url, err);
}

int options_read(struct options *options, int argc, char *const *argv)
{
    *options = (struct options){.listen = ":8443",
                                .leader_elect = true,
                                .metrics_auth = true,
                                .certificate_lifetime_ms = 30 * day_ms,
                                .shutdown_delay_ms = -1};
    settings_init(&options->settings);
    struct given given = {.log_level = "info"};
    int status = read_flags(options, &given, argc, argv);
    if (status >= 0) {
        return status;
    }
    struct error err = {0};
    if (!log_set_level(given.log_level)) {
        error_set(&err, ERROR_INVALID, "--log-level takes debug, info, warn, error or off");
    } else if (given.config && load_config(&options->settings, given.config, &err)) {
        read_flags(options, &given, argc, argv); /* Again, on top of the file. */
    }
    if (!err.code && complete(options, &given, &err)) {
        return -1;
    }
    (void)fprintf(stderr, PROGRAM ": %s\n", err.message);
    return 2;
}

void options_clear(struct options *options)
{
    free(options->advertise_url);
    settings_clear(&options->settings);
}
