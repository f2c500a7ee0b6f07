/* The objects of deploy/agent, made for one installation. Pure. */
#pragma once

#include "common/base/jx.h"

#define DEFAULT_NAMESPACE "davit-system"
#define AGENT_NAME "davit-agent"
#define DISPATCHER_ACCOUNT "davit-dispatcher"
#define DISPATCHER_TOKEN_SECRET "davit-dispatcher-token"

struct agent_setup {
    const char *namespace;
    const char *image;          /* NULL keeps that of the manifest. */
    const json_t *pull_secrets; /* imagePullSecrets, or NULL. */
    const char *extras;         /* Comma-separated names of files in deploy/agent/extras, or "all". */
    bool without_agent;         /* Only the account that the manager uses. */
};

/* A new array, in the order to apply them; the Namespace is first. */
json_t *agent_manifests(const struct agent_setup *setup, struct error *err);
