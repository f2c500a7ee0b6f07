#include <string.h>

#include "common/base/flags.h"
#include "common/base/log.h"
#include "common/base/metrics.h"
#include "common/net/http_server.h"
#include "common/observer/report.h"
#include "worker-agent/agent.h"

struct agent_options {
    const char *kubeconfig;
    const char *namespace;
    const char *listen;
    const char *log_level;
};

static void serve_metrics(void *arg UNUSED, struct http_exchange *exchange)
{
    AUTO_FREE char *text = metrics_render();
    http_reply(exchange, 200, "text/plain; version=0.0.4", text, strlen(text));
}

/* An agent that cannot reach its manager is healthy: it must keep running to fence. */
static void serve_health(void *arg UNUSED, struct http_exchange *exchange)
{
    http_reply_text(exchange, 200, "ok");
}

static bool run(struct loop *loop, const struct agent_options *options, struct error *err)
{
    if (!log_set_level(options->log_level)) {
        return error_set(err, ERROR_INVALID, "--log-level must be debug, info, warn, error or off");
    }
    if (!text_is_dns_label(options->namespace)) {
        return error_set(err, ERROR_INVALID, "--namespace must be the name of a namespace");
    }
    struct kube_config *config = kubeconfig_for_server(options->kubeconfig, err);
    if (!config) {
        return false;
    }
    struct http_server *server = options->listen ? http_server_new(loop, options->listen, false, err) : NULL;
    if (options->listen && !server) {
        kube_config_free(config);
        return error_wrap(err, "--listen");
    }
    if (server) {
        http_server_route(server, &(struct http_route){"GET", "/metrics", serve_metrics});
        http_server_route(server, &(struct http_route){"GET", "/healthz", serve_health});
    }
    struct kube_client *client = kube_client_new(loop, config);
    struct agent *agent = agent_new(loop, client, options->namespace);
    loop_on_signal(loop, NULL, NULL);
    log_info("started", "version", DAVIT_VERSION);
    loop_run(loop);
    agent_free(agent);
    kube_client_close(client);
    http_server_free(server);
    log_info("stopped");
    return true;
}

int main(int argc, char **argv)
{
    struct agent_options options = {.namespace = AGENT_NAMESPACE, .log_level = "info"};
    const struct flag flags[] = {
        {"kubeconfig", "FILE", "How to reach this cluster. Default: the Pod's account",
         .text = &options.kubeconfig},
        {"namespace", "NAME", "Where the manager writes the Secret " AGENT_SECRET,
         .text = &options.namespace},
        {"listen", "HOST:PORT", "Serve /metrics and /healthz there, over plain HTTP",
         .text = &options.listen},
        {"log-level", "LEVEL", "debug, info, warn, error or off", .text = &options.log_level},
    };
    const struct command_line line = {
        .program = "davit-agent",
        .about = "Reports a worker cluster's jobs, room and abilities to its Davit manager.",
        .flags = flags,
        .count = COUNT_OF(flags),
    };
    int status = flags_read(&line, argc, argv);
    if (status >= 0) {
        return status;
    }
    struct loop *loop = loop_new();
    log_start_spooling(loop_clock(loop));
    struct error err = {0};
    bool ran = run(loop, &options, &err);
    if (!ran) {
        log_set_level("error");
        log_error("cannot start", "error", err.message);
    }
    log_stop_spooling();
    loop_free(loop);
    return ran ? 0 : 1;
}
