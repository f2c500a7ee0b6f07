/* The jobs that users submit, and what they and operators do to them. */
#include <string.h>

#include "manager/workload/workload.h"
#include "test/sim/sim.h"

enum {
    LONGEST_RUN_MS = 30000,
    MOST_PODS = 4,
};

static void script(json_t *template, const char *annotation, int64_t value)
{
    AUTO_FREE char *text = xasprintf("%lld", (long long)value);
    object_set_annotation(template, annotation, text);
}

static json_t *pod_template(const json_t *job, int64_t gpus, int64_t waves)
{
    static const char *const without_image[] = {"a", "b", "ab", "abc"};
    json_t *template = yaml("spec: {restartPolicy: Never, terminationGracePeriodSeconds: %d, containers: "
                            "[{name: main, image: none, resources: {limits: {sim/gpu: %lld}}}]}",
                            chance(30) ? 12 : 3, (long long)gpus);
    script(template, POD_RUN_MS, chance(25) ? between(0, 100) : between(1000, LONGEST_RUN_MS / waves));
    script(template, POD_FAIL_PERCENT, chance(20) ? 35 : 4);
    if (text_is(object_annotation(job, ANNOTATION_ON_WORKER_LOST), "Fence")) {
        script(template, POD_STOPS_IN_TIME, true);
    }
    if (world.plot != PLOT_REST && chance(4)) {
        object_set_annotation(template, POD_NO_IMAGE_ON, without_image[between(0, 3)]);
    } else if (world.plot != PLOT_REST && chance(10)) {
        script(template, POD_ONE_PER_NODE, true);
    }
    if (world.has_topology && chance(50)) {
        object_set_annotation(template, KUEUE_GROUP "/podset-required-topology", "rack");
    }
    return template;
}

static json_t *hyperjob_spec(const json_t *job)
{
    json_t *spec =
        yaml("replicatedJobs: [{name: r, replicas: 2, templateSpec: {tasks: [{name: t, replicas: %d}]}}]",
             (int)between(1, 3));
    jx_set(spec, "replicatedJobs.0.templateSpec.tasks.0.template", pod_template(job, 2, 1));
    jx_set(spec, "replicatedJobs.0.splitPolicy",
           chance(50) ? yaml("{mode: auto, acceleratorType: sim/gpu}") : NULL);
    return spec;
}

/* No job asks for more than an idle worker holds, so that each can finish. */
static int64_t any_size(int64_t gpus)
{
    int64_t most = NODES * (NODE_GPUS / gpus);
    return between(1, MIN(most, MOST_PODS));
}

static json_t *job_spec(const json_t *job, bool too_large)
{
    int64_t gpus = chance(50) ? between(1, 2) : between(1, NODE_GPUS);
    int64_t pods = any_size(gpus);
    int64_t waves = chance(35) ? between(2, 3) : 1;
    bool indexed = chance(45);
    json_t *spec = yaml("{suspend: true, managedBy: " MANAGED_BY ", parallelism: %d, backoffLimit: %d}",
                        (int)pods, (int)between(0, 3));
    jx_set(spec, "template", pod_template(job, too_large ? QUOTA_GPUS + 1 : gpus, waves));
    jx_set(spec, "completions",
           indexed || chance(80) ? json_integer(between(pods * (waves - 1) + 1, pods * waves)) : NULL);
    jx_set(spec, "completionMode", json_string(indexed ? "Indexed" : "NonIndexed"));
    jx_set(spec, "podReplacementPolicy", json_string(chance(25) ? "Failed" : "TerminatingOrFailed"));
    if (indexed && chance(25)) {
        jx_set(spec, "backoffLimitPerIndex", json_integer(0));
        jx_set(spec, "backoffLimit", json_integer(INT32_MAX));
    }
    return spec;
}

static void split(json_t *job)
{
    object_set_annotation(job, ANNOTATION_SPLIT, "indexes");
    object_set_label(job, LABEL_MAX_EXEC_TIME, NULL);
    jx_set(job, "spec.completionMode", json_string("Indexed"));
    jx_set(job, "spec.completions", json_integer(between(2, 14)));
    jx_set(job, "spec.parallelism", json_integer(between(1, 5)));
    script(jx_get(job, "spec.template"), POD_RUN_MS,
           chance(25) ? between(0, 100) : between(1000, LONGEST_RUN_MS / 3));
}

void user_submits(UNUSED void *arg, json_t *named)
{
    static const char *const policies[] = {"Move", "Wait", "Fence", NULL, NULL};
    static const char *const priorities[] = {URGENT, URGENT, ROUTINE, ROUTINE, NULL};
    const char *name = json_string_value(named);
    bool hyper = text_starts(name, "hyper");
    json_t *job = yaml("metadata: {namespace: " NAMESPACE ", labels: {" LABEL_QUEUE ": default}}");
    object_set_annotation(job, ANNOTATION_ON_WORKER_LOST, policies[between(0, COUNT_OF(policies) - 1)]);
    object_set_label(job, LABEL_PRIORITY_CLASS, priorities[between(0, COUNT_OF(priorities) - 1)]);
    object_set_label(job, LABEL_MAX_EXEC_TIME, world.plot != PLOT_REST && chance(4) ? "15" : NULL);
    jx_set(job, "spec", hyper ? hyperjob_spec(job) : job_spec(job, text_is(name, TOO_LARGE)));
    if (text_starts(name, "split")) {
        split(job);
    }
    json_object_set_new(world.submitted, name, json_string(hyper ? HYPERJOBS : JOBS));
    if (hyper) {
        object_set_annotation(job, ANNOTATION_RESTART, text_hash(name) % 2 ? "Together" : NULL);
        server_put(&world.manager, "training.volcano.sh/v1alpha1", "HyperJob", "hyperjobs", name, job);
    } else {
        server_put(&world.manager, "batch/v1", "Job", "jobs", name, job);
    }
}

