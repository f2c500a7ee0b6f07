/* Stories of one job, or two, on a clock of seconds. Each pod takes 2 GPUs, and the queue has 8 of its own.
 */
#include "test/unit/check.h"

#include "common/base/object.h"
#include "common/kinds/serving.h"
#include "common/observer/report.h"
#include "manager/usage/meter.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/transitions.h"
#include "manager/workload/workload.h"

#define MIDNIGHT_S (INT64_C(20000) * 86400)
#define BEGIN_S (MIDNIGHT_S - 1000)
#define ON(n) "live: " #n ", bound: {main: " #n "}, nodes: {main: {node: " #n "}}"

static struct {
    struct usage_ledger ledger;
    struct usage_meter *meter;
    int64_t now_ms;
    json_t *stored;    /* ConfigMaps. */
    json_t *workloads; /* By key. */
    json_t *records;   /* By attempt. */
    json_t *queue;
    json_t *job;
    bool silent;
    json_t *unreadable;
    int64_t due_ms; /* When a report that has not come was due, or 0. */
} stage;

static const struct copy_report *report(UNUSED void *arg, UNUSED const char *worker, const char *attempt)
{
    return stage.silent ? NULL : copy_report_read(json_incref(json_object_get(stage.records, attempt)));
}

static const json_t *unreadable(UNUSED void *arg, UNUSED const char *worker)
{
    return stage.unreadable;
}

static int64_t overdue_ms(UNUSED void *arg, UNUSED const char *worker)
{
    return stage.due_ms ? stage.now_ms - stage.due_ms : 0;
}

static json_t *job(UNUSED void *arg, UNUSED const char *key)
{
    return json_incref(stage.job);
}

static const json_t *queue(UNUSED void *arg, UNUSED const char *name)
{
    return stage.queue;
}

static void at(int64_t second)
{
    stage.now_ms = (BEGIN_S + second) * 1000;
}

static void lead(void)
{
    static const struct meter_sources sources = {report, unreadable, overdue_ms, job, queue};
    meter_free(stage.meter);
    ledger_clear(&stage.ledger);
    stage.ledger.began_ms = stage.now_ms - 1;
    JX_EACH_KEY (stage.stored, name, config_map) {
        ledger_absorb(&stage.ledger, config_map);
    }
    stage.meter = meter_new(&stage.ledger, ledger_open(&stage.ledger), &sources, NULL);
    JX_EACH_KEY (stage.workloads, key, workload) {
        meter_workload_changed(stage.meter, key, workload, stage.now_ms);
    }
}

static void save(void)
{
    meter_settle(stage.meter, stage.now_ms);
    MAP_EACH (&stage.ledger.days, each) {
        json_object_set_new(stage.stored, each.key, usage_day_encode(each.value, 0, stage.now_ms));
    }
}

static int begin(UNUSED void **state)
{
    memset(&stage, 0, sizeof(stage));
    stage.stored = json_object();
    stage.workloads = json_object();
    stage.records = json_object();
    stage.unreadable = json_object();
    stage.queue = from_yaml(
        "spec: {resourceGroups: [{flavors: [{name: f, resources: [{name: gpu, nominalQuota: 8}]}]}]}");
    at(0);
    lead();
    return 0;
}

static int end(UNUSED void **state)
{
    meter_free(stage.meter);
    ledger_clear(&stage.ledger);
    json_decref(stage.unreadable);
    json_decref(json_pack("[oooo o?]", stage.stored, stage.workloads, stage.records, stage.queue, stage.job));
    return 0;
}

static json_t *status_of(const char *name)
{
    return jx_get(json_object_get(stage.workloads, name), "status");
}

static void tell(const char *name)
{
    meter_workload_changed(stage.meter, name, json_object_get(stage.workloads, name), stage.now_ms);
}

static void set_condition(const char *name, const char *type)
{
    condition_set(status_of(name), type, true, "Reason", "", stage.now_ms);
    tell(name);
}

