/* The client and the server against each other. */
#include <arpa/inet.h>
#include <assert.h>
#include <unistd.h>

#include "test/unit/net/rig.h"

static struct rig rig;
static struct http_client *client;
static struct pki_trust *trust;
static struct http_exchange *held; /* By /hold. */
static int holds;
static bool gone;
static bool drained;

static struct outcome {
    bool done;
    struct error err;
    int status;
    struct buffer body;
} outcome;

static void serve_echo(UNUSED void *arg, struct http_exchange *exchange)
{
    size_t length = 0;
    const char *body = http_body(exchange, &length);
    http_reply(exchange, 200, "text/plain", body, length);
}

static void serve_peer(UNUSED void *arg, struct http_exchange *exchange)
{
    http_reply_text(exchange, 200, "%s", text_or(http_peer(exchange, trust), "nobody"));
}

static void serve_host(UNUSED void *arg, struct http_exchange *exchange)
{
    http_reply_text(exchange, 200, "%s", http_header(exchange, "host"));
}

static void serve_name(void *name, struct http_exchange *exchange)
{
    http_reply_text(exchange, 200, "%s", (const char *)name);
}

static void on_gone(UNUSED void *arg)
{
    gone = true;
    http_stream_end(held, false);
}

static void on_drained(UNUSED void *arg)
{
    drained = true;
}

static void serve_hold(UNUSED void *arg, struct http_exchange *exchange)
{
    held = exchange;
    holds++;
    http_listen(exchange, &(struct http_listener){on_gone, on_drained}, NULL);
}

static void on_done(UNUSED void *arg, const struct http_response *response)
{
    outcome.done = true;
    outcome.err = response->err ? *response->err : (struct error){0};
    outcome.status = response->status;
    buffer_add(&outcome.body, response->body, response->length);
}

static void on_data(UNUSED void *arg, const char *data, size_t length)
{
    assert_in_range(length, 1, HTTP_PIECE_BYTES);
    buffer_add(&outcome.body, data, length);
}

static struct http_transfer *start(const char *method, const char *path, const char *body,
                                   struct http_handler handler)
{
    buffer_free(&outcome.body);
    outcome = (struct outcome){0};
    AUTO_FREE char *url = xasprintf("%s%s", rig.url, path);
    handler.done = on_done;
    return http_send(client, &(struct http_request){method, url, NULL, body, body ? strlen(body) : 0},
                     &handler, NULL);
}

static const char *fetch(const char *method, const char *path, const char *body)
{
    start(method, path, body, (struct http_handler){0});
    RUN_UNTIL(&rig, outcome.done);
    return buffer_text(&outcome.body);
}

static int set_up(UNUSED void **state)
{
    rig_start(&rig);
    trust = pki_trust_new(rig.authority.cert_pem);
    client = http_client_new(rig.loop, &(struct http_client_options){.ca_pem = rig.authority.cert_pem});
    http_server_route(rig.server, &(struct http_route){"POST", "/echo", serve_echo});
    http_server_route(rig.server, &(struct http_route){"GET", "/peer", serve_peer});
    http_server_route(rig.server, &(struct http_route){"GET", "/host", serve_host});
    http_server_route(rig.server, &(struct http_route){NULL, "/hold", serve_hold});
    http_server_route(rig.server, &(struct http_route){"GET", "/tree/*", serve_name, "tree"});
    http_server_route(rig.server, &(struct http_route){"GET", "/tree/leaf", serve_name, "leaf"});
    held = NULL;
    holds = 0;
    gone = drained = false;
    return 0;
}

static int tear_down(UNUSED void **state)
{
    http_client_free(client);
    pki_trust_free(trust);
    buffer_free(&outcome.body);
    rig_stop(&rig);
    return 0;
}

