#include "test/unit/check.h"

#include "common/base/quantity.h"

static const struct quantity_case {
    const char *name;
    enum quantity_scale scale;
    bool valid;
    int64_t want;
} cases[] = {
    {"500m", QUANTITY_MILLI, true, 500},
    {"1.5Gi", QUANTITY_WHOLE, true, 1610612736},
    {"5.", QUANTITY_MILLI, true, 5000},
    {".5", QUANTITY_MILLI, true, 500},
    {"1E", QUANTITY_WHOLE, true, 1000000000000000000},
    {"1E3", QUANTITY_WHOLE, true, 1000},
    {"1.5e-2", QUANTITY_MILLI, true, 15},
    {"1n", QUANTITY_MILLI, true, 1},
    {"1001m", QUANTITY_WHOLE, true, 2},
    {"+1k", QUANTITY_WHOLE, true, 1000},
    {"-2", QUANTITY_WHOLE, true, -2},
    {"Gi", QUANTITY_WHOLE, true, 0},
    {"100Ei", QUANTITY_WHOLE, true, INT64_MAX},
    {"1e30", QUANTITY_MILLI, true, INT64_MAX},
    {"1.00000000000000000000000000001", QUANTITY_WHOLE, true, 2},
    {"1K"},
    {"1ki"},
    {"1 Gi"},
    {"1 "},
    {"1e1.5"},
    {""},
};

static void check_case(void **state)
{
    const struct quantity_case *c = *state;
    int64_t got = 0;
    assert_int_equal(quantity_parse(c->name, c->scale, &got), c->valid);
    assert_int_equal(got, c->want);
}

static void amounts_add_up_and_print(UNUSED void **state)
{
    json_auto_t *list = from_yaml("{cpu: 0.25, memory: 1.5Gi, nvidia.com/gpu: 512}");
    json_auto_t *each = amounts_parse(list, NULL);
    json_auto_t *total = json_object();
    amounts_add(total, each, 2);
    json_auto_t *printed = amounts_format(total);
    assert_json(printed, "{cpu: 500m, memory: 3Gi, nvidia.com/gpu: '1024'}");
}

static void a_negative_amount_is_named(UNUSED void **state)
{
    json_auto_t *list = from_yaml("{cpu: -1}");
    struct error err = {0};
    assert_null(amounts_parse(list, &err));
    assert_string_equal(err.message, "cpu: -1 is negative");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(amounts_add_up_and_print),
                                       cmocka_unit_test(a_negative_amount_is_named)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
