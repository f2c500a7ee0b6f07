#include "manager/usage/accounting.h"

#include <malloc.h>
#include <sys/param.h>

#include "common/base/metrics.h"
#include "common/observer/report.h"
#include "manager/usage/meter.h"
#include "manager/usage/store.h"
#include "manager/workload/workload.h"

enum {
    TICK_MS = 5000,
    FEW_RUNS = 1000, /* With more, the counters move only when the totals are stored. */
    SAVE_MS = 30000, /* So one write can fail, and a crash still loses less than a minute. */
};

struct accounting {
    struct dispatch_env env;
    struct dispatch *dispatch;
    struct usage_ledger ledger;
    struct usage_store *store;
    struct usage_meter *meter; /* NULL until the store has opened. */
    struct map early;          /* The keys of the Workloads with quota that were seen before that. */
    struct timer *tick;
    int64_t saved_ms; /* Monotonic; 0 until there has been something to save. */
    unsigned running_ticks;
    bool none_stored;
    bool has_slack; /* A query, or days that have left the ledger, have freed memory that would stay resident.
                     */
};

static int64_t wall_ms(const struct accounting *accounting)
{
    return clock_wall_ms(accounting->env.clock);
}

static struct cache *workloads(const struct accounting *accounting)
{
    return dispatch_workloads(accounting->dispatch);
}

/* Before all Workloads are known, what their queues borrow is not. */
static const struct copy_report *report_of(void *arg, const char *name, const char *attempt)
{
    const struct accounting *accounting = arg;
    const struct worker *worker = roster_find(accounting->env.roster, name);
    bool current =
        worker && worker->fresh && cache_synced(workloads(accounting)) && !map_size(&accounting->early);
    return current ? worker_report(worker, attempt) : NULL;
}

static const json_t *unreadable_of(void *arg, const char *name)
{
    return roster_find(((const struct accounting *)arg)->env.roster, name)->blind;
}

static int64_t overdue_ms_of(void *arg, const char *name)
{
    const struct accounting *accounting = arg;
    const struct worker *worker = roster_find(accounting->env.roster, name);
    int64_t age_ms = worker ? clock_now_ms(accounting->env.clock) - worker->reported_ms : 0;
    return MAX(age_ms - REPORT_HEARTBEAT_MS, 0);
}

static json_t *job_of(void *arg, const char *key)
{
    const struct accounting *accounting = arg;
    json_auto_t *workload = cache_get(workloads(accounting), key);
    return workload ? dispatch_job(accounting->dispatch, workload) : NULL;
}

static const json_t *cluster_queue_of(void *arg, const char *name)
{
    return catalog_get(((const struct accounting *)arg)->env.catalog, CATALOG_CLUSTER_QUEUE, NULL, name);
}

/* A later leader makes up no time from before the first stored day, so that does not wait for a tick. */
static void store_first_day(struct accounting *accounting)
{
    if (accounting->none_stored && map_size(&accounting->ledger.days)) {
        accounting->none_stored = false;
        usage_store_save(accounting->store);
    }
}

static void on_workload(void *arg, const char *key, const json_t *workload)
{
    struct accounting *accounting = arg;
    if (accounting->meter) {
        meter_workload_changed(accounting->meter, key, workload, wall_ms(accounting));
        store_first_day(accounting);
    } else if (workload_reserved(workload)) {
        map_put(&accounting->early, key, accounting);
    }
}

static void on_attempt(void *arg, const char *worker, const char *attempt)
{
    struct accounting *accounting = arg;
    if (accounting->meter) {
        meter_report_changed(accounting->meter, worker, attempt, wall_ms(accounting));
        store_first_day(accounting);
    }
}

static void on_worker(void *arg, const char *worker)
{
    on_attempt(arg, worker, NULL);
}

