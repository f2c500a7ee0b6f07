/* The autoscaler of the workers that start without nodes, and what Davit owes it: no copy exists before its
 * nodes, the wait for them is no stall, and no request outlives its placement. */
#include "common/base/timestamp.h"
#include "manager/workload/transitions.h"
#include "test/sim/sim.h"

#define TEMPLATES "v1/podtemplates"
#define CONSUMES "autoscaling.x-k8s.io/consume-provisioning-request"

bool has_autoscaler(const struct server *server)
{
    return world.provisions && server != &world.manager && server != &world.workers[0].server;
}

static void set_condition(struct server *server, const json_t *request, const char *type, bool holds,
                          const char *reason)
{
    json_t *changed = jx_clone(request);
    condition_set(jx_object(changed, "status"), type, holds, reason, "", clock_wall_ms(&sim_clock));
    server_store(server, REQUESTS, changed);
}

static void refuse(struct server *server, const json_t *request, const char *type, bool holds,
                   const char *reason)
{
    count("requests refused or revoked");
    attempt_history(object_label(request, LABEL_ATTEMPT))->denied_nodes = true;
    set_condition(server, request, type, holds, reason);
}

static void revoke_nodes(void *arg, json_t *name)
{
    const json_t *request = server_get(arg, REQUESTS, json_string_value(name));
    if (request && now() < STORY_MS && !world.frozen) {
        refuse(arg, request, chance(50) ? "CapacityRevoked" : "BookingExpired", true, "Over");
    }
}

static void answer(void *arg, json_t *name)
{
    const json_t *request = server_get(arg, REQUESTS, json_string_value(name));
    if (!request) {
        return;
    }
    if (now() < STORY_MS && chance(50)) {
        bool fails = chance(50);
        refuse(arg, request, fails ? "Failed" : "Provisioned", fails, "CapacityIsNotFound");
        return;
    }
    count("requests provisioned");
    attempt_history(object_label(request, LABEL_ATTEMPT))->given_nodes = true;
    if (!json_object_size(server_objects(arg, "v1/nodes"))) {
        add_nodes(arg);
    }
    set_condition(arg, request, "Provisioned", true, "CapacityIsProvisioned");
    if (chance(30)) {
        later(between(1, 5000), revoke_nodes, arg, json_incref(name));
    }
}

static void take_up(void *arg, json_t *name)
{
    const json_t *request = server_get(arg, REQUESTS, json_string_value(name));
    if (request && !jx_get(request, "status")) {
        set_condition(arg, request, "Accepted", true, "Accepted");
        later(between(1, chance(30) ? 2 * STALL_MS : 3000), answer, arg, json_incref(name));
    }
}

static void check_copy(const struct change *change)
{
    const char *attempt = object_label(change->after, LABEL_ATTEMPT);
    const char *consumed = object_annotation(jx_get(change->after, "spec.template"), CONSUMES);
    bool has_pods =
        jx_int(change->after, "spec.parallelism", 1) > 0 && !attempt_history(attempt)->began_empty;
    if ((has_pods && !json_object_size(server_objects(change->server, "v1/nodes"))) ||
        (consumed && !attempt_history(attempt)->given_nodes)) {
        violated("copy %s is created on %s before its nodes", object_name(change->after),
                 change->server->name);
    }
    if (consumed) {
        count("copies that consume a request");
    }
}

static void check_request(const struct change *change)
{
    const json_t *request = change->after ? change->after : change->before;
    const char *attempt = object_label(request, LABEL_ATTEMPT);
    if (!change->before) {
        if (attempt_history(attempt)->worker != worker_named(change->server->name)) {
            violated("I1: request %s is made on %s before its placement is stored", object_name(request),
                     change->server->name);
        }
        later(between(1, 1000), take_up, change->server, json_string(object_name(request)));
    }
    const json_t *workload = change->after ? NULL : claimant(change->server, attempt);
    if (workload_may_run(workload) &&
        text_is(object_name(request),
                json_string_value(json_object_get(
                    jx_get(workload, "status.admissionChecks.1.podSetUpdates.0.annotations"), CONSUMES)))) {
        violated("request %s is deleted while its job consumes it", object_name(request));
    }
}

void autoscaler_notice(const struct change *change)
{
    if (has_autoscaler(change->server) && text_is(change->resource, REQUESTS)) {
        check_request(change);
    } else if (has_autoscaler(change->server) && text_is(change->resource, JOBS) && !change->before) {
        check_copy(change);
    } else if (has_autoscaler(change->server) && text_is(change->resource, PODS) &&
               !json_object_size(server_objects(change->server, "v1/nodes"))) {
        /* A job that started without pods has no request, and grows on trust. */
        add_nodes(change->server);
    } else if (text_is(change->resource, WORKLOADS) && status_provisions(jx_get(change->before, "status")) &&
               !workload_is(change->before, "Evicted")) {
        attempt_history(workload_attempt(change->before).text)->began_empty =
            !status_provisions(jx_get(change->after, "status")) &&
            !(jx_int(change->after, "spec.podSets.0.count", 1) &&
              jx_int(change->after, "status.admission.podSetAssignments.0.count", 1));
        /* Its deadlines count from the end of the wait, which may have been long on its way. */
        int64_t age_ms =
            clock_wall_ms(&sim_clock) - condition_since_ms(jx_get(change->after, "status"), "Admitted");
        attempt_history(workload_attempt(change->before).text)->stuck_since_ms =
            workload_may_run(change->after) && !status_provisions(jx_get(change->after, "status"))
                ? MAX(1, now() - age_ms)
                : 0;
    }
}

bool requests_are_left(void)
{
    size_t left = 0;
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        left += json_object_size(server_objects(&worker->server, REQUESTS)) +
                json_object_size(server_objects(&worker->server, TEMPLATES));
    }
    return left > 0;
}
