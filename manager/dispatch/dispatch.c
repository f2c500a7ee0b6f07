/* Connects the caches, the roster and the scheduler to the reconciles, and holds everything back until they
 * are whole. */
#include "manager/dispatch/dispatch.h"

#include <string.h>

#include "common/base/log.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/provisioning/sites.h"
#include "manager/dispatch/restore/unclaimed.h"

enum {
    STARTUP_POLL_MS = 10,
    SURVEY_PATIENCE_MS = 30000,
};

void dispatch_touch(struct dispatch *dispatch, const char *key)
{
    if (dispatch->synced && map_get(&dispatch->tracked, key)) {
        reconciler_touch(dispatch->reconciler, key);
    }
}

void dispatch_touch_all(struct dispatch *dispatch, const char *key_prefix)
{
    MAP_EACH (&dispatch->tracked, at) {
        if (!(((struct tracked *)at.value)->finished && dispatch->loaded) &&
            text_starts(at.key, key_prefix)) {
            dispatch_touch(dispatch, at.key);
        }
    }
}

void dispatch_touch_owned(struct dispatch *dispatch, const struct owner *owner)
{
    MAP_EACH (&dispatch->tracked, at) {
        if (((struct tracked *)at.value)->owner == owner) {
            dispatch_touch(dispatch, at.key);
        }
    }
}

json_t *dispatch_workloads_of(const struct dispatch *dispatch, const struct owner *owner, const char *key)
{
    json_t *keys = json_array();
    MAP_EACH (&dispatch->tracked, at) {
        const struct tracked *tracked = at.value;
        if (tracked->owner == owner && text_is(tracked->owner_key, key)) {
            json_array_append_new(keys, jx_text(at.key));
        }
    }
    return keys;
}

void dispatch_touch_job(struct dispatch *dispatch, const struct owner *owner, const char *key)
{
    json_auto_t *keys = dispatch_workloads_of(dispatch, owner, key);
    JX_EACH (keys, each) {
        dispatch_touch(dispatch, json_string_value(each));
    }
}

static void on_workload(void *arg, const char *key, const json_t *workload)
{
    struct dispatch *dispatch = arg;
    own_cluster_set_workload(dispatch->own_cluster, key, workload);
    tracked_update(dispatch, key, workload);
}

static void on_own_pods(void *arg, const char *key)
{
    dispatch_touch(arg, key);
}

static void on_unreadable_workload(void *arg, const json_t *stub, const struct error *err)
{
    struct dispatch *dispatch = arg;
    sweep_spare(dispatch->sweep, object_uid(stub));
    events_warning(dispatch->env.events, stub, "Unreadable",
                   "Davit cannot read this Workload (%s); remove the value or delete it", err->message);
}

static void survey_workers(void *arg)
{
    struct dispatch *dispatch = arg;
    MAP_EACH (roster_workers(dispatch->env.roster), at) {
        unclaimed_survey(dispatch->unclaimed, at.key);
    }
}

static const struct cache_listener workload_listener = {
    .changed = on_workload, .synced = survey_workers, .unreadable = on_unreadable_workload};

static void touch_with_owner(struct dispatch *dispatch, const struct tracked *tracked)
{
    dispatch_touch(dispatch, tracked->key);
    if (tracked->owner) {
        tracked->owner->ops->wake(tracked->owner, tracked->owner_key, tracked->key);
    }
}

static void on_claims(void *arg)
{
    struct dispatch *dispatch = arg;
    MAP_EACH (&dispatch->seeking_claims, at) {
        dispatch_touch(dispatch, at.key);
    }
}

static void on_worker(void *arg, const char *worker)
{
    struct dispatch *dispatch = arg;
    on_claims(dispatch);
    MAP_EACH (&dispatch->by_attempt, at) {
        const struct tracked *tracked = at.value;
        if (!tracked->finished && text_is(tracked->cluster, worker)) {
            touch_with_owner(dispatch, tracked);
        }
    }
    unclaimed_survey(dispatch->unclaimed, worker);
    sweep_touch_worker(dispatch->sweep, worker);
    sites_notice(dispatch->sites, worker);
}

static void on_attempt(void *arg, const char *worker, const char *attempt)
{
    struct dispatch *dispatch = arg;
    const struct tracked *tracked = map_get(&dispatch->by_attempt, attempt);
    struct tracked *heir = tracked ? NULL : map_get(&dispatch->tracked, attempt);
    if (heir) {
        heir->leftovers_may_go = false;
        touch_with_owner(dispatch, heir);
    } else if (tracked && !tracked->finished && text_is(tracked->cluster, worker)) {
        /* The room of a pod that has gone shows as free already, and may be given away before the next
         * reconcile.
         */
        const struct worker *host = roster_find(dispatch->env.roster, worker);
        AUTO_REPORT *report = worker_report(host, attempt);
        demand_feed_pods(dispatch->env.scheduler, tracked->key, report);
        touch_with_owner(dispatch, tracked);
    } else {
        sweep_touch(dispatch->sweep, worker, attempt);
    }
}

