#include "common/base/object.h"
#include "test/unit/kube/script.h"

#define ITEM(name, version) "{\"metadata\":{\"name\":\"" name "\",\"resourceVersion\":\"" version "\"}"
#define JOB(name, version) ITEM(name, version) ",\"kind\":\"Job\"}"
#define BAD_JOB(name, version) ITEM(name, version) ",\"kind\":\"Job\",\"spec\":{\"a\\u0000\":\"]}\\\"\"}}"
#define LIST(metadata, items)                                                                                \
    "{\"kind\":\"JobList\",\"apiVersion\":\"batch/v1\",\"metadata\":{" metadata "},\"items\":[" items "]}"
#define AT(version) "\"resourceVersion\":\"" version "\""
#define EVENT(type, object) "{\"type\":\"" type "\",\"object\":" object "}\n"
#define FAILURE(code) EVENT("ERROR", "{\"kind\":\"Status\",\"code\":" code ",\"message\":\"no\"}")

static struct buffer trace;
static struct kube_watch *watch;
static bool stop_at_put;

static void on_event(UNUSED void *arg, const struct kube_event *event)
{
    static const char *const names[] = {"begin", "put", "unreadable", "delete", "end", "failed", "resumed"};
    buffer_join(&trace, " ", "%s", names[event->type]);
    if (event->object) {
        buffer_printf(&trace, ":%s/%s", jx_str(event->object, "kind"), object_name(event->object));
    }
    if (event->type == KUBE_PUT && stop_at_put) {
        kube_watch_stop(watch);
        watch = NULL;
    }
}

static void expect_trace(const char *want)
{
    RUN_UNTIL(&script.rig, trace.length >= strlen(want));
    assert_string_equal(trace.data, want);
    buffer_free(&trace);
}

static int start_watch(void **state)
{
    script_start(state);
    stop_at_put = false;
    watch = kube_watch(script.api, &(struct kube_watch_spec){"/jobs", "a=b&c"}, on_event, NULL);
    return 0;
}

static int stop_watch(void **state)
{
    kube_watch_stop(watch);
    buffer_free(&trace);
    return script_stop(state);
}

static void list_nothing(void)
{
    script_answer("limit=", 200, LIST(AT("5"), ""));
    expect_trace("begin end");
}

static void lists_in_pages_and_skips_no_item_after_a_bad_one(UNUSED void **state)
{
    script_answer(
        "/jobs?limit=500&labelSelector=a%3Db%26c", 200,
        LIST(AT("5") ",\"continue\":\"p+2\"", ITEM("a", "1") "}," BAD_JOB("b", "2") "," ITEM("c", "3") "}"));
    /* As custom resources come: items first, and an empty token. */
    script_answer("continue=p%2B2", 200,
                  "{\"items\":[" JOB("d", "4") "],\"metadata\":{\"continue\":\"\"," AT("5") "}}");
    expect_trace("begin put:Job/a unreadable:Job/b put:Job/c put:Job/d end");
    script_answer("resourceVersion=5", 200, "");
}

static void resumes_from_the_last_version_seen(UNUSED void **state)
{
    list_nothing();
    script_answer("resourceVersion=5", 200,
                  EVENT("ADDED", JOB("a", "6")) EVENT("MODIFIED", BAD_JOB("a", "7")));
    script_answer("resourceVersion=7", 200,
                  EVENT("DELETED", BAD_JOB("a", "8"))
                      EVENT("BOOKMARK", "{\"metadata\":{" AT("9") "}}") "{\"type\":\"ADD");
    script_answer("resourceVersion=9", 200, EVENT("ADDED", JOB("b", "10")));
    expect_trace("put:Job/a unreadable:Job/a delete:Job/a put:Job/b");
}

static void lists_again_when_too_late(UNUSED void **state)
{
    list_nothing();
    script_answer("resourceVersion=5", 200, FAILURE("410"));
    script_answer("limit=", 200, LIST(AT("8") ",\"continue\":\"p\"", JOB("a", "6")));
    script_answer("continue=p", 410, "{}");
    struct http_exchange *again = script_expect("limit=");
    assert_null(http_query(again, "continue"));
    http_reply_text(again, 200, LIST(AT("9"), ""));
    expect_trace("begin put:Job/a begin end");
}

static void a_list_that_is_cut_short_does_not_end(UNUSED void **state)
{
    script_answer("limit=", 200, "{\"metadata\":{" AT("5") "},\"items\":[" JOB("a", "1"));
    expect_trace("begin put:Job/a failed");
    script_answer("limit=", 200, "<html>sign in</html>");
    expect_trace("begin failed");
    list_nothing();
}

static void check_backs_off(const char *body)
{
    list_nothing();
    int64_t started_ms = script_now_ms();
    for (int i = 0; i < 6; i++) {
        script_answer("watch=true", 200, body);
    }
    assert_true(script_now_ms() - started_ms >= 1000);
    assert_contains(trace.data, "failed");
    assert_null(strstr(trace.data, "resumed"));
}

static void an_erroring_watch_backs_off(UNUSED void **state)
{
    check_backs_off(FAILURE("500"));
}

static void a_watch_that_ends_at_once_backs_off(UNUSED void **state)
{
    check_backs_off("");
}

static void a_restart_reports_and_lists_again(UNUSED void **state)
{
    list_nothing();
    struct http_exchange *frozen = script_expect("resourceVersion=5");
    kube_client_restart(script.client, &(struct error){ERROR_NO_ANSWER, "frozen"});
    struct http_exchange *fresh = script_expect("resourceVersion=5");
    http_stream_begin(fresh, 200, "application/json");
    script_answer("limit=", 200, LIST(AT("3"), ""));
    expect_trace("failed begin end");
    struct http_exchange *listed = script_expect("resourceVersion=3");
    script_log_in("token: second");
    list_nothing();
    http_stream_end(frozen, false);
    http_stream_end(fresh, false);
    http_stream_end(listed, false);
}

static void a_throttled_watch_waits_alone_and_resumes(UNUSED void **state)
{
    list_nothing();
    struct http_exchange *refused = script_expect("watch=true");
    int64_t refused_ms = script_now_ms();
    http_add_header(refused, "Retry-After", "1");
    http_reply_text(refused, 429, "storage is (re)initializing");
    expect_trace("failed");
    kube_call(script.api, &(struct kube_request){"GET", "/jobs/a"}, NULL, NULL);
    script_answer("/jobs/a", 200, "{}");
    struct http_exchange *again = script_expect("resourceVersion=5");
    assert_true(script_now_ms() - refused_ms >= 1000);
    http_stream_begin(again, 200, "application/json");
    expect_trace("resumed");
    http_stream_end(again, false);
}

static void may_be_stopped_from_its_own_event(UNUSED void **state)
{
    stop_at_put = true;
    script_answer("limit=", 200, LIST(AT("5"), JOB("a", "1") "," JOB("b", "2")));
    expect_trace("begin put:Job/a");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start_watch, stop_watch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lists_in_pages_and_skips_no_item_after_a_bad_one),
        TEST(resumes_from_the_last_version_seen),
        TEST(lists_again_when_too_late),
        TEST(a_list_that_is_cut_short_does_not_end),
        TEST(an_erroring_watch_backs_off),
        TEST(a_watch_that_ends_at_once_backs_off),
        TEST(a_restart_reports_and_lists_again),
        TEST(a_throttled_watch_waits_alone_and_resumes),
        TEST(may_be_stopped_from_its_own_event),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
