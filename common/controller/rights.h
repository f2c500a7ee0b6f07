/* Whether the account may do all that a feature takes, for one that would do harm with only some of it. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct rights;

/* Asks until all are granted. `needed` is borrowed and ends with NULL; each is like "patch pods/status" or
 * "list statefulsets.apps". `changed` is called when an answer changes what the functions below say. */
struct rights *rights_new(struct kube_api *api, const struct clock *clock, const char *const *needed,
                          void (*changed)(void *arg), void *arg);
/* Accepts NULL. */
void rights_free(struct rights *rights);
bool rights_granted(const struct rights *rights);
/* The one that was last denied; NULL if none was, or all are granted. */
const char *rights_denied(const struct rights *rights);
