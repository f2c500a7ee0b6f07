#include "test/unit/check.h"

#include "common/controller/repairs.h"

/* Each write is undone after `lasts_ms`. Traces the seconds between writes, with "!" for a warning. */
static void play(struct repairs *repairs, int64_t *now_ms, int64_t lasts_ms, int rounds, const char *want)
{
    AUTO_BUFFER trace = {0};
    for (int round = 0; round < rounds; round++) {
        int64_t written_ms = *now_ms;
        *now_ms += lasts_ms;
        *now_ms += repairs_wait_ms(repairs, *now_ms);
        assert_int_equal(repairs_wait_ms(repairs, *now_ms), 0);
        bool warns = repairs_written(repairs, *now_ms);
        buffer_join(&trace, " ", "%d%s", (int)((*now_ms - written_ms) / 1000), warns ? "!" : "");
    }
    assert_string_equal(buffer_text(&trace), want);
}

static void waits_double_against_a_rival_and_start_afresh_after_it(UNUSED void **state)
{
    struct repairs repairs = {0};
    int64_t now_ms = 1;
    play(&repairs, &now_ms, 10, 10, "0 1 2 4! 8 16 32 60 60 60");
    play(&repairs, &now_ms, 40000, 2, "40 40");
    play(&repairs, &now_ms, 10, 3, "1 2 4!");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(waits_double_against_a_rival_and_start_afresh_after_it)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
