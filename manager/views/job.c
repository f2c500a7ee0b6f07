/* One JobView. Asked for by name, it also explains why its parts wait. */
#include <string.h>

#include "common/base/quantity.h"
#include "manager/catalog/devices.h"
#include "manager/dispatch/owner.h"
#include "manager/hyperjob/parts/status.h"
#include "manager/views/reasons.h"
#include "manager/views/summary.h"
#include "manager/views/views.h"
#include "manager/workload/history.h"
#include "manager/workload/submitter.h"
#include "manager/workload/workload.h"

static json_t *unqueued_in(const struct readapi *readapi, const char *namespace)
{
    json_auto_t *all = dispatch_unqueued(readapi->dispatch);
    json_auto_t *wanted = json_array();
    JX_EACH (all, stand_in) {
        if (text_is(object_namespace(stand_in), namespace)) {
            json_array_append(wanted, stand_in);
        }
    }
    return summary_group(wanted);
}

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
    if (!json_object_get(jobs, view_name)) {
        json_decref(jobs);
        jobs = unqueued_in(readapi, namespace);
    }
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

static json_t *part_view(const struct view_request *request, const json_t *workload)
{
    const struct readapi *readapi = request->readapi;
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
        jx_set(part, "position", position_of(readapi, workload, jx_object(request->state, "positions")));
        jx_set(part, "start", start_view(readapi, workload));
    } else if (silence) {
        jx_set(part, "message", jx_text(silence));
    } else if (worker && !worker->fresh && !workload_is(workload, "Finished")) {
        jx_set(part, "message",
               jx_textf("Worker %s %s; this is the last that is known of it", cluster,
                        text_or(worker->unavailable, "does not report")));
    }
    if (jx_is(part, "state", "Pending")) {
        waiting_explain(request, workload, part);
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

static json_t *progress_view(const struct readapi *readapi, const json_t *workload, const json_t *view)
{
    /* Unpacking each waiting job would double the cost of a long list. */
    bool has_run =
        !jx_is(view, "state", "Pending") || workload_evictions(workload) || jx_get(view, "indexes");
    bool counts = jx_is(view, "job.kind", "Job") || jx_is(view, "job.kind", "JobSet");
    json_auto_t *job = has_run && counts ? dispatch_job(readapi->dispatch, workload) : NULL;
    struct progress progress = progress_of(job);
    if (jx_is(view, "job.kind", HYPERJOB_KIND) && jx_get(view, "parts.1")) {
        JX_EACH (jx_get(view, "parts"), part) {
            progress.succeeded += jx_is(part, "state", "Succeeded");
            progress.total++;
        }
    }
    return progress.total ? json_pack("{sI sI}", "succeeded", (json_int_t)progress.succeeded, "total",
                                      (json_int_t)progress.total)
                          : NULL;
}

json_t *job_view(const struct view_request *request, const json_t *workloads)
{
    const struct readapi *readapi = request->readapi;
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
    jx_set(view, "submitter", jx_text(submitter_of(first)));
    jx_set(view, "queue", jx_ref(jx_get(first, "spec.queueName")));
    jx_set(view, "clusterQueue",
           jx_ref(jx_get(route_of(&readapi->env, first).cluster_queue, "metadata.name")));
    jx_set(view, "priority", json_integer(jx_int(first, "spec.priority", 0)));

    size_t count = json_array_size(workloads);
    AUTO_FREE json_t **parts = xcalloc(count, sizeof(json_t *));
    JX_EACH (workloads, workload) {
        parts[JX_INDEX(workload)] = part_view(request, workload);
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
    jx_set(view, "progress", progress_view(readapi, first, view));
    JX_EACH (jx_get(view, "parts"), part) {
        reasons_of_part(part);
    }
    reasons_of_job(view);
    return view;
}

void serve_job(struct view_request *request)
{
    json_auto_t *workloads = job_workloads_or_fail(request);
    if (workloads) {
        request_reply(request, job_view(request, workloads));
    }
}