static void admit_as(const char *name, int pods, const char *worker, const char *owner)
{
    AUTO_FREE char *text =
        xasprintf("{metadata: {name: %s, namespace: %s, uid: %s, ownerReferences: [{%s, controller: true}]},"
                  " spec: {queueName: q, podSets: [{name: main, count: %d}]}, status: {admission: "
                  "{clusterQueue: cq, podSetAssignments:"
                  " [{name: main, count: %d, flavors: {gpu: f}, resourceUsage: {gpu: '%d'}}]}}}",
                  name, name, name, owner, pods, pods, 2 * pods);
    json_object_set_new(stage.workloads, name, from_yaml(text));
    jx_set(status_of(name), "clusterName", jx_text(worker));
    set_condition(name, "Admitted");
}

static void admit(const char *name, int pods, const char *worker)
{
    admit_as(name, pods, worker, "apiVersion: batch/v1, kind: Job");
}

static json_t *show(const char *name, const char *pods)
{
    AUTO_FREE char *text =
        xasprintf("{objects: [{apiVersion: batch/v1, kind: Job, status: {}}], pods: {%s}}", pods);
    struct attempt attempt = attempt_of(name, 0);
    json_object_set_new(stage.records, attempt.text, from_yaml(text));
    meter_report_changed(stage.meter, "w", attempt.text, stage.now_ms);
    return json_object_get(stage.records, attempt.text);
}

/* As show(), with a history of [second, pods]. */
static json_t *show_since(const char *name, const char *pods, const char *history)
{
    json_auto_t *steps = from_yaml(history);
    JX_EACH (jx_get(steps, "main"), step) {
        json_array_set_new(step, 0, json_integer((BEGIN_S + jx_int(step, "0", 0)) * 1000));
    }
    AUTO_FREE char *dumped = jx_dump(steps);
    AUTO_FREE char *text = xasprintf("%s, history: %s", pods, dumped);
    return show(name, text);
}

static void complete(json_t *status)
{
    condition_set(status, "Complete", true, "", "", stage.now_ms);
}

static void hear(bool heard)
{
    stage.silent = !heard;
    meter_report_changed(stage.meter, "w", NULL, stage.now_ms);
}

static void release(const char *name)
{
    status_release(status_of(name), stage.now_ms);
    tell(name);
}

/* GPU-seconds of the job's namespace; on one day, unless that is 0. */
static struct resource_seconds sum(const char *name, int64_t day_number, bool unpublished)
{
    meter_settle(stage.meter, stage.now_ms);
    struct resource_seconds total = {0};
    MAP_EACH (&stage.ledger.days, each) {
        const struct usage_day *day = each.value;
        MAP_EACH (&day->rows, entry) {
            const struct usage_row *row = entry.value;
            if (text_is(row->keys[USAGE_NAMESPACE], name) && (!day_number || day->number == day_number)) {
                resource_seconds_add(&total, unpublished ? row->unpublished : row->total);
            }
        }
    }
    return total;
}

#define assert_near(got, want) assert_float_equal(got, want, 0.01)
#define assert_used(want) assert_near(sum("a", 0, false).used, want)
#define assert_lost(want) assert_near(sum("a", 0, false).lost, want)

static void pods_count_while_they_have_nodes(UNUSED void **state)
{
    admit("a", 3, "w");
    show("a", "live: 3, unbound: 3");
    at(10);
    show("a", ON(3));
    at(20);
    show("a", ON(1));
    at(30);
    assert_used(3 * 2 * 10 + 2 * 10);
    show("a", "ended: 3");
    at(40);
    set_condition("a", "Finished");
    at(50);
    tell("a");
    assert_used(80);
    assert_lost(0);
}

static void a_worker_that_shows_no_pods_is_taken_at_its_word(UNUSED void **state)
{
    admit("a", 3, "w");
    show("a", "");
    at(10);
    set_condition("a", "PodsReady");
    at(20);
    set_condition("a", "Finished");
    at(30);
    assert_used(60);
}

