/* What the files of this library share. All of it is memory that a new leader can do without. */
#pragma once

#include "common/controller/reconciler.h"
#include "manager/dispatch/counters.h"
#include "manager/dispatch/decide.h"
#include "manager/dispatch/dependencies/users.h"
#include "manager/dispatch/devices.h"
#include "manager/own_cluster/own_cluster.h"
#include "manager/workload/job_reference.h"

/* A listing of one attempt's objects, read from the worker itself. */
struct copy_listing {
    size_t next_kind;
    json_t *found;
};

/* How a copy stands with the quota of its worker's own Kueue. */
enum worker_quota {
    WORKER_QUOTA_UNSEEN,
    WORKER_QUOTA_ASKED,
    WORKER_QUOTA_HELD,
    WORKER_QUOTA_RETURNED,
};

/* How far the stopping of a finished job's pods has come. */
enum linger_stage {
    LINGER_EXPIRE,
    LINGER_DELETE,
    LINGER_WAIT,
    LINGER_DELETE_COPY, /* They may not be touched, or the copy is not to be kept anyway. */
};

/* The decision to place it, and the writes of its status. */
struct pending_write {
    struct placement *decision; /* Until it is stored. */
    int64_t decided_generation;
    char *sent_for;            /* The resourceVersion of a write of it that got no answer. */
    int64_t in_doubt_until_ms; /* An unanswered write may land until then. */
    bool refused;              /* The last one was. */
};

/* A copy's dealings with its worker's own Kueue. */
struct worker_wait {
    enum worker_quota quota;
    int64_t since_ms; /* When it was first seen suspended; 0 if never. */
};

/* The pods that outlive their job. */
struct linger {
    int64_t ended_ms;   /* When the job was first seen ended with some still live; 0 if never. */
    int64_t runs_on_ms; /* For how long after that they are left alone. */
    enum linger_stage stage;
    json_t *pods; /* Those that the present stage has yet to deal with; NULL until they are listed. */
};

/* The job's edits, on their way to the copy. */
struct edits {
    uint64_t basis;     /* A hash of what the copy's editable fields were last built from. */
    uint64_t built;     /* And of those fields. */
    json_t *queue;      /* Objects, each with the patch to check against it. */
    json_t *due;        /* The part of the first patch that is missing on the worker. */
    json_t *grows_from; /* The sets that it grows, each with the count that the copy has now. */
    bool shrinks;
    bool continues;            /* The worker takes the patch only in steps, and this is not the last. */
    int64_t shrunk_ms;         /* When an edit that takes pods away was last sent. */
    int64_t in_doubt_until_ms; /* An unanswered one may land until then, and undo any that follows. */
    char *refusal;
};

/* Further pods that the job asks for. */
struct growth {
    bool queued;
    int64_t generation; /* Of the Workload that asked. */
    char *wait_message;
    struct placement *placement;
};

/* Its requests for nodes. */
struct provisioning {
    char *site;      /* Where they are made; NULL if it has no provisioning check. */
    char *request;   /* The id of the last that it set out to create. */
    json_t *unsent;  /* That one's objects. */
    char *refusal;   /* Of one of them. */
    int64_t seen_ms; /* Since when its request has been known to exist. */
    char *fault;     /* The last failure to create one that may pass. */
    int64_t unanswered_since_ms;
    int64_t unreachable_since_ms;
    bool asked;
    bool sends; /* These two: in the latest reconcile. */
    bool unanswered;
};

/* One attempt, from the decision to place it until its release. */
struct run {
    struct attempt attempt;
    int64_t watched_since_ms;
    bool placed_by_us;
    struct finding *finding;
    struct pending_write write;

    struct provisioning provisioning;
    struct copy_state copy;
    json_t *objects;     /* Those that had to be created, until all are. */
    json_t *held_copies; /* While it resumes: its jobs that have yet to be released, as last seen. */
    struct copy_listing listing;
    struct stall stall;
    json_t *members_sent; /* When each recent task was sent, since reports may not show it yet. */
    json_t *used_nodes;   /* The names of those that it has had pods on since it last had all its pods. */
    struct worker_wait worker_wait;
    struct linger linger;
    struct edits edits;
    struct growth growth;
    struct ungater *ungater; /* NULL until its topology assignment calls for one. */
    json_t *overdrawn; /* By set: what it was granted, while it is charged for more because pods overlap. */
    json_t *groups_deleted; /* UIDs, which reports may still show. */
    char *refusal;          /* The last words of the worker's about the copy itself. */
    bool stamped;           /* A copy without Davit's labels has been given them, or may not be. */

    int64_t worker_absent_since_ms;
    bool awaits_worker;
    char *silence; /* What it does about its silent worker, or NULL. */
};

