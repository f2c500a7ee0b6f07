/* What to do next about one Workload: a pure function of what is stored, what its worker shows, and the time.
 */
#pragma once

#include "manager/dispatch/copy/identity.h"
#include "manager/dispatch/lost_worker.h"
#include "manager/dispatch/owner.h"
#include "manager/dispatch/provisioning/answer.h"
#include "manager/dispatch/stall.h"
#include "manager/workload/workload.h"

/* A reason to evict that is not stored yet. */
struct finding {
    char reason[48];     /* Empty if there is none. */
    char preemption[48]; /* For the reason Preempted: which kind. */
    char message[800];
    bool deactivates; /* Only a person can tell whether it should run again. */
};

struct workload_view {
    const json_t *workload;
    const struct owner_view *owner;
    const struct settings *settings;
    struct route route; /* From the admission's ClusterQueue on, if it has one. */
    int64_t now_ms;
    int64_t wall_ms;

    const struct placement *decision; /* The scheduler's, not stored yet. */
    bool decision_in_doubt;           /* It was sent for this version of the Workload, and may still land. */
    const char *wait_message;         /* The scheduler's, not stored yet. */
    const char *wait_reason;
    const json_t *priority_class;   /* The WorkloadPriorityClass of a foreign Workload, or NULL. */
    const struct error *bad_demand; /* Why its pods cannot be counted, or NULL. */
    bool admissions_blocked;        /* By waitForPodsReady.blockAdmission. */
    bool awaits_device_counts;      /* Else it would go to whichever worker counts a new selector first. */
    const struct finding *finding;

    const struct worker *worker; /* Of its placement; NULL if that is not registered. */
    int64_t absent_since_ms;     /* When that was first noticed. */
    const struct copy_report *report;
    enum copy_phase copy;
    bool copy_impossible; /* No create can have succeeded. */
    int64_t create_in_doubt_until_ms;
    bool copy_has_result;
    bool copy_suspended;       /* By its worker, which lets it start when that has quota for it. */
    bool copy_waits;           /* And for long enough to say so. */
    const struct stall *stall; /* NULL while nothing current is known of its pods. */
    bool stalled_here_before;
    struct check_answer *answers; /* Of its provisioning checks. */
    size_t answer_count;
    int64_t unreachable_since_ms; /* Its worker, while it waits for nodes. */
    bool awaits_siblings;         /* Other parts of its job wait for their nodes. */
    bool nodes_never_came;        /* Its pods lack nodes that its worker was trusted to add, and it has other
                                     flavors. */
    bool pods_linger;             /* Its job has ended, and some may still run. */
    const char
        *result_worker; /* It is not placed, and this worker has come back with its last attempt's result. */
};

enum workload_action {
    WORKLOAD_NOTHING,
    WORKLOAD_WRITE_STATUS,
    WORKLOAD_DEACTIVATE,
    WORKLOAD_FOLLOW_CLASS,
    WORKLOAD_DROP_FINALIZER,
    WORKLOAD_DELETE,
    WORKLOAD_DELETE_OWNER,
    WORKLOAD_RUN_COPY,
    WORKLOAD_STOP_COPY,
    WORKLOAD_STOP_PODS,
};

/* What the scheduler should hold for it. */
enum standing {
    STANDING_AS_STORED,
    STANDING_BLOCKED,
    STANDING_WANTS_WORKER,
    STANDING_WANTS_DOMAINS,
    STANDING_DECIDED, /* What it decided. */
    STANDING_OUT,
};

enum write_haste {
    HASTE_NOW,
    HASTE_SOON, /* Worth a short wait, in case a later write makes it needless. */
    HASTE_LAZY, /* Nothing waits for it. */
};

struct workload_step {
    enum workload_action action;
    enum standing standing;
    enum write_haste haste;
    json_t *status;     /* A new reference, with WORKLOAD_WRITE_STATUS. */
    int64_t wake_in_ms; /* 0 for never. */
    char delay[640];    /* Why a placed Workload cannot go on, for an Event; or empty. */
    bool awaits_worker; /* Only the worker's return, or a person, ends that. */
};

struct workload_step workload_decide(const struct workload_view *view);

/* The longest that its pods may take to stop. */
int64_t termination_grace_ms(const json_t *workload);
/* Whether the job may be started elsewhere although its copy cannot be confirmed gone. */
bool may_abandon_copy(const struct workload_view *view, struct workload_step *step);

/* Whether another controller runs its pods. */
bool is_foreign(const struct workload_view *view);
/* Whether waitForPodsReady applies to such a Workload, and it is not ready. */
bool foreign_awaits_pods(const struct workload_view *view);

/* The rest is shared by the files that make up the decision. */

/* Whether a time has come; if not, the step is to wake then. */
bool step_is_due(struct workload_step *step, int64_t in_ms);
/* Edits the status if a Workload that holds quota must be evicted. */
bool decide_eviction(const struct workload_view *view, json_t *status, struct workload_step *step);
/* Counts a requeue too, and deactivates it past the limit. */
bool decide_backoff_eviction(const struct workload_view *view, json_t *status, const char *reason,
                             const char *message);
bool decide_stall_eviction(const struct workload_view *view, json_t *status, struct workload_step *step);
/* The cause is as stall_cause() gives it. */
bool decide_readiness_timeout(const struct workload_view *view, json_t *status, int64_t timeout_ms,
                              const char *cause);
bool decide_foreign_timeout(const struct workload_view *view, json_t *status, struct workload_step *step);
/* Whether its controller has given its quota back. Server-side apply leaves the admission, which is Davit's
 * field. */
bool foreign_is_released(const struct workload_view *view);
/* Until then. */
void decide_foreign_evicted(const struct workload_view *view, json_t *status, struct workload_step *step);
/* Puts off its return to the queue for as long as any check in the state Retry asks. */
void decide_retry_delay(const struct workload_view *view, json_t *status);
void decide_readiness(const struct workload_view *view, json_t *status, struct workload_step *step);
/* Whether its worker has been silent for more than the moment that a missed probe or a new leader explains.
 */
bool worker_is_silent(const struct workload_view *view, struct workload_step *step);
/* Whether its worker has been silent for long enough to leave. If not yet, the step says so. */
bool worker_is_lost(const struct workload_view *view, struct workload_step *step);
/* Edits the status if a check has rejected the Workload. */
bool decide_rejection(const struct workload_view *view, json_t *status);
/* Puts the answers of its provisioning checks into the status. */
void decide_checks(const struct workload_view *view, json_t *status);
/* These two evict it so that another flavor or worker is tried, and count nothing against it. */
bool decide_unprovisioned_eviction(const struct workload_view *view, json_t *status);
bool decide_nodeless_eviction(const struct workload_view *view, json_t *status, struct workload_step *step);
/* When its wait for a dear worker began again; 0 if it counts from the job's creation. */
int64_t waits_anew_since_ms(const json_t *status);
/* The first of its provisioning checks that is not Ready, or NULL. */
const json_t *awaited_provisioning(const struct route *route, const json_t *status);
/* Begins, describes or ends a placed Workload's wait for nodes. */
void decide_provisioning_wait(const struct workload_view *view, json_t *status);
void decide_pending(const struct workload_view *view, json_t *status, struct workload_step *step);
