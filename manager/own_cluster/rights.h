/* Whether the manager's account may do all that topology on its own cluster takes. Without the right to
 * ungate them, an admitted job's pods would hold their quota and never start. */
#pragma once

#include "common/base/clock.h"
#include "common/controller/kube_api.h"

struct own_rights;

/* Asks until all are granted. `changed` is called when an answer changes what the functions below say. */
struct own_rights *own_rights_new(struct kube_api *api, const struct clock *clock, void (*changed)(void *arg),
                                  void *arg);
/* Accepts NULL. */
void own_rights_free(struct own_rights *rights);
bool own_rights_granted(const struct own_rights *rights);
/* The one that was last denied, such as "patch pods"; NULL if none was, or all are granted. */
const char *own_rights_denied(const struct own_rights *rights);
