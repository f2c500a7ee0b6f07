#include "test/unit/check.h"

#include "common/base/timestamp.h"
#include "manager/dispatch/decide.h"
#include "manager/workload/transitions.h"

#define MINUTES(n) ((n) * INT64_C(60000))
#define EVICTED "{type: Evicted, status: 'True', reason: Preempted}"
#define READY "{type: PodsReady, status: 'True', reason: Started}"
#define ADOPTED_AT(time)                                                                                     \
    "{type: " CONDITION_ADOPTED ", status: 'True', lastTransitionTime: '1970-01-01T" time ":00Z'}"

/* The Workload was admitted on worker w at time 0 of both clocks. */
static const struct decide_case {
    const char *name;
    const char *condition;
    const char *policy;
    int64_t at_ms;
    struct worker worker;
    enum copy_phase copy;
    bool has_result;
    bool unsent;
    bool suspended;
    bool unregistered; /* Noticed at 20 minutes. */
    bool may_return;
    bool owner_gone;
    enum workload_action want;
    const char *want_eviction;
    bool want_released;
    bool moves_lost_jobs;
} cases[] = {
    {"runs its copy",
     READY,
     "Move",
     MINUTES(60),
     {.reachable = true, .fresh = true},
     .want = WORKLOAD_RUN_COPY},
    {"waits out a short outage",
     READY,
     "Move",
     MINUTES(15),
     {.silent_since_ms = 1},
     .want = WORKLOAD_RUN_COPY},
    {"evicts at the timeout",
     READY,
     "Move",
     MINUTES(15) + 1,
     {.silent_since_ms = 1},
     .want = WORKLOAD_WRITE_STATUS,
     .want_eviction = "WorkerLost"},
    {"an unsent copy leaves an unreachable worker",
     NULL,
     "Move",
     1,
     {.silent_since_ms = 1},
     .unsent = true,
     .want = WORKLOAD_WRITE_STATUS,
     .want_eviction = "WorkerUnreachable",
     .want_released = true},
    {"but not one that is yet to be tried",
     NULL,
     "Move",
     1,
     {.silent_since_ms = 1, .untried = true},
     .unsent = true,
     .want = WORKLOAD_RUN_COPY},
    {"by default a job that may have started stays",
     READY,
     NULL,
     MINUTES(9999),
     {.silent_since_ms = 1},
     .want = WORKLOAD_RUN_COPY},
    {"unless the timeout was set",
     READY,
     NULL,
     MINUTES(16),
     {.silent_since_ms = 1},
     .moves_lost_jobs = true,
     .want = WORKLOAD_WRITE_STATUS,
     .want_eviction = "WorkerLost"},
    {"a worker that is declared dead gives up any job",
     EVICTED,
     "Wait",
     MINUTES(1),
     {.silent_since_ms = 1, .declared_dead = true},
     .want = WORKLOAD_WRITE_STATUS,
     .want_released = true},
    {"but not before it has been tried",
     EVICTED,
     NULL,
     MINUTES(1),
     {.silent_since_ms = 1, .declared_dead = true, .untried = true},
     .want = WORKLOAD_STOP_COPY},
    {"nor while it answers",
     EVICTED,
     NULL,
     MINUTES(1),
     {.reachable = true, .declared_dead = true},
     .want = WORKLOAD_STOP_COPY},
    {"a deleted job waits for a worker that is yet to be tried",
     READY,
     NULL,
     1,
     {.silent_since_ms = 1, .untried = true},
     .owner_gone = true,
     .want = WORKLOAD_STOP_COPY},
    {"Wait never moves", READY, "Wait", MINUTES(9999), {.silent_since_ms = 1}, .want = WORKLOAD_RUN_COPY},
    {"a misspelt policy never moves",
     READY,
     "fence",
     MINUTES(9999),
     {.silent_since_ms = 1},
     .want = WORKLOAD_RUN_COPY},
    {"keeps the placement until the copy is gone",
     EVICTED,
     "Move",
     1,
     {.reachable = true},
     .want = WORKLOAD_STOP_COPY},
    {"releases once it is gone",
     EVICTED,
     "Move",
     1,
     {.reachable = true},
     COPY_GONE,
     .want = WORKLOAD_WRITE_STATUS,
     .want_released = true},
    {"an eviction waits for a silent worker",
     EVICTED,
     "Move",
     MINUTES(14),
     {.silent_since_ms = 1},
     .want = WORKLOAD_STOP_COPY},
    {"Move gives up a lost copy",
     EVICTED,
     "Move",
     MINUTES(16),
     {.silent_since_ms = 1},
     .want = WORKLOAD_WRITE_STATUS,
     .want_released = true},
    {"Fence waits out lease and grace",
     EVICTED,
     "Fence",
     MINUTES(20) + 30000,
     {.silent_since_ms = 1, .lease_ends_ms = MINUTES(20)},
     .want = WORKLOAD_STOP_COPY},
    {"Fence moves after them",
     EVICTED,
     "Fence",
     MINUTES(21),
     {.silent_since_ms = 1, .lease_ends_ms = MINUTES(20)},
     .want = WORKLOAD_WRITE_STATUS,
     .want_released = true},
    {"Fence waits for a removed worker's lease too", EVICTED, "Fence", MINUTES(22), .unregistered = true,
     .want = WORKLOAD_STOP_COPY},
    {"and then moves", EVICTED, "Fence", MINUTES(23), .unregistered = true, .want = WORKLOAD_WRITE_STATUS,
     .want_released = true},
    {"a part that may return waits for its worker",
     READY,
     "Wait",
     1,
     {.silent_since_ms = 1},
     .owner_gone = true,
     .may_return = true,
     .want = WORKLOAD_STOP_COPY},
    {"a copy with a result is not stopped",
     EVICTED,
     "Move",
     1,
     {.reachable = true},
     .has_result = true,
     .want = WORKLOAD_NOTHING},
    {"the start deadline withdraws",
     NULL,
     "Move",
     MINUTES(11),
     {.reachable = true, .fresh = true},
     .want = WORKLOAD_WRITE_STATUS,
     .want_eviction = "StartDeadline"},
    {"but not on a stale report", NULL, "Move", MINUTES(60), {.reachable = true}, .want = WORKLOAD_RUN_COPY},
    {"nor a copy that waits for its worker's quota",
     NULL,
     "Move",
     MINUTES(60),
     {.reachable = true, .fresh = true},
     .suspended = true,
     .want = WORKLOAD_RUN_COPY},
    {"the deadline counts from the end of that wait",
     "{type: PodsReady, status: 'False', reason: WaitForStart, lastTransitionTime: '1970-01-01T00:55:00Z'}",
     "Move",
     MINUTES(60),
     {.reachable = true, .fresh = true},
     .want = WORKLOAD_RUN_COPY},
    {"and for an adopted copy from its adoption",
     ADOPTED_AT("00:55"),
     "Move",
     MINUTES(60),
     {.reachable = true, .fresh = true},
     .want = WORKLOAD_RUN_COPY},
    {"an adopted copy is not fenced, so its job stays",
     ADOPTED_AT("00:00"),
     "Fence",
     MINUTES(9999),
     {.silent_since_ms = 1},
     .want = WORKLOAD_RUN_COPY},
    {"an adopted job keeps its Workload until it is restored",
     EVICTED ", " ADOPTED_AT("00:00"),
     "Move",
     1,
     {.reachable = true},
     COPY_GONE,
     .want = WORKLOAD_NOTHING},
    {"a drain evicts",
     READY,
     "Wait",
     1,
     {.reachable = true, .maintenance = WORKER_DRAINING},
     .want = WORKLOAD_WRITE_STATUS,
     .want_eviction = "WorkerDraining"},
    {"a deleted job's copy is stopped first",
     READY,
     "Move",
     1,
     {.reachable = true},
     .owner_gone = true,
     .want = WORKLOAD_STOP_COPY},
    {"a deleted job stays charged through a short silence",
     READY,
     "Wait",
     9000,
     {.silent_since_ms = 1},
     .owner_gone = true,
     .want = WORKLOAD_STOP_COPY},
    {"and while its worker's agent reports",
     READY,
     "Wait",
     MINUTES(1),
     {.has_agent = true},
     .owner_gone = true,
     .want = WORKLOAD_STOP_COPY},
    {"a deleted job does not wait for a worker that stays silent",
     READY,
     "Wait",
     MINUTES(1),
     {.silent_since_ms = 1},
     .owner_gone = true,
     .want = WORKLOAD_DROP_FINALIZER},
};

