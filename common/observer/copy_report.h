/* What a report says of one attempt on one worker. Objects with a controller are left out: they are an
 * operator's, not Davit's. Reports lag, so a copy that was just created may be missing. An object's status
 * goes back to an older resourceVersion only with its store. */
#pragma once

#include "common/kinds/kind.h"

/* Strings that a report leaves out are NULL. */
struct copy_object {
    const char *api_version;
    const char *kind;
    const char *name;
    const char *uid;
    const char *resource_version;
    const char *created;
    const struct job_kind *job_kind; /* NULL for what only goes with a job, such as a PodGroup. */
    const json_t *status;
    const char *limits; /* Its ANNOTATION_LIMITS. */
    bool suspended;
    bool resuming; /* Davit holds it back, which does not count as suspended. Its status means nothing yet. */
    bool deleting;
    bool gone; /* It was deleted after it had ended, and is shown until the manager releases it. */

    /* Of what MultiKueue made. */
    const char *origin;
    const json_t *finalizers;
};

struct pod_problem {
    const char *reason; /* Such as "ImagePullBackOff". */
    const char *message;
    const char *name; /* Of one Pod that has it. */
    const char *kind; /* If set, this is an Event about the object of this kind and name instead. */
    int64_t at_ms;    /* When that was last repeated, by the worker's clock. */
    bool refuses;     /* Pods cannot be made. */
    bool waits;       /* They are only held back, for the worker's own quota or for their gang. */
};

struct pod_summary {
    int64_t live;          /* Not yet Succeeded or Failed; terminating ones count. */
    int64_t unbound;       /* Live, and without a node. */
    const json_t *bound;   /* {set: n} that have been given a node, whether or not they have ended since. */
    const json_t *nodes;   /* {set: {node: n}} of the live ones. */
    const json_t *history; /* As pod_history_finish() gives it. */
    struct pod_problem *problems;
    size_t problem_count;

    const json_t *sets;  /* {set: n} of the live ones. An outdated agent reports neither this nor the rest. */
    int64_t terminating; /* A live one is in one of these three at most. */
    int64_t ready;
    int64_t blocked;
    int64_t ended;
    int64_t succeeded; /* These two leave out those that ended as they were deleted. */
    int64_t failed;
    const json_t *failed_pods; /* A few, also of those that have gone or restarted; may be NULL. */
    int64_t progress;          /* Changes when a Pod first becomes ready, or succeeds. */
    int64_t failures;          /* Failed or vanished Pods and restarts, after which controllers back off. */
    int64_t restarts;          /* Of the containers of those that live and are not terminating. */
    int64_t oldest_created_ms; /* Of the live ones, until there is progress; else 0. */
    int64_t
        mean_created_ms; /* Of the live ones, by the worker's clock, once some other has succeeded; else 0. */
};

struct copy_report {
    json_t *record; /* The report's own form, which the rest points into. NULL if the worker has nothing. */
    const char *job_uid;
    const char *namespace;
    const char *operator_group; /* The apiVersion of a PodGroup that its operator made. */
    struct copy_object *objects;
    size_t object_count;
    struct pod_summary pods;
};

/* Takes over the reference, which may be NULL. Never returns NULL. */
const struct copy_report *copy_report_read(json_t *record);
/* Accepts NULL. */
void copy_report_free(const struct copy_report *report);

static inline void copy_report_free_pointee(const struct copy_report **report)
{
    copy_report_free(*report);
}
#define AUTO_REPORT __attribute__((cleanup(copy_report_free_pointee))) const struct copy_report

/* Declares `item`, a pointer to each object. */
#define REPORT_EACH(report, item)                                                                            \
    for (const struct copy_object *(item) = (report)->objects;                                               \
         (item) && (item) < (report)->objects + (report)->object_count; (item)++)

/* How many of its objects are jobs that are not being deleted. */
size_t copy_report_jobs(const struct copy_report *report);
/* The first object with this apiVersion and kind, either of which may be NULL for any; or NULL. */
const struct copy_object *copy_report_find(const struct copy_report *report, const char *api_version,
                                           const char *kind);
bool copy_report_has_uid(const struct copy_report *report, const char *uid);
bool copy_report_suspended(const struct copy_report *report);
bool copy_report_resuming(const struct copy_report *report);
/* Whether it is a job, and its own status says that it has ended. */
bool copy_object_ended(const struct copy_object *object);