static const struct roster_listener roster_listener = {
    .worker_changed = on_worker, .attempt_changed = on_attempt, .claims_changed = on_claims};

/* Queues' counters are written all the time, and must not wake every Workload. */
static bool differs_beyond_status(struct dispatch *dispatch, enum catalog_kind kind, const char *key)
{
    const json_t *object = catalog_get(dispatch->env.catalog, kind, NULL, key);
    AUTO_FREE char *name = xasprintf("%d %s", kind, key);
    AUTO_FREE char *known = map_remove(&dispatch->catalog_versions, name);
    if (!object) {
        return true;
    }
    char *version =
        xasprintf("%s %lld %s %s", object_uid(object), (long long)jx_int(object, "metadata.generation", 0),
                  text_or(object_annotation(object, ANNOTATION_ON_WORKER_LOST), ""),
                  text_or(object_annotation(object, ANNOTATION_VOLUMES), ""));
    map_put(&dispatch->catalog_versions, name, version);
    return !text_is(known, version);
}

static void notice_sites(struct dispatch *dispatch)
{
    sites_notice(dispatch->sites, OWN_CLUSTER);
    MAP_EACH (roster_workers(dispatch->env.roster), at) {
        sites_notice(dispatch->sites, at.key);
    }
}

/* Jobs that a queue lets in come one reconcile at a time, and the first must not get ahead of its betters. */
static void await_entrants(struct dispatch *dispatch, const char *key_prefix)
{
    MAP_EACH (&dispatch->tracked, at) {
        if (((struct tracked *)at.value)->kept_out && text_starts(at.key, key_prefix)) {
            tracked_set_may_enter(dispatch, at.value, true);
        }
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct dispatch *dispatch = arg;
    bool is_queue = kind == CATALOG_LOCAL_QUEUE || kind == CATALOG_CLUSTER_QUEUE || kind == CATALOG_CHECK ||
                    kind == CATALOG_FLAVOR || kind == CATALOG_TOPOLOGY || kind == CATALOG_PROVISIONING;
    if (kind == CATALOG_PROVISIONING || kind == CATALOG_CHECK) {
        notice_sites(dispatch);
    }
    if (key && (is_queue ? differs_beyond_status(dispatch, kind, key)
                         : kind == CATALOG_LIMIT_RANGE || kind == CATALOG_RUNTIME_CLASS ||
                               kind == CATALOG_POD_PRIORITY || kind == CATALOG_WORKLOAD_PRIORITY)) {
        AUTO_FREE char *namespace = xstrndup(key, strchr(key, '/') ? strcspn(key, "/") + 1 : 0);
        await_entrants(dispatch, namespace);
        dispatch_touch_all(dispatch, namespace);
    } else if (key && kind == CATALOG_NAMESPACE && dispatch->synced) {
        AUTO_FREE char *namespace = xasprintf("%s/", key);
        dispatch_touch_all(dispatch, namespace);
    }
}

static void note_catalog(struct dispatch *dispatch, enum catalog_kind kind)
{
    json_auto_t *objects = catalog_list(dispatch->env.catalog, kind, NULL);
    JX_EACH (objects, object) {
        AUTO_FREE char *key = object_key(object);
        differs_beyond_status(dispatch, kind, key);
    }
}

static bool all_listed(const struct dispatch *dispatch)
{
    const struct dispatch_env *env = &dispatch->env;
    bool listed = cache_synced(dispatch->workloads) && catalog_synced(env->catalog) &&
                  discovery_synced(env->discovery) && roster_synced(env->roster) &&
                  queues_synced(env->queues);
    MAP_EACH (&dispatch->owners, at) {
        struct owner *owner = at.value;
        listed = listed && owner->ops->loaded(owner);
    }
    return listed;
}

/* A job that a restored store shows as waiting may be running on a worker that is about to report. */
static bool awaits_survey(const struct dispatch *dispatch)
{
    bool awaits = dispatch->seeking > 0;
    MAP_EACH (roster_workers(dispatch->env.roster), at) {
        awaits |= unclaimed_possible(dispatch->unclaimed) && ((const struct worker *)at.value)->reachable &&
                  !unclaimed_surveyed(dispatch->unclaimed, at.key);
    }
    return awaits && clock_now_ms(dispatch->env.clock) < dispatch->synced_ms + SURVEY_PATIENCE_MS;
}

static void advance_startup(void *arg)
{
    struct dispatch *dispatch = arg;
    if (!dispatch->synced && all_listed(dispatch)) {
        dispatch->synced = true;
        dispatch->synced_ms = clock_now_ms(dispatch->env.clock);
        survey_workers(dispatch);
        roster_set_holds_counted(dispatch->env.roster);
        note_catalog(dispatch, CATALOG_LOCAL_QUEUE);
        note_catalog(dispatch, CATALOG_CLUSTER_QUEUE);
        note_catalog(dispatch, CATALOG_CHECK);
        note_catalog(dispatch, CATALOG_FLAVOR);
        note_catalog(dispatch, CATALOG_TOPOLOGY);
        note_catalog(dispatch, CATALOG_PROVISIONING);
        notice_sites(dispatch);
        dispatch_touch_all(dispatch, "");
        MAP_EACH (&dispatch->owners, at) {
            struct owner *owner = at.value;
            if (owner->ops->start) {
                owner->ops->start(owner);
            }
        }
        MAP_EACH (roster_workers(dispatch->env.roster), at) {
            sweep_touch_worker(dispatch->sweep, at.key);
        }
    }
    if (dispatch->synced && !dispatch->loaded && dispatch->unfed == 0) {
        dispatch->loaded = true;
        queues_workloads_loaded(dispatch->env.queues);
    }
    if (dispatch->loaded && roster_settled(dispatch->env.roster) && !awaits_survey(dispatch)) {
        dispatch->running = true;
        log_info("dispatching");
        timer_start(dispatch->pump, 0);
    } else {
        timer_start(dispatch->startup, STARTUP_POLL_MS);
    }
}

static void wake_pump(void *arg)
{
    timer_start(((struct dispatch *)arg)->pump, 0);
}

struct dispatch *dispatch_new(const struct dispatch_env *env)
{
    struct dispatch *dispatch = NEW(struct dispatch);
    dispatch->env = *env;
    dispatch->openings = json_object();
    dispatch->reconciler = reconciler_new(env->clock, reconcile_workload, dispatch);
    dispatch->pump = timer_new(env->clock, decisions_pump, dispatch);
    dispatch->startup = timer_new(env->clock, advance_startup, dispatch);
    dispatch->workloads =
        cache_new(env->api, &(struct cache_spec){.watch.path = "/apis/" KUEUE_API "/workloads"});
    dispatch->sweep = sweep_new(dispatch);
    dispatch->sites = sites_new(dispatch);
    dispatch->flavor_setbacks = json_object();
    dispatch->unclaimed = unclaimed_new(dispatch);
    dispatch->own_cluster = own_cluster_new(&(struct own_cluster_spec){
        env->api, env->clock, env->catalog, env->scheduler, on_own_pods, dispatch});
    dispatch->dependency_users = dependency_users_new(dispatch);
    dispatch->device_selections = device_selections_new(dispatch);
    cache_listen(dispatch->workloads, &workload_listener, dispatch);
    roster_listen(env->roster, &roster_listener, dispatch);
    catalog_listen(env->catalog, on_catalog, dispatch);
    scheduler_on_change(env->scheduler, wake_pump, dispatch);
    timer_start(dispatch->startup, 0);
    return dispatch;
}

void dispatch_free(struct dispatch *dispatch)
{
    if (!dispatch) {
        return;
    }
    scheduler_on_change(dispatch->env.scheduler, NULL, NULL);
    catalog_unlisten(dispatch->env.catalog, dispatch);
    roster_unlisten(dispatch->env.roster, dispatch);
    MAP_EACH (&dispatch->tracked, at) {
        tracked_free(dispatch, at.value);
    }
    own_cluster_free(dispatch->own_cluster);
    sweep_free(dispatch->sweep);
    sites_free(dispatch->sites);
    json_decref(dispatch->flavor_setbacks);
    unclaimed_free(dispatch->unclaimed);
    device_selections_free(dispatch->device_selections);
    dependency_users_free(dispatch->dependency_users);
    cache_free(dispatch->workloads);
    reconciler_free(dispatch->reconciler);
    timer_free(dispatch->startup);
    timer_free(dispatch->pump);
    map_clear(&dispatch->by_attempt, NULL);
    map_clear(&dispatch->by_last_attempt, NULL);
    map_clear(&dispatch->owners, NULL);
    map_clear(&dispatch->catalog_versions, free);
    map_clear(&dispatch->tallies, free);
    json_decref(dispatch->openings);
    free(dispatch);
}

void dispatch_add_owner(struct dispatch *dispatch, struct owner *owner)
{
    AUTO_FREE char *kind = xasprintf("%s %s", owner->api_version, owner->kind);
    map_put(&dispatch->owners, kind, owner);
}

bool dispatch_running(const struct dispatch *dispatch)
{
    return dispatch->running;
}

struct cache *dispatch_workloads(const struct dispatch *dispatch)
{
    return dispatch->workloads;
}

enum copy_phase dispatch_progress(const struct dispatch *dispatch, const json_t *workload)
{
    const struct tracked *tracked = map_get(&dispatch->by_attempt, workload_attempt(workload).text);
    bool current = tracked && tracked->run && text_is(tracked->run->attempt.text, tracked->attempt);
    return current ? copy_progress(&tracked->run->copy) : COPY_PLANNED;
}

const struct copy_report *dispatch_report(const struct dispatch *dispatch, const json_t *workload)
{
    const char *cluster = workload_cluster(workload);
    const struct worker *worker = cluster ? roster_find(dispatch->env.roster, cluster) : NULL;
    return copy_report_on(worker, workload, dispatch->env.settings);
}
