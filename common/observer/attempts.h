/* The objects and Pods of one origin on a cluster, grouped by attempt, and those that MultiKueue made,
 * grouped by Workload. A zeroed set is empty. */
#pragma once

#include "common/observer/changes.h"
#include "common/observer/source.h"

struct attempts {
    struct map by_name;
    struct changes changes;
    struct map fenced;             /* UID to struct copy: those that must stop when the lease runs out. */
    struct map unfinished;         /* UID to struct copy. */
    struct map blocked;            /* UID to struct member. */
    struct map busy_namespaces;    /* To how many unfinished copies each has. */
    struct map deleted_namespaces; /* To since when each is being deleted. */
    bool keeps_results; /* A copy that has ended is reported until it is released, even if deleted. */
};

struct observed_attempt;

/* Read-only outside attempts.c. */
struct copy {
    struct observed_attempt *attempt;
    char *namespace;
    char *uid;
    char *version;
    char *path;  /* Only if it is fenced. */
    char *entry; /* Its JSON in a report. */
    int64_t created_ms;
    int64_t ended_ms; /* By the worker's clock; INT64_MAX if it has not ended, or does not say when. */
    bool has_result;
    bool deleting;
    bool doomed; /* Its namespace's deletion began before it ended. */
    bool gone;
    struct copy *prev;
    struct copy *next;
};

/* The argument of copy_hooks. */
struct copy_kind {
    struct attempts *attempts;
    const json_t *interest; /* An item of abilities_of_interest(). */
    bool inherited;         /* The objects are MultiKueue's. */
};
extern const struct source_hooks copy_hooks;
/* For the Namespaces that are being deleted. The argument is the struct attempts. */
extern const struct source_hooks deleted_namespace_hooks;
/* Forgets the results of an attempt's deleted copies, now and later. */
void attempts_release(struct attempts *attempts, const char *name);
/* Turning it off forgets all such results. */
void attempts_keep_results(struct attempts *attempts, bool keeps);

/* What one Pod adds to its attempt. */
struct member;
/* Takes over `old`, which may be NULL. Returns NULL if the Pod names no attempt or, with `inherited`,
 * no Workload. */
struct member *attempts_put_pod(struct attempts *attempts, struct member *old, const json_t *pod,
                                bool inherited);
/* Accepts NULL. */
void attempts_drop_pod(struct attempts *attempts, struct member *member);
bool pod_is_live(const json_t *pod);
/* How often its containers have crashed. */
int64_t pod_restarts(const json_t *pod);

void attempts_start_snapshot(struct attempts *attempts);
/* As changes_write(). */
bool attempts_write(struct attempts *attempts, struct buffer *report);