static void check_case(void **state)
{
    const struct decide_case *c = *state;
    AUTO_FREE char *text =
        xasprintf("{metadata: {uid: u, finalizers: [%s]}, spec: {podSets: [{}]}, status: {clusterName: w, "
                  "admission: {clusterQueue: q}, conditions: [{type: Admitted, status: 'True', "
                  "lastTransitionTime: '1970-01-01T00:00:00Z'}, %s]}}",
                  FINALIZER_IN_USE, text_or(c->condition, ""));
    json_auto_t *workload = from_yaml(text);
    json_auto_t *job = json_object();
    object_set_annotation(job, ANNOTATION_ON_WORKER_LOST, c->policy);
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    settings.moves_lost_jobs = c->moves_lost_jobs;
    struct stall stall = {0};
    stall_observe(&stall, &(struct stall_view){.pods = &copy_report_read(NULL)->pods,
                                               .pods_show = true,
                                               .ready_by_status = workload_is(workload, "PodsReady"),
                                               .granted = 1,
                                               .needed = 1,
                                               .wall_ms = c->at_ms});
    struct worker worker = c->worker;
    worker.name = "w";
    struct owner_view owner = {.presence = c->owner_gone ? OWNER_GONE : OWNER_PRESENT,
                               .object = c->owner_gone && !c->may_return ? NULL : job,
                               .delegated = true};
    struct workload_step step =
        workload_decide(&(struct workload_view){.workload = workload,
                                                .owner = &owner,
                                                .settings = &settings,
                                                .now_ms = c->at_ms,
                                                .wall_ms = c->at_ms,
                                                .worker = c->unregistered ? NULL : &worker,
                                                .absent_since_ms = MINUTES(20),
                                                .report = copy_report_read(NULL),
                                                .stall = worker.fresh ? &stall : NULL,
                                                .copy = c->copy,
                                                .copy_impossible = c->unsent,
                                                .copy_suspended = c->suspended,
                                                .copy_has_result = c->has_result});
    json_auto_t *status = step.status;
    assert_int_equal(step.action, c->want);
    if (c->want_eviction) {
        assert_string_equal(jx_str(condition_find(status, "Evicted"), "reason"), c->want_eviction);
    }
    if (status) {
        assert_int_equal(!jx_get(status, "admission") && !jx_get(status, "clusterName"), c->want_released);
        assert_int_equal(jx_int(status, "schedulingStats.evictions.0.count", 0), c->want_released);
    }
}

