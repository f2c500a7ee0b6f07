/* The report protocol, which docs/report-protocol.md describes field by field.
 *
 * The manager offers a session. Its report number 1 starts a snapshot, and the later ones carry changes.
 * After a gap in the numbers the manager offers a new session. Number 0 carries nothing, and asks for one. */
#pragma once

#include <string.h>

#include "common/base/jx.h"

#define REPORT_PATH "/agent/v1/reports"

/* The Secret on a worker through which the manager tells the agent who it is and where to report. */
#define AGENT_SECRET "davit-agent"
#define AGENT_NAMESPACE "davit-system" /* By default. */
#define AGENT_KEY_VERSION "version"
#define AGENT_KEY_URL "url"
#define AGENT_KEY_ORIGIN "origin"
#define AGENT_KEY_CLUSTER "cluster"
#define AGENT_KEY_CA "ca.crt"
#define AGENT_KEY_CERT "tls.crt"
#define AGENT_KEY_KEY "tls.key"
#define AGENT_SECRET_VERSION "1"

/* Keys of a report's "blind", beside the abilities of job kinds. */
#define BLIND_NODES "v1/nodes"
#define BLIND_PODS "v1/pods"
#define BLIND_EVENTS "v1/events"
#define BLIND_NAMESPACES "v1/namespaces"
#define BLIND_LIMIT_RANGES "v1/limitranges"
#define BLIND_CLAIMS "v1/persistentvolumeclaims"
#define BLIND_VOLUMES "v1/persistentvolumes"
#define BLIND_RUNTIME_CLASSES "node.k8s.io/v1/runtimeclasses"
#define BLIND_PRIORITY_CLASSES "scheduling.k8s.io/v1/priorityclasses"
#define BLIND_DEVICES "resource.k8s.io/v1/resourceslices" /* Or the classes, or the claims. */
#define ABILITY_YUNIKORN "gang:yunikorn"

/* In a report's "claims", whose other keys are "namespace/name": those that are absent do not exist. */
#define CLAIMS_LISTED "*"
/* In a report's "rules", whose other keys are namespaces. */
#define RULES_OF_CLUSTER "*"

enum {
    REPORT_VERSION = 1,
    /* Rises when the manager comes to rely on optional fields. A report that names none is of level 1. */
    REPORT_LEVEL = 3,
    REPORT_HEARTBEAT_MS = 1000,
    REPORT_SILENCE_MS = 5000, /* Without a current report for this long, what is known is stale. */
    /* A report takes no more records once it is this long: parsed, it needs ten times as much. */
    REPORT_PAGE_BYTES = 64 << 10,
    REPORT_MAX_BYTES = 8 << 20,
    REPORT_MAX_FAILING_NODES = 32,
    REPORT_MAX_TIERS = 16, /* Priorities in a node's "preemptible". */
    REPORT_MAX_DEPTH = 64, /* Of a copy's status. */
};

/* What MultiKueue made for a Workload is reported beside the attempts, under that Workload's
 * "namespace/name". No label can have such a value. */
static inline bool attempt_is_inherited(const char *name)
{
    return strchr(name, '/') != NULL;
}

/* Whether a report has this version's shape, so that its readers need not check types or ranges. */
bool report_check(const json_t *report, struct error *err);
/* Whether a value nests no deeper than REPORT_MAX_DEPTH. */
bool report_can_carry(const json_t *value);
