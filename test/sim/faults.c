/* Crashes, partitions and maintenance. */
#include "common/observer/observer.h"
#include "test/sim/sim.h"

enum {
    LONGEST_FAULT_MS = 50000
};

static void revive_manager(UNUSED void *arg, UNUSED json_t *data)
{
    manager_start();
}

/* A successor waits out the lease, which outlasts every write that was on its way. */
void crash_manager(UNUSED void *arg, UNUSED json_t *data)
{
    if (!world.roster) {
        return;
    }
    manager_kill();
    trace("manager dies");
    count("manager crashes");
    int64_t quiet_ms = world.manager_link.lands_by_ms;
    for (const struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        quiet_ms = worker->dispatcher.lands_by_ms > quiet_ms ? worker->dispatcher.lands_by_ms : quiet_ms;
    }
    later((quiet_ms > now() ? quiet_ms - now() : 0) + (chance(80) ? between(1, 1000) : between(1, 30000)),
          revive_manager, NULL, NULL);
}

void faults_notice(const struct change *change)
{
    if (change->actor == BY_MANAGER && now() < STORY_MS && chance(world.crash_percent)) {
        later(0, crash_manager, NULL, NULL);
    }
}

static void set_state(struct sim_worker *worker, const char *state)
{
    trace("%s is %s", worker->server.name, text_or(state, "back in service"));
    worker->drained_until_ms = now();
    worker->dead_until_ms = text_is(worker->state, "Dead") ? now() : worker->dead_until_ms;
    worker->state = state;
    server_patch(&world.manager, CLUSTERS, worker->server.name,
                 json_pack("{s{s{ss?}}}", "metadata", "annotations", ANNOTATION_STATE, state));
}

static void end_drain(void *arg, UNUSED json_t *data)
{
    set_state(arg, NULL);
}

void drain_worker(struct sim_worker *worker, const char *state, int64_t lasts_ms)
{
    if (!worker->state && worker != world.wrecked) {
        set_state(worker, state);
        later(lasts_ms, end_drain, worker, NULL);
    }
}

/* What `kubectl davit drain --force` does. */
static void declare_dead(void *arg, UNUSED json_t *data)
{
    struct sim_worker *worker = arg;
    if (worker->silent_since_ms) {
        drain_worker(worker, "Dead", worker->fault_ends_ms - now() + between(0, 10000));
    }
}

static void mend_worker(void *arg, UNUSED json_t *data)
{
    struct sim_worker *worker = arg;
    trace("%s is whole again", worker->server.name);
    if (worker->silent_since_ms && now() - worker->silent_since_ms >= LOST_TIMEOUT_MS - PROBE_SLACK_MS) {
        worker->last_lost_ms = now() + PROBE_SLACK_MS;
    }
    if (worker->local.cut || !worker->agent) {
        worker->unfenced_until_ms = now();
    }
    if (worker->dispatcher.cut) {
        worker->unreachable_until_ms = now();
    }
    worker->silent_until_ms = worker->silent_since_ms ? now() : worker->silent_until_ms;
    worker->silent_since_ms = 0;
    worker->agent_cut = worker->dispatcher.cut = worker->local.cut = false;
    if (!worker->agent) {
        agent_start(worker);
    }
    observer_set_outage(worker->agent, NULL);
}

void break_worker(UNUSED void *arg, UNUSED json_t *data)
{
    static const char *const faults[] = {"is partitioned",
                                         "is partitioned",
                                         "loses its API server",
                                         "loses its agent's link",
                                         "loses its kubeconfig's link",
                                         "loses its agent"};
    struct sim_worker *worker = &world.workers[between(0, WORKERS - 1)];
    if (now() < worker->fault_ends_ms) {
        return;
    }
    int64_t fault = between(0, COUNT_OF(faults) - 1);
    int64_t lasts_ms = between(100, LONGEST_FAULT_MS);
    trace("%s %s for %lld ms", worker->server.name, faults[fault], (long long)lasts_ms);
    count("worker faults");
    worker->fault_ends_ms = now() + lasts_ms + PROBE_SLACK_MS;
    worker->silent_since_ms = fault <= 2 ? now() : 0;
    worker->dispatcher.cut = fault <= 2 || fault == 4;
    worker->agent_cut = fault <= 1 || fault == 3;
    worker->local.cut = fault == 2;
    if (fault == 2) {
        worker->unfenced_until_ms = now() + lasts_ms;
        observer_set_outage(worker->agent, &(struct error){.code = ERROR_NOT_SENT, .message = "unreachable"});
    } else if (fault == 5) {
        agent_kill(worker);
    }
    later(lasts_ms, mend_worker, worker, NULL);
    if (chance(30)) {
        later(between(1, lasts_ms), declare_dead, worker, NULL);
    }
}

/* Its jobs can finish only elsewhere, so they show that declaring it dead moves them. */
static void tend_wreck(void *arg, UNUSED json_t *data)
{
    struct sim_worker *worker = arg;
    if (unfinished()) {
        if (!text_is(worker->state, "Dead")) {
            set_state(worker, "Dead");
        }
        later(2000, tend_wreck, worker, NULL);
    } else {
        mend_worker(worker, NULL);
        set_state(worker, NULL);
        world.wrecked = NULL;
    }
}

void wreck_worker(UNUSED void *arg, UNUSED json_t *data)
{
    struct sim_worker *worker = &world.workers[between(0, WORKERS - 1)];
    if (now() < worker->fault_ends_ms) {
        return;
    }
    trace("%s is partitioned until every job has finished", worker->server.name);
    count("workers lost for good");
    world.wrecked = worker;
    worker->fault_ends_ms = INT64_MAX / 2;
    worker->silent_since_ms = now();
    worker->dispatcher.cut = worker->agent_cut = true;
    later(between(1, LONGEST_FAULT_MS), tend_wreck, worker, NULL);
}

void set_trouble(UNUSED void *arg, json_t *percent)
{
    world.manager_link.trouble_percent = (int)json_integer_value(percent);
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        worker->dispatcher.trouble_percent = (int)json_integer_value(percent);
    }
}
