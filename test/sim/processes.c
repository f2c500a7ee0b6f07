/* Starts and kills the product's controllers, wired as the programs wire them, and carries agents' reports.
 */
#include <string.h>

#include "common/kinds/abilities.h"
#include "common/observer/observer.h"
#include "common/observer/probe.h"
#include "manager/dispatch/dispatch.h"
#include "manager/hyperjob/hyperjobs.h"
#include "manager/jobs/jobs.h"
#include "manager/workers/state/feed.h"
#include "test/sim/sim.h"

enum {
    REVIEW_MS = 1500,
    REPORT_TIMEOUT_MS = 4000,
};

static struct {
    struct settings settings;
    struct dispatch_env env;
    struct dispatch *dispatch;
    struct jobs *jobs;
    struct hyperjobs *hyperjobs;
    struct timer *review;
} manager;

static void on_own_report(void *arg, const char *text, size_t length)
{
    struct sim_worker *worker = arg;
    json_auto_t *reply =
        roster_report(world.roster, worker->server.name, REPORT_BY_MANAGER, text, length, NULL);
    observer_answer(worker->own_observer, reply);
}

static void on_probe(void *arg)
{
    struct sim_worker *worker = arg;
    const struct error *outage = probe_outage(worker->probe);
    bool reachable = probe_decided(worker->probe) && !outage;
    roster_put(
        world.roster, worker->server.name,
        &(struct worker_link){.api = &worker->dispatcher.api,
                              .reachable = reachable,
                              .fault = outage ? outage->message : NULL,
                              .settings = jx_get(server_get(&world.manager, CLUSTERS, worker->server.name),
                                                 "metadata.annotations")});
}

/* The manager observes a worker itself while no agent does. */
static void review_workers(UNUSED void *arg)
{
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        on_probe(worker);
        const struct worker *known = roster_find(world.roster, worker->server.name);
        if (!known->reachable || known->has_agent) {
            observer_free(worker->own_observer);
            worker->own_observer = NULL;
        } else if (!worker->own_observer) {
            count("agentless spells");
            worker->own_observer = observer_new(
                &worker->dispatcher.api, &sim_clock,
                &(struct observer_options){.origin = ORIGIN, .send = on_own_report, .arg = worker});
        }
    }
    timer_start(manager.review, REVIEW_MS);
}

void manager_start(void)
{
    struct settings *settings = &manager.settings;
    settings_init(settings);
    text_replace(&settings->origin, ORIGIN);
    settings->worker_lost_timeout_ms = LOST_TIMEOUT_MS;
    settings->moves_lost_jobs = world.moves_lost_jobs;
    settings->fence_lease_ms = FENCE_LEASE_MS;
    settings->keep_succeeded_ms = 3000;
    settings->keep_failed_ms = 5000;
    settings->keep_unclaimed_ms = 10000;
    if (world.keeps_one_copy) {
        settings->max_kept_copies = 1;
    }
    settings->start_deadline_ms = STALL_MS;
    settings->pods_ready.timeout_ms = settings->pods_ready.recovery_timeout_ms = STALL_MS;
    settings->pods_ready.backoff_limit = 2;
    settings->starvation_ms = STARVATION_MS;
    settings->pods_ready.backoff_base_ms = 2000;
    settings->pods_ready.backoff_max_ms = 8000;

    struct dispatch_env *env = &manager.env;
    *env = (struct dispatch_env){.api = &world.manager_link.api, .clock = &sim_clock, .settings = settings};
    env->discovery = discovery_new(env->api, env->clock);
    env->catalog = catalog_new(env->api, env->discovery, settings);
    env->events = events_new(env->api, env->clock);
    env->scheduler = scheduler_new(&(struct scheduler_options){.starvation_ms = settings->starvation_ms});
    env->roster = world.roster = roster_new(env->clock, env->scheduler);
    env->queues =
        queues_new(&(struct queues_spec){env->api, env->clock, env->catalog, env->scheduler, settings});
    manager.dispatch = dispatch_new(env);
    manager.jobs = jobs_new(env, manager.dispatch);
    manager.hyperjobs = hyperjobs_new(env, manager.dispatch);
    roster_set_fence_lease(world.roster, FENCE_LEASE_MS);
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        worker->probe = probe_new(&worker->dispatcher.api, &sim_clock, on_probe, worker);
        on_probe(worker);
    }
    roster_set_synced(world.roster);
    manager.review = timer_new(&sim_clock, review_workers, NULL);
    timer_start(manager.review, REVIEW_MS);
    world.manager_started_ms = now();
    trace("manager starts");
}

void manager_kill(void)
{
    if (!world.roster) {
        return;
    }
    timer_free(manager.review);
    dispatch_free(manager.dispatch);
    jobs_free(manager.jobs);
    hyperjobs_free(manager.hyperjobs);
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        observer_free(worker->own_observer);
        worker->own_observer = NULL;
        probe_free(worker->probe);
    }
    queues_free(manager.env.queues);
    roster_free(world.roster);
    world.roster = NULL;
    scheduler_free(manager.env.scheduler);
    events_free(manager.env.events);
    catalog_free(manager.env.catalog);
    discovery_free(manager.env.discovery);
    settings_clear(&manager.settings);
}

static void answer_agent(void *arg, json_t *letter)
{
    struct sim_worker *worker = arg;
    if (worker->agent && jx_int(letter, "life", 0) == worker->agent_life) {
        observer_answer(worker->agent, jx_get(letter, "reply"));
    }
}

static void deliver_report(void *arg, json_t *letter)
{
    struct sim_worker *worker = arg;
    const char *text = jx_str(letter, "report");
    struct error err = {0};
    json_t *reply =
        world.roster && !worker->agent_cut
            ? roster_report(world.roster, worker->server.name, REPORT_BY_AGENT, text, strlen(text), &err)
            : NULL;
    if (err.code != ERROR_NONE) {
        violated("the manager refused an honest report: %s", err.message);
    }
    jx_set(letter, "reply", reply);
    if (jx_true(letter, "awaited")) {
        later(between(1, 10), answer_agent, worker, json_incref(letter));
    }
}

/* A report that is given up on may still arrive, after later ones. */
static void send_report(void *arg, const char *text, size_t length)
{
    struct sim_worker *worker = arg;
    bool strays = chance(worker->dispatcher.trouble_percent);
    json_t *letter = json_pack("{sI ss% sb}", "life", (json_int_t)worker->agent_life, "report", text, length,
                               "awaited", !strays);
    if (strays) {
        count("stray reports");
        later(between(1, REPORT_TIMEOUT_MS / 4), answer_agent, worker,
              json_pack("{sI}", "life", (json_int_t)worker->agent_life));
    }
    later(between(1, strays ? REPORT_TIMEOUT_MS : 10), deliver_report, worker, letter);
}

void agent_start(struct sim_worker *worker)
{
    json_auto_t *interests = abilities_of_interest();
    worker->agent_life++;
    worker->agent = observer_new(
        &worker->local.api, &sim_clock,
        &(struct observer_options){
            .origin = ORIGIN, .fences = true, .interests = interests, .send = send_report, .arg = worker});
}

void agent_kill(struct sim_worker *worker)
{
    observer_free(worker->agent);
    worker->agent = NULL;
}