static void on_the_manager_quota_counts_through_reclaimed_pods_and_a_resize(UNUSED void **state)
{
    admit("a", 3, NULL);
    at(10);
    jx_set(status_of("a"), "reclaimablePods", from_yaml("[{name: main, count: 2}]"));
    tell("a");
    at(20);
    admit("a", 4, NULL);
    at(30);
    json_object_del(stage.workloads, "a");
    tell("a");
    at(40);
    assert_used(60 + 20 + 80);
    assert_lost(0);
}

static void midnight_splits_a_run_also_without_a_leader(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(900);
    save();
    at(1300);
    lead();
    assert_near(sum("a", 19999, false).used, 2000);
    assert_near(sum("a", 20000, false).used, 600);
    at(1310);
    assert_near(sum("a", 0, true).used, 20);
}

static void no_second_counts_twice_however_often_the_leader_changes(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    for (int64_t second = 100; second <= 1500; second += 100) {
        at(second - 70);
        save();
        at(second - 40);
        meter_settle(stage.meter, stage.now_ms);
        at(second);
        lead();
        assert_used(2.0 * (double)second);
    }
}

static void a_restore_counts_a_running_job_once(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(10);
    save();
    json_t *snapshot = json_copy(stage.stored);
    at(500);
    save();
    json_decref(stage.stored);
    stage.stored = snapshot;
    at(600);
    lead();
    assert_used(1200);
}

static void a_job_that_ended_without_a_leader_counts_until_its_end(UNUSED void **state)
{
    admit("a", 2, "w");
    show("a", ON(2));
    at(10);
    save();
    at(50);
    complete(jx_get(show("a", "ended: 2, bound: {main: 2}"), "objects.0.status"));
    stage.silent = true;
    at(500);
    lead();
    assert_used(40);
    at(505);
    hear(true);
    set_condition("a", "Finished");
    assert_used(200);
}

static void one_that_finished_after_the_last_write_is_made_up_once(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(10);
    save();
    at(25);
    complete(jx_get(show("a", "ended: 1, bound: {main: 1}"), "objects.0.status"));
    set_condition("a", "Finished");
    at(60);
    lead();
    tell("a");
    assert_used(50);
    save();
    at(90);
    lead();
    assert_used(50);
}

static void so_is_one_on_the_manager(UNUSED void **state)
{
    admit("a", 1, NULL);
    admit("b", 1, NULL);
    at(10);
    save();
    stage.job = from_yaml("status: {}");
    at(40);
    complete(jx_get(stage.job, "status"));
    at(100);
    lead();
    at(101);
    set_condition("a", "Finished");
    at(110);
    meter_local_jobs_known(stage.meter, stage.now_ms);
    assert_used(80);
    assert_near(sum("b", 0, false).used, 220);
}

static void a_wait_for_nodes_is_not_made_up(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", "live: 1, unbound: 1");
    at(500);
    show("a", ON(1));
    at(510);
    save();
    at(520);
    lead();
    assert_used(40);
}

static void a_silent_workers_job_counts_only_if_it_turns_out_to_have_run(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(10);
    hear(false);
    at(100);
    assert_used(20);
    assert_int_equal(meter_settle(stage.meter, stage.now_ms), (BEGIN_S + 10) * 1000);
    hear(true);
    assert_used(200);
    hear(false);
    at(800);
    set_condition("a", "Evicted");
    release("a");
    assert_used(200);
    assert_lost(200);
}

static void pods_that_end_unseen_count_though_their_job_has_yet_to_say_so(UNUSED void **state)
{
    admit("a", 2, "w");
    show("a", ON(2));
    at(10);
    save();
    hear(false);
    at(30);
    show_since("a", "ended: 2, bound: {main: 2}", "main: [[0, 2], [20, 1], [29, 0]]");
    stage.silent = false;
    lead();
    assert_used(2 * (20 + 29));
}

