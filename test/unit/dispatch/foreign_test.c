/* Workloads as other controllers meet them: their own, and those whose admission checks they answer. */
#include "test/unit/check.h"

#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

#define MINUTES(n) ((n) * INT64_C(60000))

static struct settings settings;
static struct owner_view owner;
static struct workload_view view;
static json_t *workload;
static json_t *queue;

static int set_up(UNUSED void **state)
{
    settings_init(&settings);
    owner = (struct owner_view){.presence = OWNER_NONE};
    workload = from_yaml("{metadata: {uid: u, generation: 3}, status: {}, spec: {queueName: q, podSets: "
                         "[{name: main, count: 1, template: {metadata: {labels: {team: a}}}}]}}");
    queue = from_yaml("metadata: {name: q}");
    view =
        (struct workload_view){.workload = workload,
                               .owner = &owner,
                               .settings = &settings,
                               .route = {.local_queue = queue, .cluster_queue = queue, .checks_known = true},
                               .report = copy_report_read(NULL)};
    return 0;
}

static int tear_down(UNUSED void **state)
{
    settings_clear(&settings);
    json_decref(workload);
    json_decref(queue);
    return 0;
}

static json_t *status(void)
{
    return jx_get(workload, "status");
}

/* Stores the status, if the step writes one. */
static enum workload_action reconcile(void)
{
    struct workload_step step = workload_decide(&view);
    if (step.status) {
        jx_set(workload, "status", step.status);
    }
    return step.action;
}

static const char *reason_of(const char *type)
{
    return condition_true(status(), type) ? jx_str(condition_find(status(), type), "reason") : "";
}

static void reserve(void)
{
    struct placement placement = {.cluster_queue = "q"};
    view.decision = &placement;
    reconcile();
    view.decision = NULL;
    assert_true(workload_reserved(workload));
}

static void reserve_behind_checks(void)
{
    jx_set(queue, "spec.admissionChecksStrategy.admissionChecks", from_yaml("[{name: a}, {name: b}]"));
    reserve();
}

static void answer(size_t index, const char *fields)
{
    json_auto_t *patch = from_yaml(fields);
    jx_merge(json_array_get(jx_get(status(), "admissionChecks"), index), patch);
}

static void an_evicted_one_keeps_its_quota_until_its_controller_releases_it(UNUSED void **state)
{
    reserve();
    view.finding = &(struct finding){.reason = "Preempted"};
    reconcile();
    assert_string_equal(reason_of("Evicted"), "Preempted");
    view.wall_ms = MINUTES(999);
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
    assert_true(workload_reserved(workload));

    condition_set(status(), "QuotaReserved", false, "Pending", "", view.wall_ms);
    condition_set(status(), "Admitted", false, "NoReservation", "", view.wall_ms);
    reconcile();
    assert_false(workload_reserved(workload));
    assert_int_equal(workload_evictions(workload), 1);
}

static void one_that_davit_made_waits_for_no_other_controller(UNUSED void **state)
{
    object_set_label(workload, LABEL_FORMAT, FORMAT_VERSION);
    reserve();
    view.finding = &(struct finding){.reason = "Preempted"};
    reconcile();
    reconcile();
    assert_false(workload_reserved(workload));
    assert_int_equal(workload_evictions(workload), 1);
}

static void readiness_is_awaited_only_where_that_is_configured(UNUSED void **state)
{
    reserve();
    assert_null(condition_find(status(), "PodsReady"));
    view.wall_ms = MINUTES(31);
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
    settings.pods_ready.timeout_set = true;
    reconcile();
    assert_string_equal(reason_of("Evicted"), "PodsReadyTimeout");
    assert_int_equal(jx_int(status(), "requeueState.count", 0), 1);
}

static void its_backoff_lasts_in_full(UNUSED void **state)
{
    settings.pods_ready.timeout_set = true;
    reserve();
    view.wall_ms = workload_decide(&view).wake_in_ms;
    reconcile();
    assert_int_equal(timestamp_parse(jx_str(status(), "requeueState.requeueAt")), view.wall_ms + MINUTES(1));
}

static void recovery_counts_from_the_loss_of_readiness(UNUSED void **state)
{
    settings.pods_ready.timeout_set = true;
    reserve();
    condition_set(status(), "PodsReady", true, "Started", "", 0);
    view.wall_ms = MINUTES(60);
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
    condition_set(status(), "PodsReady", false, "WaitForRecovery", "", MINUTES(50));
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
    view.wall_ms = MINUTES(81);
    reconcile();
    assert_string_equal(reason_of("Evicted"), "PodsReadyTimeout");
}

static void an_upgrade_times_out_nothing_that_already_runs(UNUSED void **state)
{
    settings.pods_ready.timeout_set = true;
    status_reserve(status(), &(struct placement){.cluster_queue = "q"}, &view.route, 0);
    status_admit(status(), NULL, &view.route, 0);
    view.wall_ms = MINUTES(999);
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
}