static void routes_by_longest_match_and_method(UNUSED void **state)
{
    assert_string_equal(fetch("GET", "/tree/leaf?x=1", NULL), "leaf");
    assert_string_equal(fetch("GET", "/tree/other", NULL), "tree");
    assert_string_equal(fetch("HEAD", "/tree/other", NULL), "");
    assert_int_equal(outcome.status, 200);
    fetch("GET", "/echo", NULL);
    assert_int_equal(outcome.status, 405);
    fetch("GET", "/nowhere", NULL);
    assert_int_equal(outcome.status, 404);
}

static void takes_a_body_up_to_the_limit(UNUSED void **state)
{
    AUTO_FREE char *body = xcalloc(HTTP_MAX_BODY_BYTES + 2, 1);
    memset(body, 'x', HTTP_MAX_BODY_BYTES + 1);
    assert_contains(fetch("POST", "/echo", body), "too large");
    assert_int_equal(outcome.status, 413);
    assert_true(text_is(fetch("POST", "/echo", body + 1), body + 1));
}

static const char *peer_seen_for(const struct pki_pair *pair)
{
    http_client_configure(
        client, &(struct http_client_options){rig.authority.cert_pem, pair->cert_pem, pair->key_pem});
    return fetch("GET", "/peer", NULL);
}

static void names_only_peers_of_the_trusted_issuer(UNUSED void **state)
{
    AUTO_PKI_PAIR namesake = rig_issue(NULL, PKI_AUTHORITY, "rig authority");
    AUTO_PKI_PAIR good = rig_issue(&rig.authority, PKI_CLIENT, "alice");
    AUTO_PKI_PAIR foreign = rig_issue(&namesake, PKI_CLIENT, "alice");
    AUTO_PKI_PAIR self_signed = rig_issue(NULL, PKI_CLIENT, "alice");
    AUTO_PKI_PAIR serving = rig_issue(&rig.authority, PKI_SERVER, "alice");
    AUTO_PKI_PAIR expired = {0};
    assert_true(pki_issue(&rig.authority, &(struct pki_request){PKI_CLIENT, "alice", NULL, 1000, 2000},
                          &expired, NULL));
    assert_string_equal(fetch("GET", "/peer", NULL), "nobody");
    assert_string_equal(peer_seen_for(&foreign), "nobody");
    assert_string_equal(peer_seen_for(&self_signed), "nobody");
    assert_string_equal(peer_seen_for(&serving), "nobody");
    assert_string_equal(peer_seen_for(&expired), "nobody");
    assert_string_equal(peer_seen_for(&good), "alice");
    /* On the same connection. */
    pki_trust_free(trust);
    trust = pki_trust_new(namesake.cert_pem);
    assert_string_equal(fetch("GET", "/peer", NULL), "nobody");
}

static void verifies_the_server(UNUSED void **state)
{
    http_client_configure(client,
                          &(struct http_client_options){rig.authority.cert_pem, .server_name = "rig.test"});
    assert_string_equal(fetch("POST", "/echo", "hello"), "hello");
    http_client_configure(client,
                          &(struct http_client_options){rig.authority.cert_pem, .server_name = "other.test"});
    fetch("POST", "/echo", "hello");
    assert_int_equal(outcome.err.code, ERROR_NOT_SENT);
    AUTO_PKI_PAIR stranger = rig_issue(NULL, PKI_AUTHORITY, "stranger");
    http_client_configure(client, &(struct http_client_options){stranger.cert_pem});
    fetch("POST", "/echo", "hello");
    assert_int_equal(outcome.err.code, ERROR_NOT_SENT);

    AUTO_PKI_PAIR serving = rig_issue(&stranger, PKI_SERVER, "rig");
    assert_true(http_server_set_certificate(rig.server, &serving, NULL));
    assert_string_equal(fetch("POST", "/echo", "hello"), "hello");
}

