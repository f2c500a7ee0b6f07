/* The roster's own view of its workers. */
#pragma once

#include "common/base/listeners.h"
#include "manager/workers/state/feed.h"

struct lease_offer {
    char *session;
    int64_t made_ms;
};

/* The one stream of reports that is believed. */
struct stream {
    char *session; /* NULL if there is none. */
    char *reporter;
    enum report_source source;
    int64_t number;
    bool outdated;
    bool whole; /* Its snapshot is complete, and its last report was not stale. */
};

struct roster_entry {
    struct worker worker;
    struct roster *roster;
    char *link_fault;
    char *bar;
    char *accepted_secret;
    char *unavailable;
    char *staleness;
    char *settings_fault;
    json_t *settings;
    json_t *elastic;
    json_t *node_pools;
    int64_t overflow_after_ms;
    json_t *observed; /* Abilities, as reported. */
    json_t *abilities;
    json_t *blind;
    json_t *forbidden;
    json_t *unread;
    json_t *failing_nodes;
    json_t *released; /* Attempt to true, for as long as it is reported. */
    json_t *behind;   /* Attempt to {"sinceMs", "reported"}, while that is older than its record. */
    bool dirty;       /* Something that listeners or the scheduler read has changed since they were told. */
    bool ever_fresh;
    int64_t removed_ms;
    struct timer *timer;

    struct stream stream;
    struct lease_offer offers[2];    /* By source. */
    int64_t current_until_ms;        /* When the last report that was not stale stops counting. */
    int64_t agent_until_ms;          /* The same for the agent's. */
    int64_t outdated_agent_until_ms; /* And for those of an agent below REPORT_LEVEL, believed or not. */

    struct map nodes;    /* Name to the size of its description. */
    struct map claims;   /* As in "claims". */
    json_t *made_claims; /* Those with a "jobUID", by that and their key. */
    bool claims_changed; /* Since listeners were told. */
    json_t *rules;       /* The same for each key of "rules"; NULL if there is none. */
    size_t bytes;
    json_t *recent;    /* The last report's attempts, which listeners are about to ask for. */
    unsigned snapshot; /* Counts them. */
    bool in_snapshot;
};

struct roster {
    const struct clock *clock;
    struct scheduler *scheduler;
    struct listeners listeners;
    struct map workers;
    struct map holds;
    size_t inherited;  /* How many records, over all workers, are of MultiKueue's objects. */
    json_t *interests; /* As a reply has them. */
    int64_t lease_ms;
    bool synced;
    bool holds_counted;
    bool settled;
    struct timer *settle_timer;
};

static inline struct roster_entry *entry_of(const struct worker *worker)
{
    return worker ? CONTAINER_OF(worker, struct roster_entry, worker) : NULL;
}

/* Works out the worker's derived fields, then tells the scheduler and the listeners what changed: the worker,
 * and the attempts named by the array, which may be NULL. */
void entry_publish(struct roster_entry *entry, const json_t *attempts);

/* records.c. Each `changed` is an array that gains the names of attempts. */
/* Whether the worker stays within its limits with this report. */
bool records_fit(const struct roster_entry *entry, const json_t *report, size_t length, struct error *err);
void records_begin_snapshot(struct roster_entry *entry);
void records_apply(struct roster_entry *entry, const json_t *report, json_t *changed);
/* Drops the attempts that the snapshot did not name. */
void records_end_snapshot(struct roster_entry *entry, json_t *changed);

/* settings.c. Reads the maintenance state and how the worker grows, and notes what is malformed. */
void entry_read_settings(struct roster_entry *entry);
/* stream.c */
void entry_end_stream(struct roster_entry *entry);
