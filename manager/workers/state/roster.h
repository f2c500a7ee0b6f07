/* What the leader knows of its workers: how to reach each, how it fares, and which copies are on it.
 * It does no I/O. workers/connections, or the simulation, keeps it current; it passes room on to the
 * scheduler.
 */
#pragma once

#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/controller/kube_api.h"
#include "common/observer/copy_report.h"
#include "manager/scheduler/scheduler.h"

struct roster;

enum worker_maintenance {
    WORKER_SERVING,
    WORKER_CORDONED,
    WORKER_DRAINING,
};

/* Read-only outside this library. */
struct worker {
    const char *name;
    struct kube_api *api; /* NULL without a usable kubeconfig. Do not keep it across callbacks. */
    bool reachable;       /* Its API server answers and accepts the kubeconfig. */
    bool untried;         /* Not reachable only because the first try is still under way. */
    bool fresh;           /* Its copies and room are known, whole and current. */
    bool has_agent;       /* An agent is heard from. */
    bool agent_outdated;  /* It reports too little, so the manager observes the worker too. */
    bool is_manager;      /* It is the manager's own cluster. */
    bool removed;         /* Its MultiKueueCluster is gone; it stays listed while roster_hold() holds it. */
    enum worker_maintenance maintenance;
    bool declared_dead; /* It drains, and while it is silent its copies count as gone. */
    /* Monotonic. Since when both agent and kubeconfig have been silent, no earlier than the roster's start;
     * else 0. */
    int64_t silent_since_ms;
    /* Monotonic. No agent of this worker holds a fencing lease beyond this, whichever leader granted it. */
    int64_t lease_ends_ms;
    int64_t reported_ms;     /* Monotonic time of the last report; 0 if none. */
    const json_t *abilities; /* Never NULL. */
    const json_t *settings;  /* The annotations of its MultiKueueCluster. */
    /* What its observer cannot read, with the reason: "v1/nodes", "v1/pods" or a kind's ability. Copies of
     * such a kind may be missing from its records, or out of date. Never NULL. */
    const json_t *blind;
    const json_t *forbidden;     /* The kinds among those that it has no right to read; may be NULL. */
    const json_t *unread;        /* The same for what no record depends on, such as Events. */
    const json_t *failing_nodes; /* A report's "failingNodes"; may be NULL. */
    const char *unavailable;     /* Why it takes no new jobs, such as "is cordoned"; NULL if it does. */
    struct map attempts;         /* Attempt to an opaque record, for MAP_EACH. */
    /* The Secret whose kubeconfig it is known to accept, as "namespace/name@resourceVersion"; else NULL. */
    const char *accepted_secret;
};

struct roster_listener {
    /* A field of the worker changed, other than lease_ends_ms and reported_ms; or it came or went. */
    void (*worker_changed)(void *arg, const char *worker);
    /* Called once the report that changed or removed the record is wholly applied. */
    void (*attempt_changed)(void *arg, const char *worker, const char *attempt);
    /* Optional. Some worker has gained or lost a claim. */
    void (*claims_changed)(void *arg);
    /* Optional. roster_synced() or roster_settled() has turned true. */
    void (*settled)(void *arg);
};

struct roster *roster_new(const struct clock *clock, struct scheduler *scheduler);
void roster_free(struct roster *roster);
/* What observers are to count beside the DeviceClasses: selections by name, as in common/kinds/devices.h. */
void roster_set_device_selections(struct roster *roster, json_t *selections);
void roster_listen(struct roster *roster, const struct roster_listener *listener, void *arg);
void roster_unlisten(struct roster *roster, void *arg);

/* Of PersistentVolumeClaims. False if its observer cannot tell. */
bool worker_lacks_claim(const struct worker *worker, const char *namespace, const char *name);
/* One that it has, as its entry in a report's "claims"; else NULL. */
const json_t *worker_claim(const struct worker *worker, const char *namespace, const char *name);
/* Those that a copy of this job made and that are to go with it, by key; or NULL. */
const json_t *worker_made_claims(const struct worker *worker, const char *job_uid);
/* A new array: those of its failing nodes that new pods are to keep off. */
json_t *worker_avoided_nodes(const struct worker *worker);
/* A new array with what to tell users of each of its failing nodes. */
json_t *worker_failing_nodes(const struct worker *worker);

/* Whether the registered clusters have been listed. Before that, an unknown worker may well exist. */
bool roster_synced(const struct roster *roster);
/* Whether each worker has reported or failed, or a few seconds have passed: deciding earlier would favour the
 * quickest. */
bool roster_settled(const struct roster *roster);
const struct worker *roster_find(const struct roster *roster, const char *name);
/* Name to const struct worker. */
const struct map *roster_workers(const struct roster *roster);
/* Whether any worker shows anything that MultiKueue made. */
bool roster_has_inherited(const struct roster *roster);
/* Counts the placements on a worker, known or not. A removed worker keeps its connection until the count is 0
 * and nothing runs there, so that its copies can be stopped; for half a minute at most if it is
 * unreachable or not held. */
void roster_hold(struct roster *roster, const char *worker, int change);
/* Every stored placement has been counted. */
void roster_set_holds_counted(struct roster *roster);
/* Whether the worker has placements, or may turn out to. */
bool roster_may_be_held(const struct roster *roster, const char *worker);

/* A new report of all that a worker, which may be NULL, has of one attempt with this manager's origin. Under
 * a Workload's "namespace/name" it gives what MultiKueue made for that one, of any origin: the job and the
 * worker's Workload. */
const struct copy_report *worker_report(const struct worker *worker, const char *attempt);
/* Tells the worker's observer that it need not remember the result of this attempt's deleted copies. */
void roster_release(struct roster *roster, const char *worker, const char *attempt);
