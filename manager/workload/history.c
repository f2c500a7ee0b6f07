#include "manager/workload/history.h"

#include <string.h>

#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/observer/failed_pods.h"
#include "manager/workload/workload.h"

#define VERSION_1 "v1 "

enum {
    MAX_CONDITIONS = 16, /* By upstream's CRD. */
    MAX_WORDS_BYTES = 300,
};

struct progress progress_of(const json_t *job)
{
    struct progress progress = {jx_int(job, "status.succeeded", 0), jx_int(job, "spec.completions", 0)};
    JX_EACH (jx_is(job, "kind", "JobSet") ? jx_get(job, "spec.replicatedJobs") : NULL, stage) {
        const json_t *status =
            jx_find(jx_get(job, "status.replicatedJobsStatus"), "name", jx_str(stage, "name"));
        progress.succeeded = saturating_add(progress.succeeded, jx_int(status, "succeeded", 0));
        progress.total = saturating_add(progress.total, jx_int(stage, "replicas", 1));
    }
    return progress.total > 1 ? progress : (struct progress){0};
}

static const char *stored_text(const json_t *status)
{
    return jx_str(condition_find(status, CONDITION_ATTEMPTS), "message");
}

static json_t *stored_entries(const json_t *status)
{
    const char *text = stored_text(status);
    json_auto_t *stored = text_starts(text, VERSION_1)
                              ? jx_parse(text + strlen(VERSION_1), strlen(text) - strlen(VERSION_1), NULL)
                              : NULL;
    json_t *entries = json_array();
    JX_EACH (stored, entry) {
        if (jx_int(entry, "attempt", 0) > 0) {
            json_array_append(entries, entry);
        }
    }
    return entries;
}

/* The last entry, once it is this attempt's. A late result takes the Workload back to an earlier attempt. */
static json_t *entry_for(json_t *entries, int64_t attempt)
{
    json_t *last = NULL;
    while ((last = json_array_get(entries, json_array_size(entries) - 1)) &&
           jx_int(last, "attempt", 0) > attempt) {
        json_array_remove(entries, json_array_size(entries) - 1);
    }
    if (jx_int(last, "attempt", 0) != attempt) {
        last = json_pack("{sI}", "attempt", (json_int_t)attempt);
        json_array_append_new(entries, last);
    }
    return last;
}

static void take_time(json_t *entry, const char *key, const json_t *condition)
{
    if (!jx_get(entry, key) && jx_is(condition, "status", "True")) {
        jx_set(entry, key, jx_text(jx_str(condition, "lastTransitionTime")));
    }
}

static void take_beginning(json_t *entry, const json_t *workload)
{
    const json_t *status = jx_get(workload, "status");
    const json_t *ready = condition_find(status, "PodsReady");
    if (workload_cluster(workload)) {
        jx_set(entry, "worker", jx_text(workload_cluster(workload)));
    }
    take_time(entry, "placed", condition_find(status, "Admitted"));
    take_time(entry, "placed", condition_find(status, "QuotaReserved"));
    take_time(entry, "started", jx_is(ready, "reason", "Started") ? ready : NULL);
}

static void take_end(json_t *entry, const json_t *condition)
{
    const char *message = text_or(jx_str(condition, "message"), "");
    jx_set(entry, "ended", jx_text(jx_str(condition, "lastTransitionTime")));
    jx_set(entry, "reason", jx_textf("%.63s", text_or(jx_str(condition, "reason"), "Evicted")));
    jx_set(entry, "message",
           *message
               ? jx_textf("%.*s%s", MAX_WORDS_BYTES, message, strlen(message) > MAX_WORDS_BYTES ? "..." : "")
               : NULL);
}

json_t *history_failed_pods(const json_t *reported)
{
    json_t *kept = json_array_size(reported) ? json_array() : NULL;
    JX_EACH (reported, pod) {
        if (JX_INDEX(pod) < MAX_FAILED_PODS) {
            int64_t at_ms = jx_int(pod, "atMs", 0);
            json_array_append_new(kept, json_pack("{sO* sO* sO* sO* sO* so*}", "pod", jx_get(pod, "pod"),
                                                  "node", jx_get(pod, "node"), "container",
                                                  jx_get(pod, "container"), "exitCode",
                                                  jx_get(pod, "exitCode"), "reason", jx_get(pod, "reason"),
                                                  "at", at_ms ? jx_text(timestamp(at_ms).text) : NULL));
        }
    }
    return kept;
}

