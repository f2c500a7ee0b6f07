/* Which reports to believe, and what to answer. */
#include "common/base/span.h"
#include "common/observer/report.h"
#include "manager/workers/state/entry.h"

/* A snapshot counts only under a session that was offered lately, so one that was delayed replaces nothing.
 */
enum {
    OFFER_RENEWED_MS = 10000,
    OFFER_VALID_MS = 20000,
    MAX_RELEASES = 1000, /* In one reply. */
};

void entry_end_stream(struct roster_entry *entry)
{
    free(entry->stream.session);
    free(entry->stream.reporter);
    entry->stream = (struct stream){0};
}

static bool in_stream(const struct roster_entry *entry, enum report_source source, const json_t *report)
{
    return entry->stream.session && entry->stream.source == source &&
           jx_is(report, "session", entry->stream.session) &&
           jx_is(report, "reporter", entry->stream.reporter);
}

static bool is_outdated(const json_t *report)
{
    return jx_int(report, "level", 1) < REPORT_LEVEL;
}

/* Of two agents, as during an upgrade, the one that started later reports. The other stands by. An outdated
 * one reports only while nothing better does. */
static bool must_stand_by(const struct roster_entry *entry, enum report_source source, const json_t *report)
{
    if (is_outdated(report)) {
        return entry->stream.session && clock_now_ms(entry->roster->clock) < entry->current_until_ms &&
               !(entry->stream.outdated && jx_true(report, "starting"));
    }
    if (clock_now_ms(entry->roster->clock) >= entry->agent_until_ms) {
        return false;
    }
    return source == REPORT_BY_MANAGER || (entry->stream.session && !jx_true(report, "starting"));
}

static const char *offer_session(struct roster_entry *entry, enum report_source source)
{
    const struct clock *clock = entry->roster->clock;
    struct lease_offer *offer = &entry->offers[source];
    if (!offer->session || clock_now_ms(clock) - offer->made_ms > OFFER_RENEWED_MS) {
        free(offer->session);
        offer->session = xasprintf("%08x%08x", clock_random(clock), clock_random(clock));
        offer->made_ms = clock_now_ms(clock);
    }
    return offer->session;
}

static bool takes_offer(const struct roster_entry *entry, enum report_source source, const json_t *report)
{
    const struct lease_offer *offer = &entry->offers[source];
    return offer->session && jx_is(report, "session", offer->session) && jx_int(report, "number", 0) == 1 &&
           !jx_get(report, "stale") && clock_now_ms(entry->roster->clock) - offer->made_ms <= OFFER_VALID_MS;
}

static void begin_stream(struct roster_entry *entry, enum report_source source, const json_t *report)
{
    entry_end_stream(entry);
    entry->stream = (struct stream){.session = xstrdup(jx_str(report, "session")),
                                    .reporter = xstrdup(jx_str(report, "reporter")),
                                    .source = source,
                                    .outdated = is_outdated(report)};
    for (size_t i = 0; i < COUNT_OF(entry->offers); i++) {
        text_replace(&entry->offers[i].session, NULL);
    }
    /* The scheduler must stop using the worker before its nodes go. */
    entry_publish(entry, NULL);
    records_begin_snapshot(entry);
    entry->in_snapshot = true;
}

static bool is_of_interest(const struct roster *roster, const char *ability)
{
    JX_EACH (jx_get(roster->interests, "apis"), api) {
        AUTO_FREE char *name = xasprintf("%s/%s", jx_str(api, "apiVersion"), jx_str(api, "resource"));
        if (text_is(name, ability)) {
            return true;
        }
    }
    return false;
}

static void take_outlook(struct roster_entry *entry, const json_t *report)
{
    json_array_clear(entry->observed);
    JX_EACH (jx_get(report, "abilities"), item) {
        const char *ability = json_string_value(item);
        if ((text_is(ability, ABILITY_YUNIKORN) || is_of_interest(entry->roster, ability)) &&
            !jx_has(entry->observed, ability)) {
            json_array_append(entry->observed, item);
        }
    }
    json_decref(entry->blind);
    entry->blind = json_object();
    json_decref(entry->failing_nodes);
    entry->worker.failing_nodes = entry->failing_nodes = jx_ref(jx_get(report, "failingNodes"));
    json_object_clear(entry->unread);
    json_array_clear(entry->forbidden);
    json_array_extend(entry->forbidden, jx_get(report, "forbidden"));
    JX_EACH_KEY (jx_get(report, "blind"), what, why) {
        if (text_is(what, BLIND_NODES) || text_is(what, BLIND_PODS) || is_of_interest(entry->roster, what)) {
            json_object_set(entry->blind, what, why);
        } else if (text_is(what, BLIND_EVENTS) || text_is(what, BLIND_NAMESPACES) ||
                   text_is(what, BLIND_LIMIT_RANGES) || text_is(what, BLIND_RUNTIME_CLASSES) ||
                   text_is(what, BLIND_PRIORITY_CLASSES) || text_is(what, BLIND_CLAIMS) ||
                   text_is(what, BLIND_VOLUMES) || text_is(what, BLIND_DEVICES)) {
            json_object_set(entry->unread, what, why);
        }
    }
    entry->dirty = true;
}