static void look_at_workers(void *arg)
{
    MAP_EACH (roster_workers(((struct accounting *)arg)->env.roster), at) {
        on_worker(arg, at.key);
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct accounting *accounting = arg;
    if (key && kind == CATALOG_CLUSTER_QUEUE && accounting->meter) {
        meter_queue_changed(accounting->meter, key, wall_ms(accounting));
    } else if (key && kind == CATALOG_NAMESPACE && !catalog_get(accounting->env.catalog, kind, NULL, key)) {
        metrics_forget("namespace", key);
    }
}

static void on_opened(void *arg, int64_t written_ms)
{
    static const struct meter_sources sources = {report_of, unreadable_of, overdue_ms_of, job_of,
                                                 cluster_queue_of};
    struct accounting *accounting = arg;
    if (accounting->meter) {
        /* It counted without the stored totals, and all that is counted again on top of them. */
        meter_free(accounting->meter);
        MAP_EACH (cache_keys(workloads(accounting)), at) {
            map_put(&accounting->early, at.key, accounting);
        }
    }
    accounting->none_stored = !map_size(&accounting->ledger.days);
    accounting->meter = meter_new(&accounting->ledger, written_ms, &sources, accounting);
    MAP_EACH (&accounting->early, at) {
        json_auto_t *workload = cache_get(workloads(accounting), at.key);
        on_workload(accounting, at.key, workload);
    }
    map_clear(&accounting->early, NULL);
    look_at_workers(accounting);
    timer_start(accounting->tick, TICK_MS);
}

#define USAGE_COUNTER(variable, name, help)                                                                  \
    static const struct metric variable = {                                                                  \
        name, METRIC_COUNTER, help, {"namespace", "queue", "cluster", "flavor", "resource"}}

static void publish(struct accounting *accounting)
{
    USAGE_COUNTER(used, "davit_usage_resource_seconds_total",
                  "What pods have used, in cores, bytes or devices times seconds.");
    USAGE_COUNTER(borrowed, "davit_usage_borrowed_resource_seconds_total",
                  "The part of that beyond their ClusterQueue's nominal quota.");
    USAGE_COUNTER(lost, "davit_usage_lost_resource_seconds_total",
                  "The part of that whose work an eviction undid.");
    MAP_EACH (&accounting->ledger.days, each) {
        MAP_EACH (&((struct usage_day *)each.value)->rows, at) {
            struct usage_row *row = at.value;
            const char *const *keys = row->keys;
            const char *const *labels = LABELS(keys[USAGE_NAMESPACE], keys[USAGE_QUEUE], keys[USAGE_WORKER],
                                               keys[USAGE_FLAVOR], keys[USAGE_RESOURCE]);
            if (row->unpublished.used > 0 || row->unpublished.lost > 0) {
                metric_add(&used, labels, row->unpublished.used);
                metric_add(&borrowed, labels, row->unpublished.borrowed);
                metric_add(&lost, labels, row->unpublished.lost);
                row->unpublished = (struct resource_seconds){0};
            }
        }
    }
}

static void on_tick(void *arg)
{
    struct accounting *accounting = arg;
    int64_t now_ms = clock_now_ms(accounting->env.clock);
    bool saves = !accounting->saved_ms || now_ms - accounting->saved_ms > SAVE_MS - TICK_MS / 2;
    timer_start(accounting->tick, TICK_MS);
    accounting->running_ticks += dispatch_running(accounting->dispatch);
    if (!saves && meter_size(accounting->meter) > FEW_RUNS) {
        return;
    }
    /* By the second, the Workloads of jobs that ended without a leader have been finished. */
    if (accounting->running_ticks >= 2) {
        meter_local_jobs_known(accounting->meter, wall_ms(accounting));
    }
    int64_t needed_from_ms = meter_settle(accounting->meter, wall_ms(accounting));
    publish(accounting);
    if (accounting->running_ticks && usage_store_idle(accounting->store)) {
        size_t days = map_size(&accounting->ledger.days);
        ledger_trim(&accounting->ledger, needed_from_ms, wall_ms(accounting));
        accounting->has_slack |= map_size(&accounting->ledger.days) < days;
    }
    /* A busy manager soon uses it again, and its large heap is slow to trim. */
    if (accounting->has_slack && !meter_size(accounting->meter)) {
        accounting->has_slack = false;
        malloc_trim(0);
    }
    if (saves && map_size(&accounting->ledger.days)) {
        usage_store_save(accounting->store);
        /* Days that were only loaded need no write, and must not put off a leader's first. */
        if (accounting->saved_ms || !usage_store_idle(accounting->store)) {
            accounting->saved_ms = now_ms;
        }
    }
}

struct accounting *accounting_new(const struct dispatch_env *env, struct dispatch *dispatch)
{
    static const struct cache_listener workload_listener = {.changed = on_workload,
                                                            .synced = look_at_workers};
    static const struct roster_listener roster_listener = {.worker_changed = on_worker,
                                                           .attempt_changed = on_attempt};
    struct accounting *accounting = NEW(struct accounting);
    *accounting = (struct accounting){.env = *env, .dispatch = dispatch};
    accounting->tick = timer_new(env->clock, on_tick, accounting);
    accounting->store = usage_store_new(&(struct usage_store_spec){
        env->api, env->clock, env->settings->namespace, &accounting->ledger, on_opened, accounting});
    cache_listen(workloads(accounting), &workload_listener, accounting);
    roster_listen(env->roster, &roster_listener, accounting);
    catalog_listen(env->catalog, on_catalog, accounting);
    return accounting;
}

void accounting_flush(struct accounting *accounting, void (*done)(void *arg), void *arg)
{
    if (accounting->meter) {
        meter_settle(accounting->meter, wall_ms(accounting));
    }
    usage_store_flush(accounting->store, done, arg);
}

void accounting_free(struct accounting *accounting)
{
    catalog_unlisten(accounting->env.catalog, accounting);
    roster_unlisten(accounting->env.roster, accounting);
    timer_free(accounting->tick);
    usage_store_free(accounting->store);
    meter_free(accounting->meter);
    map_clear(&accounting->early, NULL);
    ledger_clear(&accounting->ledger);
    free(accounting);
}

const struct error *accounting_fault(const struct accounting *accounting)
{
    return usage_store_fault(accounting->store);
}

struct usage_query *accounting_query(struct accounting *accounting, struct usage_totals *totals,
                                     void (*done)(void *arg), void *arg, struct error *err)
{
    if (!usage_store_loaded(accounting->store)) {
        const struct error *fault = accounting_fault(accounting);
        if (fault && fault->code == ERROR_FORBIDDEN) {
            error_set(err, fault->code,
                      "usage is not stored, since the manager may not list its ConfigMaps; apply this "
                      "release's deploy/manager/rbac.yaml");
        } else {
            error_set(err, ERROR_NOT_SENT, "the manager is reading the stored usage");
        }
        return NULL;
    }
    meter_settle(accounting->meter, wall_ms(accounting));
    accounting->has_slack = true;
    return usage_query_new(&(struct usage_query_spec){
        accounting->env.api, accounting->env.settings->namespace, &accounting->ledger, totals, done, arg});
}
