/* The stored days, and their sums. */
#include "test/unit/check.h"

#include "manager/usage/ledger.h"
#include "manager/usage/totals.h"

#define TODAY INT64_C(20454) /* 2026-01-01 */
#define NOON_MS (TODAY * DAY_MS + DAY_MS / 2)
#define KEYS(namespace, user) ((const char *const[USAGE_KEYS]){namespace, "q", user, "w", "f", "cpu"})
#define AUTO_LEDGER __attribute__((cleanup(ledger_clear))) struct usage_ledger

static void use(struct usage_ledger *ledger, const char *const *keys, int64_t from_s, int64_t to_s)
{
    ledger_use(ledger, keys, NOON_MS + from_s * 1000, NOON_MS + to_s * 1000, 3600, 0.25);
}

static json_t *items_of(const struct usage_ledger *ledger, const char *namespace, const char *by)
{
    struct usage_totals *totals = totals_new(namespace, NULL, NULL, by, NOON_MS, NULL);
    assert_true(totals_add(totals, ledger_find(ledger, TODAY)));
    AUTO_FREE char *items = totals_render(totals);
    AUTO_FREE char *list = xasprintf("[%s]", items);
    totals_free(totals);
    return jx_parse(list, strlen(list), NULL);
}

static int64_t hours_in(const struct usage_ledger *ledger)
{
    json_auto_t *items = items_of(ledger, NULL, "");
    return (int64_t)json_number_value(jx_get(items, "0.hours"));
}

static void pass_on(const struct usage_ledger *from, struct usage_ledger *to, const char *as_name)
{
    const struct usage_day *day = ledger_find(from, TODAY);
    for (size_t i = 0; i < day->shard_count; i++) {
        json_auto_t *stored = usage_day_encode(day, i, NOON_MS);
        assert_in_range(strlen(jx_str(stored, "data.rows")), 1, SHARD_BYTES);
        if (as_name) {
            jx_set(stored, "metadata.name", json_string(as_name));
        }
        ledger_absorb(to, stored);
    }
}

static void the_first_format_is_read_and_summed(UNUSED void **state)
{
    AUTO_LEDGER ledger = {0};
    json_auto_t *stored =
        from_yaml("{metadata: {name: davit-usage-2026-01-01-0}, data: {format: '1', rows: '["
                  "[\"b\",\"q\",\"ann\",\"w\",\"f\",\"cpu\",7200,3600,1800.0,1], "
                  "[\"a\",\"q\",\"ann\",\"\",\"f\",\"cpu\",3600,0,0,1],"
                  "[\"a\",\"q\",\"idle\",\"w\",\"f\",\"cpu\",0,0,0,1]]'}}");
    ledger_absorb(&ledger, stored);
    json_auto_t *all = items_of(&ledger, NULL, "day,user");
    assert_json(
        all,
        "[{day: '2026-01-01', user: ann, resource: cpu, hours: 3.0, borrowedHours: 1.0, lostHours: 0.5}]");
    json_auto_t *own = items_of(&ledger, "a", "namespace");
    assert_json(own, "[{namespace: a, resource: cpu, hours: 1.0, borrowedHours: 0.0, lostHours: 0.0}]");
}

static void a_deposed_leaders_late_write_adds_only_what_the_new_one_lacks(UNUSED void **state)
{
    AUTO_LEDGER old = {0};
    AUTO_LEDGER new = {0};
    AUTO_LEDGER reader = {0};
    use(&old, KEYS("a", "runs-on"), 0, 10);
    pass_on(&old, &new, NULL);
    use(&old, KEYS("a", "runs-on"), 10, 20);
    use(&old, KEYS("a", "has-ended"), 10, 15);
    use(&new, KEYS("a", "runs-on"), 0, 30);
    pass_on(&old, &new, NULL);
    assert_int_equal(hours_in(&new), 30 + 5);

    pass_on(&new, &reader, NULL);
    pass_on(&old, &reader, "davit-usage-2026-01-01-1");
    assert_int_equal(hours_in(&reader), 30 + 5);
}

