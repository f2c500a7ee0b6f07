/* The roster's other side, for whoever keeps it current. Listeners are called from inside these functions,
 * and must not call them. */
#pragma once

#include "manager/workers/state/roster.h"

/* What one worker may make the manager hold, measured as the text of its reports. */
enum {
    ROSTER_MAX_NODES = 50000,
    ROSTER_MAX_ATTEMPTS = 200000,
    ROSTER_MAX_WORKER_BYTES = 128 << 20,
};

/* The lease that agents get with each reply. Set it before the first worker. */
void roster_set_fence_lease(struct roster *roster, int64_t lease_ms);
/* Every registered cluster has been put. */
void roster_set_synced(struct roster *roster);

struct worker_link {
    struct kube_api *api; /* Borrowed until the next put, or until the worker has left the roster. */
    bool reachable;
    const char *fault; /* Why it is not reachable; NULL while that is not known yet. */
    const char *bar;   /* Why it must get no jobs although it is; or NULL. */
    bool is_manager;
    bool removed;           /* Its agent is turned away. The worker leaves later, as roster_hold() says. */
    const json_t *settings; /* The annotations of its MultiKueueCluster. */
    const char *accepted_secret; /* As in struct worker. */
};

/* Adds a worker, or replaces its link. */
void roster_put(struct roster *roster, const char *name, const struct worker_link *link);
/* Forgets all that was reported, as when the name has come to stand for another cluster. */
void roster_forget_reports(struct roster *roster, const char *name);

enum report_source {
    REPORT_BY_AGENT,
    REPORT_BY_MANAGER,
};

/* Applies a report's text (common/observer/report.h) wholly or not at all, and returns a new reference to the
 * reply. An agent that reports displaces the manager's own observer. NULL if the report is refused:
 * ERROR_FORBIDDEN for a worker that is not registered, else ERROR_INVALID. */
json_t *roster_report(struct roster *roster, const char *name, enum report_source source, const char *text,
                      size_t length, struct error *err);
/* Why the worker is not fresh, borrowed; NULL if it is, or if nobody has said. */
const char *worker_staleness(const struct worker *worker);
/* How many nodes it has reported, schedulable or not. */
size_t worker_node_count(const struct worker *worker);
/* What is wrong with its annotations, borrowed; or NULL. */
const char *worker_settings_fault(const struct worker *worker);