static void a_result_keeps_its_copy_while_a_create_may_land(UNUSED void **state)
{
    json_auto_t *workload = from_yaml("status: {clusterName: w, admission: {clusterQueue: q}}");
    struct owner_view owner = {.presence = OWNER_PRESENT, .outcome = JOB_SUCCEEDED};
    struct workload_view view = {
        .workload = workload, .owner = &owner, .now_ms = 4000, .create_in_doubt_until_ms = 10000};
    struct workload_step step = workload_decide(&view);
    assert_int_equal(step.action, WORKLOAD_NOTHING);
    assert_int_equal(step.standing, STANDING_OUT);
    assert_int_equal(step.wake_in_ms, 6000);
    view.now_ms = 10000;
    json_auto_t *status = workload_decide(&view).status;
    assert_true(condition_true(status, "Finished"));
}

static void no_worker_is_chosen_until_all_have_counted_its_devices(UNUSED void **state)
{
    json_auto_t *waiting = from_yaml("spec: {queueName: q}");
    json_auto_t *reserved = from_yaml("{spec: {queueName: q}, status: {admission: {clusterQueue: q}, "
                                      "conditions: [{type: QuotaReserved, status: 'True'}]}}");
    json_auto_t *nothing = json_object();
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    struct owner_view owner = {.presence = OWNER_PRESENT, .object = nothing, .delegated = true};
    struct workload_view view = {.owner = &owner,
                                 .settings = &settings,
                                 .route = {.local_queue = nothing,
                                           .cluster_queue = nothing,
                                           .checks_known = true,
                                           .dispatch_check = "d"},
                                 .report = &(struct copy_report){0}};
    const enum standing want[2][2] = {{STANDING_AS_STORED, STANDING_WANTS_WORKER},
                                      {STANDING_BLOCKED, STANDING_AS_STORED}};
    for (size_t i = 0; i < 4; i++) {
        view.awaits_device_counts = i / 2;
        view.workload = i % 2 ? reserved : waiting;
        struct workload_step step = workload_decide(&view);
        json_decref(step.status);
        assert_int_equal(step.standing, want[i / 2][i % 2]);
    }
}

