/* From a MultiKueueCluster to the config that reaches it: by Secret, by Path or by ClusterProfile. */
#pragma once

#include "common/controller/discovery.h"
#include "common/kube/kubeconfig.h"
#include "manager/settings/settings.h"
#include "manager/workers/connections/fault.h"

struct credentials;

/* `changed` is called when a Secret or ClusterProfile has, with its name; with NULL if any may have. */
struct credentials *credentials_new(struct kube_api *api, struct discovery *discovery,
                                    const struct settings *settings,
                                    void (*changed)(void *arg, const char *name), void *arg);
void credentials_free(struct credentials *credentials);

/* The name of the Secret, file or ClusterProfile that the cluster refers to; may be NULL. */
const char *credentials_location(const json_t *cluster);
/* Whether they are in a file, which nobody announces changes to. */
bool credentials_in_file(const json_t *cluster);

/* A new description of what the cluster refers to, which is equal for equal credentials. NULL with a fault if
 * they cannot be had, and without one if that is not known yet. */
json_t *credentials_find(const struct credentials *credentials, const json_t *cluster, struct fault *fault);
/* A new "namespace/name@resourceVersion" of the Secret that credentials_find() reads now; else NULL. */
char *credentials_edition(const struct credentials *credentials, const json_t *cluster);
/* A new config from such a description, or NULL with a fault. */
struct kube_config *credentials_parse(const struct settings *settings, const json_t *found,
                                      struct fault *fault);
