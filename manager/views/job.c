/* One JobView. Asked for by name, it also explains why its parts wait. */
#include <string.h>

#include "common/base/quantity.h"
#include "manager/catalog/devices.h"
#include "manager/dispatch/owner.h"
#include "manager/dispatch/volumes.h"
#include "manager/hyperjob/parts/status.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"
#include "manager/workload/workload.h"

/* An explanation tries the job on every node, and the parts of one job mostly wait for the same reason. */
enum {
    MAX_EXPLAINED_PARTS = 16
};

static json_t *job_workloads(const struct readapi *readapi, const char *namespace, const char *view_name)
{
    const char *dot = strchr(view_name, '.');
    AUTO_FREE char *wanted = xasprintf("%s/%s", namespace, dot ? dot + 1 : "");
    struct cache *cache = dispatch_workloads(readapi->dispatch);
    json_auto_t *keys = json_array();
    MAP_EACH (cache_keys(cache), at) {
        if (text_is(dispatch_job_key(readapi->dispatch, at.key), wanted)) {
            json_array_append_new(keys, json_string(at.key));
        }
    }
    json_auto_t *namesakes = workloads_to_show(readapi, keys);
    json_auto_t *jobs = summary_group(namesakes);
    return json_incref(json_object_get(jobs, view_name));
}

json_t *job_workloads_or_fail(struct view_request *request)
{
    json_t *workloads = job_workloads(request->readapi, request->namespace, request->name);
    if (!workloads) {
        request_fail(request, 404, "no job \"%s\" is queued in namespace %s", request->name,
                     request->namespace);
    }
    return workloads;
}

static struct route route_of(const struct dispatch_env *env, const json_t *workload)
{
    return workload_reserved(workload) ? catalog_route_from(env->catalog, workload_cluster_queue(workload))
                                       : catalog_route(env->catalog, object_namespace(workload),
                                                       text_or(jx_str(workload, "spec.queueName"), ""));
}

/* From 1; NULL if it is not in line. */
static json_t *position_of(const struct readapi *readapi, const json_t *workload, json_t *positions)
{
    const char *queue = object_name(route_of(&readapi->env, workload).cluster_queue);
    json_t *order = json_object_get(positions, queue);
    if (!order) {
        order = json_object();
        json_object_set_new(positions, queue, order);
        json_auto_t *waiting = scheduler_pending(readapi->env.scheduler, queue);
        JX_EACH (waiting, entry) {
            if (map_get(cache_keys(dispatch_workloads(readapi->dispatch)), jx_str(entry, "key"))) {
                json_object_set_new(order, jx_str(entry, "key"),
                                    json_integer((json_int_t)json_object_size(order) + 1));
            }
        }
    }
    AUTO_FREE char *key = object_key(workload);
    return json_incref(json_object_get(order, key));
}

/* By class, whatever their selectors. */
static void add_claimed_devices(json_t *part, const struct catalog *catalog, const json_t *workload)
{
    json_auto_t *total = json_object();
    json_auto_t *no_selections = json_object();
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        AUTO_POD_DEVICES devices = {0};
        catalog_pod_devices(catalog, object_namespace(workload), jx_get(pod_set, "template.spec"),
                            no_selections, &devices, NULL);
        amounts_add(total, devices.asks, workload_granted(workload, pod_set));
    }
    json_auto_t *others = json_object_size(total) ? amounts_parse(jx_get(part, "requests"), NULL) : NULL;
    if (others) {
        amounts_add(total, others, 1);
        jx_set(part, "requests", amounts_format(total));
    }
}

static json_t *part_view(const struct readapi *readapi, const json_t *workload, json_t *positions)
{
    AUTO_REPORT *report = dispatch_report(readapi->dispatch, workload);
    json_t *part = summary_part(workload, report);
    add_claimed_devices(part, readapi->env.catalog, workload);
    const char *cluster = workload_cluster(workload);
    const struct worker *worker = cluster ? roster_find(readapi->env.roster, cluster) : NULL;
    const char *adoption = dispatch_adoption_waits(readapi->dispatch, workload);
    const char *silence = dispatch_silence(readapi->dispatch, workload);
    jx_set(part, "failingNodes", worker && worker->failing_nodes ? worker_failing_nodes(worker) : NULL);
    if (adoption) {
        jx_set(part, "message", jx_text(adoption));
    } else if (jx_is(part, "state", "Pending") && !workload_reserved(workload)) {
        jx_set(part, "position", position_of(readapi, workload, positions));
        jx_set(part, "start", start_view(readapi, workload));
    } else if (silence) {
        jx_set(part, "message", jx_text(silence));
    } else if (worker && !worker->fresh && !workload_is(workload, "Finished")) {
        jx_set(part, "message",
               jx_textf("Worker %s %s; this is the last that is known of it", cluster,
                        text_or(worker->unavailable, "does not report")));
    }
    return part;
}

static int by_part_name(const void *a, const void *b)
{
    return strverscmp(text_or(jx_str(*(json_t *const *)a, "name"), ""),
                      text_or(jx_str(*(json_t *const *)b, "name"), ""));
}

