#include "manager/dispatch/restore/unclaimed.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/log.h"
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/observer/report.h"
#include "manager/dispatch/copy/sweep.h"
#include "manager/dispatch/internal.h"

enum {
    /* Without a sign of a restore: time for a person to notice, and for a job to get its Workload. */
    RUNNING_GRACE_MS = 10 * 60 * 1000,
    FINISHED_GRACE_MS = 3000,
    CAUTION_MS = 15 * 60 * 1000,
    RECENT_MS = 60000,
    LONG_GAP_MS = 5 * 60 * 1000, /* Likelier a restore than a restart. */
};

struct unclaimed {
    struct dispatch *dispatch;
    json_t *gaps;
    struct map copies; /* By "<attempt> <worker>". */
    json_t *surveyed;  /* Worker to the abilities that it had then: another kind brings other copies. */
    json_t *let_go;    /* Worker to a set of attempts. */
    bool possible;
    int64_t long_gap_ended_ms; /* 0 unless this term ends one. */
    int64_t restore_seen_ms;   /* 0 without a sign of one. */
};

static int64_t now_ms(const struct unclaimed *unclaimed)
{
    return clock_now_ms(unclaimed->dispatch->env.clock);
}

static char *key_of(const char *worker, const char *attempt)
{
    return xasprintf("%s %s", attempt, worker);
}

static void copy_free(void *pointer)
{
    struct unclaimed_copy *copy = pointer;
    if (copy) {
        free(copy->worker);
        free(copy->attempt);
        free(copy->namespace);
        free(copy->job_uid);
        free(copy->name);
        free(copy);
    }
}

void unclaimed_forget(struct unclaimed *unclaimed, const char *worker, const char *attempt)
{
    AUTO_FREE char *key = key_of(worker, attempt);
    json_object_del(json_object_get(unclaimed->let_go, worker), attempt);
    copy_free(map_remove(&unclaimed->copies, key));
}

void unclaimed_let_go(struct unclaimed *unclaimed, const char *worker, const char *attempt)
{
    /* What vanishes from a new list may have been lost rather than deleted. */
    if (!cache_current(unclaimed->dispatch->workloads)) {
        json_object_del(unclaimed->surveyed, worker);
        return;
    }
    AUTO_FREE char *key = key_of(worker, attempt);
    json_auto_t *set = json_incref(json_object_get(unclaimed->let_go, worker));
    set = set ? set : json_object();
    json_object_set(unclaimed->let_go, worker, set);
    json_object_set_new(set, attempt, json_true());
    if (map_get(&unclaimed->copies, key)) {
        sweep_touch(unclaimed->dispatch->sweep, worker, attempt);
    }
    copy_free(map_remove(&unclaimed->copies, key));
}

static bool is_in_gap(const struct unclaimed *unclaimed, int64_t created_ms)
{
    const json_t *cluster =
        catalog_get(unclaimed->dispatch->env.catalog, CATALOG_NAMESPACE, NULL, "kube-system");
    bool in_gap = created_ms < timestamp_parse(jx_str(cluster, "metadata.creationTimestamp"));
    JX_EACH (unclaimed->gaps, gap) {
        in_gap |= created_ms > jx_int(gap, "0", 0) && created_ms <= jx_int(gap, "1", 0);
    }
    return in_gap;
}

/* NULL if the worker has no job that could be reclaimed. */
static struct unclaimed_copy *copy_new(const struct unclaimed *unclaimed, const struct worker *worker,
                                       const char *attempt)
{
    AUTO_REPORT *report = worker_report(worker, attempt);
    const struct copy_object *first = NULL;
    bool finished = true;
    REPORT_EACH (report, object) {
        if (object->job_kind && !object->deleting) {
            first = first ? first : object;
            finished &= copy_object_ended(object);
        }
    }
    if (!first) {
        return NULL;
    }
    struct unclaimed_copy *copy = NEW(struct unclaimed_copy);
    *copy = (struct unclaimed_copy){.worker = xstrdup(worker->name),
                                    .attempt = xstrdup(attempt),
                                    .namespace = xstrdup(report->namespace),
                                    .job_uid = xstrdup(report->job_uid),
                                    .name = xstrdup(first->name),
                                    .finished = finished,
                                    .in_gap = is_in_gap(unclaimed, timestamp_parse(first->created)),
                                    .found_ms = now_ms(unclaimed)};
    return copy;
}

/* A new object for these namespaces' Workloads: by UID, the first attempt that is not over; and true under
 * each reclaimed attempt that is. Those that are unfinished are asked to look for a copy. */
