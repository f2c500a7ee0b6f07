/* Between dispatch and the controller of a Workload's owner. Dispatch writes the Workload's status and
 * finalizer and everything on the worker. The owner creates the Workload, keeps its spec current, and writes
 * its own object. */
#pragma once

#include "manager/dispatch/copy/state.h"
#include "manager/dispatch/dispatch.h"

/* How the message begins for an object that is stored past a limit on its size. */
#define SET_ASIDE "It is set aside until it is made smaller"

enum owner_presence {
    OWNER_UNKNOWN, /* Its cache has not synced: nothing is done. */
    OWNER_NONE,    /* The Workload stands alone, or belongs to a kind that Davit does not run. */
    OWNER_GONE, /* Deleted, or it wants this Workload no more: the copy is stopped and the Workload deleted.
                 */
    OWNER_PRESENT,
};

/* What an owner says of one Workload. It starts zeroed. JSON fields are new references, which dispatch drops;
 * strings may point into them. */
struct owner_view {
    enum owner_presence presence;
    /* With OWNER_GONE, set only if the same work may be asked for again: the copy must then be known gone. */
    json_t *object;    /* Gets the Events. Its davit.dev/ annotations apply. */
    json_t *templates; /* What its pods are made from, where `object` has been relieved of that. */
    bool job_remains;  /* With OWNER_GONE: only this Workload is not wanted. */
    bool delegated;    /* Runs on a worker, not on the manager. */
    bool held;         /* Suspended by its user. */
    /* The Workload is about to be rewritten or replaced, so it is neither admitted nor started. */
    bool outdated;
    struct error obstacle; /* Why it cannot be queued, if it has a code. */
    struct needs needs;    /* Only asked while it has no worker, or may move. */
    json_t *claims;        /* As job_claims() gives them; */
    json_t *made_claims;   /* job_made_claims(); */
    json_t *mounts;        /* and job_mounts(). */
    json_t *neighbours;    /* As job_neighbours() gives them. */
    int64_t deadline_s;    /* As job_deadline_s(). */
    json_t *clusters;      /* NULL, or names that restrict it besides the `clusters` annotation. */

    bool started; /* It is stored that this attempt's copy was wholly created. */
    bool stopped; /* Not delegated, or started by Kueue: suspended, without pods, and restored. */
    bool pods_ready;
    json_t *reclaimable; /* While it waits, too. */
    /* What its next copy resumes from: as resume_progress() gives it, or {"jobs": {name: the same}} for
     * several. */
    json_t *progress;
    bool keeps_finished_pods; /* An eviction loses only the work of those that run. */
    bool is_slot;        /* Of a split Job. Without `progress`, its copy would run the others' indexes too. */
    bool about_to_leave; /* Nobody need be preempted for what it holds. */
    bool winding_up;     /* Its copy is now built so as to stop, which is carried to it as an edit. */
    bool may_split;      /* As job_may_split(). */
    /* Its copy is a set of Pods that come and go, each for an original of its own; see `member_tasks`. */
    bool has_members;
    bool serves;          /* Each of its pods is of use alone, so it has not stalled while one is ready. */
    bool resizes_locally; /* It starts no more pods than it has been granted, on the manager too. */
    const char *held_because; /* With `held`, unless it was suspended. Static. */
    int64_t changes_in_ms;    /* When this view may change by itself; 0 for never. */

    enum job_outcome outcome; /* Only once the result is stored on the manager: the copy may go after that. */
    bool cut_short;           /* The outcome is not the copy's own, so the copy must be stopped first. */
    char message[256];
    /* The API server refuses the owner's writes, so a result cannot be stored. Its copy is kept for that, but
     * is not charged once its pods have ended. */
    bool result_refused;

    /* Set to evict it. With withdraw_backoff it then waits as after a PodsReady timeout. */
    const char *withdraw_reason;
    char withdraw_message[256];
    bool withdraw_backoff;

    /* For members of a scheduler group; see struct sched_job. */
    json_t *group;
    bool needs_siblings;     /* It is of no use to start it without the other members. */
    bool siblings_unplaced;  /* Some that were admitted with it have yet to be stored so, or have lost their
                                place. */
    bool group_begun;        /* So its templates can no longer be made smaller. */
    int64_t created_wall_ms; /* Its place in the queue, where that is not the Workload's own age; else 0. */
    const char *split_resource;
    int64_t split_total;
    const char *stretching_set;
    json_t *once_sets;
    /* The owner is storing a decision: dispatch leaves this Workload and its scheduler entry alone. */
    bool committing;
    /* A stored decision for the Workload's current attempt. Dispatch writes it, and frees this. */
    struct placement *placement;
};

/* One call that brings a worker in step with a job's members. */
struct member_task {
    enum member_verb {
        MEMBER_DELETE,
        MEMBER_EDIT,
        MEMBER_CREATE, /* From what `build` gives now. */
    } verb;
    char *name;
    char *uid;     /* The copy's; the original's for one that is to be created. */
    json_t *patch; /* A strategic merge patch. */
};

