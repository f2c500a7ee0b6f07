#include "test/unit/check.h"

#include "common/base/object.h"
#include "common/base/timestamp.h"

static void yaml_reads_as_people_save_it(UNUSED void **state)
{
    json_auto_t *got =
        from_yaml("\xef\xbb\xbf# note\r\n---\r\na: &x {b: 1, c: 007}\r\nd:\r\n  <<: *x\r\n  b: 'true'\r\n");
    assert_json(got, "{a: {b: 1, c: '007'}, d: {b: 'true', c: '007'}}");
}

static void yaml_refuses_endless_aliases(UNUSED void **state)
{
    struct error err = {0};
    assert_null(yaml_to_json("&a [*a]", 7, &err));
    assert_contains(err.message, "alias");
}

static void a_merge_diff_applies_back(UNUSED void **state)
{
    json_auto_t *from = from_yaml("{a: {b: 1, c: 2}, d: [1], e: 1}");
    json_auto_t *to = from_yaml("{a: {b: 1, f: {g: 1}}, d: [2], e: 1}");
    json_auto_t *patch = jx_merge_diff(from, to);
    assert_json(patch, "{a: {c: null, f: {g: 1}}, d: [2]}");
    jx_merge(from, patch);
    assert_true(json_equal(from, to));
}

static void loops_honour_break_and_continue(UNUSED void **state)
{
    json_auto_t *root = from_yaml("{list: [1, 2, 4, 8], map: {a: 1, b: 2, c: 4, d: 8}}");
    json_int_t sum = 0;
    JX_EACH (jx_get(root, "list"), item) {
        if (JX_INDEX(item) == 0) {
            continue;
        }
        sum += json_integer_value(item);
        if (JX_INDEX(item) == 2) {
            break;
        }
    }
    JX_EACH_KEY (jx_get(root, "map"), key, value) {
        if (text_is(key, "a")) {
            continue;
        }
        sum += 100 * json_integer_value(value);
        if (text_is(key, "c")) {
            break;
        }
    }
    assert_int_equal(sum, 606);
}

static void times_and_durations(UNUSED void **state)
{
    assert_int_equal(timestamp_parse("1970-01-01T01:00:01.25+01:00"), 1250);
    assert_int_equal(timestamp_parse(timestamp(86400000).text), 86400000);
    assert_string_equal(timestamp_micro(1250).text, "1970-01-01T00:00:01.250000Z");
    int64_t ms = 0;
    assert_true(duration_parse("1h1.5s", &ms));
    assert_string_equal(duration_format(ms).text, "1h1.5s");
    assert_false(duration_parse("15", &ms));
    assert_false(duration_parse("-1s", &ms));
}

static void text_is_made_safe(UNUSED void **state)
{
    json_auto_t *cut = jx_text("caf\xc3");
    assert_string_equal(json_string_value(cut), "caf?");
    AUTO_FREE char *escaped = text_url_escape("a/b?c=d e");
    assert_string_equal(escaped, "a%2Fb%3Fc%3Dd%20e");
    AUTO_FREE char *decoded = base64_decode("aGVs\r\n bG8=", NULL);
    assert_string_equal(decoded, "hello");
    assert_null(base64_decode("a=bc", NULL));
}

static void a_condition_keeps_its_time_while_it_holds(UNUSED void **state)
{
    json_auto_t *status = json_object();
    assert_true(condition_set(status, "Active", true, "A", "", 1000));
    assert_false(condition_set(status, "Active", true, "A", "", 2000));
    assert_true(condition_set(status, "Active", true, "B", "", 3000));
    assert_int_equal(condition_since_ms(status, "Active"), 1000);
    assert_true(condition_set(status, "Active", false, "B", "", 4000));
    assert_int_equal(condition_since_ms(status, "Active"), 4000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(yaml_reads_as_people_save_it),
        cmocka_unit_test(yaml_refuses_endless_aliases),
        cmocka_unit_test(a_merge_diff_applies_back),
        cmocka_unit_test(loops_honour_break_and_continue),
        cmocka_unit_test(times_and_durations),
        cmocka_unit_test(text_is_made_safe),
        cmocka_unit_test(a_condition_keeps_its_time_while_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
