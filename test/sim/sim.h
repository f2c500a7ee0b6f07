/* A deterministic simulation of a manager cluster and its workers. The manager's controllers and the agents'
 * observer are the product's own; time, the network, API servers and the workers' controllers are modelled.
 */
#pragma once

#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/map.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/controller/kube_api.h"

#define NAMESPACE "team"
#define ORIGIN "origin"
#define JOBS "batch/v1/jobs"
#define PODS "v1/pods"
#define WORKLOADS KUEUE_API "/workloads"
#define HYPERJOBS "training.volcano.sh/v1alpha1/hyperjobs"
#define CLUSTERS KUEUE_API "/multikueueclusters"
#define REQUESTS "autoscaling.x-k8s.io/v1/provisioningrequests"
#define HOSTNAME "kubernetes.io/hostname"
#define TOO_LARGE "too-large"
#define URGENT "urgent"
#define ROUTINE "routine"

/* Annotations that say what a Pod does. Davit cannot know of them. */
#define POD_RUN_MS "sim/run-ms"
#define POD_FAIL_PERCENT "sim/fail-percent"
#define POD_NO_IMAGE_ON "sim/no-image-on"     /* The workers on which it never starts. */
#define POD_ONE_PER_NODE "sim/one-per-node"   /* As with a host port. */
#define POD_STOPS_IN_TIME "sim/stops-in-time" /* Even while the world is frozen. */

enum {
    WORKERS = 3,
    NODES = 2,
    NODE_GPUS = 4,
    QUOTA_GPUS = 12,
    LOST_TIMEOUT_MS = 20000,
    FENCE_LEASE_MS = 15000,
    STALL_MS = 20000,
    STARVATION_MS = 20000,
    STORY_MS = 60000, /* After this, users submit nothing and no fault begins. */
    /* From a cause to the write that answers it: a report that is all but stale, then a write that lands
     * late. */
    LAG_MS = 17000,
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
/* The same, for an object that still lacks its kind and name. */
void server_put(struct server *server, const char *api_version, const char *kind, const char *plural,
                const char *name, json_t *object);
/* Steals `patch`, which may also change the status. Does nothing if the object is absent. */
void server_patch(struct server *server, const char *resource, const char *name, json_t *patch);
/* Honours finalizers and a Pod's grace period. */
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

/* job_rules.c. Why an update of a Job is invalid; NULL if it is valid. */
const char *job_refusal(const json_t *stored, const json_t *job);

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
    int64_t silent_since_ms; /* Since when neither tie to the manager has worked; 0 if one does. */
    int64_t silent_until_ms;
    int64_t last_lost_ms;      /* The last moment at which it had been silent for the timeout. */
    int64_t unfenced_until_ms; /* When its agent was last unable to delete a copy. */
    int64_t fault_ends_ms;
    int64_t unreachable_until_ms; /* When the kubeconfig last began to work again. */
    const char *state;            /* Its davit.dev/state; NULL if it has none. */
    int64_t drained_until_ms;
    int64_t dead_until_ms;
    int64_t cordoned_until_ms; /* One of its nodes. */
    struct map job_memories;   /* Its Job controller's, by UID. */

    struct probe *probe; /* These belong to the running manager. */
    struct observer *own_observer;
};

enum plot {
    PLOT_PLAIN,
    PLOT_REST,  /* Pods stop ending until Davit has come to rest and been restarted. */
    PLOT_WRECK, /* A worker stays away until every job has finished. */
};

struct world {
    enum plot plot;
    bool has_topology;    /* The flavor has one, so every pod set is assigned its nodes. */
    bool provisions;      /* The queue has a provisioning check, and two workers start without nodes. */
    bool moves_lost_jobs; /* The manager was given a lost-worker timeout. */
    bool keeps_one_copy;  /* Of those that have finished, on each worker. */
    struct server manager;
    struct link manager_link;
    struct sim_worker workers[WORKERS];
    struct roster *roster; /* NULL while no manager runs. */
    bool disturbed;        /* A Pod may be left without room through no fault of Davit's. */
    bool frozen;           /* No Pod ends. */
    bool restarted_at_rest;
    int64_t manager_started_ms;
    int64_t last_decision_ms;
    int64_t urgent_waited_ms; /* When an urgent job last stopped waiting for quota. */
    struct sim_worker *wrecked;
    int crash_percent;
    json_t *submitted;   /* Job name to its resource. */
    struct map attempts; /* To struct attempt_history. */
    struct map jobs;     /* UID to struct job_history. */
    json_t *counts;      /* What happened, to show that the run tested something. */
};
extern struct world world;
void count(const char *what);
struct sim_worker *worker_named(const char *name);

/* processes.c */
void manager_start(void);
void manager_kill(void);
void agent_start(struct sim_worker *worker);
void agent_kill(struct sim_worker *worker);

/* job_controller.c */
void job_controller_notice(const struct change *change);
bool job_has_ended(const json_t *job);
/* Sets of indexes are bit masks. */
uint32_t index_bit(const json_t *pod);
uint32_t index_bits(const char *text);
/* Takes off the finalizer by which the Job controller counts it. */
void pod_untrack(struct server *server, const json_t *pod);

