#include "common/net/http_reader.h"

#include "common/net/http_server.h"
#include "test/unit/check.h"

#define POST "POST / HTTP/1.1\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

static const struct reader_case {
    const char *name;
    const char *text;
    int refusal;
    const char *want;
} cases[] = {
    {"unescapes the path and query", "GET /a%20b?x=1+2&y=%26&x=later&flag HTTP/1.1\r\n\r\n", 0,
     "{path: /a b, query: {x: 1 2, y: '&', flag: ''}, headers: {}, body: ''}"},
    {"gathers repeated and empty headers", "GET / HTTP/1.1\r\nA-b: 1 \r\nEmpty:\r\na-B: 2\r\n\r\n", 0,
     "{path: /, query: {}, headers: {a-b: ['1', '2'], empty: ['']}, body: ''}"},
    {"joins chunks and drops trailers", CHUNKED "2\r\nab\r\n1\r\nc\r\n0\r\nUser: root\r\n\r\n", 0,
     "{path: /, query: {}, headers: {transfer-encoding: [chunked]}, body: abc}"},
    {"refuses two framings", POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400},
    {"refuses two lengths", POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400},
    {"refuses a header ended by CR alone", POST "A:\rxTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400},
    {"refuses a space before the colon", POST "Content-Length : 1\r\n\r\na", 400},
    {"refuses a chunk that runs over", CHUNKED "1\r\nabc0\r\n\r\n", 400},
    {"refuses a tab in the target", "GET /a\tb HTTP/1.1\r\n\r\n", 400},
    {"refuses a declared large body unread", POST "Content-Length: 11\r\n\r\n", 413},
    {"refuses large chunks", CHUNKED "b\r\n0123456789a", 413},
    {"refuses NUL in a path", "GET /a%00 HTTP/1.1\r\n\r\n", 400},
    {"refuses a cut escape", "GET /?a=%4 HTTP/1.1\r\n\r\n", 400},
    {"refuses another protocol", "\x16\x03\x01 hello", 400},
};

static struct http_refusal allow_ten_bytes(UNUSED void *arg, struct http_message *message)
{
    message->max_body_bytes = 10;
    return (struct http_refusal){0};
}

static void check_in_pieces(const struct reader_case *row, size_t piece)
{
    struct http_reader *reader = http_reader_new(allow_ten_bytes, NULL);
    struct http_message message = {0};
    struct http_progress progress = {0};
    for (const char *at = row->text; *at && !progress.refusal.status; at += progress.used) {
        assert_false(progress.complete);
        progress = http_reader_feed(reader, &message, at, strnlen(at, piece));
    }
    assert_int_equal(progress.refusal.status, row->refusal);
    if (row->want) {
        assert_true(progress.complete);
        json_auto_t *got = json_pack("{ss sO sO ss}", "path", message.path, "query", message.query, "headers",
                                     message.headers, "body", buffer_text(&message.body));
        assert_json(got, row->want);
    }
    http_message_clear(&message);
    http_reader_free(reader);
}

static void check_case(void **state)
{
    check_in_pieces(*state, 1);
    check_in_pieces(*state, 1 << 20);
}

static void refuses_long_and_many_headers(UNUSED void **state)
{
    AUTO_FREE char *long_one = xasprintf("GET / HTTP/1.1\r\nA: %0*d\r\n\r\n", HTTP_MAX_HEADER_BYTES, 0);
    check_in_pieces(&(struct reader_case){.text = long_one, .refusal = 431}, 1 << 20);
    AUTO_BUFFER many = {0};
    buffer_printf(&many, "GET / HTTP/1.1\r\n");
    for (int i = 0; i < 2000; i++) {
        buffer_printf(&many, "A: b\r\n");
    }
    check_in_pieces(&(struct reader_case){.text = many.data, .refusal = 431}, 1 << 20);
}

static void stops_between_requests(UNUSED void **state)
{
    static const char first[] = POST "Content-Length: 2\r\n\r\nab";
    AUTO_FREE char *both = xasprintf("%sGET /next HTTP/1.1\r\nConnection: close\r\n\r\n", first);
    struct http_reader *reader = http_reader_new(allow_ten_bytes, NULL);
    struct http_message message = {0};
    assert_int_equal(http_reader_feed(reader, &message, both, strlen(both)).used, strlen(first));
    assert_true(message.keep_alive);
    http_message_clear(&message);
    assert_true(
        http_reader_feed(reader, &message, both + strlen(first), strlen(both + strlen(first))).complete);
    assert_string_equal(message.path, "/next");
    assert_false(message.keep_alive);
    http_message_clear(&message);
    http_reader_free(reader);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(refuses_long_and_many_headers),
                                       cmocka_unit_test(stops_between_requests)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
