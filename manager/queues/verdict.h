/* Whether a queue object is usable, given the others: its Active condition. Pure. */
#pragma once

#include "manager/catalog/catalog.h"

struct verdict {
    bool active;
    const char *reason; /* Static. */
    char *message;
};
void verdict_clear(struct verdict *verdict);
#define AUTO_VERDICT __attribute__((cleanup(verdict_clear))) struct verdict

/* A MultiKueue check is judged by its workers, and any other by the status that its controller wrote. */
struct verdict verdict_of_check(const struct catalog *catalog, const json_t *check);
struct verdict verdict_of_cohort(const struct catalog *catalog, const json_t *cohort);
struct verdict verdict_of_cluster_queue(const struct catalog *catalog, const json_t *queue);
/* `feeds` is the verdict of its ClusterQueue, NULL if that does not exist. */
struct verdict verdict_of_local_queue(const json_t *queue, const struct verdict *feeds);