static const char *any_name(const json_t *objects)
{
    int64_t skip = between(0, MAX((int64_t)json_object_size(objects) - 1, 0));
    JX_EACH_KEY (objects, name, object) {
        if (skip-- == 0 && !strstr(name, TOO_LARGE)) {
            return name;
        }
    }
    return "";
}

static const char *resource_of(const char *job)
{
    return text_or(json_string_value(json_object_get(world.submitted, job)), JOBS);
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

static void delete_job(UNUSED void *arg, json_t *name)
{
    server_delete(&world.manager, resource_of(json_string_value(name)), json_string_value(name));
}

void user_meddles(UNUSED void *arg, UNUSED json_t *data)
{
    struct server *manager = &world.manager;
    struct sim_worker *worker = &world.workers[between(0, WORKERS - 1)];
    AUTO_FREE char *job = xstrdup(any_name(world.submitted));
    AUTO_FREE char *workload = xstrdup(any_name(server_objects(manager, WORKLOADS)));
    AUTO_FREE char *copy = xstrdup(any_name(server_objects(&worker->server, JOBS)));
    int64_t choice = between(0, 5);
    if (choice == 0) {
        server_delete(manager, resource_of(job), job);
    } else if (choice == 1 && object_annotation(server_get(manager, JOBS, job), ANNOTATION_STARTED)) {
        patch_for_a_while(JOBS, job, yaml("spec: {suspend: true}"), yaml("spec: {suspend: false}"));
    } else if (choice == 2) {
        patch_for_a_while(WORKLOADS, workload, yaml("spec: {active: false}"), yaml("spec: {active: true}"));
    } else if (choice == 3) {
        server_delete(manager, WORKLOADS, workload);
    } else if (choice == 4 && object_label(server_get(&worker->server, JOBS, copy), LABEL_ORIGIN)) {
        server_delete(&worker->server, JOBS, copy);
    } else if (choice == 5) {
        drain_worker(worker, chance(80) ? "Draining" : "Dead", between(1, 15000));
    }
}

static void edit(const char *name, int priority_percent)
{
    const json_t *job = server_get(&world.manager, resource_of(name), name);
    const char *priority = object_label(job, LABEL_PRIORITY_CLASS);
    if (!job || job_has_ended(job)) {
        return;
    }
    /* The webhook lets a running job change its class, but not gain or lose one. */
    if (priority && (jx_is(job, "kind", "HyperJob") || chance(priority_percent))) {
        count("edits: priority");
        server_patch(&world.manager, resource_of(name), name,
                     yaml("metadata: {labels: {" LABEL_PRIORITY_CLASS ": %s}}",
                          text_is(priority, URGENT) ? ROUTINE : URGENT));
        return;
    }
    if (!jx_is(job, "kind", "Job")) {
        return;
    }
    int size = (int)any_size(pod_gpus(jx_get(job, "spec.template")));
    if (chance(15) && !jx_get(job, "spec.backoffLimitPerIndex")) {
        count("edits: backoffLimit");
        server_patch(&world.manager, JOBS, name,
                     yaml("spec: {backoffLimit: %d}", (int)jx_int(job, "spec.backoffLimit", 0) + 1));
    } else if (chance(20)) {
        count("edits: parallelism to 0");
        patch_for_a_while(JOBS, name, yaml("spec: {parallelism: 0}"), yaml("spec: {parallelism: %d}", size));
    } else if (jx_is(job, "spec.completionMode", "Indexed") && !is_split(job) && chance(60)) {
        count("edits: completions");
        server_patch(&world.manager, JOBS, name,
                     yaml("spec: {parallelism: %d, completions: %d}", size, size));
    } else {
        count("edits: parallelism");
        server_patch(&world.manager, JOBS, name, yaml("spec: {parallelism: %d}", size));
    }
}

/* One edit often follows another before the first has taken effect. */
void user_edits(UNUSED void *arg, json_t *named)
{
    AUTO_FREE char *name = xstrdup(named ? json_string_value(named) : any_name(world.submitted));
    edit(name, 30);
    if (now() < STORY_MS && chance(35)) {
        later(chance(50) ? between(1, 100) : between(1, 5000), user_edits, NULL, json_string(name));
    }
}

void user_edits_a_running_job(void)
{
    json_auto_t *running = json_object();
    JX_EACH_KEY (server_objects(&world.manager, WORKLOADS), name, workload) {
        if (workload_may_run(workload)) {
            json_object_set(running, jx_str(object_controller(workload), "name"), workload);
        }
    }
    edit(any_name(running), 60);
}

void users_notice(const struct change *change)
{
    /* A job that Davit has held is given up. */
    if (change->actor == BY_MANAGER && text_is(change->resource, WORKLOADS) && change->before &&
        change->after && workload_active(change->before) && !workload_active(change->after)) {
        later(between(1, 5000), delete_job, NULL, jx_ref(jx_get(object_controller(change->after), "name")));
    }
}
