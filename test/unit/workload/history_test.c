#include "test/unit/check.h"

#include "common/observer/failed_pods.h"
#include "manager/workload/history.h"
#include "manager/workload/transitions.h"

#define OOM "{pod: p, node: n1, container: c, exitCode: 137, reason: OOMKilled}"

static const struct route no_route;
static const struct pod_summary no_pods;

static void place(json_t *workload, const char *worker, int64_t at_s)
{
    AUTO_PLACEMENT *placement = placement_new("q", worker);
    status_reserve(jx_object(workload, "status"), placement, &no_route, at_s * 1000);
    status_admit(jx_object(workload, "status"), worker, &no_route, at_s * 1000);
}

/* Steals the status. */
static void store(json_t *workload, json_t *status, const json_t *job, const struct pod_summary *pods,
                  int64_t at_s)
{
    history_note(status, workload, job, pods, at_s * 1000);
    jx_set(workload, "status", status);
}

static void evict(json_t *workload, const char *message, const json_t *job, const struct pod_summary *pods,
                  int64_t at_s)
{
    json_t *status = jx_clone(jx_get(workload, "status"));
    status_evict(status, "Preempted", message, at_s * 1000);
    store(workload, status, NULL, pods, at_s);
    status = jx_clone(status);
    status_release(status, (at_s + 1) * 1000);
    store(workload, status, job, &no_pods, at_s + 1);
}

static void finish(json_t *workload, const char *reason, const struct pod_summary *pods, int64_t at_s)
{
    json_t *status = jx_clone(jx_get(workload, "status"));
    condition_set(status, "Finished", true, reason, "", at_s * 1000);
    store(workload, status, NULL, pods, at_s);
}

static void start(json_t *workload, int64_t at_s)
{
    condition_set(jx_get(workload, "status"), "PodsReady", true, "Started", "", at_s * 1000);
}

static void a_job_that_succeeds_at_once_stores_nothing(UNUSED void **state)
{
    json_auto_t *workload = json_object();
    place(workload, "a", 1);
    start(workload, 2);
    finish(workload, "Succeeded", &no_pods, 3);
    assert_null(condition_find(jx_get(workload, "status"), CONDITION_ATTEMPTS));
    json_auto_t *history = history_of(workload, NULL);
    assert_json(history, "[{attempt: 1, worker: a, placed: '1970-01-01T00:00:01Z', started: "
                         "'1970-01-01T00:00:02Z', ended: '1970-01-01T00:00:03Z', reason: Succeeded}]");
}

static void failures_and_progress_outlast_the_copy(UNUSED void **state)
{
    json_auto_t *workload = json_object();
    json_auto_t *failed = from_yaml("[" OOM "]");
    json_auto_t *job = from_yaml("{spec: {completions: 500}, status: {succeeded: 405}}");
    place(workload, "a", 1);
    evict(workload, "for another", job, &(struct pod_summary){.failed_pods = failed}, 5);
    place(workload, "b", 7);
    finish(workload, "Failed", &(struct pod_summary){.failed_pods = failed, .failed = 7}, 9);
    json_auto_t *history = history_of(workload, NULL);
    assert_json(history,
                "[{attempt: 1, worker: a, placed: '1970-01-01T00:00:01Z', ended: '1970-01-01T00:00:06Z', "
                "reason: Preempted, message: for another, succeeded: 405, failedPods: [" OOM "]},"
                " {attempt: 2, worker: b, placed: '1970-01-01T00:00:07Z', ended: '1970-01-01T00:00:09Z', "
                "reason: Failed, failedPodCount: 7, failedPods: [" OOM "]}]");
}

static void a_late_result_replaces_the_eviction(UNUSED void **state)
{
    json_auto_t *workload = json_object();
    place(workload, "a", 1);
    evict(workload, "lost", NULL, &no_pods, 5);
    status_reinstate(jx_get(workload, "status"), "a", 7000);
    finish(workload, "Succeeded", &no_pods, 8);
    json_auto_t *history = history_of(workload, NULL);
    assert_json(history, "[{attempt: 1, worker: a, placed: '1970-01-01T00:00:01Z', ended: "
                         "'1970-01-01T00:00:08Z', reason: Succeeded}]");
}

