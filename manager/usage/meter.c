#include "manager/usage/meter.h"

#include <sys/param.h>

#include "common/observer/report.h"
#include "manager/usage/run.h"

struct metered {
    const char *key;
    char *report_key; /* Its attempt, or `key` for a copy that MultiKueue made. */
    struct usage_run *run;
};

struct usage_meter {
    struct usage_ledger *ledger;
    const struct meter_sources *sources;
    void *arg;
    int64_t written_ms;
    struct map runs;      /* By the Workload's key. */
    struct map by_worker; /* To a map of the same by their report's key. */
    struct map gauges;
    struct map
        closed; /* The UIDs of Workloads that finished before this leader began, once they have a run. */
};

static struct run_books books_at(struct usage_meter *meter, int64_t wall_ms)
{
    return (struct run_books){meter->ledger, &meter->gauges, wall_ms};
}

static void forget(struct usage_meter *meter, struct metered *entry, const struct run_books *books)
{
    struct map *placed = map_get(&meter->by_worker, entry->run->worker);
    if (placed && map_get(placed, entry->report_key) == entry) {
        map_remove(placed, entry->report_key);
    }
    map_remove(&meter->runs, entry->key);
    run_free(entry->run, books);
    free(entry->report_key);
    free(entry);
}

static struct metered *remember(struct usage_meter *meter, const char *key, const json_t *workload,
                                const struct run_books *books)
{
    struct metered *entry = NEW(struct metered);
    entry->key = map_put(&meter->runs, key, entry);
    entry->run = run_new(workload, books);
    entry->report_key = xstrdup(workload_adopted(workload) ? key : entry->run->attempt.text);
    const char *worker = entry->run->worker;
    if (*worker && !map_get(&meter->by_worker, worker)) {
        map_put(&meter->by_worker, worker, NEW(struct map));
    }
    if (*worker) {
        map_put(map_get(&meter->by_worker, worker), entry->report_key, entry);
    }
    return entry;
}

/* Its pods may have changed since a report was due, which the next one will tell. */
static int64_t known_until_ms(const struct usage_meter *meter, const struct usage_run *run,
                              const struct run_books *books)
{
    return books->wall_ms - (*run->worker ? meter->sources->overdue_ms(meter->arg, run->worker) : 0);
}

/* Brings a run on a worker up to date. */
static void look(const struct usage_meter *meter, const struct metered *entry, const struct run_books *books)
{
    const char *worker = entry->run->worker;
    AUTO_REPORT *report = meter->sources->report(meter->arg, worker, entry->report_key);
    const json_t *unreadable = report ? meter->sources->unreadable(meter->arg, worker) : NULL;
    struct run_sight sight = {report, known_until_ms(meter, entry->run, books)};
    JX_EACH_KEY (unreadable, what, why) {
        sight.pods_unreadable |= text_is(what, BLIND_PODS);
        sight.jobs_unreadable |= !text_is(what, BLIND_PODS) && !text_is(what, BLIND_NODES);
    }
    run_see(entry->run, &sight, books);
}

/* Its Workload's end may have been written long after its own. */
static int64_t local_end_ms(const struct usage_meter *meter, const struct metered *entry)
{
    json_auto_t *job = meter->sources->job(meter->arg, entry->key);
    int64_t ended_ms = status_ended_ms(jx_get(job, "status"));
    return ended_ms ? ended_ms : entry->run->finished_ms;
}

static void close_run(struct usage_meter *meter, struct metered *entry, const json_t *workload,
                      const struct run_books *books)
{
    struct usage_run *run = entry->run;
    bool finished = workload_is(workload, "Finished");
    if (run->blind && !*run->worker) {
        run_see_local(run, finished || run->finished_ms ? local_end_ms(meter, entry) : books->wall_ms, books);
    }
    if (!finished && run->evicted && workload_evictions(workload) > run->evictions) {
        run_lose(run, books);
    }
    forget(meter, entry, books);
}

/* Whether it finished after the last leader's last write, unmetered, and is seen for the first time. */
static bool ended_uncounted(struct usage_meter *meter, const json_t *workload)
{
    int64_t finished_ms = condition_since_ms(jx_get(workload, "status"), "Finished");
    if (finished_ms < meter->written_ms || finished_ms > meter->ledger->began_ms ||
        map_get(&meter->closed, object_uid(workload))) {
        return false;
    }
    map_put(&meter->closed, object_uid(workload), meter);
    return true;
}

static bool is_same_run(const struct usage_run *run, const json_t *workload)
{
    return text_is(run->attempt.text, workload_attempt(workload).text) &&
           text_is(run->worker, text_or(workload_cluster(workload), ""));
}

