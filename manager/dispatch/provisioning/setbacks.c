#include "manager/dispatch/provisioning/setbacks.h"

#include "common/base/timestamp.h"

enum {
    MEMORY_MS = 6 * 60 * 60 * 1000
};

static void forget_old(json_t *setbacks, int64_t now_ms)
{
    json_auto_t *all = json_copy(setbacks);
    JX_EACH_KEY (all, uid, entries) {
        bool recent = false;
        JX_EACH_KEY (entries, key, entry) {
            recent |= jx_int(entry, "untilMs", 0) + MEMORY_MS > now_ms;
        }
        if (!recent) {
            json_object_del(setbacks, uid);
        }
    }
}

/* The keys of the entries that it concerns, each with its flavor. */
static json_t *concerned(const struct flavor_setback *setback)
{
    const struct placement *placement = setback->placement;
    json_t *flavors = json_object();
    for (size_t i = 0; i < placement->set_count; i++) {
        for (size_t n = 0; n < placement->sets[i].usage_count; n++) {
            const char *flavor = placement->sets[i].usage[n].flavor;
            if (!json_array_size(setback->only) || jx_has(setback->only, flavor)) {
                AUTO_FREE char *key = xasprintf("%s %s", placement->worker, flavor);
                json_object_set_new(flavors, key, json_string(flavor));
            }
        }
    }
    return flavors;
}

void flavor_setbacks_add(json_t *setbacks, const struct flavor_setback *setback, int64_t now_ms)
{
    forget_old(setbacks, now_ms);
    if (!json_object_get(setbacks, setback->job_uid)) {
        json_object_set_new(setbacks, setback->job_uid, json_object());
    }
    json_t *entries = json_object_get(setbacks, setback->job_uid);
    json_auto_t *flavors = concerned(setback);
    json_auto_t *failed = json_object();
    bool new_round = false;
    JX_EACH_KEY (flavors, key, flavor) {
        const json_t *last = json_object_get(entries, key);
        if (jx_int(last, "untilMs", 0) > now_ms) {
            continue;
        }
        json_int_t count = jx_int(last, "count", 0) + 1;
        json_int_t wait_ms =
            backoff_ms((unsigned)count, setback->strategy.base_ms, setback->strategy.max_ms, 0);
        new_round |= jx_true(last, "inRound");
        json_object_set_new(failed, key,
                            json_pack("{ss sO so sI sI sb}", "worker", setback->placement->worker, "flavor",
                                      flavor, "why", jx_text(setback->why), "count", count, "waitMs", wait_ms,
                                      "inRound", true));
    }
    if (!json_object_size(failed)) {
        return;
    }
    JX_EACH_KEY (new_round ? entries : NULL, key, entry) {
        jx_set(entry, "inRound", json_false());
    }
    json_object_update(entries, failed);
    JX_EACH_KEY (entries, key, entry) {
        if (jx_true(entry, "inRound")) {
            jx_set(entry, "untilMs", json_integer(now_ms + jx_int(entry, "waitMs", 0)));
        }
    }
}

json_t *flavor_setbacks_of(const json_t *setbacks, const char *job_uid, int64_t now_ms,
                           int64_t *changes_in_ms)
{
    json_t *by_worker = NULL;
    *changes_in_ms = 0;
    JX_EACH_KEY (json_object_get(setbacks, job_uid), key, entry) {
        int64_t left_ms = jx_int(entry, "untilMs", 0) - now_ms;
        const char *worker = jx_str(entry, "worker");
        if (left_ms <= 0) {
            continue;
        }
        by_worker = by_worker ? by_worker : json_object();
        if (!json_object_get(by_worker, worker)) {
            json_object_set_new(by_worker, worker, json_object());
        }
        json_object_set(json_object_get(by_worker, worker), jx_str(entry, "flavor"), jx_get(entry, "why"));
        *changes_in_ms = *changes_in_ms && *changes_in_ms < left_ms ? *changes_in_ms : left_ms;
    }
    return by_worker;
}
