#include "common/base/containers.h"
#include "common/kinds/abilities.h"
#include "common/kinds/kind.h"
#include "common/observer/report.h"
#include "manager/workers/state/entry.h"

enum {
    SETTLE_MS = 5000,
    LINGER_MS = 30000,
};

static void tell_worker(struct roster *roster, const char *worker)
{
    LISTENERS_EACH (&roster->listeners, each) {
        const struct roster_listener *listener = each->callbacks;
        if (listener->worker_changed) {
            listener->worker_changed(each->arg, worker);
        }
    }
}

static void tell_claims(struct roster *roster)
{
    LISTENERS_EACH (&roster->listeners, each) {
        const struct roster_listener *listener = each->callbacks;
        if (listener->claims_changed) {
            listener->claims_changed(each->arg);
        }
    }
}

static void tell_attempts(struct roster *roster, const char *worker, const json_t *attempts)
{
    JX_EACH (attempts, attempt) {
        LISTENERS_EACH (&roster->listeners, each) {
            const struct roster_listener *listener = each->callbacks;
            if (listener->attempt_changed) {
                listener->attempt_changed(each->arg, worker, json_string_value(attempt));
            }
        }
    }
}

static void tell_settled(struct roster *roster)
{
    LISTENERS_EACH (&roster->listeners, each) {
        const struct roster_listener *listener = each->callbacks;
        if (listener->settled) {
            listener->settled(each->arg);
        }
    }
}

static void settle(void *arg)
{
    struct roster *roster = arg;
    timer_stop(roster->settle_timer);
    roster->settled = true;
    tell_settled(roster);
}

static void settle_if_all_known(struct roster *roster)
{
    if (!roster->synced || roster->settled) {
        return;
    }
    MAP_EACH (&roster->workers, at) {
        const struct roster_entry *entry = entry_of(at.value);
        if (!entry->link_fault && !(entry->ever_fresh && entry->worker.reachable)) {
            return;
        }
    }
    settle(roster);
}

static char *why_unavailable(const struct roster_entry *entry)
{
    const struct worker *worker = &entry->worker;
    if (worker->removed) {
        return xstrdup("is no longer registered");
    }
    if (worker->maintenance != WORKER_SERVING) {
        return xstrdup(worker->maintenance == WORKER_DRAINING ? "is draining" : "is cordoned");
    }
    if (!worker->reachable) {
        return entry->link_fault ? xasprintf("is unreachable: %s", entry->link_fault)
                                 : xstrdup("is being connected");
    }
    if (entry->bar) {
        return xasprintf("takes no jobs: %s", entry->bar);
    }
    if (!worker->fresh) {
        return xstrdup(entry->ever_fresh ? "has no current report" : "has not reported yet");
    }
    return NULL;
}

static void derive_health(struct roster_entry *entry, int64_t now_ms)
{
    struct worker *worker = &entry->worker;
    bool outdated = now_ms >= entry->agent_until_ms && now_ms < entry->outdated_agent_until_ms;
    bool has_agent = outdated || now_ms < entry->agent_until_ms;
    bool fresh = entry->stream.whole && now_ms < entry->current_until_ms &&
                 (entry->stream.source == REPORT_BY_AGENT || worker->reachable);
    bool silent = !worker->reachable && !has_agent;
    entry->dirty |=
        has_agent != worker->has_agent || fresh != worker->fresh || outdated != worker->agent_outdated;
    worker->agent_outdated = outdated;
    worker->has_agent = has_agent;
    worker->fresh = fresh;
    if (silent != (worker->silent_since_ms != 0)) {
        worker->silent_since_ms = silent ? now_ms : 0;
        entry->dirty = true;
    }
    if (fresh) {
        entry->ever_fresh = true;
        text_replace(&entry->staleness, NULL);
    }
}

static void inform_scheduler(struct roster_entry *entry)
{
    struct worker *worker = &entry->worker;
    json_auto_t *observed = json_copy(entry->observed);
    if (worker->has_agent) {
        json_array_append_new(observed, json_string(ABILITY_AGENT));
    }
    json_decref(entry->abilities);
    worker->abilities = entry->abilities = abilities_derive(observed, entry->settings);
    free(entry->unavailable);
    worker->unavailable = entry->unavailable = why_unavailable(entry);
    worker->settings = entry->settings;
    worker->blind = entry->blind;
    worker->forbidden = entry->forbidden;
    worker->unread = entry->unread;
    scheduler_set_worker(entry->roster->scheduler, worker->name,
                         &(struct sched_worker){
                             .unavailable = worker->unavailable,
                             .nodes_unknown = json_object_get(entry->blind, BLIND_NODES) != NULL,
                             .abilities = worker->abilities,
                             .elastic = entry->elastic,
                             .node_pools = entry->node_pools,
                             .overflow_after_ms = entry->overflow_after_ms,
                         });
}

