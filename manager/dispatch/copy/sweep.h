/* Deletes from workers whatever of this origin no running Workload claims: the copies of finished jobs once
 * their time to be kept is up, those of earlier attempts and deleted jobs at once, and unclaimed.h says when
 * the rest. */
#pragma once

#include "common/base/jx.h"
#include "common/observer/copy_report.h"

struct dispatch;
struct sweep;
struct tracked;

struct sweep *sweep_new(struct dispatch *dispatch);
void sweep_free(struct sweep *sweep);
void sweep_touch(struct sweep *sweep, const char *worker, const char *attempt);
void sweep_touch_worker(struct sweep *sweep, const char *name);
/* Deletes a finished attempt's copy before its time. Any other attempt is left alone. */
void sweep_expire(struct sweep *sweep, const char *attempt);
/* Expires a copy in this Workload's namespace on its worker, if the refusal is of a quota that counts
 * objects. */
void sweep_make_room(struct sweep *sweep, const struct tracked *tracked, const char *refusal);
/* Leaves alone the copies of a Workload that exists but cannot be read. */
void sweep_spare(struct sweep *sweep, const char *workload_uid);
/* Lets go of what MultiKueue made for the deleted Workload with this key, also on workers that return later.
 */
void sweep_disown(struct sweep *sweep, const char *key);
/* Whether a report has an object that still needs a request before it goes. */
bool sweep_has_work(const struct copy_report *report);
