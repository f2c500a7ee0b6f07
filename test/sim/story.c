/* What one seed does: the queues, the jobs that users submit and meddle with, and the faults. */
#include <string.h>

#include "common/base/yaml.h"
#include "common/observer/observer.h"
#include "test/sim/sim.h"

enum {
    STORY_MS = 60000,
    LONGEST_FAULT_MS = 50000,
};

PRINTF_LIKE(1) static json_t *yaml(const char *format, ...)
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

static void put(struct server *server, const char *api_version, const char *kind, const char *plural,
                const char *name, json_t *object)
{
    AUTO_FREE char *resource = xasprintf("%s/%s", api_version, plural);
    jx_set(object, "apiVersion", json_string(api_version));
    jx_set(object, "kind", json_string(kind));
    jx_set(object, "metadata.name", json_string(name));
    server_store(server, resource, object);
}

static void set_up_fleet(void)
{
    static const char *const placements[] = {"Ordered", "Pack", "Spread"};
    struct server *manager = &world.manager;
    put(manager, "v1", "Namespace", "namespaces", NAMESPACE, json_object());
    put(manager, KUEUE_API, "ResourceFlavor", "resourceflavors", "flavor", json_object());
    put(manager, KUEUE_API, "WorkloadPriorityClass", "workloadpriorityclasses", "urgent", yaml("value: 10"));
    put(manager, KUEUE_API, "MultiKueueConfig", "multikueueconfigs", "fleet",
        yaml("{metadata: {annotations: {" ANNOTATION_PLACEMENT ": %s}}, spec: {clusters: [a, b, c]}}",
             placements[between(0, 2)]));
    put(manager, KUEUE_API, "AdmissionCheck", "admissionchecks", "fleet",
        yaml("spec: {controllerName: " MANAGED_BY ", parameters: {apiGroup: " KUEUE_GROUP
             ", kind: MultiKueueConfig, name: fleet}}"));
    put(manager, KUEUE_API, "ClusterQueue", "clusterqueues", "queue",
        yaml("spec: {namespaceSelector: {}, preemption: {withinClusterQueue: LowerPriority}, "
             "admissionChecksStrategy: {admissionChecks: [{name: fleet}]},"
             " resourceGroups: [{coveredResources: [sim/gpu], flavors: [{name: flavor, resources: [{name: "
             "sim/gpu, "
             "nominalQuota: %d}]}]}]}",
             QUOTA_GPUS));
    put(manager, KUEUE_API, "LocalQueue", "localqueues", "default",
        yaml("{metadata: {namespace: " NAMESPACE "}, spec: {clusterQueue: queue}}"));
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        put(manager, KUEUE_API, "MultiKueueCluster", "multikueueclusters", worker->server.name,
            yaml("status: {conditions: [{type: Active, status: 'True'}]}"));
        for (int i = 0; i < NODES; i++) {
            put(&worker->server, "v1", "Node", "nodes", i ? "right" : "left",
                yaml("status: {allocatable: {sim/gpu: %d, pods: 100}, conditions: [{type: Ready, status: "
                     "'True'}]}",
                     NODE_GPUS));
        }
    }
    /* Somebody else's, under a name that one of our jobs wants. */
    put(&world.workers[0].server, "batch/v1", "Job", "jobs", "job1",
        yaml("{metadata: {namespace: " NAMESPACE "}, spec: {suspend: true}}"));
}

static json_t *pod_template(int64_t gpus)
{
    return yaml("{metadata: {annotations: {" RUN_TIME
                ": '%lld'}}, spec: {restartPolicy: Never, terminationGracePeriodSeconds: %d,"
                " containers: [{name: main, image: none, resources: {limits: {sim/gpu: %lld}}}]}}",
                (long long)(chance(30) ? between(0, 100) : between(1000, 40000)), GRACE_S, (long long)gpus);
}

static void submit(UNUSED void *arg, json_t *named)
{
    static const char *const policies[] = {"Move", "Wait", "Fence"};
    const char *name = json_string_value(named);
    json_t *job = yaml("metadata: {namespace: " NAMESPACE ", labels: {" LABEL_QUEUE ": default}}");
    object_set_annotation(job, ANNOTATION_ON_WORKER_LOST, policies[between(0, 2)]);
    object_set_label(job, LABEL_PRIORITY_CLASS, chance(25) ? "urgent" : NULL);
    bool hyper = text_starts(name, "hyper");
    json_object_set_new(world.submitted, name, json_string(hyper ? HYPERJOBS : JOBS));
    if (hyper) {
        jx_set(
            job, "spec",
            yaml("replicatedJobs: [{name: r, replicas: 2, templateSpec: {tasks: [{name: t, replicas: %d}]}}]",
                 (int)between(1, 3)));
        jx_set(job, "spec.replicatedJobs.0.templateSpec.tasks.0.template", pod_template(2));
        jx_set(job, "spec.replicatedJobs.0.splitPolicy",
               chance(50) ? yaml("{mode: auto, acceleratorType: sim/gpu}") : NULL);
        put(&world.manager, "training.volcano.sh/v1alpha1", "HyperJob", "hyperjobs", name, job);
        return;
    }
    int pods = (int)between(1, 2);
    jx_set(job, "spec",
           yaml("{suspend: true, managedBy: " MANAGED_BY ", parallelism: %d, completions: %d}", pods, pods));
    jx_set(job, "spec.template",
           pod_template(text_is(name, TOO_LARGE) ? QUOTA_GPUS + 1 : between(1, NODE_GPUS)));
    put(&world.manager, "batch/v1", "Job", "jobs", name, job);
}

