/* What a worker can run. An ability is "<apiVersion>/<resource>" for a served API, "gang:<scheduler>", or
 * "agent"; "gang:<scheduler>/<Kind>" is a scheduler that only some kinds can use. Sets of them are JSON
 * arrays of strings. */
#pragma once

#include "common/base/jx.h"

#define ABILITY_AGENT "agent"
#define ABILITY_KUEUE "kueue.x-k8s.io/v1beta2/workloads"
#define ABILITY_VOLCANO_JOBS "batch.volcano.sh/v1alpha1/jobs"

/* The APIs that an observer looks for, a new array of {"apiVersion", "kind", "resource", "watch"}. Davit
 * creates objects of those with "watch": true. The manager sends this list to its agents, so they need no
 * configuration. */
json_t *abilities_of_interest(void);
/* A new array: what was observed, plus the gang schedulers that it or the MultiKueueCluster's annotations
 * prove. */
json_t *abilities_derive(const json_t *observed, const json_t *worker_settings);
/* Declares a further gang scheduler from the operator's description, for the life of the process. */
bool gang_schedulers_add(const json_t *description, struct error *err);