static void verifies_another_name_than_it_sends(UNUSED void **state)
{
    AUTO_PKI_PAIR stranger = rig_issue(NULL, PKI_AUTHORITY, "stranger");
    free(rig.url);
    rig.url = xasprintf("https://localhost:%d", http_server_port(rig.server));
    const struct http_client_options refusing[] = {
        {rig.authority.cert_pem},
        {rig.authority.cert_pem, .verified_name = "other.test"},
        {rig.authority.cert_pem, .verified_name = "rig"}, /* Only its subject. */
        {stranger.cert_pem, .verified_name = "rig.test"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(refusing); i++) {
        /* Twice each, as the second may find a connection or a session that the first left. */
        http_client_configure(client, &refusing[i / 2]);
        fetch("POST", "/echo", "hello");
        assert_int_equal(outcome.err.code, ERROR_NOT_SENT);
    }
    http_client_configure(client,
                          &(struct http_client_options){rig.authority.cert_pem, .verified_name = "rig.test"});
    assert_string_equal(fetch("POST", "/echo", "hello"), "hello");
    assert_string_equal(fetch("POST", "/echo", "again"), "again");
    assert_string_equal(fetch("GET", "/host", NULL), rig.url + strlen("https://"));
}

static void never_sends_a_write_twice(UNUSED void **state)
{
    fetch("POST", "/echo", "keeps a connection");
    start("POST", "/hold", "once", (struct http_handler){0});
    RUN_UNTIL(&rig, held);
    http_stream_end(held, false); /* Closes the connection without a word. */
    RUN_UNTIL(&rig, outcome.done || holds > 1);
    assert_int_equal(holds, 1);
    assert_int_equal(outcome.err.code, ERROR_NO_ANSWER);
}

static bool never(UNUSED void *arg)
{
    return false;
}

static void asks_before_sending(UNUSED void **state)
{
    start("POST", "/hold", "x", (struct http_handler){.may_send = never});
    RUN_UNTIL(&rig, outcome.done);
    assert_int_equal(outcome.err.code, ERROR_NOT_SENT);
    assert_int_equal(holds, 0);
}

static void a_paused_reader_fills_the_window_and_loses_nothing(UNUSED void **state)
{
    static char piece[16 << 10];
    struct http_transfer *transfer = start("GET", "/hold", NULL, (struct http_handler){.data = on_data});
    RUN_UNTIL(&rig, held);
    http_stream_begin(held, 200, "text/plain");
    http_stream_write(held, "x", 1);
    RUN_UNTIL(&rig, outcome.body.length);
    http_pause(transfer, true);
    size_t written = 1;
    for (int idle_turns = 0; idle_turns < 20; idle_turns++) {
        for (bool room = drained || written == 1; room; idle_turns = 0, drained = false) {
            room = http_stream_write(held, piece, sizeof(piece));
            written += sizeof(piece);
            assert_true(written < 64 << 20);
        }
        uv_run(loop_uv(rig.loop), UV_RUN_NOWAIT);
    }
    assert_int_equal(outcome.body.length, 1);
    http_pause(transfer, false);
    RUN_UNTIL(&rig, drained);
    http_stream_end(held, true);
    RUN_UNTIL(&rig, outcome.done);
    assert_int_equal(outcome.err.code, ERROR_NONE);
    assert_int_equal(outcome.body.length, written);
}

static void each_side_learns_that_the_other_broke_off(UNUSED void **state)
{
    struct http_transfer *transfer = start("GET", "/hold", NULL, (struct http_handler){0});
    RUN_UNTIL(&rig, holds == 1);
    http_cancel(transfer);
    RUN_UNTIL(&rig, gone);
    assert_false(outcome.done);

    start("GET", "/hold", NULL, (struct http_handler){.data = on_data});
    RUN_UNTIL(&rig, holds == 2);
    http_stream_begin(held, 200, "text/plain");
    http_stream_write(held, "half", 4);
    http_stream_end(held, false);
    RUN_UNTIL(&rig, outcome.done);
    assert_string_equal(outcome.body.data, "half");
    assert_int_equal(outcome.err.code, ERROR_NO_ANSWER);
}

static int connect_to(const struct http_server *server)
{
    struct sockaddr_in address;
    uv_ip4_addr("127.0.0.1", http_server_port(server), &address);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(fd >= 0);
    assert_int_equal(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
    return fd;
}

/* Whether the server has closed the socket. */
static bool drain(int fd, struct buffer *received)
{
    char data[4096];
    ssize_t count = recv(fd, data, sizeof(data), MSG_DONTWAIT);
    buffer_add(received, data, count > 0 ? (size_t)count : 0);
    return count == 0;
}

static void serves_plain_http_with_continue_and_pipelining(UNUSED void **state)
{
    struct http_server *plain = http_server_new(rig.loop, "localhost:0", false, NULL);
    http_server_route(plain, &(struct http_route){"POST", "/echo", serve_echo});
    int fd = connect_to(plain);
    AUTO_BUFFER received = {0};
    dprintf(fd, "POST /echo HTTP/1.1\r\nContent-Length: 3\r\nExpect: 100-continue\r\n\r\n");
    RUN_UNTIL(&rig, drain(fd, &received) || strstr(buffer_text(&received), "100 Continue"));
    dprintf(fd, "onePOST /echo HTTP/1.0\r\nContent-Length: 3\r\n\r\ntwo");
    RUN_UNTIL(&rig, drain(fd, &received));
    assert_contains(received.data, "\r\n\r\noneHTTP/1.1 200");
    assert_true(text_ends(received.data, "\r\n\r\ntwo"));
    close(fd);
    http_server_free(plain);
}

static void silent_connections_make_way(UNUSED void **state)
{
    start("GET", "/hold", NULL, (struct http_handler){0});
    RUN_UNTIL(&rig, held);
    static int silent[HTTP_MAX_CONNECTIONS];
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        silent[i] = connect_to(rig.server);
        uv_run(loop_uv(rig.loop), UV_RUN_NOWAIT);
    }
    AUTO_BUFFER received = {0};
    RUN_UNTIL(&rig, drain(silent[0], &received));
    assert_string_equal(fetch("POST", "/echo", "still served"), "still served");
    assert_false(gone);
    for (size_t i = 0; i < COUNT_OF(silent); i++) {
        /* A reset, so that thousands of sockets do not linger into the next test. */
        setsockopt(silent[i], SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
        close(silent[i]);
    }
}

static void a_taken_port_is_explained(UNUSED void **state)
{
    struct error err = {0};
    assert_null(http_server_new(rig.loop, rig.url + strlen("https://"), true, &err));
    assert_contains(err.message, "address already in use");
    assert_null(http_server_new(rig.loop, "8443", true, &err));
    assert_contains(err.message, "HOST:PORT");
}

static void restart_at_once(void *timer)
{
    timer_start(*(struct timer **)timer, 0);
}

static void a_busy_timer_starves_no_socket(UNUSED void **state)
{
    static struct timer *busy;
    busy = timer_new(loop_clock(rig.loop), restart_at_once, (void *)&busy);
    timer_start(busy, 0);
    assert_string_equal(fetch("POST", "/echo", "heard"), "heard");
    timer_free(busy);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(routes_by_longest_match_and_method),
        TEST(takes_a_body_up_to_the_limit),
        TEST(names_only_peers_of_the_trusted_issuer),
        TEST(verifies_the_server),
        TEST(verifies_another_name_than_it_sends),
        TEST(never_sends_a_write_twice),
        TEST(asks_before_sending),
        TEST(a_paused_reader_fills_the_window_and_loses_nothing),
        TEST(each_side_learns_that_the_other_broke_off),
        TEST(serves_plain_http_with_continue_and_pipelining),
        TEST(silent_connections_make_way),
        TEST(a_taken_port_is_explained),
        TEST(a_busy_timer_starves_no_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