static void take_failures(json_t *entry, const struct pod_summary *pods)
{
    json_t *kept = history_failed_pods(pods ? pods->failed_pods : NULL);
    if (!pods || !kept) {
        return;
    }
    jx_set(entry, "failedPods", kept);
    if (pods->failed > jx_int(entry, "failedPodCount", (int64_t)json_array_size(kept))) {
        jx_set(entry, "failedPodCount", json_integer(pods->failed));
    }
}

static bool has_attempt(const json_t *workload)
{
    return workload_reserved(workload) || workload_cluster(workload);
}

/* The condition that ends its present attempt, or NULL. */
static const json_t *ending_in(const json_t *status)
{
    return condition_true(status, "Finished")  ? condition_find(status, "Finished")
           : condition_true(status, "Evicted") ? condition_find(status, "Evicted")
                                               : NULL;
}

json_t *history_of(const json_t *workload, const struct pod_summary *pods)
{
    json_t *entries = stored_entries(jx_get(workload, "status"));
    if (has_attempt(workload)) {
        json_t *entry = entry_for(entries, workload_evictions(workload) + 1);
        const json_t *ending = ending_in(jx_get(workload, "status"));
        take_beginning(entry, workload);
        take_failures(entry, pods);
        if (ending) {
            take_end(entry, ending);
        }
    }
    return entries;
}

/* The first and the last stay. A worker that refuses the job over and over must not push out those that ran.
 */
static size_t least_telling(const json_t *entries)
{
    for (size_t i = 1; i + 1 < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        if (!jx_get(entry, "started") && !jx_get(entry, "failedPods")) {
            return i;
        }
    }
    return json_array_size(entries) > 2 ? 1 : 0;
}

static char *bounded_text(json_t *entries)
{
    for (;;) {
        AUTO_FREE char *text = jx_dump(entries);
        if (json_array_size(entries) <= HISTORY_MAX_ATTEMPTS &&
            strlen(VERSION_1) + strlen(text) <= HISTORY_MAX_BYTES) {
            return xasprintf(VERSION_1 "%s", text);
        }
        json_array_remove(entries, least_telling(entries));
    }
}

static void note_end(json_t *status, const json_t *workload, const json_t *job,
                     const struct pod_summary *pods, int64_t wall_ms)
{
    json_auto_t *entries = stored_entries(status);
    json_t *entry = entry_for(entries, workload_evictions(workload) + 1);
    int64_t succeeded = workload_is_slot(workload) ? 0 : progress_of(job).succeeded;
    take_beginning(entry, workload);
    take_failures(entry, pods);
    take_end(entry, ending_in(status));
    if (!condition_true(status, "Finished")) {
        /* The release is the last to come here, once its pods have gone. */
        jx_set(entry, "ended", jx_text(timestamp(wall_ms).text));
    }
    jx_set(entry, "succeeded", succeeded ? json_integer(succeeded) : NULL);
    AUTO_FREE char *text = bounded_text(entries);
    condition_set(status, CONDITION_ATTEMPTS, true, "Recorded", text, wall_ms);
}

void history_note(json_t *status, const json_t *workload, const json_t *job, const struct pod_summary *pods,
                  int64_t wall_ms)
{
    bool says_more = !condition_true(status, "Finished") || json_array_size(pods->failed_pods);
    bool is_ours = !stored_text(status) || text_starts(stored_text(status), VERSION_1);
    if (has_attempt(workload) && ending_in(status) && says_more && is_ours) {
        note_end(status, workload, job, pods, wall_ms);
    }
    /* The job matters more than its history. */
    if (json_array_size(jx_get(status, "conditions")) > MAX_CONDITIONS) {
        condition_remove(status, CONDITION_ATTEMPTS);
    }
}
