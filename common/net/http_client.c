#include "common/net/http_client.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <strings.h>

#include "common/base/containers.h"
#include "common/base/text.h"
#include "common/net/curl_pool.h"
#include "common/net/no_proxy.h"
#include "common/net/upgrade.h"
#include "common/net/url.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    MAX_IDLE_SECONDS = 50, /* Below the minute after which many load balancers forget a connection. */
    MAX_HEADER_BYTES = 256 << 10,
};

/* libcurl's callbacks only take notes. The handler hears of them later, when it is safe to change anything.
 */
struct http_transfer {
    struct http_client *client;
    struct curl_pool *pool;
    CURL *easy;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    struct http_handler handler;
    void *arg;
    struct timer *delivery;
    bool repeatable;
    char *verified_name;   /* NULL if libcurl verifies the name. */
    char *upgrade_request; /* For an upgrade, until libcurl has connected. */
    int64_t upgrade_timeout_ms;
    struct upgrade *upgrade;

    bool sent;
    int status;
    struct buffer head; /* The response's header lines, each ended by NUL. */
    struct buffer body;
    size_t handed; /* How much of a streamed body the handler has had. Until that is all, no more is read. */
    bool streaming;
    bool ended;
    const char *refusal; /* Why we, rather than libcurl, gave it up. */
    struct error err;
    char curl_error[CURL_ERROR_SIZE];

    bool told_opened;
    bool paused;
    bool delivering;
    bool canceled;
    struct http_transfer *prev, *next;
};

struct http_client {
    struct loop *loop;
    struct curl_pool *pool;
    char *ca_pem;
    char *cert_pem;
    char *key_pem;
    char *server_name;
    char *verified_name;
    char *proxy_url;
    bool insecure;
    bool compress;
    bool one_of_many;
    struct http_transfer *transfers;
};

static void transfer_free(struct http_transfer *transfer)
{
    free(transfer->verified_name);
    free(transfer->upgrade_request);
    upgrade_free(transfer->upgrade);
    buffer_free(&transfer->head);
    buffer_free(&transfer->body);
    free(transfer);
}

static void detach(struct http_transfer *transfer)
{
    if (!transfer->client) {
        return;
    }
    DL_DELETE(transfer->client->transfers, transfer);
    transfer->client = NULL;
    timer_free(transfer->delivery);
    if (transfer->pool) {
        curl_pool_remove(transfer->pool, transfer->easy);
    }
    curl_easy_cleanup(transfer->easy);
    curl_slist_free_all(transfer->headers);
    curl_slist_free_all(transfer->connect_to);
}

void http_cancel(struct http_transfer *transfer)
{
    if (!transfer) {
        return;
    }
    transfer->canceled = true;
    detach(transfer);
    if (!transfer->delivering) {
        transfer_free(transfer);
    }
}

static bool listening(const struct http_transfer *transfer)
{
    return !transfer->canceled && !transfer->paused;
}

static void set_reading(struct http_transfer *transfer)
{
    if (!transfer->ended && transfer->easy) {
        curl_easy_pause(transfer->easy,
                        transfer->paused || transfer->handed ? CURLPAUSE_RECV : CURLPAUSE_CONT);
    }
}

/* One read can bring megabytes, and parsing them at once would hold up the loop. */
static struct buffer take_piece(struct http_transfer *transfer)
{
    struct buffer *body = &transfer->body;
    struct buffer piece = {0};
    bool was_behind = transfer->handed > 0;
    size_t left = body->length - transfer->handed;
    buffer_add(&piece, body->data + transfer->handed, left < HTTP_PIECE_BYTES ? left : HTTP_PIECE_BYTES);
    transfer->handed += piece.length;
    if (transfer->handed == body->length) {
        buffer_free(body);
        transfer->handed = 0;
    } else {
        timer_ensure(transfer->delivery, 0);
    }
    if (was_behind != (transfer->handed > 0)) {
        set_reading(transfer);
    }
    return piece;
}

static bool begin_upgrade(struct http_transfer *transfer);

static void deliver(void *arg)
{
    struct http_transfer *transfer = arg;
    if (transfer->upgrade_request && !transfer->err.code && begin_upgrade(transfer)) {
        return;
    }
    struct http_response response = {
        .status = transfer->status, .body = "", .transfer = transfer, .upgrade = transfer->upgrade};
    transfer->delivering = true;
    if (transfer->streaming && !transfer->told_opened && transfer->handler.opened) {
        transfer->told_opened = true;
        transfer->handler.opened(transfer->arg, &response);
    }
    if (transfer->streaming && transfer->body.length && listening(transfer)) {
        AUTO_BUFFER piece = take_piece(transfer);
        transfer->handler.data(transfer->arg, piece.data, piece.length);
    }
    if (transfer->ended && listening(transfer) && !(transfer->streaming && transfer->body.length)) {
        detach(transfer);
        response.err = transfer->err.code ? &transfer->err : NULL;
        response.body = buffer_text(&transfer->body);
        response.length = transfer->body.length;
        transfer->handler.done(transfer->arg, &response);
    }
    transfer->delivering = false;
    if (!transfer->client) {
        transfer_free(transfer);
    }
}

