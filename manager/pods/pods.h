/* The owner of the Workloads of plain Pods, of pod groups, and of the Pods of the serving kinds.
 *
 * Each such Pod is gated. Without workers it is ungated once it is admitted. With workers it stays gated, has
 * a copy there, and shows the copy's status, so that its own controller needs to know nothing of Davit.
 *
 * member.c remembers the Pods, group_job.c describes a group as a job, assess.c says where each member
 * stands, decide.c what is done to the originals and copies.c what on the worker. The rest is I/O. */
#pragma once

#include "common/controller/rights.h"
#include "manager/dispatch/dispatch.h"

struct pods;

/* What the manager's account must be allowed before any Pod may be gated. As rights_new() takes them. */
extern const char *const pods_rights[];

/* Borrows `rights`. Call pods_rights_changed() whenever they do. */
struct pods *pods_new(const struct dispatch_env *env, struct dispatch *dispatch, const struct rights *rights);
void pods_rights_changed(struct pods *pods);
/* After the dispatch. Accepts NULL. */
void pods_free(struct pods *pods);
