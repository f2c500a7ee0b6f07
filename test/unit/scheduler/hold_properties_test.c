/* One large job in an endless stream of small ones. */
#include "test/unit/scheduler/seeded.h"

#define TICK_S 60
#define LONGEST_TICKS 30
#define HOLD_AFTER_TICKS 5

struct stream {
    struct world world;
    uint64_t random;
    unsigned seed;
    bool has_limits;
    bool other_queue_streams; /* It borrows all that it uses. */
    int names;
    int tick;
};

static void set_up(struct stream *h)
{
    bool racks = roll(h, 2);
    int quota = 32 + 8 * roll(h, 12);
    act(h, "topology t levels: [rack, kubernetes.io/hostname]; flavor f %s", racks ? "topologyName: t" : "");
    for (int node = 0; node < 12; node++) {
        act(h, "worker %c; node n%d worker: %c, gpu: 8, labels: {rack: r%d}", 'A' + node / 8, node,
            'A' + node / 8, node / 4);
    }
    act(h, "queue q workers: [A, B], cohortName: c, quota: {f: {gpu: %d}}", quota);
    act(h, "queue r workers: [B, A], cohortName: c, quota: {f: {gpu: 0}}");
    act(h, "job big blocked: true, gpu: 8, pods: %d%s", 2 + roll(h, 3),
        racks ? ", topology: {required: rack}" : "");
}

static void submit_small(struct stream *h)
{
    int ticks = 1 + roll(h, LONGEST_TICKS);
    int limit_s = h->has_limits ? TICK_S * (ticks + roll(h, LONGEST_TICKS + 1 - ticks)) : 0;
    int gpus = 1 << roll(h, 4);
    act(h, "job j%d queue: %s, gpu: %d, ticks: %d, limit: %d", h->names++,
        h->other_queue_streams && roll(h, 2) ? "r" : "q", gpus, ticks, limit_s);
}

/* Pods go to the nodes that Davit chose. */
static void start_admitted(struct stream *h)
{
    for (json_t *decision; (decision = world_step(&h->world)); json_decref(decision)) {
        JX_EACH (jx_get(decision, "jobs"), entry) {
            const char *key = jx_str(entry, "key");
            json_auto_t *preferred = scheduler_preferred_nodes(h->world.scheduler, key);
            const json_t *assigned = jx_get(
                entry,
                "admission.podSetAssignments.0.topologyAssignment.slices.0.valuesPerLevel.0.universal");
            const char *node = text_or(jx_str(preferred, "main.0.name"), json_string_value(assigned));
            if (!text_is(key, "big")) {
                act(h, "bind %s nodes: [%s]", key, node);
                json_t *job = json_object_get(h->world.jobs, key);
                jx_set(job, "ends", json_integer(h->tick + jx_int(job, "ticks", 0)));
            }
        }
    }
    buffer_free(&h->world.trace);
}

static void take_tick(struct stream *h)
{
    json_auto_t *jobs = json_copy(h->world.jobs);
    int waiting = 0;
    h->tick++;
    act(h, "advance %d", TICK_S * 1000);
    JX_EACH_KEY (jobs, key, job) {
        waiting += !jx_get(job, "ends");
        if (jx_int(job, "ends", INT64_MAX) <= h->tick) {
            act(h, "finish %s", key);
        }
    }
    for (; waiting < 12; waiting++) {
        submit_small(h);
    }
    start_admitted(h);
}

static void run_stream(unsigned seed, bool has_limits)
{
    struct stream stream = {.random = seed, .seed = seed, .has_limits = has_limits};
    struct stream *h = &stream;
    world_start(&h->world);
    roll(h, 1);
    h->other_queue_streams = roll(h, 2);
    set_up(h);
    for (int warm_up = 5 + roll(h, 10); warm_up > 0; warm_up--) {
        take_tick(h);
    }
    act(h, "edit big blocked: false");
    int64_t promised_ms = INT64_MAX;
    for (int ticks = 0; !jx_get(json_object_get(h->world.jobs, "big"), "admission"); ticks++) {
        REQUIRE(h, h->world.wall_ms < promised_ms);
        REQUIRE(h, ticks <= HOLD_AFTER_TICKS + (has_limits ? 1 : 2) * LONGEST_TICKS + 2);
        if (!roll(h, 20)) {
            act(h, "restart");
        }
        take_tick(h);
        json_auto_t *start = scheduler_start(h->world.scheduler, "big", h->world.wall_ms);
        REQUIRE(h, !start || (jx_get(start, "byMs") != NULL) == has_limits);
        promised_ms = jx_int(start, "byMs", INT64_MAX) < promised_ms ? jx_int(start, "byMs", 0) : promised_ms;
    }
    world_end(&h->world);
}

static void run_with_limits(unsigned seed)
{
    run_stream(seed, true);
}

static void run_without_limits(unsigned seed)
{
    run_stream(seed, false);
}

static void a_job_starts_by_every_time_that_it_was_told(UNUSED void **state)
{
    for_each_seed(20, run_with_limits);
}

static void a_job_gets_its_turn_without_time_limits(UNUSED void **state)
{
    for_each_seed(20, run_without_limits);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_job_starts_by_every_time_that_it_was_told),
        cmocka_unit_test(a_job_gets_its_turn_without_time_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
