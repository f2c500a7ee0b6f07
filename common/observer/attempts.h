/* The objects and Pods of one origin on a cluster, grouped by attempt, and those that MultiKueue made,
 * grouped by Workload. A zeroed set is empty. */
#pragma once

#include "common/observer/changes.h"
#include "common/observer/source.h"

struct attempts {
    struct map by_name;
    struct changes changes;
    struct map fenced; /* UID to struct copy: those that must stop when the lease runs out. */
};

struct attempt;

/* Read-only outside attempts.c. */
struct copy {
    struct attempt *attempt;
    char *namespace;
    char *uid;
    char *version;
    char *path;  /* Only if it is fenced. */
    char *entry; /* Its JSON in a report. */
    int64_t created_ms;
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

/* What one Pod adds to its attempt. */
struct member;
/* Takes over `old`, which may be NULL. Returns NULL if the Pod names no attempt or, with `inherited`,
 * no Workload. */
struct member *attempts_put_pod(struct attempts *attempts, struct member *old, const json_t *pod,
                                bool inherited);
/* Accepts NULL. */
void attempts_drop_pod(struct attempts *attempts, struct member *member);
bool pod_is_live(const json_t *pod);

void attempts_start_snapshot(struct attempts *attempts);
/* As changes_write(). */
bool attempts_write(struct attempts *attempts, struct buffer *report);
