#include "manager/dispatch/sweep.h"

#include <string.h>

#include "common/base/log.h"
#include "manager/dispatch/internal.h"

enum {
    /* A finished copy whose pods outlive this, as a Ray cluster's may, holds room without quota and is not
     * kept. */
    LINGER_MS = 10000,
    STALE_CACHE_RETRY_MS = 1000,
};

/* Keys are "<attempt> <worker>". */
struct sweep {
    struct dispatch *dispatch;
    struct reconciler *passes;
    json_t *deleted; /* Key to the UIDs deleted or being deleted, which reports may still show. */
    json_t *spared;
};

void sweep_touch(struct sweep *sweep, const char *worker, const char *attempt)
{
    if (sweep->dispatch->synced) {
        AUTO_FREE char *key = xasprintf("%s %s", attempt, worker);
        reconciler_touch(sweep->passes, key);
    }
}

void sweep_touch_worker(struct sweep *sweep, const char *name)
{
    const struct worker *worker = roster_find(sweep->dispatch->env.roster, name);
    if (worker) {
        MAP_EACH (&worker->attempts, at) {
            sweep_touch(sweep, name, at.key);
        }
    }
}

void sweep_spare(struct sweep *sweep, const char *workload_uid)
{
    if (*workload_uid && !jx_has(sweep->spared, workload_uid)) {
        json_array_append_new(sweep->spared, jx_text(workload_uid));
    }
}

static bool is_spared(const struct sweep *sweep, const char *attempt)
{
    JX_EACH (sweep->spared, uid) {
        if (text_starts(attempt, json_string_value(uid))) {
            return true;
        }
    }
    return false;
}

static int64_t keep_for_ms(const struct dispatch *dispatch, const struct tracked *tracked,
                           const json_t *record)
{
    const struct settings *settings = dispatch->env.settings;
    json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
    const json_t *status = jx_get(workload, "status");
    int64_t keep_ms = jx_is(condition_find(status, "Finished"), "reason", "Succeeded")
                          ? settings->keep_succeeded_ms
                          : settings->keep_failed_ms;
    if (keep_ms <= 0 || !tracked->owner ||
        !tracked->owner->ops->has_result(tracked->owner, workload, jx_get(record, "objects"))) {
        return 0;
    }
    keep_ms = jx_int(record, "pods.live", 0) > 0 && keep_ms > LINGER_MS ? LINGER_MS : keep_ms;
    return condition_since_ms(status, "Finished") + 999 + keep_ms - clock_wall_ms(dispatch->env.clock);
}

static bool on_deleted(void *arg, const char *key, const struct kube_reply *reply)
{
    struct sweep *sweep = arg;
    if (!reply->err || reply->err->code == ERROR_NOT_FOUND) {
        return true;
    }
    log_warn("could not delete a copy", "attempt", key, "error", reply->err->message);
    json_object_del(sweep->deleted, key);
    return false;
}

static void delete_next(struct sweep *sweep, const char *key, const struct worker *worker,
                        const json_t *record, enum kube_priority priority)
{
    /* Jobs go before their PodGroups. */
    for (int jobs = 1; jobs >= 0; jobs--) {
        JX_EACH (jx_get(record, "objects"), object) {
            const char *uid = text_or(jx_str(object, "uid"), NULL);
            const char *name = text_or(jx_str(object, "name"), NULL);
            AUTO_FREE char *path = copy_path(object, jx_str(record, "namespace"), name);
            if (!path || !uid || !name || copy_is_job(object) != jobs || jx_true(object, "deleting") ||
                jx_has(json_object_get(sweep->deleted, key), uid)) {
                continue;
            }
            if (!json_object_get(sweep->deleted, key)) {
                json_object_set_new(sweep->deleted, key, json_array());
            }
            json_array_append_new(json_object_get(sweep->deleted, key), json_string(uid));
            json_auto_t *options = kube_delete_options(uid);
            reconciler_call(sweep->passes, key, worker->api,
                            &(struct kube_request){
                                .method = "DELETE", .path = path, .body = options, .priority = priority},
                            on_deleted);
            return;
        }
    }
}

static void sweep_one(void *arg, const char *key)
{
    struct sweep *sweep = arg;
    struct dispatch *dispatch = sweep->dispatch;
    const char *space = strrchr(key, ' ');
    AUTO_FREE char *attempt = xstrndup(key, (size_t)(space - key));
    const struct worker *worker = roster_find(dispatch->env.roster, space + 1);
    const struct tracked *tracked = map_get(&dispatch->by_attempt, attempt);
    tracked = tracked && text_is(tracked->cluster, space + 1) ? tracked : NULL;
    if (tracked ? !tracked->finished : is_spared(sweep, attempt)) {
        return;
    }
    json_auto_t *record = worker ? worker_attempt(worker, attempt) : NULL;
    if (!record) {
        json_object_del(sweep->deleted, key);
        return;
    }
    int64_t wait_ms = tracked                            ? keep_for_ms(dispatch, tracked, record)
                      : cache_fault(dispatch->workloads) ? STALE_CACHE_RETRY_MS
                                                         : 0;
    if (wait_ms > 0) {
        reconciler_touch_after(sweep->passes, key, wait_ms);
    } else if (worker->fresh && worker->reachable) {
        delete_next(sweep, key, worker, record, tracked ? KUBE_LAZY : KUBE_NORMAL);
    }
}

struct sweep *sweep_new(struct dispatch *dispatch)
{
    struct sweep *sweep = NEW(struct sweep);
    *sweep = (struct sweep){.dispatch = dispatch, .deleted = json_object(), .spared = json_array()};
    sweep->passes = reconciler_new(dispatch->env.clock, sweep_one, sweep);
    return sweep;
}

void sweep_free(struct sweep *sweep)
{
    reconciler_free(sweep->passes);
    json_decref(sweep->deleted);
    json_decref(sweep->spared);
    free(sweep);
}