static void pods_that_get_nodes_unseen_count_from_then(UNUSED void **state)
{
    admit("a", 3, "w");
    show("a", "live: 3, unbound: 3");
    at(10);
    hear(false);
    at(100);
    show_since("a", ON(3), "main: [[60, 1], [90, 3]]");
    hear(true);
    assert_used(2 * (40 + 10 + 10));
}

static void pods_that_were_deleted_at_an_unseen_end_count_until_then(UNUSED void **state)
{
    admit("a", 3, "w");
    show("a", ON(3));
    at(10);
    hear(false);
    at(50);
    complete(
        jx_get(show_since("a", "ended: 1, bound: {main: 1}", "main: [[0, 1], [45, 0]]"), "objects.0.status"));
    at(100);
    hear(true);
    assert_used(2 * (45 + 50 + 50));
}

static void a_report_that_comes_late_counts_from_the_pods_own_times(UNUSED void **state)
{
    admit("a", 1, "w");
    stage.due_ms = stage.now_ms;
    at(3);
    save();
    at(4);
    stage.due_ms = 0;
    show_since("a", ON(1), "main: [[1, 1]]");
    at(20);
    stage.due_ms = stage.now_ms;
    at(23);
    assert_used(2 * 19);
    at(24);
    stage.due_ms = 0;
    show_since("a", "ended: 1, bound: {main: 1}", "main: [[1, 1], [21, 0]]");
    assert_used(2 * 20);
}

static void pods_that_cannot_be_read_for_a_while_go_on_counting(UNUSED void **state)
{
    admit("a", 2, "w");
    admit("b", 2, "w");
    show("a", ON(2));
    set_condition("a", "PodsReady");
    show("b", ON(1));
    at(10);
    jx_set(stage.unreadable, BLIND_PODS, json_true());
    show("a", "");
    show("b", "");
    at(20);
    assert_used(2 * 2 * 20);
    json_object_clear(stage.unreadable);
    show_since("a", ON(2), "main: [[0, 2]]");
    show_since("b", ON(2), "main: [[0, 1], [15, 2]]");
    at(30);
    assert_used(2 * 2 * 30);
    assert_near(sum("b", 0, false).used, 2 * (30 + 15));
}

static void a_pod_that_vanishes_counts_until_that_is_seen(UNUSED void **state)
{
    admit("a", 2, "w");
    show_since("a", ON(2), "main: [[0, 2]]");
    at(20);
    show_since("a", ON(1), "main: [[0, 1]]");
    assert_used(2 * 2 * 20);
}

static void a_result_that_comes_ahead_of_a_whole_report_loses_no_time(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(10);
    hear(false);
    at(50);
    complete(
        jx_get(show_since("a", "ended: 1, bound: {main: 1}", "main: [[0, 1], [40, 0]]"), "objects.0.status"));
    set_condition("a", "Finished");
    at(51);
    hear(true);
    assert_used(80);
    assert_int_equal(meter_size(stage.meter), 0);
}

static void a_wait_on_a_worker_that_hides_its_pods_costs_nothing(UNUSED void **state)
{
    jx_set(stage.unreadable, BLIND_PODS, json_true());
    admit("a", 1, "w");
    show("a", "");
    at(50);
    save();
    lead();
    at(100);
    set_condition("a", "PodsReady");
    at(110);
    assert_used(20);
}

static void a_copy_is_not_taken_for_gone_while_its_kind_cannot_be_read(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(10);
    json_object_clear(stage.records);
    json_object_set_new(stage.unreadable, "batch/v1/Job", json_true());
    hear(true);
    at(20);
    json_object_clear(stage.unreadable);
    show_since("a", ON(1), "main: [[0, 1]]");
    assert_used(40);
}