static void a_wait_on_the_worker_is_no_run_time(UNUSED void **state)
{
    json_auto_t *workload = from_yaml(
        "{spec: {maximumExecutionTimeSeconds: 60}, status: {clusterName: w, admission: {clusterQueue: q}, "
        "conditions: [{type: Admitted, status: 'True', lastTransitionTime: '1970-01-01T00:00:00Z'}]}}");
    status_begin_worker_wait(jx_get(workload, "status"), 0);
    json_auto_t *nothing = json_object();
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    struct worker worker = {.name = "w", .fresh = true, .reachable = true};
    struct owner_view owner = {.presence = OWNER_PRESENT, .object = nothing, .delegated = true};
    struct workload_view view = {.workload = workload,
                                 .owner = &owner,
                                 .settings = &settings,
                                 .worker = &worker,
                                 .report = &(struct copy_report){.record = nothing},
                                 .now_ms = MINUTES(9),
                                 .wall_ms = MINUTES(9),
                                 .copy_suspended = true};
    assert_int_equal(workload_decide(&view).action, WORKLOAD_RUN_COPY);

    json_auto_t *moved = jx_clone(jx_get(workload, "status"));
    status_evict(moved, "WorkerBusy", "", MINUTES(9));
    status_release(moved, MINUTES(9));
    assert_null(jx_get(moved, "accumulatedPastExecutionTimeSeconds"));

    view.copy_suspended = false;
    jx_set(workload, "status", workload_decide(&view).status);
    assert_int_equal(workload_decide(&view).wake_in_ms, MINUTES(1));
    view.wall_ms = MINUTES(10);
    json_auto_t *status = workload_decide(&view).status;
    assert_true(condition_true(status, "DeactivationTarget"));
}

static void a_wait_that_version_1_stored_still_reads(UNUSED void **state)
{
    json_auto_t *status = from_yaml("conditions: [{type: PodsReady, status: 'False', reason: WaitForStart, "
                                    "message: Its copy is waiting for the worker's own quota}]");
    assert_true(status_waits_on_worker(status));
    status_begin_worker_wait(status, 0);
    jx_set(condition_find(status, "PodsReady"), "message", jx_text("other words"));
    assert_true(status_waits_on_worker(status) && status_awaits_start(status));
    status_end_worker_wait(status, 0);
    assert_false(status_waits_on_worker(status));
}

static void requeues_back_off_as_in_kueue(UNUSED void **state)
{
    static const int64_t want_s[] = {60, 120, 240, 480, 960, 1920, 3600};
    __attribute__((cleanup(settings_clear))) struct settings settings;
    settings_init(&settings);
    settings.pods_ready.backoff_limit = COUNT_OF(want_s);
    json_auto_t *status = json_object();
    for (size_t i = 0; i < COUNT_OF(want_s); i++) {
        assert_true(status_back_off(status, &settings, 0));
        assert_int_equal(timestamp_parse(jx_str(status, "requeueState.requeueAt")), want_s[i] * 1000);
    }
    json_object_clear(status);
    settings.pods_ready.backoff_limit = 2;
    assert_true(status_back_off(status, &settings, 0));
    assert_true(status_back_off(status, &settings, 0));
    assert_false(status_back_off(status, &settings, 0));
}

static int64_t waits_since_after(json_t *status, const char *reason, int64_t wall_ms)
{
    status_reserve(status, &(struct placement){.cluster_queue = "q"}, &(struct route){0}, wall_ms - 1000);
    status_evict(status, reason, "", wall_ms);
    status_release(status, wall_ms);
    return waits_anew_since_ms(status);
}

static void only_a_lack_of_nodes_keeps_the_wait_to_overflow(UNUSED void **state)
{
    json_auto_t *status = json_object();
    assert_int_equal(waits_anew_since_ms(status), 0);
    assert_int_equal(waits_since_after(status, REASON_NOT_PROVISIONED, MINUTES(1)), 0);
    assert_int_equal(waits_since_after(status, "Preempted", MINUTES(2)), MINUTES(2));
    assert_int_equal(waits_since_after(status, "Preempted", MINUTES(3)), MINUTES(3));
    assert_int_equal(waits_since_after(status, "NodeFailures", MINUTES(4)), 0);
    assert_int_equal(waits_since_after(status, "StartDeadline", MINUTES(5)), 0);
}

static void workloads_are_named_as_in_kueue(UNUSED void **state)
{
    AUTO_FREE char *name = workload_name("Job", "batch/v1", "demo", "11111111-2222-3333-4444-555555555555");
    assert_string_equal(name, "job-demo-c948a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_keeps_its_copy_while_a_create_may_land),
        cmocka_unit_test(no_worker_is_chosen_until_all_have_counted_its_devices),
        cmocka_unit_test(a_wait_on_the_worker_is_no_run_time),
        cmocka_unit_test(a_wait_that_version_1_stored_still_reads),
        cmocka_unit_test(requeues_back_off_as_in_kueue),
        cmocka_unit_test(only_a_lack_of_nodes_keeps_the_wait_to_overflow),
        cmocka_unit_test(workloads_are_named_as_in_kueue)};
    return RUN_CASES(cases, check_case) + cmocka_run_group_tests(tests, NULL, NULL);
}
