/* Counts what happens to Workloads, under Kueue's names where it has one. */
#pragma once

#include "manager/catalog/catalog.h"

/* Kueue's series all say which replica they come from. Only Davit's leader has any. */
#define ROLE_LABEL "replica_role"
#define ROLE "leader"

/* The conditions that turn true from one status to the other, to be counted once that is stored. */
unsigned milestones_between(const json_t *before, const json_t *after);
void count_milestones(const struct catalog *catalog, const json_t *workload, unsigned milestones,
                      int64_t wall_ms);
void count_preemption(const char *cluster_queue, const char *reason);
void count_copy_created(const json_t *workload, int64_t since_decision_ms);

/* How many finished Workloads each LocalQueue has, kept up as they change so that a scrape parses none.
 * `counted_in` belongs to one Workload, which is NULL once it is gone. The map's values need only free(). */
struct finished_count;
void tally_finished(struct map *tallies, struct finished_count **counted_in, const json_t *workload);
size_t tally_of(const struct map *tallies, const char *namespace, const char *local_queue);

/* The loop's clock stands still while the scheduler works, so this has its own. */
double stopwatch_seconds(void);
void count_admission_attempt(bool was_admitted, double seconds);
