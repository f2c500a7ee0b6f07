#include "manager/views/summary.h"

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/kinds/requests.h"
#include "common/kinds/serving.h"
#include "manager/views/reasons.h"
#include "manager/workload/history.h"
#include "manager/workload/job_reference.h"
#include "manager/workload/transitions.h"
#include <string.h>

json_t *summary_job_of(const json_t *workload)
{
    struct job_reference job = workload_job(workload);
    return json_pack("{ss ss ss ss}", "apiVersion", job.api_version, "kind", job.kind, "name", job.name,
                     "uid", job.uid);
}

char *summary_view_name(const char *kind, const char *name)
{
    AUTO_FREE char *lower = text_lower(kind);
    return xasprintf("%s.%s", lower, name);
}

static bool supersedes(const json_t *workload, const json_t *other)
{
    if (object_deleting(workload) != object_deleting(other)) {
        return object_deleting(other);
    }
    return timestamp_parse(jx_str(workload, "metadata.creationTimestamp")) >
           timestamp_parse(jx_str(other, "metadata.creationTimestamp"));
}

json_t *summary_group(const json_t *workloads)
{
    json_t *jobs = json_object();
    JX_EACH (workloads, workload) {
        json_auto_t *job = summary_job_of(workload);
        AUTO_FREE char *name = summary_view_name(jx_str(job, "kind"), jx_str(job, "name"));
        json_t *members = json_object_get(jobs, name);
        json_auto_t *known = members ? summary_job_of(json_array_get(members, 0)) : NULL;
        if (json_equal(job, known)) {
            json_array_append(members, workload);
        } else if (!members || supersedes(workload, json_array_get(members, 0))) {
            json_object_set_new(jobs, name, json_pack("[O]", workload));
        }
    }
    return jobs;
}

static const char *said(const json_t *workload, const char *type, const char *field)
{
    return text_or(jx_str(condition_find(jx_get(workload, "status"), type), field), NULL);
}

static const char *state_of(const json_t *workload, const char **message)
{
    if (workload_is(workload, "Finished")) {
        *message = said(workload, "Finished", "message");
        return text_is(said(workload, "Finished", "reason"), "Succeeded") ? "Succeeded" : "Failed";
    }
    if (workload_is(workload, "Admitted")) {
        if (!workload_may_run(workload)) {
            *message = workload_is(workload, "Evicted") ? said(workload, "Evicted", "message") : NULL;
            return "Stopping";
        }
        *message = said(workload, "PodsReady", "message");
        return status_awaits_start(jx_get(workload, "status")) ? "Starting" : "Running";
    }
    *message = said(workload, workload_reserved(workload) ? "Admitted" : "QuotaReserved", "message");
    bool held = !workload_active(workload) || text_is(said(workload, "QuotaReserved", "reason"), "OnHold");
    return held ? "Held" : "Pending";
}

static json_t *requests_of(const json_t *workload)
{
    json_auto_t *total = json_object();
    JX_EACH (jx_get(workload, "spec.podSets"), pod_set) {
        json_auto_t *one = pod_requests(jx_get(pod_set, "template.spec"), NULL);
        amounts_add(total, one, workload_granted(workload, pod_set));
    }
    return amounts_format(total);
}

/* For pods that report no problem; NULL if there is nothing to say. */
static json_t *start_in_words(const struct pod_summary *pods)
{
    long long live = pods->live;
    if (pods->unbound) {
        return jx_textf("%lld of %lld pods have no node yet", (long long)pods->unbound, live);
    }
    if (pods->blocked) {
        return jx_textf("ContainerCreating: %lld of %lld pods have a node, and no container that runs yet",
                        (long long)pods->blocked, live);
    }
    return pods->sets && pods->ready < live
               ? jx_textf("%lld of %lld pods are ready", (long long)pods->ready, live)
               : NULL;
}

static void add_pods(json_t *part, const struct copy_report *report)
{
    const struct pod_problem *first = report->pods.problems;
    jx_set(part, "pods",
           json_pack("{sI sI}", "live", (json_int_t)report->pods.live, "unscheduled",
                     (json_int_t)report->pods.unbound));
    if (first) {
        jx_set(part, "problems", jx_ref(jx_get(report->record, "pods.problems")));
    }
    if (!jx_is(part, "state", "Starting") && !jx_is(part, "state", "Running")) {
        return;
    }
    if (jx_is(part, "state", "Starting") && !jx_get(part, "message")) {
        jx_set(part, "message", start_in_words(&report->pods));
    }
    if (copy_report_suspended(report)) {
        jx_set(part, "message", jx_text("Its copy is suspended, waiting for the worker's own quota"));
    }
    if (first) {
        const char *detail = text_or(first->message, NULL);
        jx_set(part, "message",
               jx_textf("%s%s%s", text_or(first->reason, ""), detail ? ": " : "", text_or(detail, "")));
    }
}