/* Copies that are only kept for their logs are not waited for. */
static bool has_copies_to_stop(const struct worker *worker)
{
    MAP_EACH (&worker->attempts, at) {
        AUTO_REPORT *report = worker_report(worker, at.key);
        bool runs = report->pods.live > 0;
        REPORT_EACH (report, object) {
            runs |= !copy_object_ended(object);
        }
        if (runs) {
            return true;
        }
    }
    return false;
}

static bool may_leave(const struct roster_entry *entry, int64_t now_ms)
{
    const struct worker *worker = &entry->worker;
    bool held = map_get(&entry->roster->holds, worker->name) != NULL;
    /* Pods may take their whole termination grace to stop, and only this connection can tell when they have.
     */
    bool has_lingered = now_ms >= entry->removed_ms + LINGER_MS && !(held && worker->reachable);
    return worker->removed && (has_lingered || !worker->api || (!held && !has_copies_to_stop(worker)));
}

static void arm_timer(struct roster_entry *entry, int64_t now_ms)
{
    const int64_t deadlines_ms[] = {entry->current_until_ms, entry->agent_until_ms,
                                    entry->outdated_agent_until_ms,
                                    entry->worker.removed ? entry->removed_ms + LINGER_MS : 0};
    int64_t next_ms = may_leave(entry, now_ms) ? now_ms : INT64_MAX;
    for (size_t i = 0; i < COUNT_OF(deadlines_ms); i++) {
        if (deadlines_ms[i] > now_ms && deadlines_ms[i] < next_ms) {
            next_ms = deadlines_ms[i];
        }
    }
    if (next_ms != INT64_MAX) {
        timer_start(entry->timer, next_ms - now_ms);
    }
}

void entry_publish(struct roster_entry *entry, const json_t *attempts)
{
    struct roster *roster = entry->roster;
    int64_t now_ms = clock_now_ms(roster->clock);
    derive_health(entry, now_ms);
    arm_timer(entry, now_ms);
    if (entry->dirty) {
        entry->dirty = false;
        inform_scheduler(entry);
        tell_worker(roster, entry->worker.name);
    }
    if (entry->claims_changed) {
        entry->claims_changed = false;
        tell_claims(roster);
    }
    tell_attempts(roster, entry->worker.name, attempts);
    settle_if_all_known(roster);
}

static void drop_reports(struct roster_entry *entry, json_t *changed)
{
    entry_end_stream(entry);
    for (size_t i = 0; i < COUNT_OF(entry->offers); i++) {
        text_replace(&entry->offers[i].session, NULL);
    }
    records_begin_snapshot(entry);
    records_end_snapshot(entry, changed);
}

static void entry_free(struct roster_entry *entry, json_t *changed)
{
    drop_reports(entry, changed);
    scheduler_set_worker(entry->roster->scheduler, entry->worker.name, NULL);
    map_remove(&entry->roster->workers, entry->worker.name);
    timer_free(entry->timer);
    free(entry->link_fault);
    free(entry->bar);
    free(entry->accepted_secret);
    free(entry->unavailable);
    free(entry->staleness);
    free(entry->settings_fault);
    json_decref(entry->settings);
    json_decref(entry->elastic);
    json_decref(entry->node_pools);
    json_decref(entry->observed);
    json_decref(entry->abilities);
    json_decref(entry->blind);
    json_decref(entry->forbidden);
    json_decref(entry->unread);
    json_decref(entry->failing_nodes);
    json_decref(entry->made_claims);
    json_decref(entry->released);
    json_decref(entry->behind);
    json_decref(entry->recent);
    free(entry);
}

static void on_deadline(void *arg)
{
    struct roster_entry *entry = arg;
    struct roster *roster = entry->roster;
    if (!may_leave(entry, clock_now_ms(roster->clock))) {
        entry_publish(entry, NULL);
        return;
    }
    AUTO_FREE char *name = xstrdup(entry->worker.name);
    json_auto_t *changed = json_array();
    entry_free(entry, changed);
    tell_worker(roster, name);
    tell_attempts(roster, name, changed);
    settle_if_all_known(roster);
}

static struct roster_entry *entry_new(struct roster *roster, const char *name)
{
    struct roster_entry *entry = NEW(struct roster_entry);
    *entry = (struct roster_entry){
        .roster = roster,
        .observed = json_array(),
        .blind = json_object(),
        .forbidden = json_array(),
        .unread = json_object(),
        .made_claims = json_object(),
        .released = json_object(),
        .behind = json_object(),
        .recent = json_object(),
        .timer = timer_new(roster->clock, on_deadline, entry),
        /* An earlier leader may have granted a lease just now. */
        .worker.lease_ends_ms = clock_now_ms(roster->clock) + roster->lease_ms,
    };
    entry->worker.name = map_put(&roster->workers, name, &entry->worker);
    return entry;
}

