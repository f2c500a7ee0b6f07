#include "common/kube/wire.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/kube/login.h"

enum {
    MAX_RETRY_AFTER_SECONDS = 60,
    MAX_QUOTED_BYTES = 300,
};

struct wire_transfer {
    struct wire *wire;
    char *method;
    char *path;
    char *body;
    json_t *headers;
    int64_t timeout_ms;
    struct http_handler handler;
    void *arg;
    struct http_transfer *http; /* NULL while it waits for credentials. */
    struct timer *give_up;      /* Made only if it has to wait. */
    struct error why_unsent;
    unsigned generation;
    bool upgrade;
    bool retried;
    struct wire_transfer *prev, *next;
};

struct wire {
    struct loop *loop;
    struct kube_config *config;
    struct login *login;
    struct http_client *http;
    struct wire_transfer *transfers;
};

static enum error_code code_of(int status, const char *reason)
{
    switch (status) {
    case 401:
        return ERROR_UNAUTHORIZED;
    case 403:
        return ERROR_FORBIDDEN;
    case 404:
        return ERROR_NOT_FOUND;
    case 409:
        return text_is(reason, "AlreadyExists") ? ERROR_EXISTS : ERROR_CONFLICT;
    case 410:
        return ERROR_EXPIRED;
    case 429:
        return ERROR_NOT_SENT;
    default:
        return status >= 500 ? ERROR_NO_ANSWER : ERROR_INVALID;
    }
}

void status_error(struct error *err, int status, const char *body, size_t length)
{
    json_auto_t *parsed = jx_parse(body, length, NULL);
    enum error_code code = code_of(status, jx_str(parsed, "reason"));
    if (status == 401) {
        error_set(err, code, "Unauthorized: the server does not accept the credentials; renew them");
    } else if (jx_str(parsed, "message")) {
        error_set(err, code, "%s", jx_str(parsed, "message"));
    } else {
        AUTO_FREE char *start = xstrndup(body, length < MAX_QUOTED_BYTES ? length : MAX_QUOTED_BYTES);
        error_set(err, code, "HTTP %d: %.*s", status, (int)strcspn(start, "\r\n"), start);
    }
}

void wire_cancel(struct wire_transfer *transfer)
{
    if (!transfer) {
        return;
    }
    DL_DELETE(transfer->wire->transfers, transfer);
    http_cancel(transfer->http);
    timer_free(transfer->give_up);
    free(transfer->method);
    free(transfer->path);
    free(transfer->body);
    json_decref(transfer->headers);
    free(transfer);
}

static void finish(struct wire_transfer *transfer, const struct http_response *response)
{
    struct http_handler handler = transfer->handler;
    void *arg = transfer->arg;
    wire_cancel(transfer);
    handler.done(arg, response);
}

static void on_give_up(void *arg)
{
    struct wire_transfer *transfer = arg;
    struct error err = transfer->why_unsent;
    finish(transfer, &(struct http_response){.err = &err, .body = ""});
}

int64_t retry_after_ms(const struct http_response *response)
{
    int64_t seconds = 0;
    if (response->status != 429 && response->status != 503) {
        return 0;
    }
    if (!text_to_int(text_or(http_response_header(response, "retry-after"), ""), &seconds) || seconds < 1) {
        seconds = response->status == 429;
    }
    return 1000 * (seconds < MAX_RETRY_AFTER_SECONDS ? seconds : MAX_RETRY_AFTER_SECONDS);
}

static void try_send(struct wire_transfer *transfer);

static void on_done(void *arg, const struct http_response *response)
{
    struct wire_transfer *transfer = arg;
    struct wire *wire = transfer->wire;
    struct http_response outcome = *response;
    struct error err = {0};
    transfer->http = NULL;
    if (response->err) {
        error_set(&err, response->err->code, "no answer from %s: %s", wire->config->server,
                  response->err->message);
        outcome.status = 0;
    } else if (response->status >= 300 && response->status != 304) {
        status_error(&err, response->status, response->body, response->length);
    }
    if (outcome.status == 401 && login_refused(wire->login, transfer->generation) && !transfer->retried) {
        transfer->retried = true;
        try_send(transfer);
        return;
    }
    outcome.err = err.code ? &err : NULL;
    finish(transfer, &outcome);
}

static void on_data(void *arg, const char *data, size_t length)
{
    const struct wire_transfer *transfer = arg;
    transfer->handler.data(transfer->arg, data, length);
}

static void on_opened(void *arg, const struct http_response *response)
{
    const struct wire_transfer *transfer = arg;
    if (transfer->handler.opened) {
        transfer->handler.opened(transfer->arg, response);
    }
}

static bool may_send(void *arg)
{
    const struct wire_transfer *transfer = arg;
    return !transfer->handler.may_send || transfer->handler.may_send(transfer->arg);
}