static void it_follows_its_priority_class(UNUSED void **state)
{
    json_auto_t *class = from_yaml("value: 7");
    view.priority_class = class;
    assert_int_equal(reconcile(), WORKLOAD_FOLLOW_CLASS);
    jx_set(workload, "spec.priority", json_integer(7));
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
}

static void only_conditions_that_change_get_the_generation(UNUSED void **state)
{
    reserve();
    jx_set(workload, "metadata.generation", json_integer(4));
    jx_set(workload, "spec.active", json_false());
    reconcile();
    assert_int_equal(jx_int(condition_find(status(), "Admitted"), "observedGeneration", 0), 3);
    assert_int_equal(jx_int(condition_find(status(), "Evicted"), "observedGeneration", 0), 4);
}

static void a_deleted_queue_takes_back_a_reservation_that_never_started(UNUSED void **state)
{
    reserve_behind_checks();
    jx_set(queue, "metadata.deletionTimestamp", json_string("1970-01-01T00:00:00Z"));
    reconcile();
    assert_false(workload_reserved(workload));
}

static void but_leaves_one_that_runs(UNUSED void **state)
{
    reserve();
    jx_set(queue, "metadata.deletionTimestamp", json_string("1970-01-01T00:00:00Z"));
    assert_int_equal(reconcile(), WORKLOAD_NOTHING);
}

static void a_stopped_local_queue_counts_none_as_pending(UNUSED void **state)
{
    jx_set(queue, "spec.stopPolicy", json_string("Hold"));
    reconcile();
    assert_int_equal(workload_decide(&view).standing, STANDING_OUT);
}

static void the_longest_retry_counts_even_if_it_comes_late(UNUSED void **state)
{
    reserve_behind_checks();
    answer(0, "{state: Retry, requeueAfterSeconds: 5}");
    reconcile();
    assert_int_equal(jx_int(status(), "admissionChecks.0.requeueAfterSeconds", 0), 5);
    assert_int_equal(timestamp_parse(jx_str(status(), "requeueState.requeueAt")), 5000);
    answer(1, "{state: Retry, requeueAfterSeconds: 60}");
    reconcile();
    assert_int_equal(timestamp_parse(jx_str(status(), "requeueState.requeueAt")), 60000);
}

static void a_check_may_repeat_a_jobs_label(UNUSED void **state)
{
    owner.presence = OWNER_PRESENT;
    reserve_behind_checks();
    answer(0, "{state: Ready, podSetUpdates: [{name: main, labels: {team: a, tier: x}}]}");
    answer(1, "{state: Ready}");
    reconcile();
    assert_true(workload_may_run(workload));
}

static void but_a_job_whose_label_it_would_change_fails_to_start(UNUSED void **state)
{
    owner.presence = OWNER_PRESENT;
    reserve_behind_checks();
    answer(0, "{state: Ready}");
    answer(1, "{state: Ready, podSetUpdates: [{name: main, labels: {team: b}}]}");
    reconcile();
    assert_string_equal(reason_of("Finished"), "FailedToStart");
    assert_contains(jx_str(condition_find(status(), "Finished"), "message"), "check b sets team to \"b\"");
}

static void and_so_does_one_whose_checks_disagree(UNUSED void **state)
{
    owner.presence = OWNER_PRESENT;
    reserve_behind_checks();
    answer(0, "{state: Ready, podSetUpdates: [{name: main, nodeSelector: {zone: a}}]}");
    answer(1, "{state: Ready, podSetUpdates: [{name: main, nodeSelector: {zone: b}}]}");
    reconcile();
    assert_string_equal(reason_of("Finished"), "FailedToStart");
}

static void a_check_finds_the_jobs_provisioning_parameters_on_its_workload(UNUSED void **state)
{
    json_auto_t *job = from_yaml("{apiVersion: batch/v1, kind: Job, metadata: {annotations: "
                                 "{provreq.kueue.x-k8s.io/zone: a, example.com/note: b}}}");
    json_auto_t *made = workload_new(NULL, job, "w", jx_get(workload, "spec"));
    assert_json(jx_get(made, "metadata.annotations"), "{provreq.kueue.x-k8s.io/zone: a}");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(an_evicted_one_keeps_its_quota_until_its_controller_releases_it),
        TEST(one_that_davit_made_waits_for_no_other_controller),
        TEST(readiness_is_awaited_only_where_that_is_configured),
        TEST(its_backoff_lasts_in_full),
        TEST(recovery_counts_from_the_loss_of_readiness),
        TEST(an_upgrade_times_out_nothing_that_already_runs),
        TEST(it_follows_its_priority_class),
        TEST(only_conditions_that_change_get_the_generation),
        TEST(a_deleted_queue_takes_back_a_reservation_that_never_started),
        TEST(but_leaves_one_that_runs),
        TEST(a_stopped_local_queue_counts_none_as_pending),
        TEST(the_longest_retry_counts_even_if_it_comes_late),
        TEST(a_check_may_repeat_a_jobs_label),
        TEST(but_a_job_whose_label_it_would_change_fails_to_start),
        TEST(a_check_finds_the_jobs_provisioning_parameters_on_its_workload),
        TEST(and_so_does_one_whose_checks_disagree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
