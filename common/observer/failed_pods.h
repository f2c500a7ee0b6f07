/* How an attempt's Pods have failed. It outlasts them, since controllers delete Pods when they give up. Pure.
 */
#pragma once

#include "common/base/jx.h"

enum {
    MAX_FAILED_PODS = 4
};

/* Adds the Pod's last failure, if it has had one, to an array that is made when needed. The array keeps the
 * first, which often caused the others, and the latest. Returns whether it changed. */
bool failed_pods_note(json_t **failures, const json_t *pod);
/* The same for an entry of a report's "failedPods", which it shares. */
bool failed_pods_keep(json_t **failures, json_t *failure);
/* A new "failedPods" of a report, for the Pods of this namespace; NULL if there are none. */
json_t *failed_pods_summary(const json_t *failures, const char *namespace);