static json_t *ask_workloads(struct dispatch *dispatch, const json_t *namespaces)
{
    json_t *known = json_object();
    MAP_EACH (&dispatch->tracked, at) {
        struct tracked *tracked = at.value;
        json_auto_t *workload = json_object_getn(namespaces, at.key, strcspn(at.key, "/"))
                                    ? cache_get(dispatch->workloads, at.key)
                                    : NULL;
        if (!workload) {
            continue;
        }
        json_object_set_new(known, object_uid(workload),
                            json_integer(tracked->finished ? INT64_MAX : workload_evictions(workload)));
        if (workload_reclaimed_attempt(workload)) {
            json_object_set_new(known, workload_reclaimed_attempt(workload), json_true());
        }
        if (!tracked->finished) {
            tracked_set_seeking(dispatch, tracked, true);
            dispatch_touch(dispatch, at.key);
        }
    }
    return known;
}

static bool is_over(struct unclaimed_copy *copy, const json_t *known)
{
    const char *dash = strrchr(copy->attempt, '-');
    AUTO_FREE char *uid = xstrndup(copy->attempt, dash ? (size_t)(dash - copy->attempt) : 0);
    const json_t *first_open = json_object_get(known, uid);
    copy->of_stored_workload = first_open != NULL;
    return json_object_get(known, copy->attempt) ||
           (first_open && attempt_number(copy->attempt, uid) < json_integer_value(first_open));
}

static void announce(const struct unclaimed *unclaimed, const struct unclaimed_copy *copy)
{
    const struct dispatch_env *env = &unclaimed->dispatch->env;
    const json_t *cluster = catalog_get(env->catalog, CATALOG_CLUSTER, NULL, copy->worker);
    struct time_text kept = duration_format(unclaimed_keep_ms(unclaimed, copy->worker, copy->attempt));
    if (copy->finished || copy->of_stored_workload) {
        return;
    }
    log_warn("a running copy has no job; it is kept in case the job is submitted again", "cluster",
             copy->worker, "namespace", copy->namespace, "name", copy->name, "kept_for", kept.text);
    if (cluster) {
        events_warning(env->events, cluster, "UnclaimedCopies",
                       "Copies run there whose jobs the manager does not have. Its log names them; submit "
                       "those jobs again to take them over");
    }
}

static void take_in(struct unclaimed *unclaimed, struct map *found, const json_t *namespaces)
{
    json_auto_t *known = ask_workloads(unclaimed->dispatch, namespaces);
    MAP_EACH (found, at) {
        struct unclaimed_copy *copy = at.value;
        if (is_over(copy, known)) {
            copy_free(map_remove(found, at.key));
            continue;
        }
        map_put(&unclaimed->copies, at.key, copy);
        if (!unclaimed->restore_seen_ms && (copy->in_gap || copy->of_stored_workload)) {
            unclaimed->restore_seen_ms = now_ms(unclaimed);
            dispatch_touch_all(unclaimed->dispatch, "");
        }
    }
    MAP_EACH (found, at) {
        announce(unclaimed, at.value);
    }
}

static void forget_worker(struct unclaimed *unclaimed, const char *worker)
{
    json_object_del(unclaimed->surveyed, worker);
    json_object_del(unclaimed->let_go, worker);
    MAP_EACH (&unclaimed->copies, at) {
        if (text_is(((struct unclaimed_copy *)at.value)->worker, worker)) {
            copy_free(map_remove(&unclaimed->copies, at.key));
        }
    }
}

void unclaimed_follow(struct unclaimed *unclaimed, const struct worker *worker, const char *attempt)
{
    AUTO_FREE char *key = key_of(worker->name, attempt);
    struct unclaimed_copy *known = map_get(&unclaimed->copies, key);
    struct unclaimed_copy *current = known ? copy_new(unclaimed, worker, attempt) : NULL;
    if (current) {
        known->finished = current->finished;
    } else if (known) {
        unclaimed_let_go(unclaimed, worker->name, attempt);
    }
    copy_free(current);
}

