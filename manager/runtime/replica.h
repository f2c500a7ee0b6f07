/* One manager process: it gets ready, answers webhooks, stands for election, and runs a term while it leads.
 */
#pragma once

#include "common/net/loop.h"
#include "manager/runtime/options.h"

struct replica;

/* Borrows the options, and fills in their origin. */
struct replica *replica_new(struct loop *loop, struct options *options, struct error *err);
/* Ends its term, hands the Lease on, and then stops the loop. The argument is the replica. */
void replica_stop(void *arg);
void replica_free(struct replica *replica);
