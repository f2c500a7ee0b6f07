/* Pods that are queued by themselves or in groups, with Kueue's labels and annotations. Functions that return
 * JSON or a non-const string give a new one. */
#pragma once

#include "common/base/names.h"
#include "common/kinds/kind.h"

/* Keeps a queued Pod from being scheduled. The original of a copy never loses it. */
#define GATE_ADMISSION KUEUE_GROUP "/admission"
/* The label, with the value "true", and the finalizer of a queued Pod. */
#define KEY_MANAGED KUEUE_GROUP "/managed"
#define KEY_POD_GROUP KUEUE_GROUP "/pod-group-name"
#define ANNOTATION_GROUP_SIZE KUEUE_GROUP "/pod-group-total-count"
#define ANNOTATION_FAST_ADMISSION KUEUE_GROUP "/pod-group-fast-admission"
#define ANNOTATION_SERVING KUEUE_GROUP "/pod-group-serving"
#define ANNOTATION_RETRIABLE KUEUE_GROUP "/retriable-in-group"
#define ANNOTATION_ROLE KUEUE_GROUP "/role-hash"
#define LABEL_POD_INDEX KUEUE_GROUP "/pod-group-pod-index"
#define ANNOTATION_INDEX_LABEL KUEUE_GROUP "/pod-group-pod-index-label"
/* On the templates of a queued serving kind, and so on its Pods: that kind's framework. */
#define ANNOTATION_POD_PARENT KUEUE_GROUP "/pod-suspending-parent"

enum {
    /* With workers. Each change of one Pod has the whole group reported again. */
    POD_GROUP_MAX = 500
};

/* A Pod, as its copy is. It is in the table of kinds. */
extern const struct job_kind pod_kind;
/* The Pods of one Workload, described as a job so that they are counted and placed as any other. It is never
 * stored, and has the apiVersion, kind and metadata of the object that speaks for them. Both kinds read it.
 *
 *   spec: {managedBy, suspend, podSets: [{name, count, template, indexLabel, firstIndex, late}, ...]} */
extern const struct job_kind pod_group_kind;

bool pod_has_gate(const json_t *pod, const char *name);
void pod_drop_finalizer(json_t *pod);
/* NULL unless it names one. */
const char *pod_group_name(const json_t *pod);
/* The name that Kueue gives the pod set of such Pods in a group. */
char *pod_role_hash(const json_t *pod);
/* Without its status, Davit's gates, and what the manager cluster's admission added that a worker's will. */
json_t *pod_as_submitted(const json_t *pod);
/* The parts of a status that hold for a Pod of the same spec in another cluster: no address, no node. */
json_t *pod_status_portable(const json_t *status);

struct containers_end {
    int64_t latest_ms; /* 0 if none has ended. */
    bool any_runs;
};

/* Init containers count too. */
struct containers_end pod_containers_end(const json_t *status);

/* What a copy has in its ANNOTATION_LIMITS: "v1 <its original's UID> <digest of the metadata that it was
 * given> <digest of the spec's editable fields>". `editable` is as pod_editable() gives it. */
char *pod_stamp(const char *uid, const json_t *editable);
/* NULL if it is no such stamp. */
char *pod_stamp_uid(const char *stamp);
/* What may change on a Pod and is carried to its copy, as a strategic merge patch. */
json_t *pod_editable(const json_t *pod);
/* Whether two stamps stand for the same spec. */
bool pod_stamps_share_spec(const char *a, const char *b);

/* All that decides a pod's quota and nodes, and the part of it that no sidecar adds to. */
struct pod_shape {
    uint64_t whole;
    uint64_t devices;
};

struct pod_shape pod_shape_of(const json_t *template);
