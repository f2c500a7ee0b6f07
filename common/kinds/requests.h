/* What one pod asks of a node. Results are new amounts (common/base/quantity.h), without "pods". */
#pragma once

#include "common/base/jx.h"

/* Containers, init containers, sidecars, pod-level resources and overhead; a limit stands in for a missing
 * request. */
json_t *pod_requests(const json_t *pod_spec, struct error *err);
/* The same for a Pod that exists. While it is resized in place, each container counts by the larger of its
 * spec and its status; by its status alone if the kubelet has found the resize infeasible. */
json_t *pod_requests_held(const json_t *pod);
/* The same for a template, as its Pod will be once the API server has admitted it. Fails if an amount is out
 * of bounds. limit_ranges is an array of the namespace's LimitRanges; it and runtime_class may be NULL. */
json_t *pod_requests_admitted(const json_t *pod_spec, const json_t *limit_ranges, const json_t *runtime_class,
                              struct error *err);
/* For the cluster that makes the Pod: also fails for whatever else it would refuse in the Pod's resources,
 * such as a missing limit or too high a ratio. */
json_t *pod_requests_validated(const json_t *pod_spec, const json_t *limit_ranges,
                               const json_t *runtime_class, struct error *err);
/* Whether it is a device or the like, in Kubernetes' sense: named under a domain that is not its own. */
bool resource_is_extended(const char *resource);