void roster_put(struct roster *roster, const char *name, const struct worker_link *link)
{
    struct roster_entry *entry = entry_of(roster_find(roster, name));
    entry = entry ? entry : entry_new(roster, name);
    struct worker *worker = &entry->worker;
    entry->dirty |= text_replace(&entry->link_fault, link->reachable ? NULL : link->fault);
    entry->dirty |= text_replace(&entry->bar, link->bar);
    entry->dirty |= worker->api != link->api || worker->reachable != link->reachable ||
                    worker->is_manager != link->is_manager || worker->removed != link->removed;
    text_replace(&entry->accepted_secret, link->accepted_secret);
    worker->accepted_secret = entry->accepted_secret;
    worker->api = link->api;
    worker->reachable = link->reachable;
    worker->untried = !link->reachable && !link->fault;
    worker->is_manager = link->is_manager;
    if (link->removed && !worker->removed) {
        entry->removed_ms = clock_now_ms(roster->clock);
        entry->agent_until_ms = entry->outdated_agent_until_ms = 0;
        if (entry->stream.source == REPORT_BY_AGENT) {
            entry_end_stream(entry);
        }
    }
    worker->removed = link->removed;
    json_auto_t *settings = link->settings ? jx_ref(link->settings) : json_object();
    if (!json_equal(settings, entry->settings)) {
        json_decref(entry->settings);
        entry->settings = json_incref(settings);
        entry_read_settings(entry);
        entry->dirty = true;
    }
    entry_publish(entry, NULL);
}

void roster_forget_reports(struct roster *roster, const char *name)
{
    struct roster_entry *entry = entry_of(roster_find(roster, name));
    if (entry) {
        json_auto_t *changed = json_array();
        drop_reports(entry, changed);
        json_array_clear(entry->observed);
        entry->agent_until_ms = entry->outdated_agent_until_ms = 0;
        entry->dirty = true;
        entry_publish(entry, changed);
    }
}

static json_t *interests_with(json_t *selections)
{
    json_t *interests = json_pack("{sosbsbsO*}", "apis", abilities_of_interest(), "inherits", true, "results",
                                  true, "devices", json_object_size(selections) ? selections : NULL);
    AUTO_FREE char *text = jx_dump(interests);
    AUTO_FREE char *digest = text_digest(text, 12);
    jx_set(interests, "name", jx_text(digest));
    return interests;
}

void roster_set_device_selections(struct roster *roster, json_t *selections)
{
    json_decref(roster->interests);
    roster->interests = interests_with(selections);
}

struct roster *roster_new(const struct clock *clock, struct scheduler *scheduler)
{
    struct roster *roster = NEW(struct roster);
    *roster = (struct roster){
        .clock = clock,
        .scheduler = scheduler,
        .interests = interests_with(NULL),
        .settle_timer = timer_new(clock, settle, roster),
    };
    return roster;
}

void roster_free(struct roster *roster)
{
    if (!roster) {
        return;
    }
    json_auto_t *changed = json_array();
    MAP_EACH (&roster->workers, at) {
        entry_free(entry_of(at.value), changed);
    }
    listeners_clear(&roster->listeners);
    map_clear(&roster->holds, free);
    timer_free(roster->settle_timer);
    json_decref(roster->interests);
    free(roster);
}

void roster_listen(struct roster *roster, const struct roster_listener *listener, void *arg)
{
    listeners_add(&roster->listeners, (struct listener){.callbacks = listener, .arg = arg});
}

void roster_unlisten(struct roster *roster, void *arg)
{
    listeners_remove(&roster->listeners, arg);
}

void roster_set_fence_lease(struct roster *roster, int64_t lease_ms)
{
    roster->lease_ms = lease_ms;
}

void roster_set_synced(struct roster *roster)
{
    if (!roster->synced) {
        roster->synced = true;
        timer_start(roster->settle_timer, SETTLE_MS);
        tell_settled(roster);
        settle_if_all_known(roster);
    }
}

bool roster_synced(const struct roster *roster)
{
    return roster->synced;
}

bool roster_settled(const struct roster *roster)
{
    return roster->settled;
}

const struct worker *roster_find(const struct roster *roster, const char *name)
{
    return map_get(&roster->workers, name);
}

const struct map *roster_workers(const struct roster *roster)
{
    return &roster->workers;
}

void roster_set_holds_counted(struct roster *roster)
{
    roster->holds_counted = true;
}

bool roster_may_be_held(const struct roster *roster, const char *worker)
{
    return !roster->holds_counted || map_get(&roster->holds, worker);
}

void roster_hold(struct roster *roster, const char *worker, int change)
{
    int *count = map_get(&roster->holds, worker);
    if (!count) {
        count = NEW(int);
        map_put(&roster->holds, worker, count);
    }
    *count += change;
    if (*count <= 0) {
        struct roster_entry *entry = entry_of(roster_find(roster, worker));
        free(map_remove(&roster->holds, worker));
        if (entry && entry->worker.removed) {
            arm_timer(entry, clock_now_ms(roster->clock));
        }
    }
}
