/* A plain socket, a relay, and behind that a server which switches protocols. */
#include <arpa/inet.h>
#include <unistd.h>

#include "common/net/tunnel.h"
#include "common/net/upgrade_reader.h"
#include "test/unit/net/rig.h"

#define ASKS(path, headers) "GET " path " HTTP/1.1\r\nConnection: Upgrade\r\n" headers "\r\n"
#define SPDY "Upgrade: SPDY/3.1\r\n"

enum {
    FLOOD_BYTES = 256 << 20,
    KERNEL_BYTES = 48 << 20, /* More than the buffers of four sockets hold. */
    QUIET_TURNS = 20,
};

static struct rig rig;
static struct http_server *front;
static struct http_client *client;
static int caller;

static struct relay_state {
    struct tunnel *tunnel;
    bool ended;
} relay;

static struct far_side {
    struct http_exchange *exchange;
    json_t *headers;
    int requests;
    struct buffer got;
    bool full;
} far;

static struct buffer heard;
static bool hung_up;

static void far_gone(UNUSED void *arg)
{
    http_stream_end(far.exchange, false);
    far.exchange = NULL;
}

static void far_drained(UNUSED void *arg)
{
    far.full = false;
}

static void far_received(UNUSED void *arg, const char *data, size_t length)
{
    buffer_add(&far.got, data, length);
}

static void serve_far(UNUSED void *arg, struct http_exchange *exchange)
{
    far.requests++;
    json_decref(far.headers);
    far.headers = jx_ref(http_headers(exchange));
    if (text_is(http_path(exchange), "/refuse")) {
        http_reply_text(exchange, 403, "not you");
        return;
    }
    far.exchange = exchange;
    http_listen(exchange, &(struct http_listener){far_gone, far_drained, far_received}, NULL);
    http_add_header(exchange, "Upgrade", http_header(exchange, "upgrade"));
    http_add_header(exchange, "X-Stream-Protocol-Version", "v4");
    http_add_header(exchange, "Audit-Id", "the far side's");
    http_stream_switch(exchange);
    http_stream_write(exchange, "hello", 5);
}

static void on_tunnel_ended(UNUSED void *arg)
{
    tunnel_close(relay.tunnel);
    relay = (struct relay_state){.ended = true};
}

static void on_answer(void *exchange, const struct http_response *response)
{
    relay.tunnel = tunnel_open(loop_clock(rig.loop), exchange, response, on_tunnel_ended, NULL);
    if (!relay.tunnel) {
        http_reply_text(exchange, 502, "%d %s", response->status,
                        response->err ? response->err->message : response->body);
    }
}

static void serve_front(UNUSED void *arg, struct http_exchange *exchange)
{
    json_auto_t *offer = tunnel_offer(exchange);
    const char *lines[16] = {0};
    JX_EACH (offer, line) {
        lines[JX_INDEX(line)] = json_string_value(line);
    }
    AUTO_FREE char *url = xasprintf("%s%s", rig.url, http_target(exchange));
    if (offer) {
        http_send(client, &(struct http_request){http_method(exchange), url, lines, .upgrade = true},
                  &(struct http_handler){on_answer}, exchange);
    } else {
        http_reply_text(exchange, 400, "no offer");
    }
}

static bool hear(void)
{
    static char piece[1 << 20];
    ssize_t count = recv(caller, piece, sizeof(piece), MSG_DONTWAIT);
    buffer_add(&heard, piece, count > 0 ? (size_t)count : 0);
    hung_up |= count == 0;
    return true;
}

static void say(const char *text)
{
    assert_int_equal(send(caller, text, strlen(text), 0), strlen(text));
}

static void open_tunnel(void)
{
    say(ASKS("/", SPDY));
    RUN_UNTIL(&rig, hear() && text_ends(buffer_text(&heard), "hello"));
    buffer_free(&heard);
}

static int set_up(UNUSED void **state)
{
    rig_start(&rig);
    http_server_route(rig.server, &(struct http_route){NULL, "/*", serve_far});
    client = http_client_new(
        rig.loop, &(struct http_client_options){.ca_pem = rig.authority.cert_pem, .server_name = "rig.test"});
    front = http_server_new(rig.loop, "127.0.0.1:0", false, NULL);
    http_server_route(front, &(struct http_route){NULL, "/*", serve_front});
    caller = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in address = {
        AF_INET, htons((uint16_t)http_server_port(front)), {htonl(INADDR_LOOPBACK)}};
    return connect(caller, (struct sockaddr *)&address, sizeof(address));
}