/* NULL for the one Workload of an ordinary job. A replica is called as its Pod, or its group's leader. */
static json_t *part_name(const json_t *workload)
{
    struct job_reference job = workload_job(workload);
    if (job.serving == &leader_worker_set_kind) {
        return jx_textf("%s-%s", job.name, text_or(object_annotation(workload, ANNOTATION_GROUP_INDEX), "0"));
    }
    return jx_text(job.serving == &deployment_kind ? jx_str(object_controller(workload), "name")
                                                   : object_annotation(workload, ANNOTATION_PART));
}

json_t *summary_part(const json_t *workload, const struct copy_report *report)
{
    const char *message = NULL;
    const char *state = state_of(workload, &message);
    json_t *part =
        json_pack("{so* ss* ss ss* ss* so}", "name", part_name(workload), "workload",
                  text_or(object_name(workload), NULL), "state", state, "worker", workload_cluster(workload),
                  "message", message, "requests", requests_of(workload));
    if (workload_evictions(workload)) {
        jx_set(part, "evictions", json_integer(workload_evictions(workload)));
        /* As in Kueue, the message gains this once the Workload has quota again. */
        const char *why = said(workload, "Evicted", "message");
        jx_set(part, "lastEviction",
               jx_text(text_starts(why, "Previously: ") ? why + strlen("Previously: ") : why));
    }
    jx_set(part, "attempts", reasons_timeline(history_of(workload, report ? &report->pods : NULL), state));
    if (report && report->record) {
        add_pods(part, report);
    }
    return part;
}

/* A job is in the first of these states that any of its parts is in. */
static const char *overall_state(const json_t *parts)
{
    static const char *const states[] = {"Stopping", "Running", "Starting", "Pending", "Held", "Failed"};
    for (size_t i = 0; i < COUNT_OF(states); i++) {
        if (jx_find(parts, "state", states[i])) {
            return states[i];
        }
    }
    return "Succeeded";
}

/* Replicas come and go while their job runs, so it is those that do not run that there is something to say
 * of. */
static void add_up_replicas(json_t *view)
{
    size_t running = 0;
    size_t wanted = 0;
    const char *trouble = NULL;
    JX_EACH (jx_get(view, "parts"), part) {
        bool runs = jx_is(part, "state", "Running");
        bool waits = jx_is(part, "state", "Starting") || jx_is(part, "state", "Pending") ||
                     jx_is(part, "state", "Held");
        running += runs;
        wanted += runs || waits;
        trouble = text_or(trouble, waits || jx_get(part, "problems") ? jx_str(part, "message") : NULL);
    }
    jx_set(view, "replicas",
           json_pack("{sI sI}", "running", (json_int_t)running, "total", (json_int_t)wanted));
    if (running) {
        jx_set(view, "state", jx_text("Running"));
        jx_set(view, "message",
               jx_textf("%zu of %zu replicas run%s%s", running, wanted, trouble ? "; " : "",
                        text_or(trouble, "")));
    }
}

void summary_add_up(json_t *view)
{
    const json_t *parts = jx_get(view, "parts");
    const char *state = overall_state(parts);
    bool ended = text_is(state, "Succeeded") || text_is(state, "Failed");
    jx_set(view, "state", jx_text(state));
    json_t *workers = jx_array(view, "workers");
    json_auto_t *total = json_object();
    JX_EACH (parts, part) {
        const char *worker = jx_str(part, "worker");
        if (worker && !jx_has(workers, worker)) {
            json_array_append_new(workers, jx_text(worker));
        }
        if (jx_int(part, "position", INT64_MAX) < jx_int(view, "position", INT64_MAX)) {
            jx_set(view, "position", jx_ref(jx_get(part, "position")));
        }
        if (!jx_get(view, "start")) {
            jx_set(view, "start", jx_ref(jx_get(part, "start")));
        }
        bool tells = ended ? jx_is(part, "state", state) : !jx_is(part, "state", "Succeeded");
        if (tells && !jx_get(view, "message")) {
            jx_set(view, "message", jx_ref(jx_get(part, "message")));
        }
        json_auto_t *amounts = amounts_parse(jx_get(part, "requests"), NULL);
        amounts_add(total, amounts, 1);
    }
    jx_set(view, "requests", amounts_format(total));
    const struct serving_kind *serving = serving_kind_of(jx_get(view, "job"));
    if (serving && serving != &stateful_set_kind) {
        add_up_replicas(view);
    }
}
