/* A copy's life on its worker, as one pure function from a state and an event to the next state and a step.
 *
 *     planned ──► creating ──► (resuming) ──► running ──► stopping ──► deleted ──► gone
 *                  │    ▲
 *                  ▼    │        It can be stopped in any earlier phase, too.
 *                 in doubt
 *
 * None of it is stored. A new leader begins each copy as planned, and learns the rest from the job and the
 * worker. Times are monotonic. */
#pragma once

#include "common/kinds/resume.h"
#include "manager/workers/state/roster.h"

enum copy_phase {
    COPY_PLANNED,  /* Not known to be there, and not yet built. */
    COPY_CREATING, /* Its objects are being sent, one by one. */
    COPY_IN_DOUBT, /* The next is to be read first: its create found one there, or got no answer. */
    COPY_RESUMING, /* It is held back, and is being given its job's progress. */
    COPY_RUNNING,  /* It was wholly created. */
    COPY_STOPPING, /* Its objects are being deleted. */
    COPY_DELETED,  /* They are gone, but its pods may not be. */
    COPY_GONE,     /* Absent, without live pods, and not about to appear. */
};

/* The next call that a resuming copy needs. */
enum resume_stage {
    RESUME_NONE,
    RESUME_READ,
    RESUME_SEED,
    RESUME_RELEASE,
};

/* It starts zeroed. */
struct copy_state {
    enum copy_phase phase;
    enum copy_phase stopped_in;
    enum resume_stage resume;
    size_t objects_left;       /* To create. */
    size_t jobs;               /* How many of its objects are jobs; 0 while that is unknown. */
    unsigned failures;         /* Of the present dry run or create. */
    int64_t in_doubt_until_ms; /* An unanswered create may land until then. */
    int64_t confirmed_ms;      /* When the worker's API server last showed it; 0 if never. */
    int64_t excused_until_ms;  /* Reports may lack it until then. */

    int64_t patient_until_ms; /* Once it is to stop: its finished work is waited for until then. */

    bool adds_members; /* What is being created joins a copy that ran already. */
    bool others_run;   /* And has live pods, so a refusal does not end the attempt. */

    /* What has ever been so. */
    bool suspension_refused;
    bool passed_dry_run;
    bool may_exist;
    bool has_run;
};

/* What a reconcile knows. */
struct copy_view {
    const struct worker *worker; /* NULL if it is not registered. */
    const struct copy_report *report;
    int64_t watched_since_ms;
    int64_t grace_ms;      /* The longest that its pods may take to stop. */
    bool under_kueue;      /* Its worker's Kueue would undo a suspension. */
    bool workers_had_time; /* To report to this leader. */
    bool placed_by_us;     /* So every create that there has been is known. */
    bool stored_as_created;
    bool stored_as_ready; /* Its pods have been. */
    bool outdated;        /* Its Workload is about to be rewritten. */
    bool has_result;
    bool has_members;   /* Which of them ought to be there is its owner's business. */
    bool was_suspended; /* Its worker's Kueue has held it back, now or earlier. */
    bool awaits_quota;  /* Now. */

    /* Only while it is planned. */
    bool follows_live_copy; /* An earlier one still runs somewhere. */
    bool forbidden;         /* By the Pod Security level. */
    bool needs_dry_run;
};

enum copy_event_kind {
    COPY_SHOULD_RUN,
    COPY_SHOULD_STOP,
    COPY_WAS_BUILT,
    COPY_WAS_LISTED,
    COPY_DRY_RUN_ANSWERED,
    COPY_CREATE_ANSWERED,
    COPY_NAME_ANSWERED,
    COPY_RESUME_ANSWERED,
    COPY_SUSPEND_ANSWERED,
    COPY_PODS_ANSWERED,
};

/* What has the name that the next object needs. */
enum namesake {
    NAMESAKE_OWN,
    NAMESAKE_PREDECESSOR, /* This job's copy from a time under MultiKueue. */
    NAMESAKE_LEAVING,     /* An earlier attempt's or an earlier job's. */
    NAMESAKE_FOREIGN,
};

struct copy_event {
    enum copy_event_kind kind;
    const struct copy_view *view; /* For all but answers, which come between reconciles. */

    size_t objects; /* Built, and still to create. */
    size_t jobs;    /* Built. */
    bool held_back; /* Built, reported or answered so. */
    bool has_next;  /* Another of its jobs is held back, after the one that was answered for. */

    const struct copy_report *listed;
    bool result_is_due; /* What was listed has a result, which the job has yet to take. */
    struct work_at_stake work;

    enum error_code error;
    int http_status; /* 0 without a response. */
    bool is_job;     /* The next object is. */
    enum namesake namesake;
    bool drops_field; /* In the dry run. */
    bool has_pods;    /* Live ones were listed, or the list was unreadable. */
};

enum copy_action {
    COPY_DO_NOTHING,
    COPY_DO_BACK_OFF,
    COPY_DO_DRY_RUN,
    COPY_DO_BUILD,
    COPY_DO_CREATE,
    COPY_DO_READ_NAME,
    COPY_DO_EXPIRE_NAMESAKE,
    COPY_DO_RESUME,
    COPY_DO_LIST,
    COPY_DO_TEND, /* It is there: edits, resizing and the like may go on. */
    COPY_DO_SUSPEND,
    COPY_DO_DELETE,
    COPY_DO_LIST_PODS,
};

enum copy_notice {
    NOTICE_NONE,
    /* The attempt is to be evicted. */
    NOTICE_REFUSED,
    NOTICE_FORBIDDEN,
    NOTICE_CANNOT_RESUME,
    NOTICE_REMOVED,
    NOTICE_REMOVED_UNSEEN, /* While no leader looked. */
    NOTICE_SUSPENDED,
    /* It waits. */
    NOTICE_AWAITS_EARLIER_COPY,
    NOTICE_AWAITS_QUOTA,
    NOTICE_AWAITS_WORKER,
    NOTICE_AWAITS_FINALIZER,
    NOTICE_AWAITS_PODS,
    NOTICE_MEMBER_REFUSED,
};

struct copy_step {
    struct copy_state state;
    enum copy_action action;
    enum copy_notice notice;
    int64_t wake_in_ms; /* 0 for never. */
};

struct copy_step copy_advance(struct copy_state state, const struct copy_event *event, int64_t now_ms);

/* How far it got before any stopping began, unless it is gone. */
enum copy_phase copy_progress(const struct copy_state *state);
/* Whether none of the creates that this leader has sent can have made a job. */
bool copy_never_landed(const struct copy_state *state);
