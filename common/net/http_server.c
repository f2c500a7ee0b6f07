#include "common/net/http_server.h"

#include <string.h>
#include <strings.h>

#include "common/base/containers.h"
#include "common/net/http_exchange.h"
#include "common/net/tls_policy.h"
#include "common/net/url.h"

enum {
    LINGER_MS = 5000, /* For the peer to read our last reply and close. */
    MAX_AHEAD_BYTES = 64 << 10,
    SMALL_BODY_BYTES = 64 << 10, /* Always taken, so that large bodies cannot lock ordinary requests out. */
};

enum phase {
    PHASE_IDLE,
    PHASE_READING,
    PHASE_QUEUED,  /* A large request is whole, and waits for a turn of the loop to itself. */
    PHASE_SERVING, /* A route has the exchange. */
    PHASE_LEAVING,
};

struct connection {
    struct http_server *server; /* NULL once it is closing. */
    struct channel *channel;
    struct http_reader *reader;
    struct timer *deadline;
    struct timer *turn;
    enum phase phase;
    bool switched; /* As its last exchange. */
    struct http_exchange *exchange;
    struct http_route route;
    struct error denial;
    struct buffer ahead; /* Bytes of later requests, which wait until this one is answered and sent. */
    size_t body_bytes;   /* Its share of the server's. */
    struct connection *prev, *next;
};

struct http_server {
    uv_tcp_t tcp;
    const struct clock *clock;
    bool tls;
    SSL_CTX *tls_context;
    struct tls_policy tls_policy;
    struct http_route *routes;
    size_t route_count;
    struct connection *connections; /* The longest unused first. */
    size_t connection_count;
    size_t body_bytes;
};

static void count_body(struct connection *connection, size_t bytes)
{
    if (connection->server) {
        connection->server->body_bytes += bytes - connection->body_bytes;
        connection->body_bytes = bytes;
    }
}

static void drop(void *arg)
{
    struct connection *connection = arg;
    if (connection->server) {
        count_body(connection, 0);
        DL_DELETE(connection->server->connections, connection);
        connection->server->connection_count--;
        connection->server = NULL;
    }
    channel_close(connection->channel);
}

/* A request has one deadline however it trickles in. A route may take its time, but a reader may not. */
static void extend_deadline(struct connection *connection)
{
    bool sending = channel_queued(connection->channel) > 0;
    if (connection->phase == PHASE_SERVING && (!sending || connection->switched)) {
        timer_stop(connection->deadline);
    } else if (connection->phase == PHASE_LEAVING && !sending && !connection->switched) {
        /* A switched peer keeps sending pings. Once we close, one resets what it has yet to read. */
        timer_start(connection->deadline, LINGER_MS);
    } else if (connection->phase != PHASE_READING) {
        timer_start(connection->deadline, HTTP_IDLE_TIMEOUT_MS);
    }
}

static void on_progress(void *arg, bool ended)
{
    struct connection *connection = arg;
    connection->switched = connection->exchange->switched;
    if (!ended) {
        if (!connection->switched) {
            timer_ensure(connection->deadline, HTTP_IDLE_TIMEOUT_MS);
        }
        return;
    }
    connection->phase = connection->exchange->request.keep_alive ? PHASE_IDLE : PHASE_LEAVING;
    connection->exchange = NULL;
    count_body(connection, 0);
    if (connection->phase == PHASE_LEAVING) {
        channel_finish(connection->channel);
    }
    extend_deadline(connection);
}

static bool path_matches(const char *pattern, const char *path)
{
    return text_ends(pattern, "*") ? strncmp(pattern, path, strlen(pattern) - 1) == 0
                                   : text_is(pattern, path);
}

static void serve_not_found(UNUSED void *arg, struct http_exchange *exchange)
{
    http_reply_text(exchange, 404, "nothing is served at this path\n");
}

static void serve_wrong_method(UNUSED void *arg, struct http_exchange *exchange)
{
    http_reply_text(exchange, 405, "this path does not take %s\n", http_method(exchange));
}

static struct http_route find_route(const struct http_server *server, const struct http_message *request)
{
    struct http_route best = {.serve = serve_not_found, .max_body_bytes = SMALL_BODY_BYTES};
    const char *method = text_is(request->method, "HEAD") ? "GET" : request->method;
    for (size_t i = 0; i < server->route_count; i++) {
        const struct http_route *route = &server->routes[i];
        if (!path_matches(route->path, request->path)) {
            continue;
        }
        if (route->method && !text_is(route->method, method)) {
            best.serve = best.path ? best.serve : serve_wrong_method;
        } else if (!best.path || strcspn(route->path, "*") > strcspn(best.path, "*")) {
            best = *route;
        }
    }
    return best;
}

