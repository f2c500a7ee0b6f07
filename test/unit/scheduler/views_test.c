#include "test/unit/scheduler/world.h"

#define ONE_NODE(queue) "worker A nodes: 1, gpu: 8; queue q workers: [A], " queue ";"
#define THREE_WAIT "job a gpu: 8; job b gpu: 8; job c gpu: 8; job d gpu: 8; expect a@A; bind a; waits 3;"

static const struct script waits[] = {
    {"amounts per flavor and per worker",
     "flavor g; worker A nodes: 2, gpu: 8, cpu: 4; worker B unavailable: is unreachable; queue q workers: "
     "[A, B], quota: {f: {gpu: 4, cpu: 9}, g: {gpu: 99, cpu: 9}};"
     "job a gpu: 3; expect a@A; job j gpu: 6, cpu: 1, pods: 2; expect -;"
     "says j insufficient quota for example.com/gpu in flavor f: needs 12, and the queue can have at most 4;"
     "says j worker A has no room for pod set main in flavor g: 1 of 2 pods fit (each needs 1 cpu, 6 "
     "example.com/gpu;"
     "says j worker B is unreachable"},
    {"a job larger than any worker can never fit, though quota is short too",
     "worker A nodes: 2, gpu: 8; worker B nodes: 1, gpu: 8; queue q workers: [A, B], quota: {f: {gpu: 30}};"
     "job a gpu: 8; expect a@A; job j gpu: 8, pods: 3; job k gpu: 12; job l gpu: 8, pods: 2, pins: [B]; "
     "expect -;"
     "headline j can never fit: needs 24 example.com/gpu, the largest worker has 16;"
     "headline k can never fit: a pod needs 12 example.com/gpu, the largest node has 8;"
     "headline l can never fit: needs 16 example.com/gpu, the largest worker has 8"},
    {"a worker whose nodes are unknown rules nothing out",
     "worker A nodes: 1, gpu: 8; worker B unavailable: is unreachable; queue q workers: [A, B], quota: {f: "
     "{gpu: 99}};"
     "job j gpu: 8, pods: 3; expect -; headline j -"},
    {"the headline tells quota from room",
     "worker A nodes: 2, gpu: 8; queue q workers: [A], quota: {f: {gpu: 12}}; job a gpu: 8; expect a@A; bind "
     "a;"
     "job j gpu: 8; job k gpu: 8, pods: 2; expect -; headline j waits for quota: needs 8 example.com/gpu, 4 "
     "available;"
     "headline k can never fit: needs 16 example.com/gpu, its queue can have at most 12;"
     "job b gpu: 1; expect b@A; bind b; queue q workers: [A], quota: {f: {gpu: 99}}; expect -;"
     "headline j waits for room: needs 8 example.com/gpu, the most free on one worker is 7"},
    {"a job behind a hold learns whose it is",
     "options starvation: 1000; worker A nodes: 2, gpu: 8; queue q workers: [A], quota: {f: {gpu: 99}};"
     "job a gpu: 8; expect a@A; bind a; job big gpu: 8, pods: 2; expect -; advance 2000000; expect -;"
     "job j gpu: 1; expect -; headline j big"},
    {"a job is told once",
     ONE_NODE("quota: {f: {gpu: 99}}") THREE_WAIT "edit b gpu: 8; edit c priority: 1; expect -; waits 0"},
    {"a later job is told too",
     ONE_NODE("quota: {f: {gpu: 99}}") THREE_WAIT "job e gpu: 8; expect -; waits 1"},
    {"amounts alone tell nobody",
     ONE_NODE("quota: {f: {gpu: 99}}") THREE_WAIT "finish a; expect b@A; advance 9000; expect -; waits 0"},
    {"nor does a passing change of shortage",
     ONE_NODE("quota: {f: {gpu: 8}}") "job a gpu: 8; job b gpu: 8; job c gpu: 8; expect a@A; waits 2;"
                                      "node A0 worker: A, gpu: 8, used: {gpu: 8}; finish a; expect -; "
                                      "advance 4000; node A0 worker: A, gpu: 8; expect b@A; advance 9000; "
                                      "expect -; waits 0"},
    {"a lasting one does",
     ONE_NODE("quota: {f: {gpu: 8}}") THREE_WAIT "says d insufficient unused quota;" ONE_NODE(
         "quota: {f: {gpu: 99}}") "expect -; waits 0; advance 5000; expect -; waits 3; says d has no room"},
    {"any other change does at once", ONE_NODE("quota: {f: {gpu: 99}}") THREE_WAIT
     "worker A unavailable: is cordoned; expect -; waits 3; says d is cordoned"},
    {"under StrictFIFO only the new head is told",
     ONE_NODE(
         "queueingStrategy: StrictFIFO, quota: {f: {gpu: 99}}") "job a gpu: 8; job b gpu: 7; job c gpu: 8; "
                                                                "job d gpu: 7; job e gpu: 8; expect a@A; "
                                                                "waits 4; says d StrictFIFO; finish a; "
                                                                "expect b@A; waits 1; says c has no room"},
    {"a namespace is named even behind a blocking head",
     "queue q queueingStrategy: StrictFIFO, namespaceSelector: {matchLabels: {a: b}}, quota: {f: {cpu: 1}};"
     "ns default a: b; job j cpu: 2; job k ns: other, cpu: 1; expect -; says k namespaceSelector"},
};

