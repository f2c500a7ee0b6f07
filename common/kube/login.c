#include "common/kube/login.h"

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

struct login {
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

static int64_t now_ms(const struct login *login)
{
    return clock_now_ms(loop_clock(login->loop));
}

/* As in kubectl, a fixed token makes a plugin needless. */
static bool uses_plugin(const struct kube_config *config)
{
    return config->exec && !config->token && !config->basic_auth;
}

static void set_authorization(struct login *login, const char *scheme, const char *value)
{
    AUTO_FREE char *line = value ? xasprintf("Authorization: %s %s", scheme, value) : NULL;
    login->generation += text_replace(&login->authorization, line);
}

static void set_certificate(struct login *login, const char *cert_pem, const char *key_pem)
{
    login->generation += text_replace(&login->cert_pem, cert_pem);
    text_replace(&login->key_pem, key_pem);
}

/* A file that is unreadable, or is halfway through being replaced, leaves the last good value. */
static void reread_files(struct login *login)
{
    const struct kube_config *config = login->config;
    login->refresh_at_ms = now_ms(login) + REREAD_MS;
    AUTO_FREE char *token = config->token_file ? token_from_file(config->token_file, NULL) : NULL;
    if (token) {
        set_authorization(login, "Bearer", token);
    }
    if (config->cert_file && config->key_file) {
        AUTO_PKI_PAIR pair = {file_read(config->cert_file, NULL, NULL),
                              file_read(config->key_file, NULL, NULL)};
        if (!text_is(pair.cert_pem, login->cert_pem) && pki_check_pair(&pair, NULL)) {
            set_certificate(login, pair.cert_pem, pair.key_pem);
        }
    }
}

static void on_plugin_done(void *arg, const json_t *status, const struct error *err)
{
    struct login *login = arg;
    const struct kube_config *config = login->config;
    const struct clock *clock = loop_clock(login->loop);
    login->run = NULL;
    login->refreshed_ms = now_ms(login);
    login->err = err ? *err : (struct error){0};
    int64_t life_ms = INT64_MAX / 2;
    if (err) {
        life_ms = backoff_ms(login->failures++, MIN_RUN_INTERVAL_MS, MAX_RUN_BACKOFF_MS, clock_random(clock));
    } else {
        login->failures = 0;
        set_authorization(login, "Bearer", text_or(jx_str(status, "token"), NULL));
        set_certificate(login, text_or(jx_str(status, "clientCertificateData"), config->cert_pem),
                        text_or(jx_str(status, "clientKeyData"), config->key_pem));
        int64_t expiry_ms = timestamp_parse(jx_str(status, "expirationTimestamp"));
        life_ms = expiry_ms ? expiry_ms - clock_wall_ms(clock) - EXPIRY_MARGIN_MS : life_ms;
    }
    login->refresh_at_ms =
        login->refreshed_ms + (life_ms > MIN_RUN_INTERVAL_MS ? life_ms : MIN_RUN_INTERVAL_MS);
    login->ready(login->arg);
}

struct login *login_new(struct loop *loop, const struct kube_config *config, void (*ready)(void *arg),
                        void *arg)
{
    struct login *login = NEW(struct login);
    *login = (struct login){.loop = loop, .config = config, .ready = ready, .arg = arg};
    set_authorization(login, config->token ? "Bearer" : "Basic", text_or(config->token, config->basic_auth));
    set_certificate(login, config->cert_pem, config->key_pem);
    return login;
}

void login_free(struct login *login)
{
    if (login) {
        exec_run_cancel(login->run);
        free(login->authorization);
        free(login->cert_pem);
        free(login->key_pem);
        free(login);
    }
}

struct proof login_get(struct login *login)
{
    if (!text_starts(login->config->server, "https://")) {
        return (struct proof){0};
    }
    if (!login->run && now_ms(login) >= login->refresh_at_ms) {
        if (uses_plugin(login->config)) {
            login->run = exec_run_start(login->loop, login->config, on_plugin_done, login);
        } else {
            reread_files(login);
        }
    }
    return (struct proof){.authorization = login->authorization,
                          .cert_pem = login->cert_pem,
                          .key_pem = login->key_pem,
                          .err = login->err.code && !login->run ? &login->err : NULL,
                          .pending = login->run != NULL,
                          .generation = login->generation};
}

bool login_refused(struct login *login, unsigned generation)
{
    if (generation != login->generation) {
        return true;
    }
    if (!uses_plugin(login->config)) {
        reread_files(login);
        return generation != login->generation;
    }
    if (!login->err.code) {
        login->refresh_at_ms = login->refreshed_ms + MIN_RUN_INTERVAL_MS;
    }
    return now_ms(login) >= login->refresh_at_ms;
}