static void wait_for_credentials(struct wire_transfer *transfer, const struct error *failure)
{
    if (!transfer->give_up) {
        transfer->give_up = timer_new(loop_clock(transfer->wire->loop), on_give_up, transfer);
    }
    if (failure) {
        error_set(&transfer->why_unsent, ERROR_UNAUTHORIZED, "%s", failure->message);
        timer_start(transfer->give_up, 0);
    } else if (transfer->wire->config->untrusted && transfer->timeout_ms) {
        /* Our own plugin may be waiting for a person, so it has only its own deadline. */
        error_set(&transfer->why_unsent, ERROR_NOT_SENT, "the exec plugin has not given credentials yet");
        timer_ensure(transfer->give_up, transfer->timeout_ms);
    }
}

static void try_send(struct wire_transfer *transfer)
{
    struct wire *wire = transfer->wire;
    const struct kube_config *config = wire->config;
    struct proof proof = login_get(wire->login);
    if (proof.pending || proof.err) {
        wait_for_credentials(transfer, proof.err);
        return;
    }
    if (transfer->give_up) {
        timer_stop(transfer->give_up);
    }
    http_client_configure(wire->http,
                          &(struct http_client_options){.ca_pem = config->ca_pem,
                                                        .cert_pem = proof.cert_pem,
                                                        .key_pem = proof.key_pem,
                                                        .server_name = config->server_name,
                                                        .proxy_url = config->proxy_url,
                                                        .insecure = config->insecure,
                                                        .one_of_many = config->one_of_many,
                                                        .compress = !config->disable_compression});
    json_auto_t *lines = json_copy(transfer->headers);
    json_array_extend(lines, config->impersonation);
    AUTO_FREE const char **headers = xcalloc(json_array_size(lines) + 2, sizeof(char *));
    JX_EACH (lines, line) {
        headers[JX_INDEX(line)] = json_string_value(line);
    }
    headers[json_array_size(lines)] = proof.authorization;
    AUTO_FREE char *url = xasprintf("%s%s", config->server, transfer->path);
    struct http_request request = {.method = transfer->method,
                                   .url = url,
                                   .headers = headers,
                                   .body = transfer->body,
                                   .length = strlen(text_or(transfer->body, "")),
                                   .timeout_ms = transfer->timeout_ms,
                                   .upgrade = transfer->upgrade};
    struct http_handler handler = {on_done, transfer->handler.data ? on_data : NULL, on_opened, may_send};
    transfer->generation = proof.generation;
    transfer->http = http_send(wire->http, &request, &handler, transfer);
}

static void send_waiting(void *arg)
{
    struct wire *wire = arg;
    struct wire_transfer *transfer = NULL;
    DL_FOREACH (wire->transfers, transfer) {
        if (!transfer->http) {
            try_send(transfer);
        }
    }
}

static void add_header(json_t *headers, const char *name, const char *value)
{
    if (value) {
        json_array_append_new(headers, jx_textf("%s: %s", name, value));
    }
}

struct wire_transfer *wire_send(struct wire *wire, const struct wire_request *request,
                                const struct http_handler *handler, void *arg)
{
    struct wire_transfer *transfer = NEW(struct wire_transfer);
    transfer->wire = wire;
    transfer->method = xstrdup(request->method);
    transfer->path = xstrdup(request->path);
    transfer->body = xstrdup(request->body);
    transfer->headers = json_array();
    transfer->timeout_ms = request->timeout_ms;
    transfer->upgrade = request->upgrade != NULL;
    transfer->handler = *handler;
    transfer->arg = arg;
    add_header(transfer->headers, "Accept", text_or(request->accept, "application/json, */*"));
    add_header(transfer->headers, "Content-Type", request->content_type);
    add_header(transfer->headers, "If-None-Match", request->if_none_match);
    json_array_extend(transfer->headers, (json_t *)request->upgrade);
    DL_APPEND(wire->transfers, transfer);
    try_send(transfer);
    return transfer;
}

void wire_pause(struct wire_transfer *transfer, bool paused)
{
    if (transfer->http) {
        http_pause(transfer->http, paused);
    }
}

struct wire *wire_new(struct loop *loop, struct kube_config *config)
{
    struct wire *wire = NEW(struct wire);
    wire->loop = loop;
    wire->http = http_client_new(loop, &(struct http_client_options){0});
    wire_reconfigure(wire, config);
    return wire;
}

void wire_reconfigure(struct wire *wire, struct kube_config *config)
{
    login_free(wire->login);
    kube_config_free(wire->config);
    wire->config = config;
    wire->login = login_new(wire->loop, config, send_waiting, wire);
    wire_drop_connections(wire);
    send_waiting(wire);
}

void wire_free(struct wire *wire)
{
    http_client_free(wire->http);
    login_free(wire->login);
    kube_config_free(wire->config);
    free(wire);
}

const struct kube_config *wire_config(const struct wire *wire)
{
    return wire->config;
}

void wire_drop_connections(struct wire *wire)
{
    http_client_drop_connections(wire->http);
}