/* One Workload. */
struct tracked {
    const char *key;
    struct owner *owner;
    char *owner_key;
    char *cluster; /* With `attempt`: its stored placement. */
    char *attempt;
    char *last_attempt; /* While it has none: the one before, if any. */
    struct run *run;
    struct finished_count *tally;
    json_t *
        setbacks; /* Worker to {"count", "atMs", "untilMs", "why", "stalled"?: the first attempt that did}. */
    json_t *cannot_resume_on; /* Names of workers, or NULL. */
    char *last_worker;        /* Where it last had pods, or NULL. */
    json_t *claims_given;     /* "<claim's UID> <owner's UID>" of each such write that was sent; or NULL. */
    char *moves_to;           /* The worker for whose sake its waiting copy was withdrawn, or NULL. */
    char *wait_message;
    const char *wait_reason; /* Static. */
    char *adoption_waits;    /* Why it cannot be taken over from MultiKueue yet, or NULL. */
    json_t *inspected;       /* By attempt: the jobs of unclaimed copies that may be its own. */
    int64_t unwritten_since_ms;
    int64_t refused_until_ms; /* The API server refused its admission, so it stays out of its queue. */
    unsigned news;            /* What the status write under way is to announce. */
    unsigned milestones;      /* And what it is to count. */
    int64_t fed_generation;
    bool holds; /* It has quota reserved. */
    bool finished;
    bool is_slot;
    bool lacks_nodes; /* It is placed, and a provisioning check is Pending. */
    bool fed;         /* The scheduler has been told of it. */
    bool explained;   /* This leader has heard why it waits. */
    bool unready;     /* It counts for blockAdmission. */
    bool seeking;     /* A new leader waits for it: it has yet to find its copy, or to ask for more pods. */
    bool kept_out;    /* It waits, but not in the scheduler's line. */
    bool may_enter;   /* And its queues have changed since. */
    bool owner_gone;
    bool lacks_finalizer;  /* It was found so, as `kubectl davit cleanup` leaves it. */
    bool copy_expired;     /* Its finished copy is in another job's way. */
    bool inherited;        /* MultiKueue's objects under its name are this job's. */
    bool leftovers_may_go; /* A reconcile has seen those as they are now, and adopts no more of them. */
};

struct dispatch {
    struct dispatch_env env;
    struct cache *workloads;
    struct reconciler *reconciler;
    struct map tracked;    /* By key. */
    struct map by_attempt; /* Those with a placement. */
    struct map by_last_attempt;
    struct map seeking_claims; /* By key: those that make claims, or name some and have no worker. */
    struct map owners;         /* By "<apiVersion> <kind>". */
    struct map catalog_versions;
    struct map tallies;
    struct sweep *sweep;
    struct sites *sites;
    json_t *flavor_setbacks; /* See provisioning/setbacks.h. */
    struct unclaimed *unclaimed;
    struct own_cluster *own_cluster;
    struct dependency_users *dependency_users;
    struct device_selections *device_selections;
    struct timer *startup;
    struct timer *pump;
    json_t *openings;     /* Worker to when its Kueue got quota back that may still be free, or 0. */
    int64_t next_move_ms; /* No waiting copy is moved before this. */
    size_t unfed;
    size_t unready;
    size_t seeking;
    size_t entering; /* Those that may enter. Nothing is decided until they have, or this time has come: */
    int64_t entering_until_ms;
    int64_t synced_ms;
    bool synced;  /* Every cache has been listed, so reconciles may act. */
    bool loaded;  /* Every Workload has had a reconcile. */
    bool running; /* Workers have had time to report, so the scheduler may decide. */
};

/* One reconcile over one Workload. */
struct reconcile {
    struct dispatch *dispatch;
    struct tracked *tracked;
    const json_t *workload;
    const struct owner_view *owner;
    struct workload_view view;
};

/* tracked.c */
void tracked_update(struct dispatch *dispatch, const char *key, const json_t *workload);
void tracked_free(struct dispatch *dispatch, struct tracked *tracked);
/* The run of the Workload's current attempt, begun if there is none. */
struct run *run_for(struct dispatch *dispatch, struct tracked *tracked, const json_t *workload);
void run_end(struct dispatch *dispatch, struct tracked *tracked);
/* Has the attempt evicted, unless a reason is already noted. */
void run_find(struct dispatch *dispatch, struct tracked *tracked, const char *reason, const char *format, ...)
    PRINTF_LIKE(4);
/* Keeps the Workload off its present worker for a time that doubles with each setback there. */
void tracked_set_back(struct dispatch *dispatch, struct tracked *tracked, int64_t first_ms, const char *why);
void tracked_set_unready(struct dispatch *dispatch, struct tracked *tracked, bool unready);
void tracked_set_may_enter(struct dispatch *dispatch, struct tracked *tracked, bool may_enter);
void tracked_set_seeking(struct dispatch *dispatch, struct tracked *tracked, bool seeking);
void tracked_set_seeks_claims(struct dispatch *dispatch, struct tracked *tracked, bool seeks);
void dispatch_touch_all(struct dispatch *dispatch, const char *key_prefix);

