#include "common/base/error.h"

#include <stdio.h>

#include "common/base/text.h"

bool error_set(struct error *err, enum error_code code, const char *format, ...)
{
    if (err) {
        va_list args;
        va_start(args, format);
        AUTO_FREE char *message = xvasprintf(format, args);
        va_end(args);
        err->code = code;
        (void)snprintf(err->message, sizeof(err->message), "%s", message);
        text_repair_utf8(err->message);
    }
    return false;
}

bool error_wrap(struct error *err, const char *format, ...)
{
    if (!err) {
        return false;
    }
    va_list args;
    va_start(args, format);
    AUTO_FREE char *context = xvasprintf(format, args);
    va_end(args);
    return error_set(err, err->code, "%s: %s", context, err->message);
}
