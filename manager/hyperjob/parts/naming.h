/* The names that a HyperJob's parts take on workers: <hyperjob>-<replicatedJob>-<index> for a Volcano Job,
 * with -<task> for a batch Job, and with -<task>-<n> for a pod. */
#pragma once

#include "manager/hyperjob/parts/spec.h"

/* Refuses names that are too long, or that two parts would share. */
bool naming_check(const struct hyperjob *hyperjob, struct error *err);
/* Refuses a name that another HyperJob of the namespace would take too. Of `other`, an object, only what
 * naming_trim() keeps is read. */
bool naming_check_against(const struct hyperjob *hyperjob, const json_t *other, struct error *err);
/* Drops, in place, all of a HyperJob's spec and status that has no bearing on names. */
void naming_trim(json_t *object);
/* How many parts an entry of spec.replicatedJobs can have, whether or not it is valid. */
int64_t naming_most_parts(const json_t *job);
