/* How often the controller writes a ClusterQueue's counters, on a clock that the test moves. */
#include "test/unit/check.h"

#include "common/base/names.h"
#include "common/base/object.h"
#include "manager/queues/queues.h"
#include "test/unit/observer/manual_clock.h"

/* An API server that holds one ClusterQueue, and a controller on it. */
struct bench {
    struct kube_api api;
    struct manual_clock clock;
    json_t *queue;
    int writes;
    int lazy_writes;
    struct settings settings;
    struct discovery *discovery;
    struct catalog *catalog;
    struct scheduler *scheduler;
    struct queues *queues;
};

/* A call or a watch, answered on the next turn. */
struct answer {
    struct kube_call call;
    struct kube_watch watch;
    struct timer *timer;
    char *body;
    kube_reply_fn *done;
    kube_event_fn *on_event;
    void *arg;
};

static void answer_free(struct answer *answer)
{
    timer_free(answer->timer);
    free(answer->body);
    free(answer);
}

static void cancel_call(struct kube_call *call)
{
    answer_free(CONTAINER_OF(call, struct answer, call));
}

static void stop_watch(struct kube_watch *watch)
{
    answer_free(CONTAINER_OF(watch, struct answer, watch));
}

static void deliver(void *arg)
{
    struct answer *answer = arg;
    if (answer->done) {
        answer->done(answer->arg, &(struct kube_reply){
                                      .status = 200, .body = answer->body, .length = strlen(answer->body)});
        answer_free(answer);
        return;
    }
    json_auto_t *object = from_yaml(answer->body);
    answer->on_event(answer->arg, &(struct kube_event){.type = KUBE_LIST_BEGIN});
    answer->on_event(answer->arg, &(struct kube_event){.type = KUBE_PUT, .object = object});
    answer->on_event(answer->arg, &(struct kube_event){.type = KUBE_LIST_END, .version = "1"});
}

static struct answer *answer_with(struct bench *bench, const json_t *body, void *arg)
{
    struct answer *answer = NEW(struct answer);
    *answer =
        (struct answer){.call = {cancel_call}, .watch = {stop_watch}, .body = jx_dump(body), .arg = arg};
    answer->timer = timer_new(&bench->clock.clock, deliver, answer);
    timer_start(answer->timer, 1);
    return answer;
}

static struct kube_call *on_call(struct kube_api *api, const struct kube_request *request,
                                 kube_reply_fn *done, void *arg)
{
    struct bench *bench = CONTAINER_OF(api, struct bench, api);
    json_auto_t *served =
        from_yaml("{kind: APIGroupDiscoveryList, items: [{metadata: {name: " KUEUE_GROUP "}, "
                  "versions: [{version: v1beta2, resources: [{resource: clusterqueues}]}]}]}");
    if (request->body) {
        bench->lazy_writes += request->priority == KUBE_LAZY;
        jx_merge(bench->queue, request->body);
        jx_set(bench->queue, "metadata.resourceVersion", jx_textf("%d", 1 + ++bench->writes));
    }
    struct answer *answer = answer_with(bench, request->body ? bench->queue : served, arg);
    answer->done = done;
    return &answer->call;
}

static struct kube_watch *on_watch(struct kube_api *api, UNUSED const struct kube_watch_spec *spec,
                                   kube_event_fn *on_event, void *arg)
{
    struct bench *bench = CONTAINER_OF(api, struct bench, api);
    struct answer *answer = answer_with(bench, bench->queue, arg);
    answer->on_event = on_event;
    return &answer->watch;
}

static int setup(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    bench->api = (struct kube_api){.call = on_call, .watch = on_watch};
    bench->queue = from_yaml(
        "{kind: ClusterQueue, metadata: {name: q, resourceVersion: '1', finalizers: [" FINALIZER_IN_USE
        "]}, spec: {}, status: {pendingWorkloads: 7}}");
    manual_clock_init(&bench->clock);
    settings_init(&bench->settings);
    bench->discovery = discovery_new(&bench->api, &bench->clock.clock);
    bench->catalog = catalog_new(&bench->api, bench->discovery, &bench->settings);
    bench->scheduler = scheduler_new(&(struct scheduler_options){0});
    bench->queues = queues_new(&(struct queues_spec){&bench->api, &bench->clock.clock, bench->catalog,
                                                     bench->scheduler, &bench->settings});
    manual_clock_advance(&bench->clock, 5000);
    return 0;
}

static int teardown(void **state)
{
    struct bench *bench = *state;
    queues_free(bench->queues);
    scheduler_free(bench->scheduler);
    catalog_free(bench->catalog);
    discovery_free(bench->discovery);
    settings_clear(&bench->settings);
    json_decref(bench->queue);
    free(bench);
    return 0;
}

static void add_job(struct bench *bench, int number)
{
    AUTO_FREE char *key = xasprintf("ns/%d", number);
    json_auto_t *nothing = json_object();
    struct sched_pod_set pods = {.name = "main", .count = 1, .requests = nothing};
    scheduler_put(bench->scheduler, &(struct sched_job){.key = key,
                                                        .uid = key,
                                                        .namespace = "ns",
                                                        .local_queue = "q",
                                                        .cluster_queue = "q",
                                                        .pod_sets = &pods,
                                                        .pod_set_count = 1});
    queues_usage_changed(bench->queues);
}

static int64_t pending(const struct bench *bench)
{
    return jx_int(bench->queue, "status.pendingWorkloads", -1);
}

static void settle(struct bench *bench)
{
    queues_workloads_loaded(bench->queues);
    manual_clock_advance(&bench->clock, 5000);
    bench->lazy_writes = 0;
}

static void counters_wait_for_the_workloads_but_conditions_do_not(void **state)
{
    struct bench *bench = *state;
    assert_true(queues_synced(bench->queues));
    assert_true(condition_true(jx_get(bench->queue, "status"), "Active"));
    assert_int_equal(pending(bench), 7);
    settle(bench);
    assert_int_equal(pending(bench), 0);
}

static void a_lone_job_shows_at_once_and_then_nothing_is_written(void **state)
{
    struct bench *bench = *state;
    settle(bench);
    int before = bench->writes;
    add_job(bench, 0);
    manual_clock_advance(&bench->clock, 100);
    assert_int_equal(pending(bench), 1);
    manual_clock_advance(&bench->clock, 60000);
    assert_int_equal(bench->writes - before, 1);
}

static void a_burst_costs_a_few_lazy_writes(void **state)
{
    struct bench *bench = *state;
    settle(bench);
    int before = bench->writes;
    for (int number = 0; number < 1000; number++) {
        add_job(bench, number);
        manual_clock_advance(&bench->clock, 25);
    }
    manual_clock_advance(&bench->clock, 3300);
    assert_int_equal(pending(bench), 1000);
    assert_in_range(bench->writes - before, 8, 15);
    assert_int_equal(bench->lazy_writes, bench->writes - before);
}

static void a_trickle_costs_no_write_for_each_job(void **state)
{
    struct bench *bench = *state;
    settle(bench);
    int before = bench->writes;
    for (int number = 0; number < 100; number++) {
        add_job(bench, number);
        manual_clock_advance(&bench->clock, 500);
    }
    manual_clock_advance(&bench->clock, 3300);
    assert_int_equal(pending(bench), 100);
    assert_in_range(bench->writes - before, 15, 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(counters_wait_for_the_workloads_but_conditions_do_not, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_lone_job_shows_at_once_and_then_nothing_is_written, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_burst_costs_a_few_lazy_writes, setup, teardown),
        cmocka_unit_test_setup_teardown(a_trickle_costs_no_write_for_each_job, setup, teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
