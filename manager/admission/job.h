/* The steps of admit_job(). Those that need no kind suit any object that is queued. In each, `old` is the
 * stored object if that was queued too, else NULL. */
#pragma once

#include "manager/admission/admission.h"

bool admission_has_default_queue(const struct admission *admission);
/* For an object that no queue takes: removes the annotations that Davit trusts, where this write sets them.
 * Nobody checks them now, so they must not be there if it is taken later. */
void admission_drop_unchecked(struct admission *admission);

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
/* Whether an update leaves the number, resources and placement of the pods as they are. */
bool admission_keeps_pods(const struct admission *admission, const struct job_kind *kind);