static const char *any_name(const json_t *objects)
{
    int64_t skip = between(0, (int64_t)json_object_size(objects));
    JX_EACH_KEY (objects, name, object) {
        if (skip-- == 0 && !strstr(name, TOO_LARGE)) {
            return name;
        }
    }
    return "";
}

/* [resource, name, patch] */
static void patch_manager(UNUSED void *arg, json_t *order)
{
    server_patch(&world.manager, jx_str(order, "0"), jx_str(order, "1"), json_incref(jx_get(order, "2")));
}

static void patch_for_a_while(const char *resource, const char *name, json_t *patch, json_t *undo)
{
    later(between(1, 15000), patch_manager, NULL, json_pack("[s s o]", resource, name, undo));
    server_patch(&world.manager, resource, name, patch);
}

static void meddle(UNUSED void *arg, UNUSED json_t *data)
{
    struct server *manager = &world.manager;
    struct server *worker = &world.workers[between(0, WORKERS - 1)].server;
    AUTO_FREE char *job = xstrdup(any_name(world.submitted));
    AUTO_FREE char *workload = xstrdup(any_name(server_objects(manager, WORKLOADS)));
    AUTO_FREE char *copy = xstrdup(any_name(server_objects(worker, JOBS)));
    int64_t choice = between(0, 5);
    if (choice == 0 && *job) {
        server_delete(manager, json_string_value(json_object_get(world.submitted, job)), job);
    } else if (choice == 1 && object_annotation(server_get(manager, JOBS, job), ANNOTATION_STARTED)) {
        patch_for_a_while(JOBS, job, yaml("spec: {suspend: true}"), yaml("spec: {suspend: false}"));
    } else if (choice == 2) {
        patch_for_a_while(WORKLOADS, workload, yaml("spec: {active: false}"), yaml("spec: {active: true}"));
    } else if (choice == 3) {
        server_delete(manager, WORKLOADS, workload);
    } else if (choice == 4 && object_label(server_get(worker, JOBS, copy), LABEL_ORIGIN)) {
        server_delete(worker, JOBS, copy);
    } else if (choice == 5) {
        patch_for_a_while(CLUSTERS, worker->name,
                          yaml("metadata: {annotations: {" ANNOTATION_STATE ": Draining}}"),
                          yaml("metadata: {annotations: null}"));
    }
}

static void revive_manager(UNUSED void *arg, UNUSED json_t *data)
{
    manager_start();
}

/* A successor waits out the lease, which outlasts every write that was on its way. */
static void crash_manager(UNUSED void *arg, UNUSED json_t *data)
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

void story_notice(const struct change *change)
{
    if (change->actor == BY_MANAGER && now() < STORY_MS && chance(world.crash_percent)) {
        later(0, crash_manager, NULL, NULL);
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
    worker->silent_since_ms = 0;
    worker->agent_cut = worker->dispatcher.cut = worker->local.cut = false;
    if (!worker->agent) {
        agent_start(worker);
    }
    observer_set_outage(worker->agent, NULL);
}

static void break_worker(UNUSED void *arg, UNUSED json_t *data)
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
}

static void set_trouble(UNUSED void *arg, json_t *percent)
{
    world.manager_link.trouble_percent = (int)json_integer_value(percent);
    for (struct sim_worker *worker = world.workers; worker < world.workers + WORKERS; worker++) {
        worker->dispatcher.trouble_percent = (int)json_integer_value(percent);
    }
}

static void scatter(int64_t times, void (*fire)(void *arg, json_t *data))
{
    while (times-- > 0) {
        later(between(1, STORY_MS), fire, NULL, NULL);
    }
}

int64_t story_begin(void)
{
    set_up_fleet();
    later(between(1, STORY_MS), submit, NULL, json_string(TOO_LARGE));
    int64_t spread_ms = chance(50) ? 1000 : STORY_MS / 2;
    for (int i = 0, jobs = (int)between(3, 9); i < jobs; i++) {
        later(between(1, spread_ms), submit, NULL,
              jx_textf("%s%d", i > 1 && chance(25) ? "hyper" : "job", i));
    }
    int64_t worker_faults = chance(70) ? between(1, 5) : 0;
    world.disturbed = worker_faults > 0;
    world.crash_percent = chance(50) ? (int)between(1, 12) : 0;
    scatter(worker_faults, break_worker);
    scatter(between(0, 2), crash_manager);
    scatter(between(0, 8), meddle);
    later(0, set_trouble, NULL, json_integer(chance(60) ? between(1, 15) : 0));
    later(STORY_MS, set_trouble, NULL, json_integer(0));
    return STORY_MS + KUBE_TIMEOUT_MS;
}
