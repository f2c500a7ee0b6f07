/* Kinds whose Workloads another controller makes. Davit runs none of them, and leaves their children alone.
 */
#pragma once

#include "common/kinds/kind.h"

/* For the life of the process. */
void kinds_add_external(const char *api_version, const char *name);
