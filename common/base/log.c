#include "common/base/log.h"

#include <stdio.h>
#include <time.h>

#include "common/base/jx.h"
#include "common/base/timestamp.h"

static const char *const level_names[] = {"debug", "info", "warn", "error", "off"};
static enum log_level threshold = LOG_LEVEL_INFO;

bool log_set_level(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        if (text_is(name, level_names[i])) {
            threshold = (enum log_level)i;
            return true;
        }
    }
    return false;
}

void log_write(enum log_level level, const char *message, ...)
{
    if (level < threshold) {
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    json_auto_t *line =
        json_pack("{ss ss so}", "time", timestamp_micro(now.tv_sec * 1000 + now.tv_nsec / 1000000).text,
                  "level", level_names[level], "msg", jx_text(message));
    va_list args;
    va_start(args, message);
    for (const char *key = va_arg(args, const char *); key; key = va_arg(args, const char *)) {
        const char *value = va_arg(args, const char *);
        if (value) {
            json_object_set_new(line, key, jx_text(value));
        }
    }
    va_end(args);
    AUTO_FREE char *text = jx_dump(line);
    (void)fprintf(stderr, "%s\n", text);
}