/* Whether the worker shows the result of the attempt that the Workload last left. */
bool tracked_has_late_result(const struct tracked *tracked, const json_t *workload,
                             const struct worker *worker);

/* reconcile.c */
void owner_view_clear(struct owner_view *view);
void reconcile_workload(void *arg, const char *key);
void reconcile_call(const struct reconcile *reconcile, struct kube_api *api,
                    const struct kube_request *request, reconcile_reply_fn *on_reply);
void reconcile_again(const struct reconcile *reconcile, int64_t delay_ms);

/* writes.c */
void write_status(const struct reconcile *reconcile, const json_t *status, enum kube_priority priority);
void write_step(const struct reconcile *reconcile, const struct workload_step *step);
void write_finalizer(const struct reconcile *reconcile);
void write_confirm_owner(const struct reconcile *reconcile);

/* demand.c: a Workload in the scheduler's terms. */
struct demand {
    struct sched_pod_set *pod_sets;
    size_t count;
    json_t *held; /* What the pod sets point to. */
    struct error fault;
    bool uncounted; /* The fault is that some of its devices are charged to no quota. */
};
void demand_count(const struct reconcile *reconcile, struct demand *demand);
void demand_clear(struct demand *demand);
/* A new value for status.resourceRequests. */
json_t *demand_requests(const struct demand *demand);
/* The fields that say who asks, without what it holds or where it may go. */
struct sched_job demand_job(const struct reconcile *reconcile, const struct demand *demand);
void demand_feed(const struct reconcile *reconcile, const struct demand *demand, enum standing standing);
void demand_feed_pods(struct scheduler *scheduler, const char *key, const struct copy_report *report);
/* The names of the other workers that have room for a placed Workload now, as a new array. */
json_t *demand_other_workers(const struct reconcile *reconcile, const struct demand *demand);

/* copy/waiting.c */
/* Adds to the view whether the copy waits for its worker's quota. */
void waiting_observe(struct reconcile *reconcile);
/* Withdraws such a copy if that is worth while. Returns whether it made a call. */
bool waiting_move(const struct reconcile *reconcile, const struct demand *demand);

/* provisioning/reconcile.c */
/* Adds to the view what its provisioning checks say. It comes after supervise_observe(). */
void provisioning_observe(struct reconcile *reconcile);
void provisioning_view_clear(struct workload_view *view);
/* Creates the next object of a request that is missing. Returns whether that is the reconcile's step. */
bool provisioning_send(const struct reconcile *reconcile);
void provisioning_end(struct dispatch *dispatch, struct provisioning *provisioning);
/* Whether a check of a queue without workers would ask for this pod set's nodes. */
bool provisioning_covers(const struct reconcile *reconcile, const json_t *pod_set);
/* Whether nodes were granted so lately that they may still be starting. */
bool provisioning_awaits_nodes(const struct reconcile *reconcile);
/* For an eviction because nodes did not come: its worker is not trusted with its flavors for a time. */
void provisioning_set_back(const struct reconcile *reconcile);
/* New values for sched_job.cannot_grow, or NULL: for a waiting job, and for a running one's further pods. */
json_t *provisioning_cannot_grow(const struct reconcile *reconcile);
json_t *provisioning_pins(const struct reconcile *reconcile, const struct placement *placement);

/* decisions.c */
void decisions_pump(void *arg);
bool decisions_blocked(const struct dispatch *dispatch);

/* adopt/reconcile.c. True, with the step to take, while adoption comes before anything else. */
bool adopt_first(const struct reconcile *reconcile, struct workload_step *step);
/* Holds back a step that would let the Workload go before what MultiKueue made for it. */
void adopt_last(const struct reconcile *reconcile, struct workload_step *step);
/* Gives an adopted copy Davit's labels. MultiKueue's account may not patch jobs, so nothing depends on it. */
void adopt_stamp(const struct reconcile *reconcile);
/* How long what MultiKueue made for a Workload on this worker must stay; INT64_MAX until further notice. */
int64_t adopt_leftovers_wait_ms(const struct dispatch *dispatch, const struct tracked *tracked,
                                const struct worker *worker, const struct copy_report *report);
/* A worker in reach where MultiKueue's job may still run or, with `workloads_too`, anything of it is yet to
 * be deleted; or NULL. */
const char *inherited_elsewhere(const struct reconcile *reconcile, bool workloads_too);

/* restore/reconcile.c. True, with the step to take, while an unclaimed copy may be this Workload's. */
bool reclaim_first(const struct reconcile *reconcile, const struct demand *demand,
                   struct workload_step *step);

