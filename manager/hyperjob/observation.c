/* Gathers what the workers show of a HyperJob's parts. */
#include <sys/param.h>

#include "common/observer/report.h"
#include "manager/hyperjob/entry.h"
#include "manager/hyperjob/parts/forms.h"
#include "manager/hyperjob/parts/progress.h"

/* A worker that took a group's pods down with it needs this long to count as silent. */
enum {
    FAILURE_PATIENCE_MS = REPORT_SILENCE_MS + REPORT_HEARTBEAT_MS
};

/* Whether a member shows a failure, while another is last known to run on a different worker. */
static bool failure_is_in_doubt(const struct hyperjob_entry *entry, const struct observation *observation)
{
    json_auto_t *workers = json_object();
    bool some_failed = false;
    bool some_run = false;
    for (size_t i = 0; i < entry->layout.count; i++) {
        const struct part *part = &entry->layout.parts[i];
        const char *worker = workload_cluster(json_object_get(entry->workloads, part->name));
        if (part->tie == TIE_RIGID && worker &&
            !json_object_get(jx_get(entry->record, "results"), part->name)) {
            enum job_outcome outcome = progress_outcome(json_object_get(observation->observed, part->name));
            json_object_set_new(workers, worker, json_true());
            some_failed |= outcome == JOB_FAILED;
            some_run |= outcome == JOB_UNFINISHED;
        }
    }
    return some_failed && some_run && json_object_size(workers) > 1;
}

static int64_t failures_wait_ms(struct hyperjob_entry *entry, const struct observation *observation)
{
    int64_t now_ms = clock_now_ms(entry->hyperjobs->env.clock);
    if (!failure_is_in_doubt(entry, observation)) {
        entry->failure_seen_ms = 0;
        return 0;
    }
    entry->failure_seen_ms = entry->failure_seen_ms ? entry->failure_seen_ms : now_ms;
    return MAX(0, entry->failure_seen_ms + FAILURE_PATIENCE_MS - now_ms);
}

struct observation observation_take(struct hyperjob_entry *entry)
{
    const struct dispatch *dispatch = entry->hyperjobs->dispatch;
    struct observation observation = {json_object(), json_object(), json_object()};
    json_auto_t *last_seen = entry->last_seen;
    entry->last_seen = json_object();
    for (size_t i = 0; i < entry->layout.count; i++) {
        const struct part *part = &entry->layout.parts[i];
        const json_t *workload = json_object_get(entry->workloads, part->name);
        const char *cluster = workload_cluster(workload);
        if (!cluster || json_object_get(jx_get(entry->record, "results"), part->name)) {
            continue;
        }
        AUTO_REPORT *report = dispatch_report(dispatch, workload);
        json_auto_t *progress = report->record ? entry_progress(part, report) : NULL;
        if (copy_report_find(report, VOLCANO_JOB_API, NULL)) {
            struct attempt attempt = workload_attempt(workload);
            progress_recount(part, progress, &report->pods, json_object_get(last_seen, attempt.text));
            json_object_set(entry->last_seen, attempt.text, progress);
        }
        if (progress) {
            json_object_set(observation.observed, part->name, progress);
        }
        if (dispatch_progress(dispatch, workload) == COPY_RUNNING) {
            json_object_set_new(observation.created, part->name, json_true());
        }
        const struct worker *worker = roster_find(entry->hyperjobs->env.roster, cluster);
        if (!worker || worker->silent_since_ms) {
            json_object_set_new(observation.silent, part->name, jx_text(cluster));
        }
    }
    observation.failures_wait_ms = failures_wait_ms(entry, &observation);
    return observation;
}

void observation_clear(struct observation *observation)
{
    json_decref(observation->observed);
    json_decref(observation->created);
    json_decref(observation->silent);
}
