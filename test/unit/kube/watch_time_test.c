/* What a watch does as time passes. The connections are real, and the clock is not. */
#include "common/kube/watch.h"
#include "test/unit/kube/script.h"
#include "test/unit/observer/manual_clock.h"

#define LIST_AT(version) "{\"metadata\":{\"resourceVersion\":\"" version "\"},\"items\":[]}"
#define CHANGE "{\"type\":\"ADDED\",\"object\":{\"metadata\":{\"name\":\"a\",\"resourceVersion\":\"50\"}}}\n"

static struct manual_clock time_source;
static struct watches watches;
static struct kube_watch *watch;
static struct buffer trace;

static void on_event(UNUSED void *arg, const struct kube_event *event)
{
    static const char *const names[] = {"begin", "put", "unreadable", "delete", "end", "failed", "resumed"};
    buffer_join(&trace, " ", "%s%s", names[event->type],
                event->type == KUBE_LIST_END && event->err ? "!" : "");
}

static void expect_trace(const char *want)
{
    RUN_UNTIL(&script.rig, (manual_clock_advance(&time_source, 0), trace.length >= strlen(want)));
    assert_string_equal(buffer_text(&trace), want);
    buffer_free(&trace);
}

static void expect_failure_within(int64_t ms)
{
    for (; ms > 0 && !trace.length; ms -= 100) {
        manual_clock_advance(&time_source, 100);
    }
    assert_string_equal(buffer_text(&trace), "failed");
    buffer_free(&trace);
}

static struct http_exchange *next_request(void)
{
    RUN_UNTIL(&script.rig, (manual_clock_advance(&time_source, 0), script.taken < script.received));
    return script_expect("/jobs?");
}

/* Returns once the client is known to have the headers. */
static struct http_exchange *open_watch(struct http_exchange *exchange)
{
    assert_non_null(http_query(exchange, "watch"));
    http_stream_begin(exchange, 200, "application/json");
    http_stream_write(exchange, CHANGE, strlen(CHANGE));
    expect_trace("put");
    return exchange;
}

/* The check and the next watch come in either order. Returns the watch. */
static struct http_exchange *answer_check(const char *list)
{
    struct http_exchange *both[] = {next_request(), next_request()};
    bool check_is_last = http_query(both[0], "watch") != NULL;
    assert_contains(http_target(both[check_is_last]), "limit=1");
    http_reply_text(both[check_is_last], 200, "%s", list);
    return both[!check_is_last];
}

static int start(void **state)
{
    script_start(state);
    manual_clock_init(&time_source);
    watches = (struct watches){wire_new(script.rig.loop, script_config("token: t")), &time_source.clock};
    watch = watches_add(&watches, &(struct kube_watch_spec){"/jobs"}, on_event, NULL);
    return 0;
}

static int stop(void **state)
{
    kube_watch_stop(watch);
    wire_free(watches.wire);
    buffer_free(&trace);
    return script_stop(state);
}

static struct http_exchange *list_and_watch(void)
{
    http_reply_text(next_request(), 200, LIST_AT("5"));
    expect_trace("begin end");
    return open_watch(next_request());
}

static void a_silent_watch_fails_until_a_short_one_ends_on_time(UNUSED void **state)
{
    struct http_exchange *silent = list_and_watch();
    expect_failure_within(70000);
    manual_clock_advance(&time_source, 1000);
    http_reply_text(next_request(), 200, LIST_AT("60"));
    expect_trace("begin end!");
    struct http_exchange *silent_too = open_watch(next_request());
    assert_string_equal(http_query(silent_too, "timeoutSeconds"), "1");
    expect_failure_within(7000);
    manual_clock_advance(&time_source, 1000);
    struct http_exchange *working = open_watch(next_request());
    manual_clock_advance(&time_source, 1000);
    http_stream_end(working, true);
    expect_trace("resumed");
    http_stream_end(silent, false);
    http_stream_end(silent_too, false);
}

static void a_watch_that_a_balancer_cuts_is_no_fault(UNUSED void **state)
{
    struct http_exchange *open = list_and_watch();
    for (int cuts = 0; cuts < 6; cuts++) {
        manual_clock_advance(&time_source, 1000);
        http_stream_end(open, false);
        open = answer_check(LIST_AT("50"));
        assert_string_equal(http_query(open, "resourceVersion"), "50");
        open_watch(open);
    }
    http_stream_end(open, false);
}

static void a_store_that_has_fallen_behind_is_listed_again(UNUSED void **state)
{
    struct http_exchange *first = list_and_watch();
    manual_clock_advance(&time_source, 40000);
    http_stream_end(first, true);
    struct http_exchange *waits_in_vain = answer_check(LIST_AT("49"));
    http_reply_text(next_request(), 200, LIST_AT("49"));
    expect_trace("begin end");
    http_stream_end(waits_in_vain, false);
}

static void a_slow_list_counts_as_a_fault_and_is_still_awaited(UNUSED void **state)
{
    struct http_exchange *list = next_request();
    manual_clock_advance(&time_source, 10000);
    expect_trace("begin failed");
    http_reply_text(list, 200, LIST_AT("5"));
    expect_trace("end");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_silent_watch_fails_until_a_short_one_ends_on_time),
        TEST(a_watch_that_a_balancer_cuts_is_no_fault),
        TEST(a_store_that_has_fallen_behind_is_listed_again),
        TEST(a_slow_list_counts_as_a_fault_and_is_still_awaited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
