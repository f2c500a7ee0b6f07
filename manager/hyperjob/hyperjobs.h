/* Runs HyperJobs while this replica leads. Each part gets a Workload, whose life dispatch runs; this
 * controller makes the parts act as one job, and writes the one status. */
#pragma once

#include "manager/dispatch/dispatch.h"

struct hyperjobs;

/* Call before returning to the loop after dispatch_new(), with the same env. */
struct hyperjobs *hyperjobs_new(const struct dispatch_env *env, struct dispatch *dispatch);
/* After dispatch_free(). */
void hyperjobs_free(struct hyperjobs *hyperjobs);
