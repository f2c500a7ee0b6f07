/* What a pod template's annotations ask of a topology, as a Workload's podSets[].topologyRequest. */
#pragma once

#include "common/kinds/kind.h"
#include "common/kinds/roles.h"

#define LABEL_COMPLETION_INDEX "batch.kubernetes.io/job-completion-index"

/* A new request; NULL if the template asks for nothing, or if its annotations are invalid, so that a job that
 * was stored with such stays readable. `ranks` may be NULL. */
json_t *topology_request_of(const json_t *template, const struct pod_ranks *ranks);
/* Whether it names a level or a group, or says "unconstrained". Kueue also writes requests that only name
 * rank labels. These four accept NULL. */
bool topology_request_asks(const json_t *request);
/* Whether pods that were placed without regard to it would break it. */
bool topology_request_binds(const json_t *request);
/* Whether two ask the same, whatever their rank labels. */
bool topology_requests_agree(const json_t *a, const json_t *b);
/* The levels that it names, the widest first, as a new [{"level", "annotation"}, ...]. */
json_t *topology_request_levels(const json_t *request);

/* The first of a template's or a job's annotations that belongs to this API, or NULL. */
const char *topology_annotation_in(const json_t *holder);
/* Kueue's rules for the annotations of all roles together. Errors name the annotation. */
bool roles_check_topology(const struct roles *roles, struct error *err);
/* An error at one annotation of the role's template. It is false. */
bool role_annotation_error(const struct role *role, const char *annotation, struct error *err,
                           const char *format, ...) PRINTF_LIKE(4);

/* How the Pods that a job's operator makes show their ranks, whether or not it asks for a topology. By pod
 * set, a new {"main": {"podIndexLabel", "subGroupIndexLabel", "subGroupCount", "podIndexOffset"}}, each only
 * where it applies. The offset is the index of the set's first pod, and holds in a pod set group too. For a
 * HyperJob's part, pass the copy, whose form decides. NULL if the job is invalid. */
json_t *job_rank_labels(const struct job_kind *kind, const json_t *job, const struct kind_lookup *lookup);
/* The same for one role. */
json_t *role_rank_labels(const struct role *role);
