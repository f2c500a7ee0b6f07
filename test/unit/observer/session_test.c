/* When reports are sent, and how they are numbered. */
#include "common/observer/report.h"
#include "test/unit/observer/stage.h"

static void it_asks_for_a_session_and_then_sends_a_snapshot(void **state)
{
    struct stage *stage = *state;
    const json_t *snapshot = stage_run(stage, 0);
    assert_int_equal(json_array_size(stage->reports), 2);
    assert_json(jx_get(stage->reports, "0.number"), "0");
    assert_json(jx_get(snapshot, "number"), "1");
    assert_json(jx_get(snapshot, "session"), "first");
    assert_true(jx_true(snapshot, "starting"));
}

static void an_idle_cluster_costs_one_small_heartbeat_a_second(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_node(stage, "n", "4");
    stage_run(stage, 0);
    json_auto_t *heartbeat = json_deep_copy(stage_run(stage, 10000));
    assert_int_equal(json_array_size(stage->reports), 10);
    jx_set(heartbeat, "reporter", NULL);
    assert_json(heartbeat, "{version: 1, level: 3, session: first, number: 12}");
}

static void changes_are_batched_only_while_a_report_is_in_flight(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    stage->holding = true;
    put_job(stage, "j", 1, MARKS, "");
    assert_non_null(stage_run(stage, 0));
    put_job(stage, "j", 2, MARKS, "active: 1");
    put_job(stage, "j", 3, MARKS, "active: 2");
    assert_null(stage_run(stage, 3000));
    observer_answer(stage->observer, stage->reply);
    assert_json(jx_get(stage_run(stage, 0), "attempts.try-0.objects.0.status"), "active: 2");
}

static void a_new_session_gets_everything_again_in_pages(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    put_job(stage, "j", 1, MARKS, "");
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *name = xasprintf("node-%d", i);
        put_node(stage, name, "4");
    }
    stage_run(stage, 0);
    jx_set(stage->reply, "session", json_string("second"));
    const json_t *last = stage_run(stage, REPORT_HEARTBEAT_MS);
    size_t described = 0;
    JX_EACH (stage->reports, report) {
        assert_int_equal(jx_true(report, "more"), JX_INDEX(report) > 0 && report != last);
        assert_in_range(json_dumpb(report, NULL, 0, JSON_COMPACT), 1, REPORT_PAGE_BYTES + 1024);
        JX_EACH_KEY (jx_get(report, "nodes"), name, node) {
            described += jx_get(node, "labels") != NULL;
        }
    }
    assert_int_equal(described, 3000);
    assert_int_equal(jx_int(last, "number", 0), json_array_size(stage->reports) - 1);
    assert_non_null(jx_get(last, "attempts.try-0"));
}

static void a_stale_report_carries_nothing(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    scripted_fail(&stage->api, PODS, ERROR_NO_ANSWER);
    put_job(stage, "j", 1, MARKS, "");
    const json_t *report = stage_run(stage, 0);
    assert_json(jx_get(report, "stale"), "'the watch of Pods fails: refused'");
    assert_null(jx_get(report, "attempts"));
    scripted_event(&stage->api, PODS, KUBE_RESUMED, "{}");
    assert_non_null(jx_get(stage_run(stage, 0), "attempts.try-0"));
}

static void a_process_that_was_frozen_says_so_first(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    stage->api.clock.now_ms += 10000;
    assert_null(jx_get(stage_run(stage, 0), "stale"));
    assert_json(jx_get(stage->reports, "0.stale"), "the observer was paused");
}

static void without_a_manager_it_tries_about_once_a_second_and_forgets_the_session(void **state)
{
    struct stage *stage = *state;
    stage_run(stage, 0);
    json_object_clear(stage->reply);
    const json_t *last = stage_run(stage, 60000);
    assert_in_range(json_array_size(stage->reports), 59, 85);
    assert_json(jx_get(last, "number"), "0");
    assert_null(jx_get(last, "session"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STAGED(it_asks_for_a_session_and_then_sends_a_snapshot),
        STAGED(an_idle_cluster_costs_one_small_heartbeat_a_second),
        STAGED(changes_are_batched_only_while_a_report_is_in_flight),
        STAGED(a_new_session_gets_everything_again_in_pages),
        STAGED(a_stale_report_carries_nothing),
        STAGED(a_process_that_was_frozen_says_so_first),
        STAGED(without_a_manager_it_tries_about_once_a_second_and_forgets_the_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
