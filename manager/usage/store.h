/* Keeps a ledger in the API server: reads its last days, writes the shards that have changed, and deletes
 * days that are too old. Each write names the version that it replaces, so a late one cannot undo a newer. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"
#include "manager/usage/ledger.h"

struct usage_store;

/* All borrowed. */
struct usage_store_spec {
    struct kube_api *api;
    const struct clock *clock;
    const char *namespace;
    struct usage_ledger *ledger;
    /* The ledger may be added to: the manager has no right to read it, or has read it. In the second case it
     * has lost what was added before. */
    void (*opened)(void *arg, int64_t written_ms);
    void *arg;
};

struct usage_store *usage_store_new(const struct usage_store_spec *spec);
void usage_store_free(struct usage_store *store);
/* Writes each shard that has changed, one at a time. */
void usage_store_save(struct usage_store *store);
/* Saves, after any write that is under way. `done` is called, maybe at once and maybe again later, when all
 * that has changed so far is stored or the ledger was never read. It must not free the store. */
void usage_store_flush(struct usage_store *store, void (*done)(void *arg), void *arg);
/* Whether the ledger has what was stored. */
bool usage_store_loaded(const struct usage_store *store);
/* Whether it waits for no answer, so that days may leave the ledger. */
bool usage_store_idle(const struct usage_store *store);
/* Why the last read or write failed; NULL if it did not. */
const struct error *usage_store_fault(const struct usage_store *store);
