/* Keeps the workers' observers counting the selections of the manager's ResourceClaimTemplates, and tells a
 * job what of its devices is taken on trust. */
#pragma once

#include "common/base/jx.h"

struct demand;
struct dispatch;
struct reconcile;
struct device_selections;

struct device_selections *device_selections_new(struct dispatch *dispatch);
void device_selections_free(struct device_selections *selections);
/* Those that are counted, by name. Borrowed until control returns to the loop. */
const json_t *device_selections_counted(struct device_selections *selections);
/* Whether it asks for one that is so new that a worker has yet to count it. Placed now, the job would go to
 * the quickest worker, or buy nodes, whatever its queue prefers. It is touched when that ends. */
bool device_selections_awaited(const struct device_selections *selections, const struct demand *demand);

/* For a job whose copy is about to be sent. */
void devices_tell_of_trust(const struct reconcile *reconcile);
