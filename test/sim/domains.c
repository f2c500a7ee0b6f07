/* Topology: each Pod is sent to a domain of its Workload's assignment, and no domain gets too many. */
#include "manager/workload/workload.h"
#include "test/sim/sim.h"

bool pod_is_gated(const json_t *pod)
{
    return json_array_size(jx_get(pod, "spec.schedulingGates")) > 0;
}

static const char *node_given_to(const json_t *pod)
{
    return json_string_value(json_object_get(jx_get(pod, "spec.nodeSelector"), HOSTNAME));
}

bool pod_may_use(const json_t *pod, const json_t *node)
{
    return !jx_true(node, "spec.unschedulable") &&
           text_is(text_or(node_given_to(pod), object_name(node)), object_name(node));
}

static void uncordon_node(void *server, json_t *name)
{
    server_patch(server, "v1/nodes", json_string_value(name), yaml("spec: {unschedulable: false}"));
}

void cordon_node(UNUSED void *arg, UNUSED json_t *data)
{
    struct sim_worker *worker = &world.workers[between(0, WORKERS - 1)];
    const char *name = chance(50) ? "left" : "right";
    int64_t lasts_ms = between(1, 15000);
    worker->cordoned_until_ms = MAX(worker->cordoned_until_ms, now() + lasts_ms);
    later(lasts_ms, uncordon_node, &worker->server, json_string(name));
    server_patch(&worker->server, "v1/nodes", name, yaml("spec: {unschedulable: true}"));
}

static int64_t places_on(const json_t *workload, const json_t *pod)
{
    AUTO_PLACEMENT *placement = workload_placement(workload);
    const struct pod_set_placement *set = placement_set(placement, object_label(pod, LABEL_POD_SET));
    int64_t places = 0;
    for (size_t i = 0; set && i < set->topology.count; i++) {
        const struct assigned_domain *domain = &set->topology.domains[i];
        places += jx_is(domain->values, "0", node_given_to(pod)) ? domain->pods : 0;
    }
    return places;
}

static void check_ungated(struct server *server, const json_t *pod)
{
    const json_t *workload = claimant(server, object_label(pod, LABEL_ATTEMPT));
    int64_t sent = 0;
    JX_EACH_KEY (server_objects(server, PODS), name, other) {
        sent += pod_lives(other) && !object_deleting(other) &&
                text_is(node_given_to(other), node_given_to(pod)) &&
                json_equal(object_controller(other), object_controller(pod));
    }
    count("ungated pods");
    if (workload_may_run(workload) && sent > places_on(workload, pod)) {
        violated("Pod %s is number %lld on node %s, which was given %lld", object_name(pod), (long long)sent,
                 text_or(node_given_to(pod), "none"), (long long)places_on(workload, pod));
    }
}

void check_domains(const struct change *change)
{
    const json_t *pod = change->after;
    if (!change->before && jx_is(change->after, "reason", "NodeReplaced")) {
        count("replaced nodes");
    }
    if (!world.has_topology || !text_is(change->resource, PODS) || !pod) {
        return;
    }
    if (!change->before && !pod_is_gated(pod)) {
        violated("Pod %s may go anywhere, although its flavor has a topology", object_name(pod));
    }
    if (pod_is_gated(change->before) && !pod_is_gated(pod)) {
        check_ungated(change->server, pod);
    }
}
