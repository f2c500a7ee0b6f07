#include <stdio.h>
#include <string.h>

#include "common/base/log.h"
#include "test/sim/sim.h"

enum {
    DEADLINE_MS = 20 * 60 * 1000,
    MAX_STEPS = 2000000,
    LOOK_EVERY_MS = 2000,
};

struct world world;

void count(const char *what)
{
    json_object_set_new(world.counts, what,
                        json_integer(json_integer_value(json_object_get(world.counts, what)) + 1));
}

struct sim_worker *worker_named(const char *name)
{
    return name ? &world.workers[name[0] - 'a'] : NULL;
}

static void on_change(const struct change *change)
{
    narrate(change);
    history_notice(change);
    autoscaler_notice(change);
    check_change(change);
    check_harm(change);
    check_finished_work(change);
    check_split(change);
    check_charges(change);
    check_domains(change);
    check_rest(change);
    faults_notice(change);
    users_notice(change);
    if (change->server != &world.manager) {
        job_controller_notice(change);
        pods_notice(change);
    }
}

static void build_world(json_t *counts, uint64_t seed)
{
    static const char *const names[WORKERS] = {"a", "b", "c"};
    world = (struct world){.manager = {.name = "manager", .changed = on_change},
                           .submitted = json_object(),
                           .counts = counts,
                           .has_topology = seed % 4 == 0,
                           .provisions = seed % 4 == 2,
                           .keeps_one_copy = seed % 5 == 0};
    link_init(&world.manager_link, &world.manager, BY_MANAGER);
    for (int i = 0; i < WORKERS; i++) {
        struct sim_worker *worker = &world.workers[i];
        worker->server = (struct server){.name = names[i], .changed = on_change};
        link_init(&worker->dispatcher, &worker->server, BY_MANAGER);
        link_init(&worker->local, &worker->server, BY_AGENT);
        agent_start(worker);
    }
    story_begin();
    manager_start();
}

static void clear_world(void)
{
    manager_kill();
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        agent_kill(worker);
        link_clear(&worker->dispatcher);
        link_clear(&worker->local);
        server_clear(&worker->server);
        map_clear(&worker->job_memories, free);
    }
    link_clear(&world.manager_link);
    server_clear(&world.manager);
    json_decref(world.submitted);
    map_clear(&world.attempts, free);
    map_clear(&world.jobs, free);
}

/* Returns a hash of the trace. */
static uint64_t run_seed(uint64_t seed, bool print_trace, json_t *counts)
{
    timeline_begin(seed, print_trace);
    build_world(counts, seed);
    int64_t look_ms = STORY_MS + KUBE_TIMEOUT_MS;
    for (int steps = 0; timeline_step(); steps++) {
        if (steps > MAX_STEPS) {
            violated("something spins");
        }
        if (now() < look_ms) {
            continue;
        }
        look_ms = now() + LOOK_EVERY_MS;
        const char *why = unsettled();
        if (!why) {
            break;
        }
        if (now() > DEADLINE_MS) {
            violated("long after the last fault, %s", why);
        }
    }
    uint64_t hash = trace_hash();
    clear_world();
    timeline_end();
    return hash;
}

static bool read_option(const char *argument, const char *prefix, int64_t *value)
{
    return text_starts(argument, prefix) && text_to_int(argument + strlen(prefix), value);
}

int main(int argc, char **argv)
{
    int64_t first = 1;
    int64_t seeds = 1000;
    bool print_trace = false;
    for (int i = 1; i < argc; i++) {
        print_trace |= text_is(argv[i], "--trace");
        if (!text_is(argv[i], "--trace") && !read_option(argv[i], "--first=", &first) &&
            !read_option(argv[i], "--seeds=", &seeds)) {
            (void)fputs("usage: davit-sim [--first=SEED] [--seeds=COUNT] [--trace]\n", stderr);
            return 2;
        }
    }
    log_set_level("off");
    json_auto_t *counts = json_object();
    json_auto_t *uncounted = json_object();
    for (int64_t seed = first; seed < first + seeds; seed++) {
        uint64_t hash = run_seed((uint64_t)seed, print_trace, counts);
        if (seed == first && hash != run_seed((uint64_t)seed, false, uncounted)) {
            violated("the same seed gave two different runs");
        }
    }
    AUTO_FREE char *summary = json_dumps(counts, JSON_SORT_KEYS | JSON_INDENT(2));
    printf("%lld seeds from %lld hold every invariant, through %s\n", (long long)seeds, (long long)first,
           summary);
    return 0;
}
