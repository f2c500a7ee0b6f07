/* The kinds that keep Pods running. Their controllers work on the manager cluster, and it is their Pods that
 * are queued and copied. */
#pragma once

#include "common/kinds/roles.h"

#define POD_FRAMEWORK "pod"
#define LWS_PREFIX "leaderworkerset.sigs.k8s.io/"
#define LABEL_LWS_NAME LWS_PREFIX "name"
#define LABEL_LWS_GROUP LWS_PREFIX "group-index"
#define LABEL_LWS_WORKER LWS_PREFIX "worker-index"
#define LABEL_TEMPLATE_HASH "pod-template-hash"

struct serving_kind {
    const char *api_version;
    const char *name;
    const char *resource;
    const char *framework;         /* Its name in Kueue's configuration. */
    const char *template_paths[3]; /* Ends with NULL. An object need not have each. */
};

extern const struct serving_kind deployment_kind, stateful_set_kind, leader_worker_set_kind;
/* Ends with NULL. */
extern const struct serving_kind *const serving_kinds[];

/* NULL for any other object. It also takes an ownerReference. */
const struct serving_kind *serving_kind_of(const json_t *object);
/* The kind that a Pod or a template says it is queued for, or NULL. */
const struct serving_kind *serving_parent_of(const json_t *pod);

/* The roles of all its replicas together. */
bool serving_roles(const json_t *object, struct roles *roles, struct error *err);
/* Those that are admitted together: one replica of a Deployment, a whole StatefulSet, or one group. */
bool serving_admitted_roles(const json_t *object, struct roles *roles, struct error *err);
/* As job_dependencies(). */
json_t *serving_dependencies(const json_t *object);
