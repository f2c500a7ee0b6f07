/* One group of Pods as a reconcile sees it, and the pure decisions about it. */
#pragma once

#include "manager/jobs/step.h"
#include "manager/pods/member.h"

enum member_standing {
    MEMBER_OUT,     /* It has failed, is being deleted, or ended in an earlier group of this name. */
    MEMBER_STARTED, /* In this attempt. It may have succeeded since, in this one or an earlier. */
    MEMBER_STALE,   /* It was started, and may run no longer. */
    MEMBER_DUE,     /* Its Workload has a place for it. */
    MEMBER_WAITS,
    MEMBER_EXCESS,
    MEMBER_MISFIT, /* It is unlike the pods that the Workload asks for. */
};

struct member_view {
    struct pod_member *member;
    const char *set;
    const struct copy_object *copy; /* NULL if none is reported. */
    enum member_standing standing;
};

struct group_view {
    /* Given. */
    const struct pod_group *group;
    const json_t *parent;   /* Its StatefulSet or LeaderWorkerSet; NULL if it has none, or that is gone. */
    const json_t *workload; /* NULL if it has none. */
    const struct copy_report *report;
    const struct worker *worker; /* Of its placement, or NULL. */
    const struct catalog *catalog;
    json_t *(*pod)(void *arg, const struct pod_group *group,
                   const struct pod_member *member); /* A new reference. */
    void *pod_arg;
    int64_t now_ms;
    int64_t wall_ms;

    /* From group_assess(). */
    struct member_view *members; /* Started ones first, then by age. */
    size_t count;
    bool wanted; /* It is to have a Workload. */
    bool delegated;
    bool serves;
    bool started; /* Some member is, in this attempt. */
    enum job_outcome outcome;
    char message[256];
    json_t *job;           /* Of pod_group_kind; NULL if there is nothing to describe it by. */
    struct error obstacle; /* Why it cannot be queued as it is. */
    bool outgrown;         /* Its quota is for other pods than it now has, and must be asked for anew. */
};

#define MEMBERS_EACH(view, each)                                                                             \
    for (struct member_view * (each) = (view)->members; (each) < (view)->members + (view)->count; (each)++)

/* assess.c */
void group_assess(struct group_view *view);
void group_view_clear(struct group_view *view);
#define AUTO_GROUP_VIEW __attribute__((cleanup(group_view_clear))) struct group_view
/* Whether it takes one of its group's places. */
bool member_is_active(const struct pod_member *member);
/* Whether it may be running on the manager cluster. */
bool member_runs_here(const struct pod_member *member, int64_t wall_ms);
/* Whether its copy has ended by itself, and it has yet to show that. */
bool member_owes_result(const struct member_view *each);
/* The same for its start. Were the copy deleted now, the Pod would run a second time. */
bool member_owes_start(const struct member_view *each);
/* Whether the group will have ended once each member shows its copy's result. */
bool group_has_result(const struct group_view *view);

/* group_job.c */
/* Sets the view's `job`, `obstacle`, `outgrown` and each member's `set`. */
void group_describe(struct group_view *view);
/* Among the members that wait: those that are unlike the pods of their set in the stored Workload. */
void group_find_misfits(struct group_view *view);
/* Sets the claims, made_claims and mounts of an owner_view. */
void group_claims(const struct group_view *view, struct owner_view *owner);
/* The entry of the parent's volumeClaimTemplates that a claim is made from, or NULL. */
const json_t *group_claim_template(const struct group_view *view, const char *claim);

/* workload_fit.c. Clear the result afterwards. */
struct job_fit group_fit(const struct group_view *view);

/* decide.c */
enum pod_action {
    POD_NOTHING,
    POD_SHOW_COPY,
    POD_RESET,     /* It never ran, and waits for another copy. */
    POD_FAIL,      /* It ran, and its copy is no more. */
    POD_TERMINATE, /* Says why it is about to be deleted. */
    POD_DELETE,
    POD_UNGATE,
    POD_LET_GO, /* Of its finalizer. */
    POD_HOLD,   /* Gives it that again. */
};

struct pod_step {
    enum pod_action action;
    const struct member_view *of;
    uint64_t shows;     /* With POD_SHOW_COPY: for the member's `shown`. */
    bool silent;        /* With the same: its worker has been for so long that it is not ready. */
    const char *reason; /* With POD_FAIL and POD_TERMINATE, and POD_DELETE of one in excess. Borrowed. */
    const char *message;
    int64_t wake_in_ms;
};
/* What concerns the members that have been started. It comes before the Workload is put right. */
struct pod_step group_follow(const struct group_view *view);
/* And what comes after. */
struct pod_step group_advance(const struct group_view *view);

/* shown_status.c. Each gives the whole new status of an original. */
json_t *shown_copy_status(const json_t *pod, const json_t *copy_status, const char *worker, bool silent,
                          int64_t wall_ms);
json_t *shown_reset_status(const json_t *pod, int64_t wall_ms);
json_t *shown_failed_status(const json_t *pod, const char *reason, const char *message, int64_t wall_ms);

/* copies.c */
struct member_tasks group_tasks(const struct group_view *view);
/* The objects to create for the members that are due. */
json_t *group_build(const struct group_view *view, const struct copy_options *options,
                    const char *name_suffix, struct error *err);
