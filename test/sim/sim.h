/* A deterministic simulation of a manager cluster and its workers. The manager's controllers and the agents'
 * observer are the product's own; time, the network, API servers and the workers' controllers are modelled.
 */
#pragma once

#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/store/kube_api.h"

#define NAMESPACE "team"
#define ORIGIN "origin"
#define JOBS "batch/v1/jobs"
#define PODS "v1/pods"
#define WORKLOADS KUEUE_API "/workloads"
#define HYPERJOBS "training.volcano.sh/v1alpha1/hyperjobs"
#define CLUSTERS KUEUE_API "/multikueueclusters"
#define TOO_LARGE "too-large"
#define RUN_TIME "sim/run-ms"

enum {
    WORKERS = 3,
    NODES = 2,
    NODE_GPUS = 4,
    QUOTA_GPUS = 14,
    LOST_TIMEOUT_MS = 20000,
    FENCE_LEASE_MS = 15000,
    GRACE_S = 3,
    /* Unanswered requests just before and after an outage can make it look this much longer. */
    PROBE_SLACK_MS = 8000,
};

/* timeline.c: the clock, chance, and the trace. */
extern const struct clock sim_clock;
void timeline_begin(uint64_t seed, bool print_trace);
/* Fires the next timer. False if there is none. */
bool timeline_step(void);
void timeline_end(void);
int64_t now(void);
/* From low to high inclusive. */
int64_t between(int64_t low, int64_t high);
bool chance(int percent);
/* Steals `data`. */
void later(int64_t delay_ms, void (*fire)(void *arg, json_t *data), void *arg, json_t *data);
void trace(const char *format, ...) PRINTF_LIKE(1);
uint64_t trace_hash(void);
/* Prints the seed and the trace, and exits. */
_Noreturn void violated(const char *format, ...) PRINTF_LIKE(1);

/* server.c: an API server's storage. A resource is "<apiVersion>/<plural>". Stored objects are never edited.
 */
struct server;
enum actor {
    BY_WORLD,
    BY_MANAGER,
    BY_AGENT,
};
struct change {
    struct server *server;
    const char *resource;
    const json_t *before; /* NULL if it was created. */
    const json_t *after;  /* NULL if it was deleted. */
    enum actor actor;
};
struct server {
    const char *name;
    struct map resources; /* To a JSON object, from key to object. */
    int64_t version;
    enum actor actor;
    void (*changed)(const struct change *change);
    struct sim_watch *watches;
};
void server_clear(struct server *server);
json_t *server_objects(struct server *server, const char *resource);
const json_t *server_get(struct server *server, const char *resource, const char *name);
/* Steals `object`, and gives it a new version. */
const json_t *server_store(struct server *server, const char *resource, json_t *object);
/* Steals `patch`, which may also change the status. Does nothing if the object is absent. */
void server_patch(struct server *server, const char *resource, const char *name, json_t *patch);
/* Honours finalizers. */
void server_delete(struct server *server, const char *resource, const char *name);

/* rest.c: its verbs. */
struct rest_target {
    char resource[128];
    char name[256];
    bool status;
    char labels[256];
    char fields[256];
};
struct rest_target rest_parse(const char *path);
bool rest_selects(const struct rest_target *target, const json_t *object);
/* Returns the HTTP status, and a new reference in *answer. */
int rest_serve(struct server *server, const char *method, const char *path, const json_t *body,
               json_t **answer);

/* link.c: the network to a server, as a kube_api. */
struct link {
    struct kube_api api;
    struct server *server;
    enum actor actor;
    bool cut;
    int trouble_percent;
    int64_t lands_by_ms; /* No request sent so far takes effect after this. */
    struct sim_call *calls;
};
void link_init(struct link *link, struct server *server, enum actor actor);
void link_clear(struct link *link);
void link_broadcast(const struct change *change);

/* The fleet. */
struct sim_worker {
    struct server server;
    struct link dispatcher; /* The manager's kubeconfig. */
    struct link local;      /* Its agent's. */
    struct observer *agent;
    int64_t agent_life;
    bool agent_cut;
    int64_t silent_since_ms;   /* Since when neither tie to the manager has worked; 0 if one does. */
    int64_t last_lost_ms;      /* The last moment at which it had been silent for the timeout. */
    int64_t unfenced_until_ms; /* When its agent was last unable to delete a copy. */
    int64_t fault_ends_ms;

    struct probe *probe; /* These belong to the running manager. */
    struct observer *own_observer;
};

struct world {
    struct server manager;
    struct link manager_link;
    struct sim_worker workers[WORKERS];
    struct roster *roster; /* NULL while no manager runs. */
    bool
        disturbed; /* Something has happened that may leave a Pod without room through no fault of Davit's. */
    int crash_percent;
    json_t *submitted;  /* Job name to its resource. */
    json_t *placements; /* Every attempt that was ever stored, to its worker. */
    json_t *removed;    /* Attempts whose copy someone other than the manager deleted. */
    json_t *counts;     /* What happened, to show that the run tested something. */
};
extern struct world world;
void count(const char *what);
struct sim_worker *worker_named(const char *name);

/* processes.c */
void manager_start(void);
void manager_kill(void);
void agent_start(struct sim_worker *worker);
void agent_kill(struct sim_worker *worker);

/* controllers.c: the Job controller, scheduler, kubelets and garbage collector of a worker. */
void controllers_notice(const struct change *change);
bool pod_lives(const json_t *pod);
bool job_has_ended(const json_t *job);

/* invariants.c */
void check_change(const struct change *change);
/* What is still to happen before the run is over, borrowed; NULL if nothing. */
const char *unsettled(void);

/* story.c. Returns the time after which no new fault begins or lands. */
int64_t story_begin(void);
/* May crash the manager right after one of its writes. */
void story_notice(const struct change *change);