static struct http_refusal on_head(void *arg, struct http_message *request)
{
    struct connection *connection = arg;
    connection->route = find_route(connection->server, request);
    const struct http_route *route = &connection->route;
    if (route->admit && !route->admit(route->arg, connection->exchange, &connection->denial)) {
        return (struct http_refusal){401, connection->denial.message};
    }
    request->max_body_bytes = route->max_body_bytes ? route->max_body_bytes : HTTP_MAX_BODY_BYTES;
    int64_t declared = 0;
    (void)text_to_int(text_or(http_header(connection->exchange, "content-length"), "0"), &declared);
    if (strcasecmp(text_or(http_header(connection->exchange, "expect"), ""), "100-continue") == 0 &&
        (size_t)declared <= request->max_body_bytes) {
        static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
        channel_write(connection->channel, go_on, strlen(go_on));
    }
    return (struct http_refusal){0};
}

static void serve(void *arg)
{
    struct connection *connection = arg;
    if (connection->server) {
        connection->phase = PHASE_SERVING;
        extend_deadline(connection);
        connection->route.serve(connection->route.arg, connection->exchange);
    }
}

/* Reads towards one request, and serves it if it is whole. Returns the bytes used. */
static size_t read_request(struct connection *connection, const char *data, size_t length)
{
    struct http_server *server = connection->server;
    if (!connection->exchange) {
        connection->exchange = NEW(struct http_exchange);
        *connection->exchange = (struct http_exchange){
            .channel = connection->channel, .progressed = on_progress, .connection = connection};
    }
    if (connection->phase == PHASE_IDLE) {
        connection->phase = PHASE_READING;
        timer_start(connection->deadline, HTTP_REQUEST_TIMEOUT_MS);
    }
    struct http_exchange *exchange = connection->exchange;
    struct http_progress progress = http_reader_feed(connection->reader, &exchange->request, data, length);
    count_body(connection, exchange->request.body.length);
    if (server->body_bytes > HTTP_MAX_BUFFERED_BYTES && connection->body_bytes > SMALL_BODY_BYTES) {
        progress.refusal = (struct http_refusal){503, "too many large requests at once; try again"};
    }
    if (progress.refusal.status) {
        exchange->request.keep_alive = false;
        http_reply_text(exchange, progress.refusal.status, "%s\n", progress.refusal.reason);
    } else if (progress.complete) {
        DL_DELETE(server->connections, connection);
        DL_APPEND(server->connections, connection);
        if (connection->body_bytes > SMALL_BODY_BYTES) {
            connection->phase = PHASE_QUEUED;
            timer_start(connection->turn, 0);
        } else {
            serve(connection);
        }
    }
    return progress.used;
}

static bool takes_input(const struct connection *connection)
{
    return connection->server && (connection->phase == PHASE_READING ||
                                  (connection->phase == PHASE_IDLE && !channel_queued(connection->channel)));
}

static bool passes_input_on(const struct connection *connection)
{
    return connection->server && connection->switched && connection->phase == PHASE_SERVING;
}

static void on_received(void *arg, const char *data, size_t length)
{
    struct connection *connection = arg;
    if (!connection->ahead.length && passes_input_on(connection)) {
        connection->exchange->listener.received(connection->exchange->listener_arg, data, length);
        return;
    }
    size_t used =
        !connection->ahead.length && takes_input(connection) ? read_request(connection, data, length) : 0;
    if (used < length && connection->phase != PHASE_LEAVING) {
        buffer_add(&connection->ahead, data + used, length - used);
        channel_pause(connection->channel, connection->ahead.length > MAX_AHEAD_BYTES);
    }
}

static void on_written(void *arg)
{
    struct connection *connection = arg;
    struct http_exchange *exchange = connection->exchange;
    extend_deadline(connection);
    if (exchange && exchange->full && channel_queued(connection->channel) <= HTTP_STREAM_WINDOW_BYTES / 2) {
        exchange->full = false;
        if (exchange->listener.drained) {
            exchange->listener.drained(exchange->listener_arg);
        }
    }
    if (connection->ahead.length && (takes_input(connection) || passes_input_on(connection))) {
        AUTO_BUFFER ahead = connection->ahead;
        connection->ahead = (struct buffer){0};
        channel_pause(connection->channel, false);
        on_received(connection, ahead.data, ahead.length);
    }
}

