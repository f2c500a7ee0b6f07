/* The copies that a worker shows when a leader first hears from it, and that no Workload accounts for. Their
 * jobs were either deleted while no leader looked, or lost in a restore. They are kept for a time, in which a
 * Workload may reclaim them. */
#pragma once

#include "manager/dispatch/dispatch.h"

struct unclaimed;

struct unclaimed_copy {
    char *worker;
    char *attempt;
    char *namespace;
    char *job_uid;
    char *name; /* Of its first job. */
    bool finished;
    bool of_stored_workload;
    bool in_gap; /* It was made in a time that the store has no record of. */
    int64_t found_ms;
};

struct unclaimed *unclaimed_new(struct dispatch *dispatch);
void unclaimed_free(struct unclaimed *unclaimed);

/* Looks through the worker's copies, if that is still to do and can be done now. */
void unclaimed_survey(struct unclaimed *unclaimed, const char *worker);
bool unclaimed_surveyed(const struct unclaimed *unclaimed, const char *worker);
/* Takes in that a copy has ended, or is being deleted. */
void unclaimed_follow(struct unclaimed *unclaimed, const struct worker *worker, const char *attempt);
/* A Workload has come to hold this placement, or its copy has gone. */
void unclaimed_forget(struct unclaimed *unclaimed, const char *worker, const char *attempt);
/* A Workload holds this placement no more, so its copy is to be deleted. */
void unclaimed_let_go(struct unclaimed *unclaimed, const char *worker, const char *attempt);

/* To struct unclaimed_copy, for MAP_EACH. */
const struct map *unclaimed_copies(const struct unclaimed *unclaimed);
/* For how much longer a copy is kept; 0 or less if it is none of these. */
int64_t unclaimed_keep_ms(const struct unclaimed *unclaimed, const char *worker, const char *attempt);
/* Whether there is a sign of a restore. Without one their jobs may have been deleted. */
bool unclaimed_were_lost(const struct unclaimed *unclaimed);
/* Whether the store may have been restored just before this term. */
bool unclaimed_possible(const struct unclaimed *unclaimed);
/* After signs of a restore, or a long gap: for how much longer a Workload waits for workers that have not
 * been surveyed. */
int64_t unclaimed_caution_ms(const struct unclaimed *unclaimed, const json_t *workload);