static void it_is_bounded_and_keeps_the_attempts_that_ran(UNUSED void **state)
{
    json_auto_t *workload = json_object();
    AUTO_FREE char *long_words = xasprintf("%2000s", "\"");
    for (int attempt = 1; attempt <= 50; attempt++) {
        place(workload, "a", attempt * INT64_C(10));
        if (attempt == 20) {
            start(workload, 201);
        }
        evict(workload, long_words, NULL, &no_pods, attempt * INT64_C(10) + 2);
    }
    json_auto_t *history = history_of(workload, NULL);
    assert_int_equal(json_array_size(history), HISTORY_MAX_ATTEMPTS);
    assert_int_equal(jx_int(history, "0.attempt", 0), 1);
    assert_int_equal(jx_int(history, "1.attempt", 0), 20);
    assert_int_equal(jx_int(history, "7.attempt", 0), 50);
    assert_true(strlen(jx_str(condition_find(jx_get(workload, "status"), CONDITION_ATTEMPTS), "message")) <=
                HISTORY_MAX_BYTES);
}

static void it_yields_to_a_later_version_and_to_a_full_list_of_conditions(UNUSED void **state)
{
    json_auto_t *workload = json_object();
    place(workload, "a", 1);
    condition_set(jx_get(workload, "status"), CONDITION_ATTEMPTS, true, "Recorded", "v2 x", 0);
    evict(workload, "", NULL, &no_pods, 2);
    assert_string_equal(jx_str(condition_find(jx_get(workload, "status"), CONDITION_ATTEMPTS), "message"),
                        "v2 x");
    place(workload, "a", 4);
    for (char type[] = "A"; json_array_size(jx_get(workload, "status.conditions")) < 16; type[0]++) {
        condition_set(jx_get(workload, "status"), type, true, "Other", "", 0);
    }
    finish(workload, "Succeeded", &no_pods, 5);
    assert_int_equal(json_array_size(jx_get(workload, "status.conditions")), 16);
    assert_true(workload_is(workload, "Finished"));
}

static bool note_pod(json_t **failures, const char *metadata, const char *phase, int exit_code, int second)
{
    AUTO_FREE char *text = xasprintf(
        "{metadata: {namespace: ns, %s}, spec: {nodeName: n1}, status: {phase: %s, containerStatuses: "
        "[{name: c, "
        "lastState: {terminated: {exitCode: %d, message: secret, finishedAt: '1970-01-01T00:00:0%dZ'}}}]}}",
        metadata, phase, exit_code, second);
    json_auto_t *pod = from_yaml(text);
    return failed_pods_note(failures, pod);
}

static void the_first_and_the_latest_failures_are_reported(UNUSED void **state)
{
    json_auto_t *failures = NULL;
    assert_false(note_pod(&failures, "name: fine", "Running", 0, 1));
    assert_false(note_pod(&failures, "name: stopped, deletionTimestamp: x", "Failed", 143, 1));
    for (int second = 6; second > 0; second--) {
        AUTO_FREE char *name = xasprintf("name: p%d", second);
        assert_true(note_pod(&failures, name, second % 2 ? "Running" : "Failed", 3, second));
    }
    assert_false(note_pod(&failures, "name: p2", "Failed", 3, 2));
    json_auto_t *summary = failed_pods_summary(failures, "ns");
    assert_json(jx_get(summary, "0"),
                "{pod: p1, node: n1, container: c, exitCode: 3, reason: Error, atMs: 1000}");
    assert_true(jx_is(summary, "1.pod", "p4") && jx_is(summary, "3.pod", "p6") && !jx_get(summary, "4"));
    assert_null(failed_pods_summary(failures, "other"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_that_succeeds_at_once_stores_nothing),
        cmocka_unit_test(failures_and_progress_outlast_the_copy),
        cmocka_unit_test(a_late_result_replaces_the_eviction),
        cmocka_unit_test(it_is_bounded_and_keeps_the_attempts_that_ran),
        cmocka_unit_test(it_yields_to_a_later_version_and_to_a_full_list_of_conditions),
        cmocka_unit_test(the_first_and_the_latest_failures_are_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