static int tear_down(UNUSED void **state)
{
    close(caller);
    RUN_UNTIL(&rig, !relay.tunnel && !far.exchange);
    http_client_free(client);
    http_server_free(front);
    rig_stop(&rig);
    json_decref(far.headers);
    buffer_free(&far.got);
    buffer_free(&heard);
    far = (struct far_side){0};
    relay.ended = hung_up = false;
    return 0;
}

static void passes_the_handshake_and_early_bytes_but_no_credentials(UNUSED void **state)
{
    say("POST /x?a=1&a=2 HTTP/1.1\r\nConnection: Upgrade\r\n" SPDY "Content-Length: 0\r\n"
        "X-Stream-Protocol-Version: v4\r\nX-Stream-Protocol-Version: v3\r\nAuthorization: Bearer mine\r\n"
        "Impersonate-User: root\r\nSec-WebSocket-Protocol: v5, "
        "base64url.bearer.authorization.k8s.io.bWluZQ\r\n"
        "\r\nearly");
    RUN_UNTIL(&rig, hear() && text_ends(buffer_text(&heard), "hello") && far.got.length == 5);
    assert_string_equal(heard.data, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\n" SPDY
                                    "X-Stream-Protocol-Version: v4\r\n\r\nhello");
    assert_string_equal(far.got.data, "early");
    assert_string_equal(http_target(far.exchange), "/x?a=1&a=2");
    json_object_del(far.headers, "host");
    json_object_del(far.headers, "user-agent");
    assert_json(far.headers, "{connection: [Upgrade], upgrade: [SPDY/3.1], content-length: ['0'],"
                             " sec-websocket-protocol: [v5], x-stream-protocol-version: [v4, v3]}");
}

static void a_refusal_opens_nothing(UNUSED void **state)
{
    say(ASKS("/refuse", SPDY) "GET /second HTTP/1.1\r\n\r\n");
    RUN_UNTIL(&rig, hear() && hung_up);
    assert_true(text_ends(heard.data, "403 not you"));
    assert_int_equal(far.requests, 1);
}

static void no_other_protocol_is_offered(UNUSED void **state)
{
    say(ASKS("/", "Upgrade: h2c\r\n"));
    RUN_UNTIL(&rig, hear() && hung_up);
    assert_true(text_ends(heard.data, "no offer"));
}

static void verifies_the_server(UNUSED void **state)
{
    http_client_configure(client, &(struct http_client_options){.ca_pem = rig.authority.cert_pem,
                                                                .verified_name = "other.test"});
    say(ASKS("/", SPDY));
    RUN_UNTIL(&rig, hear() && hung_up);
    assert_contains(heard.data, "for another name");
    assert_int_equal(far.requests, 0);
}

/* Byte N of a flood. The period is prime, so that a lost or repeated piece shows. */
static const char *flood_from(size_t offset)
{
    static char pattern[251 + HTTP_PIECE_BYTES];
    for (size_t i = pattern[1] ? sizeof(pattern) : 0; i < sizeof(pattern); i++) {
        pattern[i] = (char)(i % 251);
    }
    return pattern + offset % 251;
}

static void assert_flood(const struct buffer *got, size_t length)
{
    assert_int_equal(got->length, length);
    for (size_t at = 0; at < length; at += HTTP_PIECE_BYTES) {
        size_t piece = length - at < HTTP_PIECE_BYTES ? length - at : HTTP_PIECE_BYTES;
        assert_int_equal(memcmp(got->data + at, flood_from(at), piece), 0);
    }
}

/* Returns how much was taken before `offer` took no more for a while. */
static size_t flood(size_t (*offer)(const char *data))
{
    size_t sent = 0;
    for (int quiet = 0; quiet < QUIET_TURNS && sent < FLOOD_BYTES;) {
        size_t taken = offer(flood_from(sent));
        sent += taken;
        quiet = taken ? 0 : quiet + 1;
        rig_turn(&rig, clock_now_ms(loop_clock(rig.loop)), "");
    }
    assert_in_range(sent, HTTP_STREAM_WINDOW_BYTES, KERNEL_BYTES);
    return sent;
}

