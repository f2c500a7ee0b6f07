#include "test/unit/scheduler/world.h"

/* With these, a sample halves the way to what is held, and an entry penalty is half the job's requests. */
#define OPTIONS(more) "options sampling: 1000, halfLife: 1000" more ";"
#define BY_USAGE "admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}, "
#define QUEUE(more, cpus) "queue q " BY_USAGE more "quota: {f: {cpu: " cpus "}};"
#define TEAMS(a, b) "local a " a "; local b " b ";"
#define TWO_EACH                                                                                             \
    "job a1 local: a, cpu: 2; job a2 local: a, cpu: 2; job b1 local: b, cpu: 2; job b2 local: b, cpu: 2;"
#define A_IS_HEAVY TEAMS("consumed: {cpu: 9}", "")

static const struct script scripts[] = {
    {"entry penalties make queues take turns",
     OPTIONS("") QUEUE("", "8") TEAMS("", "") TWO_EACH "expect a1 b1 a2 b2"},
    {"a queue that does not ask keeps its order",
     OPTIONS("") "queue q quota: {f: {cpu: 8}};" A_IS_HEAVY TWO_EACH "expect a1 a2 b1 b2"},
    {"so does one whose manager does not", QUEUE("", "8") A_IS_HEAVY TWO_EACH "expect a1 a2 b1 b2"},
    {"waiting jobs are reordered when it begins to ask",
     OPTIONS("") "queue q quota: {f: {cpu: 8}};" A_IS_HEAVY TWO_EACH QUEUE("", "8") "expect b1 b2 a1 a2"},
    {"and when it ceases to",
     OPTIONS("") QUEUE("", "8") A_IS_HEAVY TWO_EACH "queue q quota: {f: {cpu: 8}}; expect a1 a2 b1 b2"},
    {"usage comes before priority, which orders one LocalQueue's jobs",
     OPTIONS("") QUEUE("", "8") A_IS_HEAVY "job a1 local: a, cpu: 1, priority: 9; job b1 local: b, cpu: 1;"
                                           "job b2 local: b, cpu: 2, priority: 1; expect b2 b1 a1"},
    {"a weight divides usage",
     OPTIONS("") QUEUE("", "2") TEAMS("consumed: {cpu: 2}", "consumed: {cpu: 9}, weight: 5") TWO_EACH
     "expect b1"},
    {"weight 0 goes last",
     OPTIONS("") QUEUE("", "8") TEAMS("weight: 0", "consumed: {cpu: 9}") TWO_EACH "expect b1 b2 a1 a2"},
    {"resources have weights",
     OPTIONS(", weights: {memory: 0}") QUEUE("", "2")
         TEAMS("consumed: {cpu: 2}", "consumed: {cpu: 1, memory: 1Ti}") TWO_EACH "expect b1"},
    {"what runs overtakes what decays", OPTIONS("") QUEUE("", "2") A_IS_HEAVY TWO_EACH
     "expect b1; advance 4000; sample all; finish b1; expect a1"},
    {"a LocalQueue that is made anew starts from nothing",
     OPTIONS("") QUEUE("", "2") A_IS_HEAVY "drop local a; local a;" TWO_EACH "expect a1"},
    {"under StrictFIFO the lightest user's job blocks, until it no longer is",
     OPTIONS("") QUEUE("queueingStrategy: StrictFIFO, ", "4") TEAMS(
         "consumed: {cpu: 3}",
         "") "job b1 local: b, cpu: 3; expect b1; job a1 local: a, cpu: 1; job b2 local: b, cpu: 3; expect -;"
             "advance 3000; sample all; expect a1"},
    {"a heavy user's starving job does not hold quota against a light user",
     OPTIONS(", starvation: 10") QUEUE("", "4") A_IS_HEAVY
     "job a0 local: a, cpu: 3; expect a0; job a1 local: a, cpu: 4; expect -; advance 20; expect -;"
     "job a2 local: a, cpu: 1; expect -; job b1 local: b, cpu: 1; expect b1"},
    {"the heaviest user's job is preempted first",
     OPTIONS("") QUEUE("preemption: {withinClusterQueue: LowerPriority}, ", "4") A_IS_HEAVY
     "job a1 local: a, cpu: 2, priority: 2; job b1 local: b, cpu: 2; expect b1 a1;"
     "job j local: b, cpu: 2, priority: 5; expect j!a1"},
    {"also when another queue reclaims", OPTIONS("") QUEUE("cohortName: c, ", "2") A_IS_HEAVY
     "queue r cohortName: c, preemption: {reclaimWithinCohort: Any}, quota: {f: {cpu: 2}};"
     "job a1 local: a, cpu: 2, priority: 2; job b1 local: b, cpu: 2; expect b1 a1; job j queue: r, cpu: 2; "
     "expect j!a1"},
    {"a resource that the queue does not cover may be ignored",
     "options undeclared: true; queue q quota: {f: {cpu: 2}}; job a cpu: 2, gpu: 9; job b gpu: 1; job c cpu: "
     "1; expect a b"},
};

