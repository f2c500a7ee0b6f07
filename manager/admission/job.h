/* The steps of admit_job(). Those that need no kind suit any object that is queued. In each, `old` is the
 * stored object if that was queued too, else NULL. */
#pragma once

#include "manager/admission/admission.h"

void admission_warn(struct admission *admission, const char *format, ...) PRINTF_LIKE(2);
/* Demands a right in the object's namespace. The resource may be "jobs/status"; the name may be NULL. */
void admission_demand(struct admission *admission, const char *verb, const char *group, const char *resource,
                      const char *name);

/* Checks Kueue's and Davit's labels and annotations, where they are new or changed. */
bool admit_job_marks(struct admission *admission, const json_t *old, const struct route *route,
                     struct error *err);
/* Demands that the submitter may read what job_dependencies() found, and records that list on the object.
 * Call it also when no copying is asked for: it removes a list that the submitter wrote. */
bool admit_dependencies(struct admission *admission, const json_t *old, const json_t *dependencies,
                        struct error *err);
/* Warns of each of job_needs() that none of the queue's workers meets. */
void admit_needs(struct admission *admission, const struct route *route, const json_t *needs);
/* The rules for changing a job that is queued, or is being put in a queue. */
bool admit_job_update(struct admission *admission, const struct job_kind *kind, const struct route *route,
                      struct error *err);
bool admit_same_pods(const struct admission *admission, const struct job_kind *kind);
