/* Admits Pods, and the serving kinds whose Pods are queued. Each returns false, with the field named in err,
 * to refuse the object. */
#pragma once

#include "manager/webhook/admission/admission.h"

bool admit_new_pod(struct admission *admission, struct error *err);
/* It changes nothing. */
bool admit_pod_update(struct admission *admission, struct error *err);
/* A Deployment, a StatefulSet or a LeaderWorkerSet. */
bool admit_serving(struct admission *admission, struct error *err);
/* Only a Deployment's controller may pass on its submitter's name, and what they were allowed to have copied.
 */
void admit_replica_set(struct admission *admission);

/* The labels and annotations of a queued Pod that admit_pod_update() looks at. Both end with NULL. */
extern const char *const guarded_pod_labels[];
extern const char *const guarded_pod_annotations[];

/* For both files: gives an object without a queue the default one, if it is to have that. Returns whether
 * it is to be queued. */
bool admission_claims_pods(struct admission *admission);