static void end_transfer(struct http_transfer *transfer, const char *problem)
{
    if (problem) {
        error_set(&transfer->err, transfer->sent ? ERROR_NO_ANSWER : ERROR_NOT_SENT, "%s", problem);
    }
    transfer->ended = true;
    timer_ensure(transfer->delivery, 0);
}

static void on_ended(CURL *easy, CURLcode result)
{
    char *private = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private);
    struct http_transfer *transfer = (struct http_transfer *)private;
    const char *cause = text_or(transfer->refusal, text_or(transfer->curl_error, curl_easy_strerror(result)));
    end_transfer(transfer, result == CURLE_OK ? NULL : cause);
}

/* libcurl has verified the certificate's issuer by now, but can verify no other name than the one it sends.
 */
static bool server_has_name(CURL *easy, const char *name)
{
    const struct curl_tlssessioninfo *tls = NULL;
    curl_easy_getinfo(easy, CURLINFO_TLS_SSL_PTR, &tls);
    X509 *cert = tls && tls->backend == CURLSSLBACKEND_OPENSSL && tls->internals
                     ? SSL_get0_peer_certificate(tls->internals)
                     : NULL;
    return cert && X509_check_host(cert, name, 0, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT, NULL) == 1;
}

/* When a kept connection dies, libcurl silently sends the request again, though it may have been served. */
static bool may_send(struct http_transfer *transfer)
{
    if (transfer->sent && !transfer->repeatable) {
        transfer->refusal = "the connection closed before the answer came";
    } else if (transfer->verified_name && !server_has_name(transfer->easy, transfer->verified_name)) {
        transfer->refusal = "the server's certificate is for another name";
    } else if (transfer->handler.may_send && !transfer->handler.may_send(transfer->arg)) {
        transfer->refusal = "the request was withdrawn";
    } else {
        transfer->sent = true;
    }
    return !transfer->refusal;
}

