#include "test/unit/check.h"

#include "common/base/timestamp.h"
#include "manager/cli/log_cursor.h"

#define AT(fraction) "2025-01-01T00:00:10." #fraction "Z "

struct replay_case {
    const char *name;
    const char *first; /* What came before the cut. */
    const char *replay;
    const char *shown;
    bool missed;
    bool settles;
};

static const struct replay_case cases[] = {
    {"goes on after the last line", AT(1) "a\n" AT(2) "b\n", AT(1) "a\n" AT(2) "b\n" AT(3) "c\n", "a|b|c|"},
    {"shows a line that was cut once, and whole", AT(1) "a\n" AT(2) "ha", AT(1) "a\n" AT(2) "half\n",
     "a|half|"},
    {"starts again if nothing was shown", "2025-01", AT(1) "a\n", "a|"},
    {"counts equal lines of one time", AT(1) "a\n" AT(1) "a\n", AT(1) "a\n" AT(1) "a\n" AT(1) "a\n",
     "a|a|a|"},
    {"tells nanoseconds apart", AT(000000001) "a\n",
     AT(000000000) "a\n" AT(000000001) "a\n" AT(000000002) "a\n", "a|a|"},
    {"skips what lay before a tail", AT(2) "c\n", AT(1) "a\n" AT(2) "b\n" AT(2) "c\n" AT(2) "d\n", "c|d|"},
    {"skips the equal lines before a tail", AT(2) "a\n", AT(2) "a\n" AT(2) "a\n" AT(3) "a\n" AT(3) "a\n",
     "a|a|a|", .settles = true},
    {"keeps a late line with an earlier time", AT(3) "a\n" AT(2) "b\n", AT(3) "a\n" AT(2) "b\n" AT(1) "c\n",
     "a|b|c|"},
    {"notices a rotated log", AT(1) "a\n", AT(5) "e\n" AT(6) "f\n", "a|e|f|", true},
    {"counts lines that have no time", "a b\n\n", "a b\n\n\nc", "a b|||c|"},
};

static void collect(void *arg, const char *line, size_t length, size_t stamp_length)
{
    buffer_add(arg, line + stamp_length, length - stamp_length);
    buffer_add(arg, "|", 1);
}

static void check_replay(void **state)
{
    const struct replay_case *c = *state;
    AUTO_BUFFER shown = {0};
    struct log_cursor cursor = {collect, &shown, true};
    log_cursor_feed(&cursor, c->first, strlen(c->first));
    if (c->settles) {
        log_cursor_settle(&cursor);
    }
    log_cursor_rewind(&cursor);
    for (const char *at = c->replay; *at; at++) {
        log_cursor_feed(&cursor, at, 1);
    }
    log_cursor_flush(&cursor);
    assert_string_equal(buffer_text(&shown), c->shown);
    assert_int_equal(cursor.missed, c->missed);
}

static void a_replay_starts_a_second_early(UNUSED void **state)
{
    static const char line[] = "2025-01-01T02:00:10.5+02:00 a\n";
    AUTO_BUFFER shown = {0};
    struct log_cursor cursor = {collect, &shown, true};
    assert_int_equal(log_cursor_rewind(&cursor), 0);
    log_cursor_feed(&cursor, line, strlen(line));
    assert_string_equal(timestamp(log_cursor_rewind(&cursor)).text, "2025-01-01T00:00:09Z");
}

static void a_line_of_megabytes_resumes_between_its_pieces(UNUSED void **state)
{
    AUTO_FREE char *log = xasprintf(AT(1) "%*s\n", 3 << 20, "end");
    AUTO_BUFFER shown = {0};
    struct log_cursor cursor = {collect, &shown, true};
    log_cursor_feed(&cursor, log, 5 << 19);
    log_cursor_rewind(&cursor);
    log_cursor_feed(&cursor, log, strlen(log));
    assert_int_equal(shown.length, (3 << 20) + 4);
    assert_true(text_ends(shown.data, " end|"));
    assert_false(cursor.missed);
}

int main(void)
{
    struct CMUnitTest tests[COUNT_OF(cases) + 2] = {
        cmocka_unit_test(a_replay_starts_a_second_early),
        cmocka_unit_test(a_line_of_megabytes_resumes_between_its_pieces),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        tests[i + 2] = (struct CMUnitTest){cases[i].name, check_replay, .initial_state = (void *)&cases[i]};
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
