/* A restart at rest changes no decision. No Pod ends until Davit has long decided nothing; then the manager
 * or an agent is restarted, and must decide nothing either. */
#include "manager/workload/transitions.h"
#include "test/sim/sim.h"

enum {
    REST_MS = KUBE_TIMEOUT_MS + 2000,
    WATCHED_MS = 8000,
    LOOK_EVERY_MS = 2000,
    PATIENCE_MS = 3 * STORY_MS,
};

static bool is_decision(const struct change *change)
{
    static const char *const paths[] = {
        "metadata.uid",     "metadata.deletionTimestamp", "spec",
        "status.admission", "status.clusterName",         "status.reclaimablePods"};
    bool differs = workload_is(change->before, "Evicted") != workload_is(change->after, "Evicted") ||
                   workload_is(change->before, "Finished") != workload_is(change->after, "Finished");
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        differs = differs || !jx_same_at(change->before, change->after, paths[i]);
    }
    return differs && (text_is(change->resource, WORKLOADS) || text_is(change->resource, JOBS));
}

void check_rest(const struct change *change)
{
    if (!world.frozen || (change->actor != BY_WORLD && !is_decision(change))) {
        return;
    }
    if (world.restarted_at_rest && change->actor != BY_WORLD) {
        const json_t *object = change->after ? change->after : change->before;
        violated("a restart at rest changes a decision about %s %s", jx_str(object, "kind"),
                 object_name(object));
    }
    /* A Job controller's backoff may outlast the rest. What Davit does about its next Pod is news. */
    world.restarted_at_rest = false;
    world.last_decision_ms = now();
}

/* A worker that has failed a job is passed over for a time, which a new leader does not know. */
static bool avoids_a_worker(const json_t *workload)
{
    static const char *const reasons[] = {"CopyRefused", "CopyLost", "StartDeadline", "PodsReadyTimeout",
                                          "ProvisioningFailed"};
    bool failed = false;
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        failed =
            failed || jx_find(jx_get(workload, "status.schedulingStats.evictions"), "reason", reasons[i]);
    }
    return failed && !workload_reserved(workload);
}

/* Its start deadline runs while an earlier copy's Pods, which cannot end now, keep this one from being made.
 */
static bool awaits_its_copy(const json_t *workload)
{
    const struct attempt_history *history = map_get(&world.attempts, workload_attempt(workload).text);
    return workload_cluster(workload) && workload_evictions(workload) && history && !history->created;
}

static bool timers_run(void)
{
    bool running = false;
    int preemptors = 0;
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        /* Until their victims stop, which of two holds what is free already depends on which came first. */
        preemptors += workload_is(workload, CONDITION_GROWING) ||
                      jx_is(condition_find(jx_get(workload, "status"), "QuotaReserved"), "reason",
                            REASON_AWAITS_VICTIMS);
        running |= avoids_a_worker(workload) || awaits_its_copy(workload) ||
                   status_provisions(jx_get(workload, "status"));
    }
    MAP_EACH (&world.attempts, at) {
        const struct attempt_history *history = at.value;
        running |= history->live_pods && history->stuck_since_ms;
    }
    return running || preemptors > 1;
}

/* Further pods get their hold when they starve, or at once from a new leader, which counts the job's whole
 * age. */
static int64_t rest_needed_ms(void)
{
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        if (jx_int(workload, "spec.podSets.0.count", 0) >
            jx_int(workload, "status.admission.podSetAssignments.0.count", INT64_MAX)) {
            return STARVATION_MS + LOOK_EVERY_MS;
        }
    }
    return REST_MS;
}

static bool is_quiet(void)
{
    int64_t since_ms = MAX(world.last_decision_ms, STORY_MS);
    for (const struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        since_ms = MAX(since_ms, worker->fault_ends_ms);
    }
    return world.roster && now() - MAX(since_ms, world.manager_started_ms) >= rest_needed_ms();
}

static void thaw(UNUSED void *arg, UNUSED json_t *data)
{
    count(world.restarted_at_rest ? "restarts at rest" : "rests that were not reached");
    trace("pods may end again");
    world.frozen = world.restarted_at_rest = false;
}

static void revive(UNUSED void *arg, UNUSED json_t *data)
{
    manager_start();
}

void restart_at_rest(UNUSED void *arg, json_t *edited)
{
    world.frozen = true;
    if (!is_quiet() && now() < PATIENCE_MS) {
        later(LOOK_EVERY_MS, restart_at_rest, NULL, json_incref(edited));
        return;
    }
    /* An edit that Davit overlooks shows only if nothing else follows it. */
    if (!edited) {
        user_edits_a_running_job();
        later(LOOK_EVERY_MS, restart_at_rest, NULL, json_true());
        return;
    }
    if (!is_quiet() || timers_run()) {
        thaw(NULL, NULL);
        return;
    }
    world.restarted_at_rest = true;
    if (chance(80)) {
        trace("manager stops, at rest");
        manager_kill();
        later(between(1, 1000), revive, NULL, NULL);
    }
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        if (world.roster || chance(25)) {
            trace("the agent of %s restarts, at rest", worker->server.name);
            agent_kill(worker);
            agent_start(worker);
        }
    }
    later(WATCHED_MS, thaw, NULL, NULL);
}
