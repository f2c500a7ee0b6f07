/* The steps of admit_job(). Those that need no kind suit any object that is queued. In each, `old` is the
 * stored object if that was queued too, else NULL. */
#pragma once

#include "common/kinds/roles.h"
#include "manager/webhook/admission/admission.h"

bool admission_has_default_queue(const struct admission *admission);
/* Whether Davit manages this kind, and the object's namespace. */
bool admission_manages(const struct admission *admission, const struct job_kind *kind);
/* Records what a new job's manifest says, for admit_job_manifest(). Call it before suspending the job. */
void admission_note_manifest(struct admission *admission, const struct job_kind *kind);
/* Warns of what the pod templates ask for and Davit does not implement. */
void admission_warn_of_templates(struct admission *admission, const json_t *templates);
void admission_warn_of_misplaced_label(struct admission *admission);
/* For an object that no queue takes: removes the annotations that Davit trusts, where this write sets them.
 * Nobody checks them now, so they must not be there if it is taken later. */
void admission_drop_unchecked(struct admission *admission);
/* Names the writer if the object enters its queue now. Otherwise the stored name stays, or stays absent. */
void admission_record_submitter(struct admission *admission, const json_t *old);
/* The latter alone, also for a template. */
void admission_keep_submitter(json_t *object, const json_t *old);

/* Checks Kueue's and Davit's labels and annotations, where they are new or changed. */
bool admit_job_marks(struct admission *admission, const json_t *old, const struct route *route,
                     struct error *err);
/* Demands that the submitter may read what job_dependencies() found, and records that list on the object.
 * Call it also when no copying is asked for: it removes a list that the submitter wrote. */
bool admit_dependencies(struct admission *admission, const json_t *old, const json_t *named, bool dispatched,
                        struct error *err);
/* Warns of each of job_needs() that none of the queue's workers meets. */
void admit_needs(struct admission *admission, const struct route *route, const struct needs *needs);
/* The rules of the topology annotations. `old_roles` are those of the stored object, or empty. */
bool admit_topology(struct admission *admission, const struct roles *roles, const struct roles *old_roles,
                    const struct route *route, struct error *err);
/* The rules of ANNOTATION_SPLIT. */
bool admit_split(struct admission *admission, const struct job_kind *kind, const json_t *old,
                 const struct route *route, struct error *err);
/* The rules for changing a job that is queued, or is being put in a queue. */
bool admit_job_update(struct admission *admission, const struct job_kind *kind, const struct route *route,
                      struct error *err);
/* Whether an update leaves the number, resources and placement of the pods as they are. */
bool admission_keeps_pods(const struct admission *admission, const struct job_kind *kind);

/* What an update does to the pods, as far as quota goes. */
struct pod_changes {
    bool more; /* Or pods that ask for something else. */
    bool fewer;
    bool other_nodes;
};
struct pod_changes admission_pod_changes(const struct admission *admission, const struct job_kind *kind);
/* Leaves the job as Davit does when it stops one: suspended, and waiting to be admitted. */
void admission_requeue(struct admission *admission, const struct job_kind *kind);
/* The rules for editing the pods of a job that runs on the manager. */
bool admit_local_edits(struct admission *admission, const struct job_kind *kind, struct error *err);
