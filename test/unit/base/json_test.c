#include "test/unit/check.h"

#include "common/base/packed.h"

static const char *const texts[] = {
    "{}",
    " [ ] ",
    "0",
    "-0",
    "12",
    "012",
    "-12",
    "1.5",
    "1e3",
    "1x",
    "true",
    "truex",
    "null",
    "nul",
    "",
    " ",
    "999999999999999999",
    "9223372036854775807",
    "-9223372036854775808",
    "9223372036854775808",
    "\"\"",
    "\"a",
    "\"a\\",
    "\"a\\\"b\"",
    "\"\\u0000\"",
    "\"\\ud83d\\ude00\"",
    "\"\\ud83d\"",
    "\"\xc3\xa9\"",
    "\"\xc3\"",
    "\"\x7f\"",
    "\"\t\"",
    "[1,]",
    "[,1]",
    "[1 2]",
    "[1}",
    "[1",
    "[1]]",
    "{\"a\":1,}",
    "{\"a\"}",
    "{\"a\":}",
    "{a:1}",
    "{\"a\":1,\"b\":2,\"a\":3}",
    "{\"\\n\":1}",
    "{\"\\u0000\":1}",
    "{\"\xc3\xa9\":[{}]}",
    "{ \"a\" : [ true , false ] ,\n\"b\":{\"c\":null}}\r\n",
};

static void assert_written_as(const json_t *value, const char *expected)
{
    AUTO_FREE char *text = jx_dump(value);
    assert_string_equal(text, expected);
}

static void assert_survives(const json_t *value)
{
    AUTO_FREE char *expected = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    assert_written_as(value, expected);
    json_auto_t *clone = jx_clone(value);
    assert_written_as(clone, expected);
    AUTO_BUFFER bytes = {0};
    packed_write(&bytes, value);
    json_auto_t *unpacked = packed_read(bytes.data);
    assert_written_as(unpacked, expected);
}

static void assert_read_as_by_jansson(const char *text, size_t length)
{
    json_auto_t *theirs = json_loadb(text, length, JSON_ALLOW_NUL | JSON_DECODE_ANY, NULL);
    struct error err = {0};
    json_auto_t *ours = jx_parse(text, length, &err);
    if (theirs) {
        assert_true(json_equal(ours, theirs));
        assert_survives(ours);
    } else {
        assert_null(ours);
        assert_contains(err.message, "JSON line");
    }
}

static void text_is_read_and_written_as_by_jansson(UNUSED void **state)
{
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        for (size_t length = 0; length <= strlen(texts[i]); length++) {
            assert_read_as_by_jansson(texts[i], length);
        }
    }
}

static void deep_nesting_is_left_to_jansson(UNUSED void **state)
{
    static const size_t depths[] = {64, 65, 2000, 100000};
    for (size_t i = 0; i < COUNT_OF(depths); i++) {
        AUTO_FREE char *text = xmalloc(2 * depths[i]);
        memset(text, '[', depths[i]);
        memset(text + depths[i], ']', depths[i]);
        assert_read_as_by_jansson(text, 2 * depths[i]);
    }
}

static void a_common_string_shrinks_and_what_was_packed_before_still_reads(UNUSED void **state)
{
    json_auto_t *value = from_yaml("{message: There is not enough quota left in this queue}");
    AUTO_BUFFER first = {0};
    AUTO_BUFFER last = {0};
    packed_write(&first, value);
    for (int i = 0; i < 1000; i++) {
        last.length = 0;
        packed_write(&last, value);
    }
    assert_in_range(last.length, 3, 6);
    assert_true(first.length > 40);
    json_auto_t *early = packed_read(first.data);
    json_auto_t *late = packed_read(last.data);
    assert_true(json_equal(early, value) && json_equal(late, value));
}

static void keys_beyond_the_table_are_spelled_out(UNUSED void **state)
{
    json_auto_t *object = json_object();
    for (int i = 0; i < 5000; i++) {
        AUTO_FREE char *key = xasprintf("%0*d", i % 100, i);
        json_object_set_new(object, key, json_integer(-i));
    }
    assert_survives(object);
}

static void a_clone_shares_no_container(UNUSED void **state)
{
    json_auto_t *value = from_yaml("{a: {b: [1]}}");
    json_auto_t *clone = jx_clone(value);
    json_array_clear(jx_get(clone, "a.b"));
    assert_json(value, "{a: {b: [1]}}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_is_read_and_written_as_by_jansson),
        cmocka_unit_test(deep_nesting_is_left_to_jansson),
        cmocka_unit_test(a_common_string_shrinks_and_what_was_packed_before_still_reads),
        cmocka_unit_test(keys_beyond_the_table_are_spelled_out),
        cmocka_unit_test(a_clone_shares_no_container),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
