#include "common/kube/credentials.h"

#include "common/base/file.h"
#include "common/base/timestamp.h"
#include "common/kube/exec_plugin.h"
#include "common/kube/kubeconfig_parts.h"
#include "common/net/pki.h"

enum {
    REREAD_MS = 10000,
    EXPIRY_MARGIN_MS = 10000,
    MIN_RUN_INTERVAL_MS = 1000, /* However short-lived or unwelcome a plugin's credentials are. */
    MAX_RUN_BACKOFF_MS = 15000,
};

struct credentials {
    struct loop *loop;
    const struct kube_config *config;
    void (*ready)(void *arg);
    void *arg;
    char *authorization;
    char *cert_pem;
    char *key_pem;
    unsigned generation;
    int64_t refreshed_ms;
    int64_t refresh_at_ms;
    struct exec_run *run;
    unsigned failures;
    struct error err;
};

static int64_t now_ms(const struct credentials *credentials)
{
    return clock_now_ms(loop_clock(credentials->loop));
}

/* As in kubectl, a fixed token makes a plugin needless. */
static bool uses_plugin(const struct kube_config *config)
{
    return config->exec && !config->token && !config->basic_auth;
}

static void set_authorization(struct credentials *credentials, const char *scheme, const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("Authorization: %s %s", scheme, value) : NULL;
    credentials->generation += text_replace(&credentials->authorization, line);
}

static void set_certificate(struct credentials *credentials, const char *cert_pem, const char *key_pem)
{
    credentials->generation += text_replace(&credentials->cert_pem, cert_pem);
    text_replace(&credentials->key_pem, key_pem);
}

/* A file that is unreadable, or is halfway through being replaced, leaves the last good value. */
static void reread_files(struct credentials *credentials)
{
    const struct kube_config *config = credentials->config;
    credentials->refresh_at_ms = now_ms(credentials) + REREAD_MS;
    AUTO_FREE char *token = config->token_file ? token_from_file(config->token_file, NULL) : NULL;
    if (token) {
        set_authorization(credentials, "Bearer", token);
    }
    if (config->cert_file && config->key_file) {
        AUTO_PKI_PAIR pair = {file_read(config->cert_file, NULL, NULL),
                              file_read(config->key_file, NULL, NULL)};
        if (!text_is(pair.cert_pem, credentials->cert_pem) && pki_check_pair(&pair, NULL)) {
            set_certificate(credentials, pair.cert_pem, pair.key_pem);
        }
    }
}

static void on_plugin_done(void *arg, const json_t *status, const struct error *err)
{
    struct credentials *credentials = arg;
    const struct kube_config *config = credentials->config;
    const struct clock *clock = loop_clock(credentials->loop);
    credentials->run = NULL;
    credentials->refreshed_ms = now_ms(credentials);
    credentials->err = err ? *err : (struct error){0};
    int64_t life_ms = INT64_MAX / 2;
    if (err) {
        life_ms =
            backoff_ms(credentials->failures++, MIN_RUN_INTERVAL_MS, MAX_RUN_BACKOFF_MS, clock_random(clock));
    } else {
        credentials->failures = 0;
        set_authorization(credentials, "Bearer", text_or(jx_str(status, "token"), NULL));
        set_certificate(credentials, text_or(jx_str(status, "clientCertificateData"), config->cert_pem),
                        text_or(jx_str(status, "clientKeyData"), config->key_pem));
        int64_t expiry_ms = timestamp_parse(jx_str(status, "expirationTimestamp"));
        life_ms = expiry_ms ? expiry_ms - clock_wall_ms(clock) - EXPIRY_MARGIN_MS : life_ms;
    }
    credentials->refresh_at_ms =
        credentials->refreshed_ms + (life_ms > MIN_RUN_INTERVAL_MS ? life_ms : MIN_RUN_INTERVAL_MS);
    credentials->ready(credentials->arg);
}

struct credentials *credentials_new(struct loop *loop, const struct kube_config *config,
                                    void (*ready)(void *arg), void *arg)
{
    struct credentials *credentials = NEW(struct credentials);
    *credentials = (struct credentials){.loop = loop, .config = config, .ready = ready, .arg = arg};
    set_authorization(credentials, config->token ? "Bearer" : "Basic",
                      text_or(config->token, config->basic_auth));
    set_certificate(credentials, config->cert_pem, config->key_pem);
    return credentials;
}

void credentials_free(struct credentials *credentials)
{
    if (credentials) {
        exec_run_cancel(credentials->run);
        free(credentials->authorization);
        free(credentials->cert_pem);
        free(credentials->key_pem);
        free(credentials);
    }
}

struct proof credentials_get(struct credentials *credentials)
{
    if (!text_starts(credentials->config->server, "https://")) {
        return (struct proof){0};
    }
    if (!credentials->run && now_ms(credentials) >= credentials->refresh_at_ms) {
        if (uses_plugin(credentials->config)) {
            credentials->run =
                exec_run_start(credentials->loop, credentials->config, on_plugin_done, credentials);
        } else {
            reread_files(credentials);
        }
    }
    return (struct proof){.authorization = credentials->authorization,
                          .cert_pem = credentials->cert_pem,
                          .key_pem = credentials->key_pem,
                          .err = credentials->err.code && !credentials->run ? &credentials->err : NULL,
                          .pending = credentials->run != NULL,
                          .generation = credentials->generation};
}

bool credentials_refused(struct credentials *credentials, unsigned generation)
{
    if (generation != credentials->generation) {
        return true;
    }
    if (!uses_plugin(credentials->config)) {
        reread_files(credentials);
        return generation != credentials->generation;
    }
    if (!credentials->err.code) {
        credentials->refresh_at_ms = credentials->refreshed_ms + MIN_RUN_INTERVAL_MS;
    }
    return now_ms(credentials) >= credentials->refresh_at_ms;
}
