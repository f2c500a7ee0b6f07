/* What is remembered of each queued Pod, so that a group is judged without unpacking all of its Pods. Pure.
 */
#pragma once

#include "common/base/map.h"
#include "common/kinds/pod.h"
#include "common/kinds/serving.h"

/* Kueue's condition on a Pod that it is about to delete. */
#define CONDITION_TERMINATION "TerminationTarget"

enum group_form {
    GROUP_OF_ONE, /* A plain Pod, or a replica of a Deployment. */
    GROUP_PLAIN,
    GROUP_STATEFUL_SET,
    GROUP_LEADER_WORKER,
};

/* The Pods that share a Workload. */
struct pod_group {
    enum group_form form;
    char *namespace;
    char *name;         /* Of its Pod, of the plain group, or of the StatefulSet or LeaderWorkerSet. */
    int64_t index;      /* Among a LeaderWorkerSet's groups. */
    struct map members; /* By name. */
    char *workload_key; /* NULL until it is known. */
};

struct pod_member {
    char *name;
    char *uid;
    char *role; /* Its pod set, in a plain group. */
    char *queue;
    char *attempt;      /* In which it was started; NULL if it was not. */
    char *stamp;        /* That its copy ought to have. */
    char *dependencies; /* Its ANNOTATION_DEPENDENCIES, or NULL. */
    json_t *claims;     /* As claims_in(). */
    struct pod_shape shape;
    int64_t group_size;
    int64_t created_ms;
    int64_t gone_by_ms; /* Wall-clock; 0 unless it is being deleted. */
    enum job_outcome outcome;
    bool gated;
    bool has_other_gates;
    bool has_finalizer;
    bool begun; /* Its status shows that a container has run. */
    bool runs;  /* And that none is stuck. */
    bool ready;
    bool leads;  /* A LeaderWorkerSet's group. */
    bool serves; /* A controller replaces it, and it is not meant to end. */
    bool retriable;
    bool terminated; /* It has CONDITION_TERMINATION. */

    uint64_t judged_under; /* Hash of the Pod Security level that it was last checked against; else 0. */
    char *violation;       /* Of that level, or NULL. */

    /* These outlast a change of the Pod. */
    uint64_t shown;           /* Hash of what its status was last made from. */
    int64_t missing_since_ms; /* Monotonic. Since when a report has lacked its copy; else 0. */
    bool copy_was_deleted;
    bool copy_has_begun; /* One that is being deleted is no longer shown. */
};

/* Whether a Pod's status shows that a container has run. */
bool pod_has_begun(const json_t *status);

/* `before` is the Pod of that name as it was last seen, or NULL. */
struct pod_member *pod_member_new(const json_t *pod, const struct pod_member *before);
void pod_member_free(void *pointer);

/* New groups without members: the one that a Pod belongs to, and the one that a Workload is for. */
struct pod_group *pod_group_of(const json_t *pod);
struct pod_group *pod_group_for(const json_t *workload);
void pod_group_free(void *pointer);
/* A new string that tells groups apart. */
char *pod_group_key(const struct pod_group *group);
/* NULL unless it is of a StatefulSet or a LeaderWorkerSet. */
const struct serving_kind *pod_group_parent_kind(const struct pod_group *group);
/* Whether a Workload that is not named after the group's parent is the group's all the same. `parent` may be
 * NULL. */
bool pod_group_inherits(const struct pod_group *group, const json_t *parent, const json_t *workload);
/* Whether a Pod of this name is one of the group's, or will be once its controller has made it. */
bool pod_group_expects(const struct pod_group *group, const char *name);
/* A new "namespace/name", as under Kueue; NULL without `speaker`: its only Pod, or its parent. */
char *pod_group_workload_key(const struct pod_group *group, const json_t *speaker);
