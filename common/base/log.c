#include "common/base/log.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "common/base/jx.h"
#include "common/base/metrics.h"
#include "common/base/spool.h"
#include "common/base/timestamp.h"

enum {
    RETRY_MS = 20,
    LAST_RETRIES = 50,
};

static const struct metric dropped_total = {"davit_log_lines_dropped_total", METRIC_COUNTER,
                                            "Log lines dropped because standard error was not read."};
static const char *const level_names[] = {"debug", "info", "warn", "error", "off"};
static enum log_level threshold = LOG_LEVEL_INFO;

static struct timer *retry; /* NULL unless lines are spooled. */
static struct spool spool = {STDERR_FILENO};
static uint64_t dropped; /* Since the spool was last empty. */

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

static json_t *new_line(enum log_level level, const char *message)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return json_pack("{ss ss so}", "time", timestamp_micro(now.tv_sec * 1000 + now.tv_nsec / 1000000).text,
                     "level", level_names[level], "msg", jx_text(message));
}

/* True if nothing is left. */
static bool flush(void)
{
    bool empty = spool_flush(&spool);
    if (!empty || !dropped) {
        return empty;
    }
    json_auto_t *line = new_line(LOG_LEVEL_WARN, "dropped log lines, because standard error was not read");
    json_object_set_new(line, "lines", jx_textf("%" PRIu64, dropped));
    AUTO_FREE char *text = jx_dump(line);
    spool_add(&spool, text);
    dropped = 0;
    return spool_flush(&spool);
}

static void keep_flushing(UNUSED void *arg)
{
    if (!flush()) {
        timer_ensure(retry, RETRY_MS);
    }
}

static void spool_line(const char *text)
{
    /* After one, all are dropped until the reader has caught up, so that the count stands where the gap is.
     */
    if (dropped || !spool_add(&spool, text)) {
        dropped++;
        metric_add(&dropped_total, NULL, 1);
    }
    keep_flushing(NULL);
}

void log_start_spooling(const struct clock *clock)
{
    retry = timer_new(clock, keep_flushing, NULL);
    metric_add(&dropped_total, NULL, 0);
}

void log_stop_spooling(void)
{
    for (int i = 0; !flush() && i < LAST_RETRIES; i++) {
        poll(NULL, 0, RETRY_MS);
    }
    buffer_free(&spool.waiting);
    dropped = 0;
    timer_free(retry);
    retry = NULL;
}

void log_write(enum log_level level, const char *message, ...)
{
    if (level < threshold) {
        return;
    }
    json_auto_t *line = new_line(level, message);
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
    if (retry) {
        spool_line(text);
    } else {
        (void)fprintf(stderr, "%s\n", text);
    }
}
