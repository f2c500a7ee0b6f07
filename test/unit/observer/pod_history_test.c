#include "test/unit/check.h"

#include "common/observer/pod_history.h"

#define AT(second) "'1970-01-01T00:00:" #second "Z'"
#define BOUND "{type: PodScheduled, status: 'True', lastTransitionTime: " AT(10) "}"
#define ENDED(second) "{state: {terminated: {finishedAt: " AT(second) "}}}"

static void assert_stay(const char *node, const char *status, bool live, int64_t from_s, int64_t until_s)
{
    AUTO_FREE char *text = xasprintf(
        "{metadata: {creationTimestamp: " AT(05) "}, spec: {nodeName: '%s'}, status: {%s}}", node, status);
    json_auto_t *pod = from_yaml(text);
    struct pod_stay stay = pod_stay_of(pod, live);
    assert_int_equal(stay.from_ms, from_s * 1000);
    assert_int_equal(stay.until_ms, until_s * 1000);
}

static void a_pod_stays_from_its_binding_until_its_last_container_ends(UNUSED void **state)
{
    assert_stay("", "", true, 0, 0);
    assert_stay("", "containerStatuses: [" ENDED(20) "]", false, 0, 0);
    assert_stay("n", "", true, 5, 0);
    assert_stay("n", "conditions: [" BOUND "], containerStatuses: [" ENDED(20) "]", true, 10, 0);
    assert_stay("n",
                "conditions: [" BOUND ", {type: Ready, lastTransitionTime: " AT(
                    40) "}], "
                        "containerStatuses: [" ENDED(20) "], initContainerStatuses: [" ENDED(30) "]",
                false, 10, 30);
    assert_stay("n", "conditions: [" BOUND "], containerStatuses: [" ENDED(01) "]", false, 10, 10);
}

static void one_whose_node_was_lost_stays_until_its_last_condition(UNUSED void **state)
{
    assert_stay("n",
                "conditions: [" BOUND ", {type: DisruptionTarget, lastTransitionTime: " AT(
                    50) "}], "
                        "containerStatuses: [" ENDED(20) ", {state: {running: {}}}]",
                false, 10, 50);
}

static void each_set_has_a_step_for_each_second_with_a_change(UNUSED void **state)
{
    struct pod_history history = {0};
    pod_history_add(&history, "a", (struct pod_stay){0});
    assert_null(pod_history_finish(&history));
    pod_history_add(&history, "a", (struct pod_stay){3000, 0});
    pod_history_add(&history, "b", (struct pod_stay){1000, 1000});
    pod_history_add(&history, "a", (struct pod_stay){1000, 3000});
    pod_history_add(&history, "a", (struct pod_stay){1000, 7000});
    json_auto_t *steps = pod_history_finish(&history);
    assert_json(steps, "{a: [[1500, 2], [3500, 2], [7500, 1]], b: [[1500, 0]]}");
}

static void a_long_history_is_short_and_keeps_its_pod_time(UNUSED void **state)
{
    struct pod_history history = {0};
    double want = 0;
    for (int64_t pod = 1; pod <= 20000; pod++) {
        pod_history_add(&history, "a", (struct pod_stay){pod * 1000, (pod + pod % 97) * 1000});
        want += (double)(pod % 97);
    }
    json_auto_t *by_set = pod_history_finish(&history);
    const json_t *steps = jx_get(by_set, "a");
    assert_in_range(json_array_size(steps), 9, HISTORY_MAX_STEPS);
    double got = 0;
    for (size_t i = 0; i + 1 < json_array_size(steps); i++) {
        const json_t *step = json_array_get(steps, i);
        int64_t ms = jx_int(json_array_get(steps, i + 1), "0", 0) - jx_int(step, "0", 0);
        got += json_number_value(jx_get(step, "1")) * (double)ms / 1000;
    }
    assert_float_equal(got, want, 0.5);
}

static void a_long_step_is_not_merged_into_the_short_ones_after_it(UNUSED void **state)
{
    struct pod_history history = {0};
    for (int64_t pod = 0; pod < 20; pod++) {
        pod_history_add(&history, "a", (struct pod_stay){1000, 36000000 + pod * 1000});
    }
    json_auto_t *by_set = pod_history_finish(&history);
    assert_json(jx_get(by_set, "a.0"), "[1500, 20]");
    assert_json(jx_get(by_set, "a.1.0"), "36000500");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pod_stays_from_its_binding_until_its_last_container_ends),
        cmocka_unit_test(one_whose_node_was_lost_stays_until_its_last_condition),
        cmocka_unit_test(each_set_has_a_step_for_each_second_with_a_change),
        cmocka_unit_test(a_long_history_is_short_and_keeps_its_pod_time),
        cmocka_unit_test(a_long_step_is_not_merged_into_the_short_ones_after_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