static int start(void **state)
{
    *state = NEW(struct world);
    world_start(*state);
    return 0;
}

static int end(void **state)
{
    world_end(*state);
    free(*state);
    return 0;
}

static void assert_view(json_t *view, const char *want)
{
    assert_json(view, want);
    json_decref(view);
}

static void an_admission_is_kueues(void **state)
{
    struct world *world = *state;
    world_do(world, "worker A nodes: 1, cpu: 8, mem: 8Gi; queue q workers: [A], quota: {f: {cpu: 9, mem: "
                    "9Gi, pods: 9}}; job j cpu: 250m, mem: 1Gi, pods: 3");
    assert_view(
        world_step(world),
        "{type: admit, jobs: [{key: j, worker: A, admission: {clusterQueue: q, podSetAssignments: [{name: "
        "main, count: 3,"
        "flavors: {cpu: f, memory: f, pods: f}, resourceUsage: {cpu: 750m, memory: 3Gi, pods: '3'}}]}}]}");
}

static void queues_count_their_jobs(void **state)
{
    struct world *world = *state;
    world_do(world, "options fair: true; cohort c parentName: root; cohort root quota: {f: {cpu: 10}}; queue "
                    "q cohortName: c, quota: {f: {cpu: 2}};"
                    "job a cpu: 2; job b cpu: 1, ns: other; job c cpu: 99; job d cpu: 1, blocked: true, "
                    "priority: 4; expect a b; edit b wants: true");
    assert_view(
        scheduler_queue_status(world->scheduler, "q"),
        "{pendingWorkloads: 2, reservingWorkloads: 2, admittedWorkloads: 1, fairSharing: {weightedShare: 84},"
        "flavorsReservation: [{name: f, resources: [{name: cpu, total: '3', borrowed: '1'}]}],"
        "flavorsUsage: [{name: f, resources: [{name: cpu, total: '2', borrowed: '0'}]}]}");
    assert_view(scheduler_local_queue_status(world->scheduler, "other", "local", "q"),
                "{pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 0,"
                "flavorsReservation: [{name: f, resources: [{name: cpu, total: '1'}]}],"
                "flavorsUsage: [{name: f, resources: [{name: cpu, total: '0'}]}]}");
    assert_view(scheduler_cohort_status(world->scheduler, "c"), "{fairSharing: {weightedShare: 84}}");
    assert_view(scheduler_pending(world->scheduler, "q"),
                "[{key: d, localQueue: local, priority: 4, inadmissible: true},"
                "{key: c, localQueue: local, priority: 0, inadmissible: true}]");
    assert_view(scheduler_admissible(world->scheduler, "q"), "{}");
    world_do(world, "job e cpu: 1, ns: other; job f cpu: 1, ns: other");
    assert_view(scheduler_admissible(world->scheduler, "q"), "{other/local: 2}");
    assert_null(scheduler_queue_status(world->scheduler, "absent"));
    assert_null(scheduler_cohort_status(world->scheduler, "absent"));
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void repeating_changes_nothing(void **state)
{
    struct world *world = *state;
    const char *setup = "flavor f; ns n a: b; cohort c; queue q cohortName: c, workers: [A], quota: {f: "
                        "{cpu: 2}}; worker A; node A0 worker: A, cpu: 4";
    world_do(world, "%s; job a cpu: 2; job b cpu: 2; expect a@A", setup);
    int calls = 0;
    uint64_t revision = scheduler_queue_revision(world->scheduler, "q");
    scheduler_on_change(world->scheduler, count_call, &calls);
    world_do(world, "%s; edit a; edit b", setup);
    assert_int_equal(calls, 0);
    assert_int_equal(scheduler_queue_revision(world->scheduler, "q"), revision);
    world_do(world, "finish a");
    assert_true(calls > 0);
    assert_true(scheduler_queue_revision(world->scheduler, "q") > revision);
}

static void room_is_summed_over_schedulable_nodes(void **state)
{
    struct world *world = *state;
    world_do(world, "worker A nodes: 2, cpu: 4, slots: 10; node A2 worker: A, cpu: 64, schedulable: false; "
                    "queue q workers: [A], quota: {f: {cpu: 9}};"
                    "job a cpu: 1; job b cpu: 1, pods: 2; expect a@A b@A; bind a");
    json_auto_t *update = from_yaml("{free: {cpu: 3500, pods: 9}}");
    scheduler_set_node(world->scheduler, "A", "A1", update);
    assert_view(scheduler_worker_room(world->scheduler, "A"),
                "{nodes: 2, allocatable: {cpu: 8000, pods: 20}, free: {cpu: 6500, pods: 18}, promised: {cpu: "
                "2000, pods: 2}}");
    scheduler_clear_nodes(world->scheduler, "A");
    assert_view(scheduler_worker_room(world->scheduler, "A"),
                "{nodes: 0, allocatable: {}, free: {}, promised: {cpu: 2000, pods: 2}}");
}

static void an_explanation_has_the_amounts_of_the_moment(void **state)
{
    struct world *world = *state;
    world_do(world, "worker A nodes: 1, cpu: 16; worker B unavailable: is cordoned; queue q workers: [A, B], "
                    "quota: {f: {cpu: 9}};"
                    "job a cpu: 4; job b cpu: 4; job j cpu: 8; expect a@A b@A; finish a");
    assert_view(scheduler_explain(world->scheduler, "j", world->wall_ms),
                "{message: 'insufficient unused quota for cpu in flavor f: needs 8, 5 available; worker A "
                "has room; worker B is cordoned',"
                "quota: ['insufficient unused quota for cpu in flavor f: needs 8, 5 available'], workers: "
                "{A: has room, B: is cordoned}, headline: 'waits for quota: needs 8 cpu, 5 available'}");
    assert_null(scheduler_explain(world->scheduler, "absent", world->wall_ms));
}

static void growth_is_a_job_beside_the_one_of_its_key(void **state)
{
    struct world *world = *state;
    world_do(world, ONE_NODE("quota: {f: {gpu: 99}}") "job a gpu: 4; expect a@A");
    json_auto_t *requests = from_yaml("{" GPU ": 4}");
    scheduler_put(world->scheduler,
                  &(struct sched_job){.key = "a",
                                      .is_growth = true,
                                      .cluster_queue = "q",
                                      .pod_sets = &(struct sched_pod_set){.count = 1, .requests = requests},
                                      .pod_set_count = 1});
    AUTO_DECISION *decision = scheduler_next(world->scheduler, world->wall_ms);
    assert_int_equal(decision->jobs[0].id.share, JOB_GROWTH);
    world_do(world, "job b gpu: 4; job c gpu: 4; expect -");
    scheduler_remove_growth(world->scheduler, "a");
    world_do(world, "expect b@A; finish a; expect c@A");
}

static void starvation_sets_a_time_to_wake(void **state)
{
    struct world *world = *state;
    world_do(world, ONE_NODE("quota: {f: {gpu: 99}}") "job a gpu: 8; expect a@A");
    assert_int_equal(scheduler_wake_wall_ms(world->scheduler), 0);
    world_do(world, "job b gpu: 8; expect -");
    assert_int_equal(scheduler_wake_wall_ms(world->scheduler), world->wall_ms + 300000);
}

/* Trying each of the others would take many calls, which would show as "busy". */
static void one_job_ending_among_many_is_one_decision(void **state)
{
    struct world *world = *state;
    world_do(world, ONE_NODE("quota: {f: {gpu: 99}}"));
    for (int i = 0; i < 10000; i++) {
        world_do(world, "job j%d gpu: 8", i);
    }
    world_do(world, "expect j0@A; waits 9999; finish j0");
    json_auto_t *decision = world_step(world);
    assert_string_equal(jx_str(decision, "jobs.0.key"), "j1");
    assert_null(world_step(world));
}

#define WITH_WORLD(test) cmocka_unit_test_setup_teardown(test, start, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_WORLD(an_admission_is_kueues),
        WITH_WORLD(queues_count_their_jobs),
        WITH_WORLD(repeating_changes_nothing),
        WITH_WORLD(room_is_summed_over_schedulable_nodes),
        WITH_WORLD(an_explanation_has_the_amounts_of_the_moment),
        WITH_WORLD(growth_is_a_job_beside_the_one_of_its_key),
        WITH_WORLD(starvation_sets_a_time_to_wake),
        WITH_WORLD(one_job_ending_among_many_is_one_decision),
    };
    return RUN_CASES(waits, run_script) + cmocka_run_group_tests(tests, NULL, NULL);
}
