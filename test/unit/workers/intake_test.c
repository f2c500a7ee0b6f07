#include "manager/workers/connections/intake.h"
#include "test/unit/net/rig.h"
#include "test/unit/observer/manual_clock.h"

static struct rig rig;
static struct http_client *client;
static struct http_exchange *arrived;
static struct buffer served;
static struct buffer statuses;

static void hold(UNUSED void *arg, struct http_exchange *exchange)
{
    arrived = exchange;
}

static void serve(UNUSED void *arg, const struct agent_identity *agent, struct http_exchange *exchange)
{
    buffer_printf(&served, "%s/%s ", agent->cluster, agent->uid);
    http_reply_text(exchange, 200, "taken");
}

static void on_done(UNUSED void *arg, const struct http_response *response)
{
    buffer_printf(&statuses, "%d ", response->status);
}

/* Returns once the server has the request, so that requests come in a known order. */
static struct http_exchange *receive(size_t length)
{
    AUTO_FREE char *url = xasprintf("%s/report", rig.url);
    AUTO_FREE char *body = xcalloc(1, length);
    arrived = NULL;
    http_send(client, &(struct http_request){.method = "POST", .url = url, .body = body, .length = length},
              &(struct http_handler){.done = on_done}, NULL);
    RUN_UNTIL(&rig, arrived);
    return arrived;
}

static void add(struct intake *intake, const char *cluster, struct http_exchange *exchange)
{
    AUTO_FREE char *borrowed = xstrdup(cluster);
    intake_add(intake, &(struct agent_identity){borrowed, "u"}, text_is(cluster, "old"), exchange);
}

static void start(void)
{
    rig_start(&rig);
    http_server_route(rig.server, &(struct http_route){"POST", "/report", hold});
    client = http_client_new(rig.loop, &(struct http_client_options){.ca_pem = rig.authority.cert_pem});
}

static void stop(void)
{
    http_client_free(client);
    rig_stop(&rig);
    buffer_free(&served);
    buffer_free(&statuses);
}

static void long_reports_take_a_turn_each_and_short_ones_pass_them(UNUSED void **state)
{
    start();
    struct intake *intake = intake_new(loop_clock(rig.loop), serve, NULL);
    struct http_exchange *first = receive(INTAKE_SHORT_BYTES + 1);
    struct http_exchange *second = receive(INTAKE_SHORT_BYTES + 1);
    struct http_exchange *third = receive(INTAKE_SHORT_BYTES);
    add(intake, "a", first);
    add(intake, "b", second);
    add(intake, "c", third);
    assert_string_equal(buffer_text(&served), "c/u ");
    RUN_UNTIL(&rig, strchr(buffer_text(&served), 'a'));
    assert_string_equal(buffer_text(&served), "c/u a/u ");
    RUN_UNTIL(&rig, text_is(buffer_text(&statuses), "200 200 200 "));
    assert_string_equal(buffer_text(&served), "c/u a/u b/u ");
    intake_free(intake);
    stop();
}

static void snapshots_under_way_go_first_but_not_for_ever(UNUSED void **state)
{
    struct manual_clock clock;
    manual_clock_init(&clock);
    start();
    struct intake *intake = intake_new(&clock.clock, serve, NULL);
    AUTO_BUFFER wanted = {0};
    add(intake, "new", receive(INTAKE_SHORT_BYTES + 1));
    for (int i = 0; i <= INTAKE_MOST_OVERTAKES; i++) {
        add(intake, "old", receive(INTAKE_SHORT_BYTES + 1));
        buffer_printf(&wanted, "%s", i == INTAKE_MOST_OVERTAKES ? "new/u old/u " : "old/u ");
    }
    manual_clock_advance(&clock, 1);
    assert_string_equal(buffer_text(&served), buffer_text(&wanted));
    intake_free(intake);
    stop();
}

static void what_waits_at_the_end_is_answered(UNUSED void **state)
{
    start();
    struct intake *intake = intake_new(loop_clock(rig.loop), serve, NULL);
    add(intake, "a", receive(INTAKE_SHORT_BYTES + 1));
    intake_free(intake);
    RUN_UNTIL(&rig, statuses.length);
    assert_string_equal(buffer_text(&statuses), "503 ");
    assert_int_equal(served.length, 0);
    stop();
}

static void a_report_whose_sender_has_gone_is_not_read(UNUSED void **state)
{
    struct manual_clock clock;
    manual_clock_init(&clock);
    start();
    struct intake *intake = intake_new(&clock.clock, serve, NULL);
    add(intake, "a", receive(INTAKE_SHORT_BYTES + 1));
    stop();
    manual_clock_advance(&clock, 1);
    assert_int_equal(served.length, 0);
    intake_free(intake);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_reports_take_a_turn_each_and_short_ones_pass_them),
        cmocka_unit_test(snapshots_under_way_go_first_but_not_for_ever),
        cmocka_unit_test(what_waits_at_the_end_is_answered),
        cmocka_unit_test(a_report_whose_sender_has_gone_is_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
