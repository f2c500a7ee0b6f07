/* What onboarding stores on namespaces, and what a worker's namespace is to be. Pure. */
#pragma once

#include "common/base/jx.h"

#define POD_SECURITY_PREFIX "pod-security.kubernetes.io/"

/* A new array of the ClusterQueues that a namespace of the manager cluster was onboarded to. */
json_t *onboarding_queues(const json_t *namespace);
void onboarding_add_queue(json_t *namespace, const char *cluster_queue);

/* A new Namespace to create on a worker, for this one of the manager cluster. */
json_t *onboarding_namespace(const json_t *own, const char *origin);
/* Whether this manager made a worker's namespace. */
bool onboarding_made(const json_t *on_worker, const char *origin);
/* A new merge patch that brings the Pod Security labels of a worker's namespace up to date. NULL if they are,
 * if the namespace is the worker's own, or if someone there has changed them. */
json_t *onboarding_patch(const json_t *own, const json_t *on_worker, const char *origin);
