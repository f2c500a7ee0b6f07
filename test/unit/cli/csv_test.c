#include "test/unit/check.h"

#include "manager/cli/csv.h"

static const struct cell {
    const char *name;
    const char *text;
    const char *want;
} cells[] = {
    {"a plain name", "marketing-1", "marketing-1"},
    {"none", "", ""},
    {"a formula", "=1+1", "'=1+1"},
    {"one behind a space", " @sum", "' @sum"},
    {"one behind a semicolon", "a;=1", "\"a;=1\""},
    {"one on a line of its own", "a\n=1", "a?=1"},
    {"a number", "1e5", "'1e5"},
    {"a date", "sept-2", "'sept-2"},
    {"a truth value", "True", "'True"},
    {"an apostrophe", "'a", "''a"},
    {"quotes and commas", "-\"a\",b", "\"'-\"\"a\"\",b\""},
};

static void check_cell(void **state)
{
    const struct cell *cell = *state;
    AUTO_FREE char *got = csv_text(cell->text);
    assert_string_equal(got, cell->want);
}

static void numbers_are_plain_and_exact(UNUSED void **state)
{
    static const double numbers[] = {0, 0.1, 1.0 / 3, 1e-3 / 3600000, 3e18};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        AUTO_FREE char *got = csv_number(numbers[i]);
        assert_true(strtod(got, NULL) == numbers[i] && !strchr(got, 'e'));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(numbers_are_plain_and_exact)};
    return RUN_CASES(cells, check_cell) + cmocka_run_group_tests(tests, NULL, NULL);
}
