/* What Davit adds to the pod templates of a copy, beside its marks and its gang. */
#pragma once

#include "common/kinds/kind.h"

#define PREFERRED_TERMS "preferredDuringSchedulingIgnoredDuringExecution"
#define PREFERRED_NODE_TERMS "affinity.nodeAffinity." PREFERRED_TERMS

/* `pod` is the template as the operator makes it, which may say more than the one that is edited. */
void additions_apply(json_t *template, const json_t *pod, const struct copy_options *options);
/* The same for what steers one pod set's pods to the nodes that Davit chose: a gate if the set has a topology
 * assignment, and else a preference. */
void additions_steer(json_t *template, const json_t *pod, const char *pod_set,
                     const struct copy_options *options);
/* Narrows the required node affinity of anything that has a pod spec's "affinity" to one set's domains. */
void additions_confine(json_t *spec, const json_t *domains);
/* Whether an annotation is one of Kueue's that ask for topology. */
bool annotation_asks_topology(const char *key);
/* Takes those out, wherever they are. */
void additions_forget_topology(json_t *value);
/* Gives ENV_ATTEMPT to anything that has a container's "env". */
void additions_tell_attempt(json_t *container, const struct copy_options *options);
/* Keeps an edit from changing what was added to the running copy's templates, the gang included. An operator
 * may restart pods for any change of a template. */
void copy_keep_additions(json_t *edited, const json_t *copy);
/* Takes the attempt's number out, wherever it is. */
void additions_forget_attempt(json_t *value);