static void on_closed(void *arg)
{
    struct connection *connection = arg;
    struct http_exchange *exchange = connection->exchange;
    drop(connection);
    if (connection->phase != PHASE_SERVING) {
        http_exchange_free(exchange);
    } else {
        exchange->channel = NULL;
        if (exchange->listener.gone) {
            exchange->listener.gone(exchange->listener_arg);
        }
    }
    http_reader_free(connection->reader);
    timer_free(connection->deadline);
    timer_free(connection->turn);
    buffer_free(&connection->ahead);
    free(connection);
}

static void on_connection(uv_stream_t *stream, int status)
{
    static const struct channel_listener listener = {on_received, on_written, on_closed};
    struct http_server *server = stream->data;
    if (status < 0) {
        return;
    }
    struct connection *connection = NEW(struct connection);
    connection->server = server;
    connection->phase = PHASE_READING;
    connection->reader = http_reader_new(on_head, connection);
    connection->deadline = timer_new(server->clock, drop, connection);
    connection->turn = timer_new(server->clock, serve, connection);
    connection->channel = channel_accept(stream, server->tls_context, &listener, connection);
    timer_start(connection->deadline, HTTP_REQUEST_TIMEOUT_MS);
    DL_APPEND(server->connections, connection);
    server->connection_count++;
    if (server->tls && !server->tls_context) {
        drop(connection);
    } else if (server->connection_count > HTTP_MAX_CONNECTIONS) {
        struct connection *waiting = server->connections;
        while (waiting != connection && (waiting->phase == PHASE_QUEUED || waiting->phase == PHASE_SERVING)) {
            waiting = waiting->next;
        }
        drop(waiting);
    }
}

static int bind_to(struct http_server *server, const char *host, int port)
{
    struct sockaddr_storage address;
    int result = strchr(host, ':') ? uv_ip6_addr(host, port, (struct sockaddr_in6 *)&address)
                                   : uv_ip4_addr(host, port, (struct sockaddr_in *)&address);
    return result ? result : uv_tcp_bind(&server->tcp, (struct sockaddr *)&address, 0);
}

struct http_server *http_server_new(struct loop *loop, const char *address, bool tls, struct error *err)
{
    int port = 0;
    AUTO_FREE char *host = host_port_split(address, &port, err);
    if (!host) {
        return NULL;
    }
    struct http_server *server = NEW(struct http_server);
    server->clock = loop_clock(loop);
    server->tls = tls;
    uv_tcp_init(loop_uv(loop), &server->tcp);
    server->tcp.data = server;
    int result = bind_to(server, text_is(host, "localhost") ? "127.0.0.1" : text_or(host, "::"), port);
    if (result == UV_EAFNOSUPPORT && !*host) {
        result = bind_to(server, "0.0.0.0", port);
    }
    result = result ? result : uv_listen((uv_stream_t *)&server->tcp, SOMAXCONN, on_connection);
    if (result != 0) {
        error_set(err, ERROR_INVALID,
                  "cannot listen on %s: %s; name a free port on an IP address of this host", address,
                  uv_strerror(result));
        http_server_free(server);
        return NULL;
    }
    return server;
}

static void on_server_closed(uv_handle_t *handle)
{
    struct http_server *server = handle->data;
    SSL_CTX_free(server->tls_context);
    free(server->routes);
    free(server);
}

void http_server_free(struct http_server *server)
{
    if (!server) {
        return;
    }
    while (server->connections) {
        drop(server->connections);
    }
    uv_close((uv_handle_t *)&server->tcp, on_server_closed);
}

int http_server_port(const struct http_server *server)
{
    struct sockaddr_in6 address = {0}; /* Both families keep the port in the same place. */
    int length = sizeof(address);
    uv_tcp_getsockname(&server->tcp, (struct sockaddr *)&address, &length);
    return ntohs(address.sin6_port);
}

void http_server_route(struct http_server *server, const struct http_route *route)
{
    server->routes = xreallocarray(server->routes, server->route_count + 1, sizeof(*route));
    server->routes[server->route_count++] = *route;
}

bool http_server_set_tls_policy(struct http_server *server, const struct tls_policy *policy,
                                struct error *err)
{
    server->tls_policy = *policy;
    return server->tls_context ? tls_policy_apply(policy, server->tls_context, err)
                               : tls_policy_check(policy, err);
}

bool http_server_set_certificate(struct http_server *server, const struct pki_pair *pair, struct error *err)
{
    SSL_CTX *context = channel_tls_context(pair, err);
    if (context && !tls_policy_apply(&server->tls_policy, context, err)) {
        SSL_CTX_free(context);
        return false;
    }
    if (context) {
        SSL_CTX_free(server->tls_context);
        server->tls_context = context;
    }
    return context != NULL;
}
