/* What one seed does: the fleet and its queues, and when users act and faults strike. */
#include <string.h>

#include "common/base/yaml.h"
#include "test/sim/sim.h"

json_t *yaml(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    struct error err = {0};
    json_t *value = yaml_to_json(text, strlen(text), &err);
    if (!value) {
        violated("%s in %s", err.message, text);
    }
    return value;
}

void add_nodes(struct server *server)
{
    for (int i = 0; i < NODES; i++) {
        const char *name = i ? "right" : "left";
        server_put(server, "v1", "Node", "nodes", name,
                   yaml("{metadata: {labels: {rack: one, " HOSTNAME ": %s}}, status: {allocatable: "
                        "{sim/gpu: %d, pods: 100}, conditions: [{type: Ready, status: 'True'}]}}",
                        name, NODE_GPUS));
    }
}

static void set_up_provisioning(void)
{
    server_put(&world.manager, KUEUE_API, "ProvisioningRequestConfig", "provisioningrequestconfigs", "nodes",
               yaml("spec: {provisioningClassName: atomic, retryStrategy: {backoffBaseSeconds: 3, "
                    "backoffMaxSeconds: 10}}"));
    server_put(&world.manager, KUEUE_API, "AdmissionCheck", "admissionchecks", "nodes",
               yaml("spec: {controllerName: " KUEUE_GROUP
                    "/provisioning-request, parameters: {apiGroup: " KUEUE_GROUP
                    ", kind: ProvisioningRequestConfig, name: nodes}}"));
    server_patch(&world.manager, KUEUE_API "/clusterqueues", "queue",
                 yaml("spec: {admissionChecksStrategy: {admissionChecks: [{name: fleet}, {name: nodes}]}}"));
}

static void set_up_fleet(void)
{
    static const char *const placements[] = {"Auto", "Pack", "Spread"};
    struct server *manager = &world.manager;
    server_put(manager, "v1", "Namespace", "namespaces", NAMESPACE, json_object());
    server_put(manager, KUEUE_API, "ResourceFlavor", "resourceflavors", "flavor",
               world.has_topology ? yaml("spec: {topologyName: racks, nodeLabels: {rack: one}}")
                                  : json_object());
    server_put(manager, KUEUE_API, "Topology", "topologies", "racks",
               yaml("spec: {levels: [{nodeLabel: rack}, {nodeLabel: " HOSTNAME "}]}"));
    server_put(manager, KUEUE_API, "WorkloadPriorityClass", "workloadpriorityclasses", URGENT,
               yaml("value: 10"));
    server_put(manager, KUEUE_API, "WorkloadPriorityClass", "workloadpriorityclasses", ROUTINE,
               yaml("value: 0"));
    server_put(manager, KUEUE_API, "MultiKueueConfig", "multikueueconfigs", "fleet",
               yaml("{metadata: {annotations: {" ANNOTATION_PLACEMENT ": %s}}, spec: {clusters: [a, b, c]}}",
                    placements[between(0, 2)]));
    server_put(manager, KUEUE_API, "AdmissionCheck", "admissionchecks", "fleet",
               yaml("spec: {controllerName: " MANAGED_BY ", parameters: {apiGroup: " KUEUE_GROUP
                    ", kind: MultiKueueConfig, name: fleet}}"));
    server_put(
        manager, KUEUE_API, "ClusterQueue", "clusterqueues", "queue",
        yaml("spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, "
             "admissionChecksStrategy: {admissionChecks: [{name: fleet}]},"
             " resourceGroups: [{coveredResources: [sim/gpu], flavors: [{name: flavor, resources: [{name: "
             "sim/gpu, "
             "nominalQuota: %d}]}]}]}",
             QUOTA_GPUS));
    server_put(manager, KUEUE_API, "LocalQueue", "localqueues", "default",
               yaml("{metadata: {namespace: " NAMESPACE "}, spec: {clusterQueue: queue}}"));
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        server_put(manager, KUEUE_API, "MultiKueueCluster", "multikueueclusters", worker->server.name,
                   yaml("status: {conditions: [{type: Active, status: 'True'}]}"));
        server_put(&worker->server, "v1", "Namespace", "namespaces", NAMESPACE, json_object());
        if (has_autoscaler(&worker->server)) {
            server_patch(
                manager, CLUSTERS, worker->server.name,
                yaml("metadata: {annotations: {" ANNOTATION_ELASTIC ": 'sim/gpu=%d'}}", NODES * NODE_GPUS));
        } else {
            add_nodes(&worker->server);
        }
    }
    /* Somebody else's, under a name that one of our jobs wants. */
    server_put(&world.workers[0].server, "batch/v1", "Job", "jobs", "job1",
               yaml("{metadata: {namespace: " NAMESPACE "}, spec: {suspend: true}}"));
}

static void scatter(int64_t times, void (*fire)(void *arg, json_t *data))
{
    while (times-- > 0) {
        later(between(1, STORY_MS), fire, NULL, NULL);
    }
}

void story_begin(void)
{
    world.plot = chance(30) ? PLOT_REST : chance(15) ? PLOT_WRECK : PLOT_PLAIN;
    world.moves_lost_jobs = chance(40);
    set_up_fleet();
    if (world.provisions) {
        set_up_provisioning();
    }
    later(between(1, STORY_MS), user_submits, NULL, json_string(TOO_LARGE));
    int64_t spread_ms = chance(50) ? 1000 : STORY_MS / 2;
    for (int i = 0, jobs = (int)between(3, 6); i < jobs; i++) {
        later(between(1, spread_ms), user_submits, NULL,
              jx_textf("%s%d",
                       i > 1 && chance(25)    ? "hyper"
                       : i != 1 && chance(20) ? "split"
                                              : "job",
                       i));
    }
    int64_t worker_faults = chance(60) ? between(1, 5) : 0;
    world.disturbed = worker_faults > 0 || world.plot == PLOT_WRECK;
    world.crash_percent = chance(50) ? (int)between(1, 12) : 0;
    scatter(worker_faults, break_worker);
    scatter(world.plot == PLOT_WRECK, wreck_worker);
    scatter(world.has_topology && world.plot != PLOT_REST ? between(0, 6) : 0, cordon_node);
    scatter(between(0, 2), crash_manager);
    scatter(between(0, 6), user_meddles);
    scatter(between(0, 9), user_edits);
    later(0, set_trouble, NULL, json_integer(chance(60) ? between(1, 15) : 0));
    later(STORY_MS, set_trouble, NULL, json_integer(0));
    if (world.plot == PLOT_REST) {
        later(between(1, STORY_MS / 3), restart_at_rest, NULL, NULL);
    }
}