static void assert_consumed(const struct world *world, const char *wanted)
{
    json_auto_t *status = scheduler_local_queue_status(world->scheduler, "default", "a", "q");
    assert_json(jx_get(status, "fairSharing.admissionFairSharingStatus.consumedResources"), wanted);
}

static void the_status_has_what_was_consumed(UNUSED void **state)
{
    struct world world;
    world_start(&world);
    world_do(&world, OPTIONS("") QUEUE("", "8") "local a");
    assert_consumed(&world, "{cpu: '0'}");
    world_do(
        &world,
        "drop local a; job j local: a, cpu: 4; local a consumed: {cpu: 500m, memory: 1Ti}; expect j; edit j");
    assert_consumed(&world, "{cpu: '2.5', memory: '1099511627776'}");
    world_do(&world, "advance 999; sample all"); /* The admission took a millisecond. */
    assert_consumed(&world, "{cpu: '3.25', memory: '549755813888'}");
    world_do(&world, "finish j; advance 100000; sample all");
    assert_consumed(&world, "{cpu: '0'}");
    world_end(&world);
}

static void a_penalty_lapses_unless_the_job_is_admitted(UNUSED void **state)
{
    struct world world;
    json_auto_t *local = from_yaml("{metadata: {namespace: default, name: a}, spec: {clusterQueue: q}}");
    world_start(&world);
    world_do(&world, OPTIONS("") QUEUE("", "8") "local a; job j local: a, cpu: 4");
    struct decision *decision = scheduler_next(world.scheduler, world.wall_ms);
    assert_int_equal(decision->kind, DECISION_ADMIT);
    decision_free(decision);
    assert_true(scheduler_local_queue_usage(world.scheduler, local) == 2);
    scheduler_remove(world.scheduler, "j");
    assert_true(scheduler_local_queue_usage(world.scheduler, local) == 0);
    world_end(&world);
}

/* The line is kept up entry by entry, and the list of pending jobs is sorted afresh. */
static void the_next_job_is_the_first_that_is_listed(UNUSED void **state)
{
    struct world world;
    world_start(&world);
    world_do(&world, OPTIONS("") QUEUE("", "9999") TEAMS("", "weight: 3") "local c consumed: {cpu: 20}");
    for (int i = 0; i < 300; i++) {
        world_do(&world, "job j%d local: %c, cpu: %d, priority: %d", i, "abcab"[i % 5], 1 + i % 7, i % 11);
    }
    for (int i = 0; i < 300; i++) {
        world_do(&world, i % 9 ? "advance 50" : "advance 50; sample all");
        json_auto_t *pending = scheduler_pending(world.scheduler, "q");
        json_auto_t *decision = world_step(&world);
        while (decision && !jx_is(decision, "type", "admit")) {
            json_decref(decision);
            decision = world_step(&world);
        }
        assert_string_equal(text_or(jx_str(decision, "jobs.0.key"), ""), jx_str(pending, "0.key"));
        if (i % 2) {
            world_do(&world, "finish %s", jx_str(pending, "0.key"));
        }
    }
    world_end(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_status_has_what_was_consumed),
                                       cmocka_unit_test(the_next_job_is_the_first_that_is_listed),
                                       cmocka_unit_test(a_penalty_lapses_unless_the_job_is_admitted)};
    return RUN_CASES(scripts, run_script) + cmocka_run_group_tests(tests, NULL, NULL);
}