/* copy/sweep.c */
/* How long the copy of a job that has ended so is kept. */
int64_t sweep_retention_ms(const struct settings *settings, bool succeeded);
/* For how much longer a finished Workload's copy is kept. */
int64_t sweep_keep_ms(const struct dispatch *dispatch, const struct tracked *tracked,
                      const struct copy_report *report);

/* copy/launch.c */
bool worker_runs_kueue(const struct worker *worker);
/* Whether the Pod Security level of the Workload's namespace on the manager allows the job or, unless NULL,
 * this edit of its copy. */
bool launch_allowed(const struct reconcile *reconcile, const json_t *edit, struct error *err);
json_t *launch_plan(const struct reconcile *reconcile, struct error *err);
/* The worker that still shows an earlier attempt, as a lost one does on its return; or NULL. */
const char *launch_earlier_copy(const struct reconcile *reconcile);
/* A new path for a built object, or for its collection. NULL if its kind is unknown. */
char *copy_path(const json_t *object, const char *namespace, const char *name);
/* The same for a reported one. */
char *copy_object_path(const struct copy_object *object, const char *namespace);
char *copy_kind_path(const char *api_version, const char *kind, const char *namespace, const char *name);
/* Whether an object is one of the jobs that make up a copy, rather than a PodGroup. */
bool copy_is_job(const json_t *object);

/* copy/listing.c. A new report once the listing is complete; until then NULL. */
const struct copy_report *copy_listing_take(const struct reconcile *reconcile);
void copy_listing_clear(struct copy_listing *listing);
#define ACCEPT_METADATA_LIST "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
/* A new path that lists this attempt's live Pods, with a further field selector or "". */
char *copy_live_pods_path(const struct reconcile *reconcile, const char *also);

/* copy/steps.c. Works towards a running copy. Returns whether it is there, with no call made. */
bool run_copy(const struct reconcile *reconcile);
void stop_copy(const struct reconcile *reconcile);

/* Creates the members that the owner's `build` gives now, beside those that run. */
void copy_add_members(const struct reconcile *reconcile);

/* copy/members.c */
/* Takes the next of its owner's member tasks. True when none is left. */
bool members_tend(const struct reconcile *reconcile);
/* Whether this object of a plan is to be created now. Notes that it is. */
bool members_take(const struct reconcile *reconcile, const json_t *object);

/* supervise.c */
void tell_of_pods(const struct reconcile *reconcile);
/* Adds to the view how the pods of an admitted job fare. */
void supervise_observe(struct reconcile *reconcile);

/* copy/linger.c: the pods that a finished job leaves running. */
bool linger_observe(const struct reconcile *reconcile);
void linger_stop(const struct reconcile *reconcile);

/* copy/made_claims.c */
/* A new array: those of the job's that an earlier copy left on its present worker. */
json_t *made_claims_kept(const struct reconcile *reconcile, const char *copy_name);
/* Forgets those that have gone, which tie the job to no worker. */
void made_claims_review(const struct reconcile *reconcile, struct owner_view *owner);
/* Returns whether the Workload's next step must wait. */
bool made_claims_tend(const struct reconcile *reconcile);

/* copy/stand_aside.c. Returns whether it made a call. */
bool stand_aside(const struct reconcile *reconcile);

/* copy/edits.c. True when the copy is up to date. */
bool edits_carry(const struct reconcile *reconcile);
/* Notes that the copy is being created from this plan. */
void edits_begin(const struct reconcile *reconcile, const json_t *plan);

/* topology/reconcile.c */
/* Gives waiting Pods their domains. Returns whether it made a call. */
bool ungater_tend(const struct reconcile *reconcile);
/* Whether a reported problem is only the short wait for that. */
bool ungater_explains(const struct reconcile *reconcile, const struct pod_problem *problem);
/* The copy's live Pods, as ungating.h takes them. NULL while they are being read, perhaps with this
 * reconcile's call. */
const json_t *ungater_pods_by_set(const struct reconcile *reconcile);
void ungater_end(struct run *run);

/* resize.c */
/* A new demand, with the counts that hold quota in place of those asked for. */
struct demand resize_held(const struct reconcile *reconcile, const struct demand *demand);
void resize_admission(const struct reconcile *reconcile, const struct demand *demand);
/* Takes back quota that overlapping pods took without queueing, before a larger job could grow into it. True
 * while that is under way. */
bool resize_repay(const struct reconcile *reconcile, const struct demand *demand);
/* Whether it wants further pods, and is about to tell the scheduler. */
bool resize_will_ask(const struct reconcile *reconcile, const struct demand *demand);
/* An edit may take long to reach the copy, and nothing is to be held meanwhile for pods that it no longer
 * wants. */
void resize_drop_stale_wish(const struct reconcile *reconcile, const struct demand *demand);
void resize_end(struct dispatch *dispatch, struct tracked *tracked);