/* pods.c */
void pods_notice(const struct change *change);
bool pod_lives(const json_t *pod);
bool pod_runs(const json_t *pod);
int64_t pod_gpus(const json_t *pod);
/* A new array. */
json_t *pods_of(struct server *server, const json_t *job);

/* story.c */
void story_begin(void);
void add_nodes(struct server *server);
json_t *yaml(const char *format, ...) PRINTF_LIKE(1);

/* users.c. The first three are for later(). */
void user_submits(void *arg, json_t *name);
void user_meddles(void *arg, json_t *data);
void user_edits(void *arg, json_t *name);
void user_edits_a_running_job(void);
void users_notice(const struct change *change);

/* faults.c. The first four are for later(). */
void crash_manager(void *arg, json_t *data);
void break_worker(void *arg, json_t *data);
void wreck_worker(void *arg, json_t *data);
void set_trouble(void *arg, json_t *percent);
void drain_worker(struct sim_worker *worker, const char *state, int64_t lasts_ms);
/* May crash the manager right after one of its writes. */
void faults_notice(const struct change *change);

/* narration.c */
void narrate(const struct change *change);

/* history.c. A time of 0 is never. */
struct attempt_history {
    struct sim_worker *worker; /* Of the first placement that was stored for it. */
    bool created;
    bool removed;       /* Someone other than the manager deleted its copy. */
    bool decided;       /* Its Job controller has settled on an outcome. */
    bool abandoned;     /* It was rightly given up while its worker was out of reach. */
    bool declared_dead; /* And that at an operator's word. */
    bool began_empty;   /* It passed its check while it asked for no pods. */
    bool given_nodes;   /* These two by its worker's autoscaler. */
    bool denied_nodes;
    bool overlaps; /* Its completions have fallen, so a Pod may live beside the one that replaces it. */
    int live_pods;
    int64_t pod_gpus;
    int64_t
        stuck_since_ms; /* Since when some Pod has been due but not running, and no other made progress. */
    int64_t stalled_ms; /* When that had last gone on for the timeout. */
};
struct job_history {
    const char *policy; /* For a lost worker. */
    bool suspended;     /* These three by its user, at any time. */
    bool shrunk;
    bool limits_edited;
    bool part_stopped;     /* One of its Workloads has been evicted, deactivated or deleted. */
    int64_t routine_ms;    /* When one of them was last written with the lower priority. */
    int64_t completed;     /* The most completions that a copy has reached. */
    uint32_t kept_indexes; /* These two: what its evicted copies had finished. */
    int64_t kept_successes;
    uint32_t succeeded_indexes; /* These two: of a split Job, as its Pods really ended. */
    int64_t failed_pods;
    bool failed; /* A copy has failed under the limit that the original then had. */
};
void history_notice(const struct change *change);
struct attempt_history *attempt_history(const char *attempt);
struct job_history *job_history(const char *uid);
struct job_history *owner_history(const json_t *workload);
/* NULL once it is deleted. */
const json_t *original(const char *uid);
/* The Workload that is placed on this worker as this attempt, if one is. */
const json_t *claimant(const struct server *server, const char *attempt);
/* Whether the result of the job, or of the HyperJob's part, that a copy stands for is stored. */
bool has_result(const json_t *copy);
bool wants_quota(const json_t *workload);
/* Whether Davit may still be answering what happened then. */
bool lately(int64_t time_ms);
bool has_stalled(struct attempt_history *history);
/* Whether it has been silent for the timeout since the object was created. */
bool was_lost_since(const struct sim_worker *worker, const json_t *object);
bool may_move_from(const struct sim_worker *worker, const json_t *workload);
bool was_declared_dead(const struct sim_worker *worker);

/* invariants.c */
void check_change(const struct change *change);
/* What is still to happen before every job has ended, or before the run is over; borrowed. NULL if nothing.
 */
const char *unfinished(void);
const char *unsettled(void);

/* harm.c */
void check_harm(const struct change *change);
void check_pod_shed(const json_t *copy, const json_t *pod);

/* finished_work.c */
void check_finished_work(const struct change *change);

/* split.c */

bool is_split(const json_t *job);
/* Whether the Job has stored its outcome, or all that this copy has to tell. */
bool split_has_result_of(const json_t *job, const json_t *copy);
void check_split(const struct change *change);

/* domains.c */
bool pod_is_gated(const json_t *pod);
bool pod_may_use(const json_t *pod, const json_t *node);
void cordon_node(void *arg, json_t *data); /* For later(). */
void check_domains(const struct change *change);

/* autoscaler.c */
bool has_autoscaler(const struct server *server);
void autoscaler_notice(const struct change *change);
bool requests_are_left(void);

/* charges.c */
void check_charges(const struct change *change);

/* restart.c */
void restart_at_rest(void *arg, json_t *edited);
void check_rest(const struct change *change);
