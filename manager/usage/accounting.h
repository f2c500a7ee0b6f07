/* Accounts for what jobs use while this replica leads. docs/usage.md has the rules.
 *
 * A meter turns Workloads and reports into a ledger of daily rows, which a store keeps in ConfigMaps. */
#pragma once

#include "manager/dispatch/dispatch.h"
#include "manager/usage/query.h"

struct accounting;

/* Both are borrowed. Call it before returning to the loop after dispatch_new(). */
struct accounting *accounting_new(const struct dispatch_env *env, struct dispatch *dispatch);
/* Stores what has been counted since the last write. `done` is as for usage_store_flush(). */
void accounting_flush(struct accounting *accounting, void (*done)(void *arg), void *arg);
/* After the dispatch, whose cache it listens to. */
void accounting_free(struct accounting *accounting);

/* Starts a query that includes running jobs. NULL with ERROR_NOT_SENT while the stored days are being read,
 * or with the error that prevents that. */
struct usage_query *accounting_query(struct accounting *accounting, struct usage_totals *totals,
                                     void (*done)(void *arg), void *arg, struct error *err);
/* Why the latest usage is not stored; NULL if it is. */
const struct error *accounting_fault(const struct accounting *accounting);
