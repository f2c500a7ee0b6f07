/* The controller's state, shared by the files of this library. */
#pragma once

#include "common/controller/reconciler.h"
#include "manager/dispatch/owner.h"
#include "manager/hyperjob/lifecycle.h"
#include "manager/workload/workload.h"

struct hyperjobs {
    struct owner owner;
    struct dispatch_env env;
    struct dispatch *dispatch;
    struct cache *cache; /* NULL while HyperJobs are not served. */
    struct reconciler *reconciler;
    int64_t started_ms;
    struct map entries;     /* By "namespace/name", for each HyperJob that exists or that a Workload names. */
    struct map by_workload; /* The same entries, by their Workloads' keys. */
    struct hyperjob_entry *parsed; /* A list of those that hold their spec, least recently used first. */
    size_t parsed_values;
};

enum entry_state {
    ENTRY_ABSENT, /* Or being deleted. */
    ENTRY_UNQUEUED,
    ENTRY_INVALID,
    ENTRY_SET_ASIDE, /* Past a limit on its size, and not begun. */
    ENTRY_ACTIVE,
    ENTRY_FINISHED,
};

/* An admission that the scheduler has made and the HyperJob does not show yet. */
struct commit {
    json_t *members; /* {part: {"key", "attempt"?, "admission"?, "worker"?}}; NULL if there is none. */
    json_t *splits;  /* {uncut part: [pods of the stretched task, piece by piece]} */
    int64_t generation;
    char *sent_version; /* While the HyperJob has this resourceVersion, a write of the commit may land. */
    int64_t in_doubt_until_ms; /* One that got no answer may, until then. */
};

struct hyperjob_entry {
    struct hyperjobs *hyperjobs;
    const char *key; /* Also the name of its scheduler group. */
    enum entry_state state;
    json_t *object; /* Without its spec. */
    json_t *owned;  /* Workloads without their pod sets, by key: all that name it as their controller. */
    struct error fault;
    bool must_reload; /* entry_refresh() reads it from the cache again. */
    int64_t ttl_ms;   /* Only once it has finished: as hyperjob_ttl_ms(), or -1 if it is not ours. */

    /* Only while it is active, and from entry_refresh() until that is called for another entry. */
    struct hyperjob *hyperjob;
    struct layout layout;
    size_t values;
    struct hyperjob_entry *prev, *next;

    /* Only while it is active. */
    json_t *record;
    struct commit commit;
    /* The API server has refused its record or a Workload: why, and when they are next tried. */
    struct error refusal;
    int64_t refused_until_ms;
    bool record_refused;        /* And has taken none since. */
    json_t *refused_placements; /* See struct lifecycle_view. */
    int64_t idle_since_ms;
    int64_t status_sent_ms;
    json_t *last_seen; /* The progress of its Volcano Jobs, by attempt. */
    int64_t
        failure_seen_ms; /* Since when a member of its group shows a failure that is not stored; else 0. */

    /* Derived by entry_refresh(). */
    bool dirty;
    json_t *workloads;   /* Those of `owned` that are this HyperJob's own, by part name. */
    json_t *shared_spec; /* What its Workloads' specs have in common; NULL, with `fault`, if it is unknown. */
    struct gate gate;
    bool has_surplus;     /* A Workload stands for no present part. */
    json_t *last_told;    /* What dispatch last had reason to know. */
    json_t *last_grouped; /* The same for the scheduler. */
};

extern const struct owner_ops hyperjob_owner_ops;

bool hyperjobs_synced(const struct hyperjobs *hyperjobs);

struct hyperjob_entry *entry_ensure(struct hyperjobs *hyperjobs, const char *key);
void entry_free(void *pointer);
/* Takes in the HyperJob as it is now, or NULL. */
void entry_load(struct hyperjob_entry *entry, const json_t *object);
/* Notes that something it depends on has changed, and asks for a reconcile. */
void entry_touch(struct hyperjob_entry *entry);
/* Brings the derived fields up to date, and tells dispatch and the scheduler what has changed for them. */
void entry_refresh(struct hyperjob_entry *entry);
void entry_touch_workloads(const struct hyperjob_entry *entry);
/* For how much longer its record and Workloads are not written, after a refusal. */
int64_t entry_refused_ms(const struct hyperjob_entry *entry);
struct lifecycle_view entry_lifecycle(const struct hyperjob_entry *entry);

/* These two give new strings. */
char *entry_workload_name(const struct hyperjob_entry *entry, const char *part);
char *entry_workload_key(const struct hyperjob_entry *entry, const char *part);
/* The part that a Workload of this very HyperJob stands for; NULL for any other Workload. */
const char *entry_part_of(const struct hyperjob_entry *entry, const json_t *workload);
/* A new merge patch that brings a Workload up to date, as far as its state allows; {} if it is. */
json_t *entry_workload_patch(const struct hyperjob_entry *entry, const struct part *part,
                             const json_t *workload);
/* Whether the part's Workload is fit to be admitted now. */
bool entry_admits(const struct hyperjob_entry *entry, const struct part *part, const json_t *workload);

/* As progress_observed(), except that a copy which fails as it is being deleted has no result. */
json_t *entry_progress(const struct part *part, const struct copy_report *report);

/* Takes in the scheduler's decision. */
void commit_begin(struct hyperjob_entry *entry, const struct decision *decision);
/* Drops what is stored by now, and gives up what no longer can be. */
void commit_review(struct hyperjob_entry *entry);
/* Adds the commit's next step to a copy of the record: first the splits, and once each part has a Workload,
 * all placements at once. */
void commit_apply(struct hyperjob_entry *entry, json_t *record);
bool commit_holds(const struct hyperjob_entry *entry, const char *part);
/* Gives back to the scheduler all that the commit holds. */
void commit_abandon(struct hyperjob_entry *entry);
void commit_clear(struct commit *commit);

/* What the workers show of the unfinished parts; see struct lifecycle_view. */
struct observation {
    json_t *observed;
    json_t *created;
    json_t *silent;
    int64_t failures_wait_ms;
};
struct observation observation_take(struct hyperjob_entry *entry);
void observation_clear(struct observation *observation);

void reconcile_hyperjob(void *arg, const char *key);
/* Each part's progress as the status is to show it, given what the workers show. A new reference. */
json_t *report_progress(const struct hyperjob_entry *entry, const json_t *observed);
/* Sends the Events for a new version of a HyperJob that was active, with this record. */
void report_change(const struct hyperjob_entry *entry, const json_t *record_before);