static size_t offer_from_far(const char *data)
{
    if (far.full) {
        return 0;
    }
    far.full = !http_stream_write(far.exchange, data, HTTP_PIECE_BYTES);
    return HTTP_PIECE_BYTES;
}

static size_t offer_from_caller(const char *data)
{
    ssize_t count = send(caller, data, HTTP_PIECE_BYTES, MSG_DONTWAIT);
    return count > 0 ? (size_t)count : 0;
}

static void a_slow_caller_holds_the_server_back_and_is_left_to_close_first(UNUSED void **state)
{
    open_tunnel();
    size_t sent = flood(offer_from_far);
    say("ping");
    RUN_UNTIL(&rig, far.got.length == 4);
    far_gone(NULL);
    RUN_UNTIL(&rig, hear() && heard.length >= sent);
    assert_flood(&heard, sent);
    for (int turn = 0; turn < QUIET_TURNS; turn++) {
        say("ping");
        rig_turn(&rig, clock_now_ms(loop_clock(rig.loop)), "");
    }
    assert_true(hear() && !hung_up && !relay.ended);
}

static void a_server_that_leaves_after_little_output_ends_it_at_once(UNUSED void **state)
{
    open_tunnel();
    int64_t began_ms = clock_now_ms(loop_clock(rig.loop));
    http_stream_write(far.exchange, "bye", 3);
    far_gone(NULL);
    RUN_UNTIL(&rig, hear() && hung_up);
    assert_string_equal(heard.data, "bye");
    assert_true(relay.ended && clock_now_ms(loop_clock(rig.loop)) - began_ms < TUNNEL_LINGER_MS);
}

static void a_slow_server_holds_the_caller_back_and_loses_nothing(UNUSED void **state)
{
    open_tunnel();
    http_stream_pause(far.exchange, true);
    size_t sent = flood(offer_from_caller);
    http_stream_write(far.exchange, "pong", 4);
    RUN_UNTIL(&rig, hear() && heard.length == 4);
    http_stream_pause(far.exchange, false);
    RUN_UNTIL(&rig, far.got.length >= sent);
    assert_flood(&far.got, sent);
}

static void a_caller_who_leaves_ends_it_for_the_server(UNUSED void **state)
{
    open_tunnel();
    shutdown(caller, SHUT_RDWR);
    RUN_UNTIL(&rig, !far.exchange);
    assert_true(relay.ended);
}

static const struct answer_case {
    const char *name;
    const char *text;
    int status;
    const char *rest; /* The body, or after 101 what is left over, or the problem. */
} answers[] = {
    {"a switch", "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\n" SPDY "\r\nframes", 101, "frames"},
    {"a chunked refusal", "HTTP/1.1 403 No\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\n\r\n", 403,
     "no"},
    {"a body that ends with the connection", "HTTP/1.1 500 No\r\n\r\nno", 500, "no"},
    {"a cut answer", "HTTP/1.1 101 OK\r\nUpgr", 0, "the connection closed before the answer came"},
    {"not HTTP", "SSH-2.0\r\n", 0, "the answer is not valid HTTP/1.1"},
};

static void reads_an_answer_byte_by_byte(void **state)
{
    const struct answer_case *row = *state;
    struct upgrade_answer answer = {0};
    struct upgrade_reader *reader = upgrade_reader_new(&answer);
    const char *rest = row->text;
    while (*rest && !answer.complete && !answer.problem) {
        rest += upgrade_reader_feed(reader, rest, 1);
    }
    if (!answer.complete && !answer.problem) {
        upgrade_reader_end(reader);
    }
    assert_int_equal(answer.status, row->status);
    assert_string_equal(text_or(answer.problem, text_or(answer.body.data, rest)), row->rest);
    upgrade_reader_free(reader);
    buffer_free(&answer.head);
    buffer_free(&answer.body);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(passes_the_handshake_and_early_bytes_but_no_credentials),
        TEST(a_refusal_opens_nothing),
        TEST(no_other_protocol_is_offered),
        TEST(verifies_the_server),
        TEST(a_slow_caller_holds_the_server_back_and_is_left_to_close_first),
        TEST(a_server_that_leaves_after_little_output_ends_it_at_once),
        TEST(a_slow_server_holds_the_caller_back_and_loses_nothing),
        TEST(a_caller_who_leaves_ends_it_for_the_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_CASES(answers, reads_an_answer_byte_by_byte);
}