/* libcurl asks this also when it only connects, and later cannot tell the server's certificate. */
static int on_about_to_send(void *arg, UNUSED char *ip, UNUSED char *local_ip, UNUSED int port,
                            UNUSED int local_port)
{
    return may_send(arg) ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

static void on_upgrade_answer(void *arg, struct upgrade_answer *answer)
{
    struct http_transfer *transfer = arg;
    transfer->status = answer->status;
    if (!answer->problem) {
        transfer->head = answer->head;
        transfer->body = answer->body;
        answer->head = answer->body = (struct buffer){0};
    }
    end_transfer(transfer, answer->problem);
}

/* libcurl has connected. False if the transfer has failed instead. */
static bool begin_upgrade(struct http_transfer *transfer)
{
    struct loop *loop = transfer->client->loop;
    struct upstream *upstream = transfer->sent ? upstream_new(loop, transfer->pool, transfer->easy) : NULL;
    if (!upstream) {
        return error_set(&transfer->err, ERROR_NOT_SENT, "the connection closed as soon as it was made");
    }
    curl_easy_setopt(transfer->easy, CURLOPT_ERRORBUFFER, NULL);
    transfer->easy = NULL;
    transfer->pool = NULL;
    AUTO_FREE char *request = transfer->upgrade_request;
    transfer->upgrade_request = NULL;
    transfer->ended = false;
    transfer->upgrade = upgrade_start(loop_clock(loop), upstream, request, transfer->upgrade_timeout_ms,
                                      on_upgrade_answer, transfer);
    return true;
}

static size_t on_header(char *line, size_t size, size_t count, void *arg)
{
    struct http_transfer *transfer = arg;
    size_t length = size * count;
    if (transfer->head.length + length > MAX_HEADER_BYTES) {
        transfer->refusal = "the response's headers are too large";
        return 0;
    }
    while (length && strchr("\r\n \t", line[length - 1])) {
        length--;
    }
    if (length) {
        buffer_add(&transfer->head, line, length);
        buffer_add(&transfer->head, "", 1);
        return size * count;
    }
    long status = 0;
    curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    transfer->status = (int)status;
    if (transfer->handler.data && status / 100 == 2) {
        transfer->streaming = true;
        timer_ensure(transfer->delivery, 0);
    }
    return size * count;
}

static size_t on_body(char *data, size_t size, size_t count, void *arg)
{
    struct http_transfer *transfer = arg;
    if (transfer->body.length + size * count > HTTP_MAX_RESPONSE_BYTES) {
        transfer->refusal = "the response is larger than 64 MiB";
        return 0;
    }
    buffer_add(&transfer->body, data, size * count);
    if (transfer->streaming) {
        timer_ensure(transfer->delivery, 0);
    }
    return size * count;
}

static void append_line(struct curl_slist **list, const char *line)
{
    *list = curl_slist_append(*list, line);
    if (!*list) {
        out_of_memory();
    }
}

static void set_pem(CURL *easy, CURLoption option, char *pem)
{
    if (pem) {
        struct curl_blob blob = {.data = pem, .len = strlen(pem), .flags = CURL_BLOB_COPY};
        curl_easy_setopt(easy, option, &blob);
    }
}

/* Most connections are watches or idle, and would each keep 34 KB for records. */
static CURLcode release_tls_buffers(UNUSED CURL *easy, void *context, UNUSED void *arg)
{
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
    return CURLE_OK;
}

static void set_tls(const struct http_client *client, CURL *easy)
{
    if (client->ca_pem || client->insecure) {
        /* Otherwise the system's roots would be trusted as well. */
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    set_pem(easy, CURLOPT_CAINFO_BLOB, client->ca_pem);
    set_pem(easy, CURLOPT_SSLCERT_BLOB, client->cert_pem);
    set_pem(easy, CURLOPT_SSLKEY_BLOB, client->key_pem);
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, ""); /* OpenSSL must never ask on the terminal. */
    curl_easy_setopt(easy, CURLOPT_SSL_CTX_FUNCTION, release_tls_buffers);
    curl_easy_setopt(easy, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, client->insecure ? 0L : 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, client->insecure || client->verified_name ? 0L : 2L);
}

/* The path and query. */
static const char *target_of(const char *url)
{
    const char *authority = url + strcspn(url, "/");
    authority += strspn(authority, "/");
    return authority + strcspn(authority, "/?");
}

static bool set_destination(struct http_transfer *transfer, const struct http_request *request,
                            struct error *err)
{
    const struct http_client *client = transfer->client;
    const char *text = request->url;
    CURL *easy = transfer->easy;
    AUTO_URL url = {0};
    if (!url_parse(text, &url, err)) {
        return false;
    }
    if (!text_is(url.scheme, "https") && !text_is(url.scheme, "http")) {
        return error_set(err, ERROR_INVALID, "the URL must start with https:// or http://");
    }
    bool loopback = host_is_loopback(url.host);
    /* libcurl would match NO_PROXY against the server name, not against the host that is dialled. */
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    if (client->proxy_url || loopback ||
        no_proxy_covers(text_or(getenv("no_proxy"), getenv("NO_PROXY")), url.host, url.port)) {
        curl_easy_setopt(easy, CURLOPT_PROXY, text_or(client->proxy_url, ""));
    }
    if (client->compress && !loopback) {
        curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "gzip");
    }
    bool renamed = client->server_name && text_is(url.scheme, "https");
    AUTO_FREE char *address = host_port_join(url.host, url.port);
    if (renamed || request->upgrade) {
        AUTO_FREE char *host_header = xasprintf("Host: %s", address);
        append_line(&transfer->headers, host_header);
    }
    if (!renamed) {
        curl_easy_setopt(easy, CURLOPT_URL, text);
        return true;
    }
    /* libcurl verifies the URL's host, so the name goes there and the real address beside it. */
    AUTO_FREE char *named = host_port_join(client->server_name, url.port);
    AUTO_FREE char *named_url = xasprintf("https://%s%s", named, target_of(text));
    AUTO_FREE char *redirection = xasprintf("::%s", address);
    append_line(&transfer->connect_to, redirection);
    curl_easy_setopt(easy, CURLOPT_CONNECT_TO, transfer->connect_to);
    curl_easy_setopt(easy, CURLOPT_URL, named_url);
    return true;
}

static bool set_request(struct http_transfer *transfer, const struct http_request *request, struct error *err)
{
    CURL *easy = transfer->easy;
    for (const char *const *line = request->headers; line && *line; line++) {
        if (strpbrk(*line, "\r\n")) {
            return error_set(err, ERROR_INVALID, "a header of the request holds a line break");
        }
        append_line(&transfer->headers, *line);
    }
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)request->timeout_ms);
    if (request->upgrade) {
        /* The URL has been parsed, so it holds no space or line break. */
        transfer->upgrade_request = upgrade_format_request(text_or(request->method, "GET"),
                                                           target_of(request->url), transfer->headers);
        transfer->upgrade_timeout_ms = request->timeout_ms;
        curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
        curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
        return true;
    }
    append_line(&transfer->headers, "Expect:");
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, transfer->headers);
    transfer->repeatable = text_is(text_or(request->method, "GET"), "GET");
    if (text_is(request->method, "HEAD")) {
        curl_easy_setopt(easy, CURLOPT_NOBODY, 1L);
    } else if (!transfer->repeatable) {
        curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request->method);
        curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->length);
        curl_easy_setopt(easy, CURLOPT_COPYPOSTFIELDS, request->length ? request->body : "");
    }
    return true;
}

