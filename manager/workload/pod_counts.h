/* How many pods of a set hold quota: those granted that the job can still use, and any that live. Pure.
 *
 * It is stored as in Kueue, as the admission's count and status.reclaimablePods. While a running job is being
 * resized, the latter is counted from what it has been granted, not from what it asks for now. */
#pragma once

#include "common/observer/copy_report.h"
#include "manager/workload/workload.h"

struct pod_counts {
    const char *name;
    int64_t asked;
    int64_t granted;
    int64_t needed; /* Of those asked for, the most that its remaining work can use at once. */
    int64_t live;   /* Terminating ones too; no more than were granted. */
    int64_t excess; /* Live ones beyond that, as while a pod and its replacement overlap. */
    /* Its operator may run all that it needs beside these, so they keep quota of their own. */
    int64_t terminating;
    int64_t charged;
    int64_t base; /* What `reclaimable` is taken from. */
    int64_t reclaimable;
    bool in_part; /* It was admitted with fewer than it asks for, and stays so. */
};

/* `reclaimable` is job_reclaimable()'s, or NULL. */
struct pod_counts pod_counts_of(const json_t *workload, const json_t *pod_set, const json_t *reclaimable,
                                const struct pod_summary *pods);
/* How many pods of this set a report shows alive. */
int64_t pod_counts_live(const struct pod_summary *pods, const char *name);
/* Gives back in `status` what finished pods no longer need, or takes back what live ones do. Returns whether
 * that changed it. */
bool pod_counts_settle(const struct pod_counts *pod_counts, json_t *status);

struct resize {
    int64_t wanted;  /* Further pods, for which it must queue. */
    int64_t granted; /* These two are to be stored, once it has those. */
    int64_t charged;
};
/* What follows from the count that it asks for, once its copy is known to keep to that. */
struct resize pod_counts_resize(const struct pod_counts *pod_counts);
/* Stores the reclaimable pods that go with a resize. */
void pod_counts_store(const struct pod_counts *pod_counts, const struct resize *resize, json_t *status);
