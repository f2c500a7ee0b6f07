/* An error is a code to branch on and a message that gathers context on its way up. A zeroed one is no error.
 */
#pragma once

#include "common/base/alloc.h"

enum error_code {
    ERROR_NONE,
    ERROR_INVALID,      /* Bad input; from a server, any 4xx not named below. */
    ERROR_NOT_FOUND,    /* 404 */
    ERROR_EXISTS,       /* 409 AlreadyExists */
    ERROR_CONFLICT,     /* any other 409 */
    ERROR_EXPIRED,      /* 410 */
    ERROR_UNAUTHORIZED, /* 401 */
    ERROR_FORBIDDEN,    /* 403 */
    ERROR_NOT_SENT,     /* The request certainly had no effect: no connection, or 429 to the last. */
    ERROR_NO_ANSWER, /* It may have had: a timeout, a cut connection, a 5xx, a client closed mid-request. */
};

struct error {
    enum error_code code;
    char message[768]; /* Valid UTF-8, cut to fit. */
};

/* Both return false, so that `return error_set(...)` reports a failure. err may be NULL. */
bool error_set(struct error *err, enum error_code code, const char *format, ...) PRINTF_LIKE(3);
/* Puts "context: " before the message. */
bool error_wrap(struct error *err, const char *format, ...) PRINTF_LIKE(2);
