#include "manager/workers/connections/fault.h"

#include <stdarg.h>
#include <stdlib.h>

bool fault_set(struct fault *fault, const char *reason, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *message = xvasprintf(format, args);
    va_end(args);
    free(fault->message);
    *fault = (struct fault){reason, message};
    return false;
}

void fault_clear(struct fault *fault)
{
    free(fault->message);
    *fault = (struct fault){0};
}
