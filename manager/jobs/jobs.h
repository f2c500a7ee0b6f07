/* The owner of ordinary jobs' Workloads: one controller per job kind, running while the manager serves that
 * kind. */
#pragma once

#include "manager/dispatch/dispatch.h"

struct jobs;

struct jobs *jobs_new(const struct dispatch_env *env, struct dispatch *dispatch);
/* After the dispatch. Accepts NULL. */
void jobs_free(struct jobs *jobs);