static void apply(struct roster_entry *entry, const json_t *report, json_t *changed)
{
    int64_t now_ms = clock_now_ms(entry->roster->clock);
    entry->stream.number++;
    entry->stream.whole = false;
    if (jx_get(report, "stale")) {
        return;
    }
    if (jx_get(report, "abilities")) {
        take_outlook(entry, report);
    }
    records_apply(entry, report, changed);
    if (entry->in_snapshot && !jx_true(report, "more")) {
        entry->in_snapshot = false;
        records_end_snapshot(entry, changed);
    }
    entry->stream.whole = !jx_true(report, "more");
    entry->worker.reported_ms = now_ms;
    entry->current_until_ms = now_ms + REPORT_SILENCE_MS;
    if (entry->stream.source == REPORT_BY_AGENT && !entry->stream.outdated) {
        entry->agent_until_ms = entry->current_until_ms;
    }
}

/* Returns the session that the reporter should go on with, or NULL if it should stand by. */
static const char *follow(struct roster_entry *entry, enum report_source source, const json_t *report,
                          json_t *changed)
{
    int64_t number = jx_int(report, "number", 0);
    if (takes_offer(entry, source, report) && !must_stand_by(entry, source, report)) {
        begin_stream(entry, source, report);
    }
    if (in_stream(entry, source, report) && number > 0) {
        if (number - 1 == entry->stream.number) {
            apply(entry, report, changed);
        }
        if (number <= entry->stream.number) {
            return entry->stream.session;
        }
        entry_end_stream(entry);
    }
    if (number > 1 && jx_is(report, "session", entry->offers[source].session)) {
        /* Its snapshot was lost or is late, and must not be believed if it still comes. */
        text_replace(&entry->offers[source].session, NULL);
    }
    return must_stand_by(entry, source, report) ? NULL : offer_session(entry, source);
}

static json_t *refuse(struct roster_entry *entry, enum report_source source, const struct error *why,
                      struct error *err)
{
    if (entry->stream.source == source) {
        entry_end_stream(entry);
    }
    AUTO_FREE char *staleness = xasprintf("a report was refused: %s", why->message);
    text_replace(&entry->staleness, staleness);
    entry_publish(entry, NULL);
    error_set(err, ERROR_INVALID, "%s", why->message);
    return NULL;
}

/* Repeated until the attempt is gone from the reports, since a reply may be lost. */
static void add_releases(const struct roster_entry *entry, json_t *reply)
{
    JX_EACH_KEY (entry->released, attempt, yes) {
        if (json_array_size(jx_get(reply, "released")) == MAX_RELEASES) {
            return;
        }
        json_array_append_new(jx_array(reply, "released"), json_string(attempt));
    }
}

json_t *roster_report(struct roster *roster, const char *name, enum report_source source, const char *text,
                      size_t length, struct error *err)
{
    struct roster_entry *entry = entry_of(roster_find(roster, name));
    if (!entry || (entry->worker.removed && source == REPORT_BY_AGENT)) {
        error_set(err, ERROR_FORBIDDEN, "cluster %s is not registered with this manager", name);
        return NULL;
    }
    struct error why = {0};
    if (length > REPORT_MAX_BYTES || span_too_dense((struct span){text, length})) {
        error_set(&why, ERROR_INVALID, "a report may be at most %d MiB long, and 100 MB once parsed",
                  REPORT_MAX_BYTES >> 20);
        return refuse(entry, source, &why, err);
    }
    json_auto_t *report = jx_parse(text, length, &why);
    if (!report || !report_check(report, &why)) {
        return refuse(entry, source, &why, err);
    }
    if (!records_fit(entry, report, length, &why)) {
        /* Otherwise no snapshot would fit beside what is held, even after the worker has shrunk. */
        roster_forget_reports(roster, name);
        return refuse(entry, source, &why, err);
    }

    json_auto_t *changed = json_array();
    json_t *reply =
        json_pack("{siss*}", "version", REPORT_VERSION, "session", follow(entry, source, report, changed));
    if (!jx_is(report, "interests", jx_str(roster->interests, "name"))) {
        json_object_set(reply, "interests", roster->interests);
    }
    add_releases(entry, reply);
    if (source == REPORT_BY_AGENT && is_outdated(report) && !jx_get(report, "stale")) {
        entry->outdated_agent_until_ms = clock_now_ms(roster->clock) + REPORT_SILENCE_MS;
    }
    if (source == REPORT_BY_AGENT) {
        entry->worker.lease_ends_ms = clock_now_ms(roster->clock) + roster->lease_ms;
        jx_set(reply, "leaseMs", json_integer(roster->lease_ms));
    }
    if (jx_get(report, "stale")) {
        text_replace(&entry->staleness, jx_str(report, "stale"));
    }
    entry_publish(entry, changed);
    return reply;
}

const char *worker_staleness(const struct worker *worker)
{
    return worker->fresh ? NULL : entry_of(worker)->staleness;
}