static void set_fixed_options(struct http_transfer *transfer)
{
    CURL *easy = transfer->easy;
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "davit/" DAVIT_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 30L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 10L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)MAX_IDLE_SECONDS);
    curl_easy_setopt(easy, CURLOPT_UPLOAD_BUFFERSIZE, (long)SSL3_RT_MAX_PLAIN_LENGTH); /* A watch keeps it. */
    curl_easy_setopt(easy, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L); /* Giving up must not wait for a slow name lookup. */
#endif
    curl_easy_setopt(easy, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, transfer->curl_error);
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, on_about_to_send);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
}

struct http_transfer *http_send(struct http_client *client, const struct http_request *request,
                                const struct http_handler *handler, void *arg)
{
    struct http_transfer *transfer = NEW(struct http_transfer);
    transfer->client = client;
    transfer->handler = *handler;
    transfer->arg = arg;
    transfer->verified_name = xstrdup(client->verified_name);
    transfer->delivery = timer_new(loop_clock(client->loop), deliver, transfer);
    transfer->easy = curl_easy_init();
    if (!transfer->easy) {
        out_of_memory();
    }
    DL_APPEND(client->transfers, transfer);
    set_fixed_options(transfer);
    set_tls(client, transfer->easy);
    struct error err = {0};
    if (!set_destination(transfer, request, &err) || !set_request(transfer, request, &err)) {
        end_transfer(transfer, err.message);
        return transfer;
    }
    if (request->upgrade) {
        /* libcurl takes such a connection for an idle one, which it may close to serve another transfer. */
        transfer->pool = curl_pool_new(client->loop, client->one_of_many, on_ended);
        curl_pool_add(transfer->pool, transfer->easy);
        curl_pool_release(transfer->pool);
        return transfer;
    }
    if (!client->pool) {
        client->pool = curl_pool_new(client->loop, client->one_of_many, on_ended);
    }
    transfer->pool = client->pool;
    curl_pool_add(transfer->pool, transfer->easy);
    return transfer;
}

void http_pause(struct http_transfer *transfer, bool paused)
{
    if (!transfer->client || transfer->paused == paused) {
        return;
    }
    transfer->paused = paused;
    set_reading(transfer);
    if (!paused) {
        timer_ensure(transfer->delivery, 0);
    }
}

const char *http_response_header(const struct http_response *response, const char *name)
{
    const struct buffer *head = response->transfer ? &response->transfer->head : &(struct buffer){0};
    size_t length = strlen(name);
    for (size_t at = 0; at < head->length; at += strlen(head->data + at) + 1) {
        const char *line = head->data + at;
        if (strncasecmp(line, name, length) == 0 && line[length] == ':') {
            return line + length + 1 + strspn(line + length + 1, " \t");
        }
    }
    return NULL;
}

struct http_client *http_client_new(struct loop *loop, const struct http_client_options *options)
{
    struct http_client *client = NEW(struct http_client);
    client->loop = loop;
    http_client_configure(client, options);
    return client;
}

void http_client_configure(struct http_client *client, const struct http_client_options *options)
{
    bool changed = client->insecure != options->insecure;
    changed |= text_replace(&client->ca_pem, options->ca_pem);
    changed |= text_replace(&client->cert_pem, options->cert_pem);
    changed |= text_replace(&client->key_pem, options->key_pem);
    changed |= text_replace(&client->server_name, options->server_name);
    changed |= text_replace(&client->verified_name, options->verified_name);
    changed |= text_replace(&client->proxy_url, options->proxy_url);
    client->insecure = options->insecure;
    client->compress = options->compress;
    client->one_of_many = options->one_of_many;
    if (changed) {
        http_client_drop_connections(client);
    }
}

void http_client_drop_connections(struct http_client *client)
{
    curl_pool_release(client->pool);
    client->pool = NULL;
}

void http_client_free(struct http_client *client)
{
    if (!client) {
        return;
    }
    struct http_transfer *transfer = NULL;
    struct http_transfer *next = NULL;
    DL_FOREACH_SAFE (client->transfers, transfer, next) {
        http_cancel(transfer);
    }
    http_client_configure(client, &(struct http_client_options){0});
    http_client_drop_connections(client);
    free(client);
}
