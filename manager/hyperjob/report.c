/* What a HyperJob's owner is told: each part's state in the status, and Events. */
#include "manager/hyperjob/entry.h"
#include "manager/hyperjob/parts/status.h"

static json_t *waiting_progress(const struct hyperjob_entry *entry, const json_t *workload)
{
    if (!entry->shared_spec) {
        return progress_new("Pending", "Inadmissible", entry->fault.message);
    }
    if (entry_refused_ms(entry)) {
        return progress_new("Pending", "WriteRefused", entry->gate.message);
    }
    const json_t *condition = condition_find(jx_get(workload, "status"),
                                             workload_reserved(workload) ? "Admitted" : "QuotaReserved");
    bool waits = jx_is(condition, "status", "False");
    AUTO_FREE char *message = xasprintf("%.1000s", waits ? text_or(jx_str(condition, "message"), "") : "");
    return progress_new("Pending", waits ? jx_str(condition, "reason") : NULL, message);
}

static json_t *silent_progress(const struct hyperjob_entry *entry, const struct part *part,
                               const char *cluster)
{
    const char *phase = jx_str(status_state_of(jx_get(entry->object, "status"), part->name), "phase");
    AUTO_FREE char *message = xasprintf("On %s, which does not report", cluster);
    json_t *progress = progress_new(text_is(phase, "Running") ? phase : "Pending", "WorkerSilent", message);
    jx_set(progress, "unknown", json_integer(part_pods(part)));
    return progress;
}

static json_t *placed_progress(const struct hyperjob_entry *entry, const struct part *part,
                               const json_t *workload, const json_t *observed)
{
    const char *cluster = workload_cluster(workload);
    const struct worker *worker = roster_find(entry->hyperjobs->env.roster, cluster);
    if (!worker || worker->silent_since_ms || (!observed && !worker->fresh)) {
        return silent_progress(entry, part, cluster);
    }
    const json_t *eviction = condition_find(jx_get(workload, "status"), "Evicted");
    if (jx_is(eviction, "status", "True")) {
        json_t *progress =
            progress_new("Restarting", jx_str(eviction, "reason"), jx_str(eviction, "message"));
        progress_add(progress, observed);
        return progress;
    }
    json_t *progress = observed ? jx_clone(observed) : progress_new("Pending", NULL, NULL);
    if (!jx_str(progress, "state.message")) {
        jx_set(progress, "state.message", jx_textf("On %s", cluster));
    }
    return progress;
}

json_t *report_progress(const struct hyperjob_entry *entry, const json_t *observed)
{
    json_t *all = json_object();
    for (size_t i = 0; i < entry->layout.count; i++) {
        const struct part *part = &entry->layout.parts[i];
        const json_t *workload = json_object_get(entry->workloads, part->name);
        json_t *progress = jx_ref(json_object_get(jx_get(entry->record, "results"), part->name));
        if (!progress) {
            progress = workload_cluster(workload)
                           ? placed_progress(entry, part, workload, json_object_get(observed, part->name))
                           : waiting_progress(entry, workload);
        }
        json_object_set_new(all, part->name, progress);
    }
    return all;
}

static void report_parts(const struct hyperjob_entry *entry, const json_t *before)
{
    struct events *events = entry->hyperjobs->env.events;
    AUTO_BUFFER placed = {0};
    for (size_t i = 0; i < entry->layout.count; i++) {
        const struct part *part = &entry->layout.parts[i];
        const json_t *was = json_object_get(jx_get(before, "placements"), part->name);
        const json_t *is = json_object_get(jx_get(entry->record, "placements"), part->name);
        const json_t *result = json_object_get(jx_get(entry->record, "results"), part->name);
        const char *worker = jx_str(is, "worker");
        if (!result && worker && !jx_is(was, "worker", worker)) {
            buffer_join(&placed, "; ", "%s (%d pods) on %s", part->name, part_pods(part), worker);
        }
        if (progress_outcome(result) == JOB_FAILED &&
            !json_object_get(jx_get(before, "results"), part->name)) {
            events_warning(events, entry->object, "PartFailed", "Part %s is %s on %s. %s", part->name,
                           jx_str(result, "state.phase"), text_or(worker, "its worker"),
                           text_or(jx_str(result, "state.message"), ""));
        }
    }
    if (placed.length) {
        events_normal(events, entry->object, "PartsPlaced", "Placed %s", buffer_text(&placed));
    }
}

void report_change(const struct hyperjob_entry *entry, const json_t *record_before)
{
    struct events *events = entry->hyperjobs->env.events;
    if (entry->state == ENTRY_ACTIVE) {
        report_parts(entry, record_before);
        const char *message = jx_str(entry->record, "withdrawal.message");
        if (message && !jx_get(record_before, "withdrawal")) {
            events_warning(events, entry->object, "PartsWithdrawn", "%s", message);
        }
    } else if (entry->state == ENTRY_FINISHED) {
        const json_t *status = jx_get(entry->object, "status");
        bool completed = condition_true(status, "Completed");
        const char *type = completed ? "Completed" : "Failed";
        const char *message = text_or(jx_str(condition_find(status, type), "message"), "");
        if (completed) {
            events_normal(events, entry->object, type, "%s", message);
        } else {
            events_warning(events, entry->object, type, "%s", message);
        }
    }
}
