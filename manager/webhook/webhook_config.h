/* What the API server is told to send to the webhooks, and what to do while they are down. Pure. */
#pragma once

#include "manager/settings/settings.h"

#define WEBHOOK_CONFIGURATION "davit"
#define WEBHOOK_API "admissionregistration.k8s.io/v1"

/* Where the API server reaches the manager. */
struct webhook_target {
    const char *url; /* NULL for the manager's Service in the settings' namespace. */
    const char *ca_pem;
    const char *own_username; /* Its writes, made with our field manager, skip the webhooks. */
    const char *password;     /* Ends each path. */
    bool takes_pods;          /* The manager has the rights to start the Pods that it would gate. */
};

/* New objects, with every default spelled out so that they equal what is stored.
 * `defaulted_namespaces` are the sorted names of those whose LocalQueue `default` takes jobs. */
json_t *webhook_config_mutating(const struct settings *settings, const struct webhook_target *target,
                                const json_t *defaulted_namespaces);
json_t *webhook_config_validating(const struct settings *settings, const struct webhook_target *target);