static void jobs_share_what_their_queue_borrows(UNUSED void **state)
{
    admit("a", 4, NULL);
    at(10);
    admit("b", 2, NULL);
    at(40);
    set_condition("b", "Finished");
    at(50);
    assert_near(sum("a", 0, false).borrowed, 8 * 30 / 3.0);
    assert_near(sum("b", 0, false).borrowed, 4 * 30 / 3.0);
    jx_set(jx_get(stage.queue, "spec.resourceGroups.0.flavors.0.resources.0"), "nominalQuota",
           json_string("0"));
    meter_queue_changed(stage.meter, "cq", stage.now_ms);
    at(60);
    assert_near(sum("a", 0, false).borrowed, 80 + 80);
}

static void an_eviction_loses_the_whole_attempt_also_under_a_new_leader(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    at(50);
    save();
    at(60);
    lead();
    at(100);
    set_condition("a", "Evicted");
    at(105);
    show("a", "");
    assert_lost(0);
    at(110);
    release("a");
    tell("a");
    assert_used(210);
    assert_lost(210);
}

static void but_not_finished_pods_that_are_kept(UNUSED void **state)
{
    admit("a", 1, "w");
    show("a", ON(1));
    AUTO_FREE char *later =
        xasprintf(ON(1) ", succeeded: 4, meanCreatedMs: %lld", (long long)(BEGIN_S + 80) * 1000);
    at(80);
    show("a", later);
    at(100);
    set_condition("a", "Evicted");
    release("a");
    assert_lost(40);
}

static void nor_a_servers_time_nor_a_result_that_came_in_time(UNUSED void **state)
{
    admit_as("a", 1, NULL, "apiVersion: v1, kind: Pod");
    workload_set_job(json_object_get(stage.workloads, "a"), &deployment_kind, "server");
    admit("b", 1, NULL);
    at(100);
    set_condition("a", "Evicted");
    set_condition("b", "Evicted");
    release("a");
    set_condition("b", "Finished");
    assert_used(200);
    assert_lost(0);
    assert_near(sum("b", 0, false).lost, 0);
}

static void a_clock_that_steps_back_repeats_nothing(UNUSED void **state)
{
    admit("a", 1, NULL);
    at(100);
    save();
    at(40);
    tell("a");
    at(110);
    assert_used(220);
}

int main(void)
{
#define STORY(name) cmocka_unit_test_setup_teardown(name, begin, end)
    const struct CMUnitTest tests[] = {
        STORY(pods_count_while_they_have_nodes),
        STORY(a_worker_that_shows_no_pods_is_taken_at_its_word),
        STORY(on_the_manager_quota_counts_through_reclaimed_pods_and_a_resize),
        STORY(midnight_splits_a_run_also_without_a_leader),
        STORY(no_second_counts_twice_however_often_the_leader_changes),
        STORY(a_restore_counts_a_running_job_once),
        STORY(a_job_that_ended_without_a_leader_counts_until_its_end),
        STORY(one_that_finished_after_the_last_write_is_made_up_once),
        STORY(so_is_one_on_the_manager),
        STORY(a_wait_for_nodes_is_not_made_up),
        STORY(a_silent_workers_job_counts_only_if_it_turns_out_to_have_run),
        STORY(pods_that_end_unseen_count_though_their_job_has_yet_to_say_so),
        STORY(pods_that_get_nodes_unseen_count_from_then),
        STORY(pods_that_were_deleted_at_an_unseen_end_count_until_then),
        STORY(a_report_that_comes_late_counts_from_the_pods_own_times),
        STORY(pods_that_cannot_be_read_for_a_while_go_on_counting),
        STORY(a_pod_that_vanishes_counts_until_that_is_seen),
        STORY(a_result_that_comes_ahead_of_a_whole_report_loses_no_time),
        STORY(a_wait_on_a_worker_that_hides_its_pods_costs_nothing),
        STORY(a_copy_is_not_taken_for_gone_while_its_kind_cannot_be_read),
        STORY(jobs_share_what_their_queue_borrows),
        STORY(an_eviction_loses_the_whole_attempt_also_under_a_new_leader),
        STORY(but_not_finished_pods_that_are_kept),
        STORY(nor_a_servers_time_nor_a_result_that_came_in_time),
        STORY(a_clock_that_steps_back_repeats_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
