/* ui: serves a page on loopback, and relays its few reads under the user's credentials.
 *
 * Whatever can reach the port could read what the user can. So the address holds a secret, against other
 * users of the machine; the Host must be loopback's, against DNS rebinding; and other origins are refused. */
#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <string.h>

#include "common/base/containers.h"
#include "common/net/http_server.h"
#include "manager/cli/command.h"
#include "manager/cli/embedded.h"
#include "manager/cli/print.h"

enum {
    SECRET_BYTES = 16
};

static int64_t port;

struct page_request {
    struct ui *ui;
    struct http_exchange *exchange;
    struct kube_call *call;
    struct page_request *prev;
    struct page_request *next;
};

struct ui {
    const struct cli *cli;
    struct buffer root; /* "/<secret>/" */
    struct page_request *relays;
};

static void relay_end(struct page_request *relay)
{
    DL_DELETE(relay->ui->relays, relay);
    free(relay);
}

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct page_request *relay = arg;
    if (reply->err) {
        http_reply_text(relay->exchange, reply->status >= 400 ? reply->status : 502, "%s",
                        reply->err->message);
    } else {
        http_reply(relay->exchange, 200, "application/json", reply->body, reply->length);
    }
    relay_end(relay);
}

static void abandon(void *arg)
{
    struct page_request *relay = arg;
    kube_cancel(relay->call);
    http_reply_text(relay->exchange, 503, "stopped");
    relay_end(relay);
}

/* A new path in the read API, or NULL. The page can ask for nothing else. */
static char *upstream_path(const struct ui *ui, const char *wanted, const struct http_exchange *exchange)
{
    const char *namespace = ui->cli->namespace;
    const char *name = http_query(exchange, "name");
    if (text_is(wanted, "api/pulse")) {
        return xstrdup("/apis/" READ_API);
    }
    if (text_is(wanted, "api/usage")) {
        AUTO_FREE char *list = kube_path(READ_API, "usageviews", namespace, NULL);
        AUTO_FREE char *since = text_url_escape(text_or(http_query(exchange, "since"), ""));
        AUTO_FREE char *by = text_url_escape(text_or(http_query(exchange, "by"), ""));
        return xasprintf("%s?since=%s&by=%s", list, since, by);
    }
    if (text_is(wanted, "api/workers") || text_is(wanted, "api/quotas")) {
        return kube_path(READ_API, text_is(wanted, "api/workers") ? "workerviews" : "quotaviews", NULL, NULL);
    }
    if (text_is(wanted, "api/nodes") && text_is_dns_subdomain(name)) {
        return kube_path(READ_API, "workerviews/nodes", NULL, name);
    }
    if (text_is(wanted, "api/queues") || text_is(wanted, "api/jobs")) {
        return kube_path(READ_API, text_is(wanted, "api/jobs") ? "jobviews" : "queueviews", namespace, NULL);
    }
    /* A link may lead to a job of another namespace than those that are listed. */
    namespace = text_or(http_query(exchange, "namespace"), namespace);
    bool names_job =
        text_is(wanted, "api/job") && text_is_dns_label(namespace) && text_is_dns_subdomain(name);
    return names_job ? kube_path(READ_API, "jobviews", namespace, name) : NULL;
}

static void relay_start(struct ui *ui, const char *path, struct http_exchange *exchange)
{
    struct page_request *relay = NEW(struct page_request);
    *relay = (struct page_request){.ui = ui, .exchange = exchange};
    DL_APPEND(ui->relays, relay);
    http_listen(exchange, &(struct http_listener){.gone = abandon}, relay);
    relay->call = kube_call(
        kube_client_api(remote_client(ui->cli->manager)),
        &(struct kube_request){.method = "GET", .path = path, .timeout_ms = ui->cli->request_timeout_ms},
        on_answer, relay);
}

