/* A few workers connect at a time. */
#include "test/unit/check.h"

#include "manager/workers/connections/turnstile.h"
#include "test/unit/observer/manual_clock.h"

enum {
    WORKERS = 5
};

struct line {
    struct manual_clock clock;
    struct turnstile turnstile;
    struct turnstile_turn *turns[WORKERS];
    int granted[WORKERS];
};

static void on_granted(void *arg)
{
    ++*(int *)arg;
}

/* The first two are inside, and the others wait. */
static int line_up(void **state)
{
    struct line *line = *state = NEW(struct line);
    manual_clock_init(&line->clock);
    line->turnstile.width = 2;
    for (size_t i = 0; i < WORKERS; i++) {
        line->turns[i] =
            turnstile_turn_new(&line->turnstile, &line->clock.clock, on_granted, &line->granted[i]);
        assert_int_equal(turnstile_turn_take(line->turns[i]), i < 2);
    }
    return 0;
}

static int disperse(void **state)
{
    struct line *line = *state;
    for (size_t i = 0; i < WORKERS; i++) {
        turnstile_turn_free(line->turns[i]);
    }
    assert_int_equal(line->turnstile.inside, 0);
    free(line);
    return 0;
}

static void each_that_ends_lets_in_the_next_that_still_wants(void **state)
{
    struct line *line = *state;
    assert_false(turnstile_turn_take(line->turns[4]));
    turnstile_turn_end(line->turns[2]);
    assert_false(turnstile_turn_take(line->turns[3]));
    turnstile_turn_end(line->turns[0]);
    assert_memory_equal(line->granted, ((int[]){0, 0, 0, 1, 0}), sizeof line->granted);
    assert_true(turnstile_turn_take(line->turns[3]));
    assert_false(turnstile_turn_take(line->turns[0]));
}

static void workers_that_hang_hold_the_others_up_for_one_turn(void **state)
{
    struct line *line = *state;
    manual_clock_advance(&line->clock, LONGEST_TURN_MS);
    assert_memory_equal(line->granted, ((int[]){0, 0, 1, 1, 0}), sizeof line->granted);
    assert_true(turnstile_turn_take(line->turns[0]));
    turnstile_turn_end(line->turns[0]);
    assert_false(turnstile_turn_take(line->turns[4]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_that_ends_lets_in_the_next_that_still_wants, line_up, disperse),
        cmocka_unit_test_setup_teardown(workers_that_hang_hold_the_others_up_for_one_turn, line_up, disperse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
