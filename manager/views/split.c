/* A split Job has up to thousands of Workloads, and is shown by worker instead. */
#include <inttypes.h>
#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/kinds/index_set.h"
#include "common/kinds/requests.h"
#include "manager/views/views.h"
#include "manager/workload/history.h"

#define WAITING "waiting"

json_t *workloads_to_show(const struct readapi *readapi, const json_t *keys)
{
    struct cache *cache = dispatch_workloads(readapi->dispatch);
    json_t *workloads = json_array();
    json_auto_t *by_worker = NULL;
    JX_EACH (keys, item) {
        const char *key = json_string_value(item);
        bool is_slot = dispatch_is_slot(readapi->dispatch, key);
        by_worker = is_slot && !by_worker ? dispatch_slots_by_worker(readapi->dispatch, key) : by_worker;
        if (!is_slot || !by_worker) {
            json_array_append_new(workloads, cache_get(cache, key));
        }
    }
    JX_EACH_KEY (by_worker, worker, slots) {
        if (jx_str(slots, "workload")) {
            json_array_append_new(workloads, cache_get(cache, jx_str(slots, "workload")));
        }
    }
    return workloads;
}

static const char *final_state(const json_t *job)
{
    const json_t *status = jx_get(job, "status");
    return condition_true(status, "Complete") ? "Succeeded"
           : condition_true(status, "Failed") ? "Failed"
                                              : NULL;
}

static void stand_for_slots(json_t *part, const json_t *slots, const json_t *job)
{
    jx_set(part, "name", jx_text(text_or(jx_str(part, "worker"), WAITING)));
    json_auto_t *one = amounts_parse(jx_get(part, "requests"), NULL);
    json_auto_t *all = json_object();
    amounts_add(all, one, jx_int(slots, "slots", 0));
    jx_set(part, "requests", jx_int(slots, "slots", 0) ? amounts_format(all) : json_object());
    /* Those are one slot's alone. */
    jx_set(part, "evictions", NULL);
    jx_set(part, "lastEviction", NULL);
    jx_set(part, "attempts", NULL);
    jx_set(part, "failedPods", history_failed_pods(jx_get(slots, "failedPods")));
    if (!jx_str(part, "worker")) {
        return;
    }
    jx_set(part, "pods",
           json_pack("{sI sI}", "live", (json_int_t)jx_int(slots, "live", 0), "unscheduled",
                     (json_int_t)jx_int(slots, "unscheduled", 0)));
    jx_set(part, "endedIndexes", json_integer(jx_int(slots, "ended", 0)));
    bool is_over = jx_is(part, "state", "Succeeded") || jx_is(part, "state", "Failed") || final_state(job);
    if (is_over) {
        jx_set(part, "state", jx_text(text_or(final_state(job), "Stopped")));
    }
    if (is_over || (jx_is(part, "state", "Running") && !jx_get(part, "problems") &&
                    !text_starts(jx_str(part, "message"), "Worker "))) {
        jx_set(part, "message", jx_textf("%" PRId64 " indexes have ended here", jx_int(slots, "ended", 0)));
    }
}

json_t *split_show_parts(const struct readapi *readapi, const json_t *workloads, json_t *view)
{
    const json_t *first = json_array_get(workloads, json_array_size(workloads) - 1);
    AUTO_FREE char *key = object_key(first);
    json_auto_t *by_worker =
        dispatch_is_slot(readapi->dispatch, key) ? dispatch_slots_by_worker(readapi->dispatch, key) : NULL;
    json_t *job = by_worker ? dispatch_job(readapi->dispatch, first) : NULL;
    if (!job) {
        return NULL;
    }
    json_auto_t *parts = jx_ref(jx_get(view, "parts"));
    jx_set(view, "parts", json_array());
    JX_EACH_KEY (jx_get(view, "job") ? by_worker : NULL, worker, slots) {
        if (!jx_get(slots, "workload")) {
            json_array_append_new(parts, json_pack("{ss ss}", "worker", worker, "state", "Succeeded"));
        }
    }
    JX_EACH (parts, part) {
        const json_t *slots = json_object_get(by_worker, text_or(jx_str(part, "worker"), ""));
        if (slots && (jx_str(part, "worker") || jx_int(slots, "slots", 0) || json_array_size(parts) == 1)) {
            stand_for_slots(part, slots, job);
            /* By worker, and those that wait last. */
            json_t *shown = jx_get(view, "parts");
            size_t at = 0;
            while (at < json_array_size(shown) && jx_str(json_array_get(shown, at), "worker") &&
                   (!jx_str(part, "worker") ||
                    strverscmp(jx_str(json_array_get(shown, at), "worker"), jx_str(part, "worker")) < 0)) {
                at++;
            }
            json_array_insert(shown, at, part);
        }
    }
    return job;
}

void split_show_whole(const json_t *job, json_t *view)
{
    int64_t completions = jx_int(job, "spec.completions", 0);
    jx_set(view, "indexes",
           json_pack("{sI sI sI sI}", "failedPods", (json_int_t)jx_int(job, "status.failed", 0), "total",
                     (json_int_t)completions, "succeeded", (json_int_t)jx_int(job, "status.succeeded", 0),
                     "failed", (json_int_t)index_set_size(jx_str(job, "status.failedIndexes"), completions)));
    const json_t *parts = jx_get(view, "parts");
    const char *state = final_state(job);
    if (state) {
        jx_set(view, "message",
               jx_ref(jx_get(
                   condition_find(jx_get(job, "status"), text_is(state, "Failed") ? "Failed" : "Complete"),
                   "message")));
    } else if (jx_find(parts, "state", "Running") || jx_is(view, "state", "Succeeded") ||
               jx_is(view, "state", "Failed")) {
        state = "Running";
        jx_set(view, "message",
               jx_textf("%" PRId64 " of %" PRId64 " indexes have succeeded",
                        jx_int(job, "status.succeeded", 0), completions));
        jx_set(view, "position", NULL);
    } else {
        state = jx_str(view, "state");
        jx_set(view, "message", jx_ref(jx_get(jx_find(parts, "state", state), "message")));
    }
    jx_set(view, "state", jx_text(state));
}