void unclaimed_survey(struct unclaimed *unclaimed, const char *worker)
{
    struct dispatch *dispatch = unclaimed->dispatch;
    const struct worker *host = roster_find(dispatch->env.roster, worker);
    if (!host) {
        forget_worker(unclaimed, worker);
    }
    if (!host || !host->fresh || !dispatch->synced || !cache_current(dispatch->workloads) ||
        json_equal(json_object_get(unclaimed->surveyed, worker), host->abilities)) {
        return;
    }
    json_object_set_new(unclaimed->surveyed, worker, jx_ref(host->abilities));
    json_t *still_let_go = json_object();
    json_auto_t *namespaces = json_object();
    struct map found = {0};
    MAP_EACH (&host->attempts, at) {
        const struct tracked *tracked = map_get(&dispatch->by_attempt, at.key);
        if (attempt_is_inherited(at.key) || (tracked && text_is(tracked->cluster, worker))) {
            continue;
        }
        AUTO_FREE char *key = key_of(worker, at.key);
        if (json_object_get(json_object_get(unclaimed->let_go, worker), at.key)) {
            json_object_set_new(still_let_go, at.key, json_true());
            continue;
        }
        struct unclaimed_copy *copy =
            map_get(&unclaimed->copies, key) ? NULL : copy_new(unclaimed, host, at.key);
        if (copy) {
            map_put(&found, key, copy);
            json_object_set_new(namespaces, copy->namespace, json_true());
        }
    }
    json_object_set_new(unclaimed->let_go, worker, still_let_go);
    if (map_size(&found)) {
        take_in(unclaimed, &found, namespaces);
    }
    map_clear(&found, NULL);
}

bool unclaimed_surveyed(const struct unclaimed *unclaimed, const char *worker)
{
    return json_object_get(unclaimed->surveyed, worker) != NULL;
}

const struct map *unclaimed_copies(const struct unclaimed *unclaimed)
{
    return &unclaimed->copies;
}

bool unclaimed_were_lost(const struct unclaimed *unclaimed)
{
    return unclaimed->restore_seen_ms != 0;
}

int64_t unclaimed_keep_ms(const struct unclaimed *unclaimed, const char *worker, const char *attempt)
{
    AUTO_FREE char *key = key_of(worker, attempt);
    const struct unclaimed_copy *copy = map_get(&unclaimed->copies, key);
    if (!copy) {
        return 0;
    }
    int64_t keep_ms = unclaimed->dispatch->env.settings->keep_unclaimed_ms;
    if (!unclaimed_were_lost(unclaimed)) {
        keep_ms = MIN(keep_ms, copy->finished ? FINISHED_GRACE_MS : RUNNING_GRACE_MS);
    }
    return saturating_add(copy->found_ms - now_ms(unclaimed), keep_ms);
}

bool unclaimed_possible(const struct unclaimed *unclaimed)
{
    return unclaimed->possible || unclaimed->restore_seen_ms;
}

int64_t unclaimed_caution_ms(const struct unclaimed *unclaimed, const json_t *workload)
{
    int64_t since_ms = unclaimed->restore_seen_ms ? unclaimed->restore_seen_ms : unclaimed->long_gap_ended_ms;
    int64_t left_ms = since_ms ? since_ms + CAUTION_MS - now_ms(unclaimed) : 0;
    if (left_ms <= 0 || unclaimed->restore_seen_ms) {
        return left_ms;
    }
    /* The worker that would show a sign may be the silent one, but it cannot have a job that is new. */
    int64_t began_wall_ms = clock_wall_ms(unclaimed->dispatch->env.clock) - (now_ms(unclaimed) - since_ms);
    return timestamp_parse(jx_str(workload, "metadata.creationTimestamp")) < began_wall_ms - 1000 ? left_ms
                                                                                                  : 0;
}

struct unclaimed *unclaimed_new(struct dispatch *dispatch)
{
    const struct history *history = &dispatch->env.history;
    int64_t recent_ms = clock_wall_ms(dispatch->env.clock) - RECENT_MS;
    struct unclaimed *unclaimed = NEW(struct unclaimed);
    *unclaimed = (struct unclaimed){.dispatch = dispatch,
                                    .gaps = history->gaps ? jx_clone(history->gaps) : json_array(),
                                    .surveyed = json_object(),
                                    .let_go = json_object(),
                                    .possible = !history->gaps};
    if (history->restored_wall_ms) {
        json_array_append_new(unclaimed->gaps, json_pack("[iI]", 0, (json_int_t)history->restored_wall_ms));
        unclaimed->restore_seen_ms = history->restored_wall_ms > recent_ms ? now_ms(unclaimed) : 0;
    }
    JX_EACH (unclaimed->gaps, gap) {
        unclaimed->possible |= jx_int(gap, "1", 0) > recent_ms;
    }
    JX_EACH (history->gaps, gap) {
        if (jx_int(gap, "1", 0) > recent_ms && jx_int(gap, "1", 0) - LONG_GAP_MS > jx_int(gap, "0", 0)) {
            unclaimed->long_gap_ended_ms = now_ms(unclaimed);
        }
    }
    return unclaimed;
}

void unclaimed_free(struct unclaimed *unclaimed)
{
    map_clear(&unclaimed->copies, copy_free);
    json_decref(unclaimed->gaps);
    json_decref(unclaimed->surveyed);
    json_decref(unclaimed->let_go);
    free(unclaimed);
}