static void a_large_day_is_sharded_and_bounded_and_loses_nothing(UNUSED void **state)
{
    AUTO_LEDGER ledger = {0};
    AUTO_LEDGER reader = {0};
    for (int i = 0; i < DAY_MAX_ROWS + 500; i++) {
        AUTO_FREE char *user = xasprintf("system:serviceaccount:a:account-%d", i);
        use(&ledger, KEYS("a", user), 0, 1);
    }
    pass_on(&ledger, &reader, NULL);
    assert_int_equal(map_size(&ledger_find(&reader, TODAY)->rows), DAY_MAX_ROWS + 1);
    assert_int_equal(hours_in(&reader), DAY_MAX_ROWS + 500);

    struct usage_totals *totals = totals_new(NULL, NULL, NULL, "day,user", NOON_MS, NULL);
    assert_true(totals_add(totals, ledger_find(&reader, TODAY)));
    assert_false(totals_add(totals, &(struct usage_day){TODAY + 1}));
    assert_int_equal(totals->next, TODAY + 1);
    totals_free(totals);
}

static void a_shard_that_cannot_be_read_is_named_and_never_written(UNUSED void **state)
{
    static const char *const data[] = {"{format: '2', rows: '[]'}", "{format: '1', rows: '[[1]]'}",
                                       "{format: '1', rows: '['}"};
    for (size_t i = 0; i < COUNT_OF(data); i++) {
        AUTO_LEDGER ledger = {0};
        AUTO_FREE char *text = xasprintf("{metadata: {name: davit-usage-2026-01-01-0}, data: %s}", data[i]);
        json_auto_t *stored = from_yaml(text);
        use(&ledger, KEYS("a", "early"), 0, 1);
        ledger_absorb(&ledger, stored);
        use(&ledger, KEYS("a", "late"), 0, 1);
        const struct usage_day *day = ledger_find(&ledger, TODAY);
        assert_true(!day->shards[0].dirty && day->shards[1].dirty);
        assert_contains(day->fault.message, "davit-usage-2026-01-01-0 cannot be read");
    }
}

static void a_day_stays_until_it_is_stored_and_is_never_begun_again(UNUSED void **state)
{
    AUTO_LEDGER ledger = {0};
    int64_t tomorrow_ms = NOON_MS + DAY_MS;
    use(&ledger, KEYS("a", "ann"), 0, 1);
    ledger_trim(&ledger, tomorrow_ms, tomorrow_ms);
    ledger_find(&ledger, TODAY)->shards[0].dirty = false;
    ledger_trim(&ledger, tomorrow_ms, tomorrow_ms);
    use(&ledger, KEYS("a", "ann"), 0, 1);
    assert_null(ledger_find(&ledger, TODAY));
}

static const struct range {
    const char *name;
    const char *since;
    const char *until;
    const char *by;
    const char *want;
} ranges[] = {
    {"thirty days by default", .want = "2025-12-02 2026-01-01"},
    {"days ago", "7d", "1d", .want = "2025-12-25 2025-12-31"},
    {"hours ago are rounded to their day", "13h", .want = "2025-12-31 2026-01-01"},
    {"dates, but none to come", "2025-02-28", "2030-01-01", .want = "2025-02-28 2026-01-01"},
    {"any age", "9223372036854775807d", .want = "1970-01-02 2026-01-01"},
    {"a date that does not exist", "2025-02-30", .want = "since takes a date"},
    {"a word", NULL, "yesterday", .want = "until takes a date"},
    {"the wrong way round", "1d", "2d", .want = "which is after 2025-12-30"},
    {"an unknown key", .by = "user,team", .want = "not \"team\""},
    {"a key twice", .by = "user,user", .want = "each once"},
};

static void check_range(void **state)
{
    const struct range *range = *state;
    struct error err = {0};
    struct usage_totals *totals = totals_new(NULL, range->since, range->until, range->by, NOON_MS, &err);
    AUTO_FREE char *days =
        totals ? xasprintf("%s %s", day_text(totals->first).text, day_text(totals->last).text) : NULL;
    totals_free(totals);
    assert_contains(days ? days : err.message, range->want);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_format_is_read_and_summed),
        cmocka_unit_test(a_deposed_leaders_late_write_adds_only_what_the_new_one_lacks),
        cmocka_unit_test(a_large_day_is_sharded_and_bounded_and_loses_nothing),
        cmocka_unit_test(a_shard_that_cannot_be_read_is_named_and_never_written),
        cmocka_unit_test(a_day_stays_until_it_is_stored_and_is_never_begun_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_CASES(ranges, check_range);
}
