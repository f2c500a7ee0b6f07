#include "manager/dispatch/copy/sweep.h"

#include <string.h>

#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/observer/report.h"
#include "manager/dispatch/copy/kept.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/restore/unclaimed.h"

enum {
    /* A finished copy whose pods could not be stopped holds room without quota, and is kept no longer. */
    LINGER_MS = 10000,
    RETRY_MS = 1000,
};

/* Keys are "<attempt> <worker>". */
struct sweep {
    struct dispatch *dispatch;
    struct reconciler *reconciler;
    json_t *deleted; /* Key to the UIDs deleted or being deleted, which reports may still show. */
    json_t *spared;
    json_t *kept;
    json_t *disowned; /* The keys of deleted Workloads for which MultiKueue may have left something. */
};

void sweep_touch(struct sweep *sweep, const char *worker, const char *attempt)
{
    if (sweep->dispatch->synced) {
        AUTO_FREE char *key = xasprintf("%s %s", attempt, worker);
        reconciler_touch(sweep->reconciler, key);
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

void sweep_disown(struct sweep *sweep, const char *key)
{
    json_object_set_new(sweep->disowned, key, json_true());
    MAP_EACH (roster_workers(sweep->dispatch->env.roster), at) {
        sweep_touch(sweep, at.key, key);
    }
}

bool sweep_has_work(const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (!object->deleting || jx_has(object->finalizers, FINALIZER_IN_USE)) {
            return true;
        }
    }
    return false;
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

int64_t sweep_retention_ms(const struct settings *settings, bool succeeded)
{
    return !settings->max_kept_copies ? 0
           : succeeded                ? settings->keep_succeeded_ms
                                      : settings->keep_failed_ms;
}

int64_t sweep_keep_ms(const struct dispatch *dispatch, const struct tracked *tracked,
                      const struct copy_report *report)
{
    json_auto_t *workload = cache_get(dispatch->workloads, tracked->key);
    const json_t *status = jx_get(workload, "status");
    int64_t keep_ms = sweep_retention_ms(dispatch->env.settings,
                                         jx_is(condition_find(status, "Finished"), "reason", "Succeeded"));
    if (keep_ms <= 0 || tracked->copy_expired || !tracked->owner ||
        !tracked->owner->ops->has_result(tracked->owner, workload, report)) {
        return 0;
    }
    bool runs_on = report->pods.live > report->pods.terminating;
    keep_ms = runs_on && keep_ms > LINGER_MS ? LINGER_MS : keep_ms;
    return saturating_add(condition_since_ms(status, "Finished") + 999 - clock_wall_ms(dispatch->env.clock),
                          keep_ms);
}

void sweep_expire(struct sweep *sweep, const char *attempt)
{
    struct tracked *tracked = map_get(&sweep->dispatch->by_attempt, attempt);
    if (tracked && tracked->finished) {
        tracked->copy_expired = true;
        sweep_touch(sweep, tracked->cluster, tracked->attempt);
        kept_remove(sweep->kept, tracked->cluster, tracked->attempt);
    }
    MAP_EACH (unclaimed_copies(sweep->dispatch->unclaimed), at) {
        const struct unclaimed_copy *copy = at.value;
        if (copy->finished && text_is(copy->attempt, attempt)) {
            unclaimed_let_go(sweep->dispatch->unclaimed, copy->worker, attempt);
        }
    }
}

void sweep_make_room(struct sweep *sweep, const struct tracked *tracked, const char *refusal)
{
    if (strstr(refusal, "exceeded quota") && (strstr(refusal, "count/") || strstr(refusal, "services="))) {
        AUTO_FREE char *namespace = xstrndup(tracked->key, strcspn(tracked->key, "/"));
        AUTO_FREE char *oldest = kept_oldest(sweep->kept, tracked->cluster, namespace);
        sweep_expire(sweep, oldest);
    }
}

static void keep(struct sweep *sweep, const struct tracked *tracked)
{
    json_auto_t *workload = cache_get(sweep->dispatch->workloads, tracked->key);
    kept_put(sweep->kept, tracked->cluster, tracked->attempt, object_namespace(workload),
             condition_since_ms(jx_get(workload, "status"), "Finished"));
    if ((int64_t)kept_count(sweep->kept, tracked->cluster) > sweep->dispatch->env.settings->max_kept_copies) {
        AUTO_FREE char *oldest = kept_oldest(sweep->kept, tracked->cluster, NULL);
        sweep_expire(sweep, oldest);
    }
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

static void note_deleted(struct sweep *sweep, const char *key, const char *what)
{
    if (!json_object_get(sweep->deleted, key)) {
        json_object_set_new(sweep->deleted, key, json_array());
    }
    json_array_append_new(json_object_get(sweep->deleted, key), json_string(what));
}

/* Of a copy that is kept, only the PodGroups go: a gang scheduler holds room for them. */
static void delete_next(struct sweep *sweep, const char *key, const struct worker *worker,
                        const struct copy_report *report, bool kept, enum kube_priority priority)
{
    /* Jobs go before their PodGroups and Workloads. */
    for (int jobs = 1; jobs >= 0; jobs--) {
        REPORT_EACH (report, object) {
            const char *uid = text_or(object->uid, NULL);
            AUTO_FREE char *path = copy_object_path(object, report->namespace);
            if (!path || !uid || (object->job_kind != NULL) != jobs || object->deleting || object->gone ||
                (kept && (jobs || text_is(object->kind, "TrainingRuntime"))) ||
                jx_has(json_object_get(sweep->deleted, key), uid)) {
                continue;
            }
            note_deleted(sweep, key, uid);
            json_auto_t *options = kube_delete_options(uid);
            reconciler_call(sweep->reconciler, key, worker->api,
                            &(struct kube_request){
                                .method = "DELETE", .path = path, .body = options, .priority = priority},
                            on_deleted);
            return;
        }
    }
}

/* Nobody else takes Kueue's finalizer off a Workload whose job never came, or on a worker whose Kueue is
 * gone. Returns whether it made a call. */
static bool free_workload(struct sweep *sweep, const char *key, const struct worker *worker,
                          const struct copy_report *report)
{
    const struct copy_object *workload = copy_report_find(report, NULL, "Workload");
    if (!workload) {
        return false;
    }
    const json_t *finalizers = workload->finalizers;
    AUTO_FREE char *done =
        xasprintf("%s@%s", text_or(workload->uid, ""), text_or(workload->resource_version, ""));
    if (!workload->deleting || !jx_has(finalizers, FINALIZER_IN_USE) ||
        jx_has(json_object_get(sweep->deleted, key), done)) {
        return false;
    }
    note_deleted(sweep, key, done);
    json_auto_t *patch = json_pack("{s{ss so}}", "metadata", "resourceVersion", workload->resource_version,
                                   "finalizers", finalizers_without_ours(finalizers));
    AUTO_FREE char *path = copy_object_path(workload, report->namespace);
    reconciler_call(sweep->reconciler, key, worker->api,
                    &(struct kube_request){.method = "PATCH", .path = path, .body = patch}, on_deleted);
    return true;
}

/* What no Workload of this manager names is left alone: other managers use the default origin too. */
static void sweep_inherited(struct sweep *sweep, const char *key, const char *workload_key,
                            const struct worker *worker)
{
    struct dispatch *dispatch = sweep->dispatch;
    const struct tracked *tracked = map_get(&dispatch->tracked, workload_key);
    AUTO_REPORT *report = worker_report(worker, workload_key);
    if (!report->record) {
        json_object_del(sweep->deleted, key);
        return;
    }
    if (!worker->fresh || !worker->reachable || copy_foreign_origin(report, dispatch->env.settings) ||
        (!tracked && !json_object_get(sweep->disowned, workload_key))) {
        return;
    }
    int64_t wait_ms = tracked ? adopt_leftovers_wait_ms(dispatch, tracked, worker, report) : 0;
    if (wait_ms == INT64_MAX) {
        return;
    }
    if (wait_ms > 0) {
        reconciler_touch_after(sweep->reconciler, key, wait_ms);
    } else if (!free_workload(sweep, key, worker, report)) {
        delete_next(sweep, key, worker, report, false, KUBE_NORMAL);
    }
}

/* The Workload takes the attempt back in its next reconcile, unless it has been placed again by then. */
static bool holds_late_result(struct sweep *sweep, const char *key, const char *attempt,
                              const struct worker *worker)
{
    const struct tracked *heir = map_get(&sweep->dispatch->by_last_attempt, attempt);
    json_auto_t *workload = heir ? cache_get(sweep->dispatch->workloads, heir->key) : NULL;
    if (!workload || !tracked_has_late_result(heir, workload, worker)) {
        return false;
    }
    dispatch_touch(sweep->dispatch, heir->key);
    reconciler_touch_after(sweep->reconciler, key, RETRY_MS);
    return true;
}

static void release_results(const struct sweep *sweep, const struct worker *worker, const char *attempt,
                            const struct copy_report *report)
{
    REPORT_EACH (report, object) {
        if (object->gone) {
            roster_release(sweep->dispatch->env.roster, worker->name, attempt);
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
    if (attempt_is_inherited(attempt)) {
        sweep_inherited(sweep, key, attempt, worker);
        return;
    }
    const struct tracked *tracked = map_get(&dispatch->by_attempt, attempt);
    tracked = tracked && text_is(tracked->cluster, space + 1) ? tracked : NULL;
    if (tracked ? !tracked->finished : is_spared(sweep, attempt)) {
        return;
    }
    kept_remove(sweep->kept, space + 1, attempt);
    AUTO_REPORT *report = worker_report(worker, attempt);
    if (!report->record) {
        json_object_del(sweep->deleted, key);
        if (!worker || worker->fresh) {
            unclaimed_forget(dispatch->unclaimed, space + 1, attempt);
        }
        return;
    }
    if (!tracked && !cache_current(dispatch->workloads)) {
        reconciler_touch_after(sweep->reconciler, key, RETRY_MS);
        return;
    }
    if (!worker->fresh || holds_late_result(sweep, key, attempt, worker)) {
        return;
    }
    unclaimed_follow(dispatch->unclaimed, worker, attempt);
    int64_t unclaimed_ms = tracked ? 0 : unclaimed_keep_ms(dispatch->unclaimed, worker->name, attempt);
    if (unclaimed_ms > 0) {
        reconciler_touch_after(sweep->reconciler, key, unclaimed_ms);
        return;
    }
    if (!tracked) {
        unclaimed_let_go(dispatch->unclaimed, worker->name, attempt);
    }
    release_results(sweep, worker, attempt, report);
    int64_t keep_ms = tracked ? sweep_keep_ms(dispatch, tracked, report) : 0;
    if (keep_ms > 0) {
        reconciler_touch_after(sweep->reconciler, key, keep_ms);
        keep(sweep, tracked);
    }
    if (worker->reachable) {
        delete_next(sweep, key, worker, report, keep_ms > 0,
                    tracked && !tracked->copy_expired ? KUBE_LAZY : KUBE_NORMAL);
    }
}

struct sweep *sweep_new(struct dispatch *dispatch)
{
    struct sweep *sweep = NEW(struct sweep);
    *sweep = (struct sweep){.dispatch = dispatch,
                            .deleted = json_object(),
                            .spared = json_array(),
                            .kept = json_object(),
                            .disowned = json_object()};
    sweep->reconciler = reconciler_new(dispatch->env.clock, sweep_one, sweep);
    return sweep;
}

void sweep_free(struct sweep *sweep)
{
    reconciler_free(sweep->reconciler);
    json_decref(sweep->deleted);
    json_decref(sweep->spared);
    json_decref(sweep->kept);
    json_decref(sweep->disowned);
    free(sweep);
}