struct member_tasks {
    struct member_task *at;
    size_t count;
};
void member_tasks_clear(struct member_tasks *tasks);

struct owner;

struct owner_ops {
    /* `report` is of the Workload's placement. */
    void (*describe)(struct owner *owner, const json_t *workload, const struct copy_report *report,
                     struct owner_view *view);
    /* The objects to create on the worker, in order, as copy_build() gives them. options->name is the owner's
     * name, and name_suffix, which is "" except on the manager's own cluster, is already appended to it. */
    json_t *(*build)(struct owner *owner, const json_t *workload, const struct copy_options *options,
                     const char *name_suffix, struct error *err);
    /* Whether the objects of the Workload's copy show a result. Dispatch does not evict or delete such a copy
     * before the owner has stored that. */
    bool (*has_result)(struct owner *owner, const json_t *workload, const struct copy_report *report);
    /* Optional. Asked of an evicted copy, as it was just listed. */
    struct work_at_stake (*at_stake)(struct owner *owner, const json_t *workload,
                                     const struct copy_report *report);
    /* With `has_members`: what the report of a running copy shows to be due. */
    struct member_tasks (*member_tasks)(struct owner *owner, const json_t *workload,
                                        const struct copy_report *report);
    /* With `has_members`: whether a Pod of this name may be a copy of one of them. */
    bool (*has_member)(struct owner *owner, const json_t *workload, const char *name);
    /* One of its Workloads, or a copy, has changed. The key is the owner's "namespace/name". */
    void (*wake)(struct owner *owner, const char *key, const char *workload_key);
    /* Optional. Adds to the array as dispatch_unqueued() does. */
    void (*list_unqueued)(struct owner *owner, json_t *stand_ins);
    /* Optional. As dispatch_slots_by_worker(). */
    json_t *(*slots_by_worker)(struct owner *owner, const char *key);
    /* Optional. Every cache has been listed, so it may act. */
    void (*start)(struct owner *owner);
    /* Whether it has told the scheduler all it must before anything is admitted. */
    bool (*loaded)(struct owner *owner);
    /* Optional. An admission for one of its groups. Until the owner gives each member a `placement`,
     * or lets go, it must report `committing`, and hold in the scheduler the pieces that have no Workload
     * yet. */
    void (*admit_group)(struct owner *owner, const struct decision *decision);
    /* With admit_group: the API server refuses to store this Workload's `placement`, which must be taken
     * back. */
    void (*placement_refused)(struct owner *owner, const json_t *workload, const char *message);
    /* Before an owner is taken for gone it is read once, and this takes in the answer if it still exists.
     * False means that the controller cannot judge it yet. */
    bool (*absorb)(struct owner *owner, json_t *object);
};

/* Embedded in the controller's own struct. */
struct owner {
    const struct owner_ops *ops;
    const char *api_version;
    const char *kind;
    const char *resource;
    const struct job_kind *copy_kinds[3]; /* What its copies can be, without PodGroups; NULL ends the list. */
};

/* Call before returning to the loop after dispatch_new(). Free the dispatch before its owners. */
void dispatch_add_owner(struct dispatch *dispatch, struct owner *owner);
/* Asks for a reconcile over the Workload with this "namespace/name", if there is one. */
void dispatch_touch(struct dispatch *dispatch, const char *key);
/* The same for the Workloads of the job with this "namespace/name". */
void dispatch_touch_job(struct dispatch *dispatch, const struct owner *owner, const char *key);
/* A new array with the keys of those. */
json_t *dispatch_workloads_of(const struct dispatch *dispatch, const struct owner *owner, const char *key);
/* A reconcile for all Workloads of an owner, as when its cache has just synced. */
void dispatch_touch_owned(struct dispatch *dispatch, const struct owner *owner);

/* Whether the write had no effect, and sending it again would fare the same. */
bool write_is_refused(const struct kube_reply *reply);

/* As copy_progress(). */
enum copy_phase dispatch_progress(const struct dispatch *dispatch, const json_t *workload);
/* A new report of the Workload's placement. Accepts NULL. */
const struct copy_report *dispatch_report(const struct dispatch *dispatch, const json_t *workload);
/* Whether a copy that no Workload claims, as after a restore, is kept: any of such a name, or this one. */
bool dispatch_may_reclaim(const struct dispatch *dispatch, const char *namespace, const char *name_prefix);
/* A new array with the `record` of a report of each that was made for this job. */
json_t *dispatch_unclaimed_of(const struct dispatch *dispatch, const char *job_uid);
bool dispatch_keeps_unclaimed(const struct dispatch *dispatch, const char *worker, const char *attempt);
/* How much longer to hold back a write that a later one may make needless; more under load. The wait starts
 * now if *since_ms is 0. */
int64_t dispatch_patience_left_ms(const struct dispatch *dispatch, int64_t *since_ms);
