/* Structured logs: one JSON object a line on standard error. Never pass a credential. */
#pragma once

#include "common/base/clock.h"

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARN,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_OFF,
};

/* "debug", "info" (the default), "warn", "error" or "off"; false for any other name. */
bool log_set_level(const char *name);

/* For servers, which must not wait for whoever reads their log. In between, lines that standard error has no
 * room for are kept, and beyond a limit dropped and counted. Stopping gives the reader one more second. */
void log_start_spooling(const struct clock *clock);
void log_stop_spooling(void);

void log_write(enum log_level level, const char *message, ...) __attribute__((sentinel));

/* A fixed message, then string keys and values: log_info("placed", "job", key, "cluster", name).
 * A NULL value leaves its key out. */
#define log_debug(...) log_write(LOG_LEVEL_DEBUG, __VA_ARGS__, NULL)
#define log_info(...) log_write(LOG_LEVEL_INFO, __VA_ARGS__, NULL)
#define log_warn(...) log_write(LOG_LEVEL_WARN, __VA_ARGS__, NULL)
#define log_error(...) log_write(LOG_LEVEL_ERROR, __VA_ARGS__, NULL)
