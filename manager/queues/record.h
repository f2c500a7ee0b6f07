/* Private to the queue controller: what it remembers of each object. */
#pragma once

#include "common/controller/reconciler.h"
#include "manager/queues/queues.h"
#include "manager/queues/verdict.h"

/* One catalog kind that the controller follows. */
struct followed_kind {
    struct queues *queues;
    enum catalog_kind kind;
    struct map records;         /* By catalog key. */
    struct reconciler *judging; /* Makes no calls, so that no slow write delays the scheduler's news. */
    struct reconciler *writing;
};

struct queue_record {
    json_t *object;         /* Shared with the catalog. */
    struct verdict verdict; /* Its reason is NULL for an object that gets no Active condition from us. */
    uint64_t revision;      /* Of its ClusterQueue in the scheduler, when its counters were last looked at. */
    bool suspect;           /* It was written since, perhaps by someone else. */
    json_t *wiring;         /* Of a ClusterQueue: what the scheduler was last told, or NULL if it is due. */
    bool recount;           /* Its counters are due. */
    /* The last status written, kept only while under way or if the CRD pruned some of it: then it stands in
     * for the stored one of `pruned_version`, or we would write for ever. */
    json_t *sent;
    char *pruned_version;
};

enum {
    FOLLOWED_KINDS = CATALOG_CLUSTER + 1 /* The catalog's first kinds. */
};

struct queues {
    struct queues_spec with;
    struct followed_kind followed_kinds[FOLLOWED_KINDS];
    bool synced;
    bool reads_topologies;    /* As the scheduler's flavors reflect it. */
    json_t *cannot_provision; /* Names of workers, as keys. */
    bool workloads_loaded;
    struct timer *count_timer;
    struct timer *sample_timer; /* Runs only with admission fair sharing. */
    bool count_hurried;
    int64_t count_pace_ms;
};

/* A reconcile_fn for a ledger: makes the next write that the object needs, if any. */
void record_write(void *arg, const char *key);

/* The callback of count_timer: marks the counters that may have changed as due, and sets the next wait. */
void counters_on_timer(void *arg);
/* The callback of sample_timer. */
void counters_on_sample(void *arg);
