/* Two candidates, a fake clock, and a server that holds one Lease. */
#include "common/kube/lease.h"

#include "common/base/log.h"
#include "test/unit/check.h"
#include "test/unit/observer/manual_clock.h"

static struct manual_clock time_source;
static json_t *stored;
static int version;

static struct candidate {
    struct kube_api api;
    struct kube_call call;
    struct kube_watch watch;
    struct lease *lease;
    struct timer *reply_timer;
    struct timer *event_timer;
    char *method;
    json_t *body;
    kube_reply_fn *done;
    kube_event_fn *on_event;
    bool cut_off;
    bool deaf; /* Its watch has stalled. */
    bool leading;
    int terms;
    bool released;
} a, b;

static void send_event(void *arg)
{
    struct candidate *candidate = arg;
    if (candidate->on_event && stored && !candidate->cut_off && !candidate->deaf) {
        candidate->on_event(candidate->lease, &(struct kube_event){KUBE_PUT, stored});
    }
}

static enum error_code serve(const struct candidate *candidate)
{
    if (text_is(candidate->method, "GET")) {
        return stored ? ERROR_NONE : ERROR_NOT_FOUND;
    }
    if (!text_is(jx_str(candidate->body, "metadata.resourceVersion"),
                 jx_str(stored, "metadata.resourceVersion"))) {
        return ERROR_CONFLICT;
    }
    json_decref(stored);
    stored = json_deep_copy(candidate->body);
    jx_set(stored, "metadata.resourceVersion", jx_textf("%d", ++version));
    timer_start(a.event_timer, 1);
    timer_start(b.event_timer, 1);
    return ERROR_NONE;
}

static void send_reply(void *arg)
{
    struct candidate *candidate = arg;
    struct error err = {candidate->cut_off ? ERROR_NO_ANSWER : serve(candidate)};
    AUTO_FREE char *text = jx_dump(stored);
    candidate->done(candidate->lease, &(struct kube_reply){err.code ? &err : NULL, 200, text, strlen(text)});
}

static void cancel_call(struct kube_call *call)
{
    timer_stop(CONTAINER_OF(call, struct candidate, call)->reply_timer);
}

static struct kube_call *start_call(struct kube_api *api, const struct kube_request *request,
                                    kube_reply_fn *done, UNUSED void *arg)
{
    struct candidate *candidate = CONTAINER_OF(api, struct candidate, api);
    text_replace(&candidate->method, request->method);
    json_decref(candidate->body);
    candidate->body = json_deep_copy(request->body);
    candidate->done = done;
    timer_start(candidate->reply_timer, candidate->cut_off ? request->timeout_ms : 5);
    return &candidate->call;
}

static void stop_watch(struct kube_watch *watch)
{
    CONTAINER_OF(watch, struct candidate, watch)->on_event = NULL;
}

static struct kube_watch *start_watch(struct kube_api *api, UNUSED const struct kube_watch_spec *spec,
                                      kube_event_fn *on_event, UNUSED void *arg)
{
    struct candidate *candidate = CONTAINER_OF(api, struct candidate, api);
    candidate->on_event = on_event;
    return &candidate->watch;
}

static void on_changed(void *arg, bool leading)
{
    struct candidate *candidate = arg;
    candidate->leading = leading;
    candidate->terms += leading;
}

static void on_released(void *arg)
{
    ((struct candidate *)arg)->released = true;
}

static void stand(struct candidate *candidate, const char *name)
{
    const struct clock *clock = &time_source.clock;
    *candidate = (struct candidate){{start_call, start_watch}, {cancel_call}, {stop_watch}};
    candidate->reply_timer = timer_new(clock, send_reply, candidate);
    candidate->event_timer = timer_new(clock, send_event, candidate);
    candidate->lease = lease_new(&candidate->api, clock,
                                 &(struct lease_options){"ns", "lease", name, name, on_changed, candidate});
}

static void pass_time(int64_t ms)
{
    for (; ms > 0; ms -= 10) {
        manual_clock_advance(&time_source, 10);
        assert_false(lease_held(a.lease) && lease_held(b.lease));
    }
}

static int elect_a(UNUSED void **state)
{
    log_set_level("off");
    manual_clock_init(&time_source);
    stored = NULL;
    stand(&a, "a");
    stand(&b, "b");
    pass_time(500);
    assert_true(a.leading);
    return 0;
}