/* With minAvailable a HyperJob can succeed though parts have failed, so its own status has the last word. */
static void add_hyperjob_outcome(const struct readapi *readapi, const json_t *workload, json_t *view)
{
    json_auto_t *hyperjob = dispatch_job(readapi->dispatch, workload);
    const json_t *status = jx_get(hyperjob, "status");
    enum job_outcome outcome = status_outcome(status);
    bool parts_ended = jx_is(view, "state", "Succeeded") || jx_is(view, "state", "Failed");
    if (hyperjob && outcome == JOB_UNFINISHED && parts_ended) {
        jx_set(view, "state", jx_text("Running"));
    } else if (outcome != JOB_UNFINISHED) {
        const json_t *ending = condition_find(status, outcome == JOB_SUCCEEDED ? "Completed" : "Failed");
        jx_set(view, "state", jx_text(outcome == JOB_SUCCEEDED ? "Succeeded" : "Failed"));
        jx_set(view, "message", jx_ref(jx_get(ending, "message")));
        JX_EACH (jx_get(view, "parts"), part) {
            if (jx_is(part, "state", "Failed") &&
                status_cut_short(status, text_or(jx_str(part, "name"), ""))) {
                jx_set(part, "state", jx_text("Stopped"));
                jx_set(part, "message",
                       jx_ref(jx_get(status_state_of(status, text_or(jx_str(part, "name"), "")), "message")));
            }
        }
    }
}

json_t *job_view(const struct readapi *readapi, const json_t *workloads, json_t *positions)
{
    const json_t *first = json_array_get(workloads, 0);
    json_t *view = view_new("JobView", first);
    json_t *job = summary_job_of(first);
    JX_EACH (workloads, workload) {
        const char *created = jx_str(workload, "metadata.creationTimestamp");
        if (created && strcmp(created, text_or(jx_str(view, "metadata.creationTimestamp"), "")) < 0) {
            jx_set(view, "metadata.creationTimestamp", jx_text(created));
        }
    }
    AUTO_FREE char *name = summary_view_name(jx_str(job, "kind"), jx_str(job, "name"));
    jx_set(view, "metadata.name", jx_text(name));
    jx_set(view, "metadata.uid", jx_text(text_or(jx_str(job, "uid"), NULL)));
    jx_set(view, "job", job);
    jx_set(view, "queue", jx_ref(jx_get(first, "spec.queueName")));
    jx_set(view, "clusterQueue",
           jx_ref(jx_get(route_of(&readapi->env, first).cluster_queue, "metadata.name")));
    jx_set(view, "priority", json_integer(jx_int(first, "spec.priority", 0)));

    size_t count = json_array_size(workloads);
    AUTO_FREE json_t **parts = xcalloc(count, sizeof(json_t *));
    JX_EACH (workloads, workload) {
        parts[JX_INDEX(workload)] = part_view(readapi, workload, positions);
    }
    qsort(parts, count, sizeof(json_t *), by_part_name);
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(jx_array(view, "parts"), parts[i]);
    }
    json_auto_t *split = split_show_parts(readapi, workloads, view);
    summary_add_up(view);
    if (split) {
        split_show_whole(split, view);
    }
    if (jx_is(job, "kind", HYPERJOB_KIND) &&
        (jx_find(jx_get(view, "parts"), "state", "Failed") || workload_is(first, "Finished"))) {
        add_hyperjob_outcome(readapi, first, view);
    }
    return view;
}

static void explain(const struct dispatch_env *env, const json_t *workload, json_t *part)
{
    AUTO_FREE char *key = object_key(workload);
    json_auto_t *explanation = scheduler_explain(env->scheduler, key, clock_wall_ms(env->clock));
    /* Any other stored reason is not the scheduler's, and says more. */
    const char *reason = jx_str(condition_find(jx_get(workload, "status"), "QuotaReserved"), "reason");
    bool in_line = (text_is(reason, "Pending") || text_is(reason, REASON_AWAITS_VICTIMS)) &&
                   !jx_get(workload, "status.requeueState.requeueAt");
    if (in_line && explanation) {
        const char *stored = jx_str(condition_find(jx_get(workload, "status"), "QuotaReserved"), "message");
        const char *tie = stored ? strstr(stored, VOLUMES_TIE) : NULL;
        jx_set(part, "message",
               jx_textf("%s%s", text_or(jx_str(explanation, "message"), ""), text_or(tie, "")));
    }
    jx_set(part, "why.quota",
           jx_get(explanation, "quota") ? jx_ref(jx_get(explanation, "quota")) : json_array());
    json_t *workers = jx_array(part, "why.workers");
    JX_EACH (route_of(env, workload).workers, name) {
        json_t *brief = worker_brief(env, text_or(json_string_value(name), ""));
        json_t *obstacle = json_object_get(jx_get(explanation, "workers"), jx_str(brief, "name"));
        if (obstacle) {
            jx_set(brief, "reason", json_incref(obstacle));
        }
        json_array_append_new(workers, brief);
    }
    JX_EACH (jx_get(workload, "status.admissionChecks"), check) {
        if (workload_reserved(workload) && !jx_is(check, "state", "Ready")) {
            json_array_append(jx_array(part, "why.checks"), check);
        }
    }
}

void serve_job(struct view_request *request)
{
    json_auto_t *workloads = job_workloads_or_fail(request);
    if (!workloads) {
        return;
    }
    json_t *view = job_view(request->readapi, workloads, request->state);
    int explained = 0;
    JX_EACH (jx_get(view, "parts"), part) {
        if (jx_is(part, "state", "Pending") && explained++ < MAX_EXPLAINED_PARTS) {
            explain(&request->readapi->env, jx_find(workloads, "metadata.name", jx_str(part, "workload")),
                    part);
        }
    }
    request_reply(request, view);
}