void meter_workload_changed(struct usage_meter *meter, const char *key, const json_t *workload,
                            int64_t wall_ms)
{
    struct run_books books = books_at(meter, wall_ms);
    struct metered *entry = map_get(&meter->runs, key);
    bool reserved = workload_reserved(workload);
    bool finished = reserved && workload_is(workload, "Finished");
    bool is_late = finished && ended_uncounted(meter, workload) && !entry;
    if (entry && entry->run->finished_ms && finished && is_same_run(entry->run, workload)) {
        return;
    }
    if (entry && entry->run->blind && *entry->run->worker) {
        look(meter, entry, &books);
    } else if (entry) {
        run_advance(entry->run, known_until_ms(meter, entry->run, &books), &books);
    }
    bool goes_on = entry && reserved && is_same_run(entry->run, workload);
    /* Its result can come ahead of a whole report, which it then waits for. */
    is_late |= goes_on && finished && entry->run->blind && *entry->run->worker;
    if (entry && (!goes_on || (finished && !is_late))) {
        close_run(meter, entry, workload, &books);
        entry = NULL;
    }
    if (!reserved || (finished && !is_late)) {
        return;
    }
    entry = entry ? entry : remember(meter, key, workload, &books);
    struct usage_run *run = entry->run;
    bool was_evicted = run->evicted;
    run->finished_ms = is_late ? condition_since_ms(jx_get(workload, "status"), "Finished") : 0;
    run_follow(run, workload, meter->sources->cluster_queue(meter->arg, workload_cluster_queue(workload)),
               &books);
    if (*run->worker && (run->blind || !run->saw_pods)) {
        look(meter, entry, &books);
    }
    if (run->evicted && !was_evicted) {
        json_auto_t *job = *run->worker ? NULL : meter->sources->job(meter->arg, key);
        run_note_eviction(run, workload, job);
    }
    if (is_late && !run->blind) {
        forget(meter, entry, &books);
    }
}

static void on_report(struct usage_meter *meter, struct metered *entry, const struct run_books *books)
{
    look(meter, entry, books);
    if (entry->run->finished_ms && !entry->run->blind) {
        forget(meter, entry, books);
    }
}

void meter_report_changed(struct usage_meter *meter, const char *worker, const char *attempt, int64_t wall_ms)
{
    struct run_books books = books_at(meter, wall_ms);
    const struct map *placed = map_get(&meter->by_worker, worker);
    if (placed && map_get(placed, attempt)) {
        on_report(meter, map_get(placed, attempt), &books);
    } else if (placed && !attempt) {
        MAP_EACH (placed, at) {
            on_report(meter, at.value, &books);
        }
    }
}

void meter_queue_changed(struct usage_meter *meter, const char *name, int64_t wall_ms)
{
    gauges_set_queue(&meter->gauges, name, meter->sources->cluster_queue(meter->arg, name), wall_ms);
}

void meter_local_jobs_known(struct usage_meter *meter, int64_t wall_ms)
{
    struct run_books books = books_at(meter, wall_ms);
    MAP_EACH (&meter->runs, at) {
        struct metered *entry = at.value;
        if (entry->run->blind && !*entry->run->worker && entry->run->finished_ms) {
            close_run(meter, entry, NULL, &books);
        } else if (entry->run->blind && !*entry->run->worker) {
            run_see_local(entry->run, wall_ms, &books);
        }
    }
}

int64_t meter_settle(struct usage_meter *meter, int64_t wall_ms)
{
    struct run_books books = books_at(meter, wall_ms);
    int64_t earliest_ms = wall_ms;
    MAP_EACH (&meter->runs, at) {
        struct usage_run *run = ((struct metered *)at.value)->run;
        run_advance(run, known_until_ms(meter, run, &books), &books);
        earliest_ms = MIN(earliest_ms, run->counted_ms);
    }
    return earliest_ms;
}

size_t meter_size(const struct usage_meter *meter)
{
    return map_size(&meter->runs);
}

struct usage_meter *meter_new(struct usage_ledger *ledger, int64_t written_ms,
                              const struct meter_sources *sources, void *arg)
{
    struct usage_meter *meter = NEW(struct usage_meter);
    *meter = (struct usage_meter){ledger, sources, arg, written_ms};
    return meter;
}

void meter_free(struct usage_meter *meter)
{
    if (!meter) {
        return;
    }
    struct run_books books = books_at(meter, 0);
    MAP_EACH (&meter->runs, at) {
        forget(meter, at.value, &books);
    }
    map_clear(&meter->by_worker, free);
    map_clear(&meter->closed, NULL);
    free(meter);
}