static int dismiss(UNUSED void **state)
{
    struct candidate *both[] = {&a, &b};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        lease_free(both[i]->lease);
        timer_free(both[i]->reply_timer);
        timer_free(both[i]->event_timer);
        free(both[i]->method);
        json_decref(both[i]->body);
    }
    json_decref(stored);
    return 0;
}

static void a_time_that_the_store_has_lost_is_remembered_by_later_leaders(UNUSED void **state)
{
    pass_time(60000);
    json_t *snapshot = json_deep_copy(stored);
    int64_t snapshot_ms = clock_wall_ms(&time_source.clock);
    pass_time(60000);
    json_decref(stored);
    stored = snapshot;
    pass_time(5000);
    a.cut_off = true;
    pass_time(20000);
    assert_true(b.leading);
    json_auto_t *gaps = lease_gaps(b.lease);
    assert_int_equal(json_array_size(gaps), 1);
    const json_t *gap = json_array_get(gaps, 0);
    assert_in_range(jx_int(gap, "0", 0), snapshot_ms + LEASE_VALID_MS, snapshot_ms + LEASE_DURATION_MS);
    assert_in_range(jx_int(gap, "1", 0), snapshot_ms + 60000, snapshot_ms + 65000);
}

static void a_live_leader_stays_even_if_the_others_watch_stalls(UNUSED void **state)
{
    assert_string_equal(lease_leader_address(b.lease), "a");
    assert_null(lease_leader_address(a.lease));
    b.deaf = true;
    pass_time(120000);
    assert_true(lease_held(a.lease));
    assert_int_equal(a.terms + b.terms, 1);
}

static void a_silent_leader_stops_before_it_is_replaced(UNUSED void **state)
{
    a.cut_off = true;
    pass_time(LEASE_VALID_MS);
    assert_false(a.leading || b.leading);
    pass_time(LEASE_DURATION_MS - LEASE_VALID_MS);
    assert_true(b.leading);
    assert_int_equal(jx_int(stored, "spec.leaseTransitions", -1), 1);
    a.cut_off = false;
    pass_time(60000);
    assert_string_equal(lease_leader_address(a.lease), "b");
    assert_int_equal(a.terms + b.terms, 2);
}

static void a_short_outage_ends_no_term(UNUSED void **state)
{
    a.cut_off = true;
    pass_time(5000);
    a.cut_off = false;
    pass_time(30000);
    assert_true(a.leading);
    assert_int_equal(a.terms, 1);
}

static void a_stalled_process_may_not_write_before_its_timers_run(UNUSED void **state)
{
    time_source.now_ms += LEASE_VALID_MS;
    assert_true(a.leading);
    assert_false(lease_held(a.lease));
}

static void a_release_hands_over_at_once(UNUSED void **state)
{
    lease_release(a.lease, on_released, &a);
    assert_false(lease_held(a.lease));
    pass_time(100);
    assert_true(a.released && b.leading);
}

static void a_release_gives_up_without_a_server(UNUSED void **state)
{
    a.cut_off = true;
    lease_release(a.lease, on_released, &a);
    lease_release(b.lease, on_released, &b);
    pass_time(2000);
    assert_true(a.released && b.released);
    assert_string_equal(jx_str(stored, "spec.holderIdentity"), "a");
}

static void deleting_the_lease_makes_no_second_leader(UNUSED void **state)
{
    jx_set(stored, "metadata.resourceVersion", jx_textf("%d", ++version));
    b.on_event(b.lease, &(struct kube_event){KUBE_DELETE, stored});
    json_decref(stored);
    stored = NULL;
    pass_time(60000);
    assert_true(a.leading);
    assert_int_equal(a.terms + b.terms, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, elect_a, dismiss)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_live_leader_stays_even_if_the_others_watch_stalls),
        TEST(a_time_that_the_store_has_lost_is_remembered_by_later_leaders),
        TEST(a_silent_leader_stops_before_it_is_replaced),
        TEST(a_short_outage_ends_no_term),
        TEST(a_stalled_process_may_not_write_before_its_timers_run),
        TEST(a_release_hands_over_at_once),
        TEST(a_release_gives_up_without_a_server),
        TEST(deleting_the_lease_makes_no_second_leader),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