/* Any port will do, since a tunnel may change it. */
static bool comes_from_page(const struct http_exchange *exchange)
{
    const char *host = text_or(http_header(exchange, "host"), "");
    const char *origin = http_header(exchange, "origin");
    const char *site = text_or(http_header(exchange, "sec-fetch-site"), "none");
    AUTO_FREE char *name = xstrndup(host, strcspn(host, ":"));
    AUTO_FREE char *own_origin = xasprintf("http://%s", host);
    return (text_is(name, "127.0.0.1") || text_is(name, "localhost")) &&
           (!origin || text_is(origin, own_origin)) &&
           (text_is(site, "none") || text_is(site, "same-origin"));
}

static const char *content_type(const char *path)
{
    return text_ends(path, ".js")    ? "text/javascript; charset=utf-8"
           : text_ends(path, ".css") ? "text/css; charset=utf-8"
                                     : "text/html; charset=utf-8";
}

static void serve(void *arg, struct http_exchange *exchange)
{
    struct ui *ui = arg;
    const char *path = http_path(exchange);
    http_add_header(
        exchange, "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'");
    http_add_header(exchange, "X-Content-Type-Options", "nosniff");
    http_add_header(exchange, "Cross-Origin-Resource-Policy", "same-origin");
    http_add_header(exchange, "Referrer-Policy", "no-referrer");
    http_add_header(exchange, "Cache-Control", "no-store");
    if (!comes_from_page(exchange) || strlen(path) < ui->root.length ||
        CRYPTO_memcmp(path, ui->root.data, ui->root.length) != 0) {
        http_reply_text(exchange, 403, "open the address that kubectl davit ui printed");
        return;
    }
    const char *wanted = text_or(path + ui->root.length, "index.html");
    AUTO_FREE char *file = xasprintf("manager/cli/page/%s", wanted);
    AUTO_FREE char *upstream = upstream_path(ui, wanted, exchange);
    const char *text = embedded_text(file);
    if (!text_is(http_method(exchange), "GET")) {
        http_reply_text(exchange, 405, "this page only reads");
    } else if (text) {
        http_reply(exchange, 200, content_type(file), text, strlen(text));
    } else if (upstream) {
        relay_start(ui, upstream, exchange);
    } else {
        http_reply_text(exchange, 404, "not found");
    }
}

static bool make_root(struct buffer *root, struct error *err)
{
    unsigned char secret[SECRET_BYTES];
    if (RAND_bytes(secret, sizeof(secret)) != 1) {
        return error_set(err, ERROR_INVALID, "the system gives no random numbers");
    }
    buffer_printf(root, "/");
    for (size_t i = 0; i < sizeof(secret); i++) {
        buffer_printf(root, "%02x", secret[i]);
    }
    buffer_printf(root, "/");
    return true;
}

static bool run_ui(const struct cli *cli, struct error *err)
{
    if (port < 0 || port > UINT16_MAX) {
        return error_set(err, ERROR_INVALID, "--port must be from 0 to 65535");
    }
    /* Whatever is wrong with the credentials is better said here than on the page. */
    json_auto_t *queues = remote_view(cli->manager, "queueviews", cli->namespace, NULL, err);
    AUTO_FREE char *address = xasprintf("127.0.0.1:%" PRId64, port);
    struct http_server *server = queues ? http_server_new(cli->loop, address, false, err) : NULL;
    struct ui ui = {.cli = cli};
    bool serving = server && make_root(&ui.root, err);
    if (serving) {
        http_server_route(
            server, &(struct http_route){.path = "/*", .serve = serve, .arg = &ui, .max_body_bytes = 1024});
        loop_on_signal(cli->loop, NULL, NULL);
        print_line("Serving on http://127.0.0.1:%d%s", http_server_port(server), ui.root.data);
        print_note("Press Ctrl-C to stop.");
        loop_run(cli->loop);
    }
    while (ui.relays) {
        abandon(ui.relays);
    }
    http_server_free(server);
    buffer_free(&ui.root);
    return serving;
}

static const struct flag flags[] = {
    {"port", "NUMBER", "The port on 127.0.0.1. Default: any free one", .number = &port},
    {0},
};

const struct command ui_command = {
    "ui",
    NULL,
    "Serve a live, read-only page of workers, queues, usage and jobs",
    "It listens on loopback only, and shows what your own credentials may read.",
    run_ui,
    TAKES_NAMESPACE | TAKES_ALL,
    .flags = flags,
};
