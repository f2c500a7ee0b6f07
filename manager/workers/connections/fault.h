/* What a False condition of a MultiKueueCluster says. */
#pragma once

#include <stdbool.h>

#include "common/base/alloc.h"

struct fault {
    const char *reason; /* Static; NULL if there is no fault. */
    char *message;
};
/* Returns false, as error_set() does. */
bool fault_set(struct fault *fault, const char *reason, const char *format, ...) PRINTF_LIKE(3);
void fault_clear(struct fault *fault);
