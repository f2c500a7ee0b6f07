/* What an API server's admission plugins make of a pod template, as far as that decides where it can run.
 * Functions that return JSON give a new reference. */
#pragma once

#include "common/base/jx.h"

#define REQUIRED_NODE_TERMS                                                                                  \
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"

/* One cluster's objects that bear on a template. Each may be NULL. */
struct pod_rules {
    const json_t *limit_ranges;
    const json_t *runtime_class;  /* The one that it names. */
    const json_t *priority_class; /* The one that it names, or else the default. */
    const json_t *annotations;    /* Of its namespace. */
};

/* A pod spec with only the fields that are read below, so that like templates compare equal. */
json_t *pod_admission_fields(const json_t *pod_spec);
/* A namespace's annotations with only those that are read below. */
json_t *pod_admission_annotations(const json_t *annotations);

/* The Pod's nodeName, nodeSelector, affinity, tolerations, priority and preemptionPolicy. If the cluster
 * would refuse it for those or for its classes, `refusal` is set too: to ERROR_NOT_FOUND for a missing class.
 */
json_t *pod_constraints(const json_t *pod_spec, const struct pod_rules *rules, struct error *refusal);
/* Whether a PriorityClass is a default one that Kubernetes would take rather than `best`, which may be NULL.
 */
bool priority_class_is_better_default(const json_t *class, const json_t *best);
