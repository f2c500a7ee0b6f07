/* A server's log, on a real loop, while nobody reads it. */
#include "common/base/log.h"

#include <fcntl.h>
#include <pty.h>
#include <unistd.h>

#include "common/base/metrics.h"
#include "common/base/spool.h"
#include "test/unit/net/rig.h"

/* Each gives the reader's end, then the writer's. */
static int open_socket(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
}

static int open_terminal(int ends[2])
{
    return openpty(&ends[0], &ends[1], NULL, NULL, NULL);
}

static const struct log_case {
    const char *name;
    int (*open)(int ends[2]);
    int line_bytes;
    int total_bytes;
} cases[] = {
    {"a burst is kept for a slow reader", pipe, 500, SPOOL_MAX_BYTES / 2},
    {"a full pipe", pipe, 500, 2 * SPOOL_MAX_BYTES},
    {"lines longer than a pipe holds", pipe, 100000, 2 * SPOOL_MAX_BYTES},
    {"a full socket", open_socket, 500, 2 * SPOOL_MAX_BYTES},
    {"a full terminal", open_terminal, 500, 2 * SPOOL_MAX_BYTES},
};

static struct rig rig;
static int ends[2];
static int own_stderr;

static void start(int (*open_ends)(int ends[2]))
{
    rig_start(&rig);
    assert_int_equal(open_ends(ends), 0);
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    dup2(ends[1], STDERR_FILENO);
    log_start_spooling(loop_clock(rig.loop));
}

static void stop(void)
{
    log_stop_spooling();
    dup2(own_stderr, STDERR_FILENO);
    assert_false(fcntl(ends[1], F_GETFL) & O_NONBLOCK);
    close(ends[0]);
    close(ends[1]);
    rig_stop(&rig);
}

static long dropped_total(void)
{
    static const char name[] = "\ndavit_log_lines_dropped_total ";
    AUTO_FREE char *page = metrics_render();
    return strtol(strstr(page, name) + strlen(name), NULL, 10);
}

static void log_numbered(int count, int line_bytes)
{
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *number = xasprintf("%0*d", line_bytes, i);
        log_info("numbered", "number", number);
    }
}

static bool has_read(struct buffer *text, long lines)
{
    char data[4096];
    for (ssize_t count; (count = read(ends[0], data, sizeof(data))) > 0;) {
        buffer_add(text, data, (size_t)count);
    }
    for (size_t i = 0; i < text->length; i++) {
        lines -= text->data[i] == '\n';
    }
    return lines <= 0;
}

static json_t *next_line(char **rest)
{
    return json_loads(strsep(rest, "\n"), 0, NULL);
}

static void check_case(void **state)
{
    const struct log_case *row = *state;
    int count = row->total_bytes / row->line_bytes;
    start(row->open);
    long before = dropped_total();
    log_numbered(count, row->line_bytes);
    long dropped = dropped_total() - before;
    long lines = count - dropped + (dropped > 0);
    AUTO_BUFFER text = {0};
    RUN_UNTIL(&rig, has_read(&text, lines));
    log_info("afterwards");
    RUN_UNTIL(&rig, has_read(&text, lines + 1));
    stop();

    assert_int_equal(dropped > 0, row->total_bytes > SPOOL_MAX_BYTES);
    char *rest = text.data;
    for (long i = 0; i < count - dropped; i++) {
        json_auto_t *line = next_line(&rest);
        assert_int_equal(strtol(text_or(jx_str(line, "number"), "-1"), NULL, 10), i);
    }
    if (dropped) {
        json_auto_t *line = next_line(&rest);
        assert_contains(jx_str(line, "msg"), "dropped log lines");
        assert_int_equal(strtol(jx_str(line, "lines"), NULL, 10), dropped);
    }
    json_auto_t *last = next_line(&rest);
    assert_contains(jx_str(last, "msg"), "afterwards");
    assert_string_equal(rest, "");
}

static void stopping_gives_up_on_the_reader(UNUSED void **state)
{
    start(pipe);
    log_numbered(1000, 500);
    stop();
}

int main(void)
{
    own_stderr = dup(STDERR_FILENO);
    const struct CMUnitTest tests[] = {cmocka_unit_test(stopping_gives_up_on_the_reader)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
