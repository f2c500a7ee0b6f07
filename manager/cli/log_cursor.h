/* Cuts a container's log into lines and remembers how far it has come, so that the log can be asked for again
 * without showing a line twice. Pure.
 *
 * A server starts a log only at a whole second, and lines may share a time or be slightly out of order, since
 * stdout and stderr are stamped apart. So a replay starts early, and is skipped up to the very last line. */
#pragma once

#include <stdint.h>

#include "common/base/text.h"

/* Tells a line from the others of its log. */
struct line_mark {
    int64_t time_ns;
    size_t rank; /* Among the consecutive lines of that time. */
    uint64_t digest;
};

/* Zeroed but for the first three fields, it stands before the log. */
struct log_cursor {
    /* The line has no newline. Its first `stamp_length` bytes are its time and a space. */
    void (*show)(void *arg, const char *line, size_t length, size_t stamp_length);
    void *arg;
    bool stamped; /* The log is asked for with timestamps. */

    struct buffer line;
    bool continues;        /* `line` is the rest of one that was too long. */
    struct line_mark seen; /* The last line of this replay. */
    struct line_mark shown;
    int64_t newest_ns;
    bool settled; /* No line after the last one shown has its time. */
    bool skipping;
    bool missed; /* This replay went on to newer lines without the last one shown. */
};

void log_cursor_feed(struct log_cursor *cursor, const char *data, size_t length);
/* The log has ended, perhaps without a newline. */
void log_cursor_flush(struct log_cursor *cursor);
/* All that the log held has been fed. Lines of one time are written together, so a replay can skip all of the
 * last line's time. Without this, a reading that began among equal lines cannot tell which it has seen. */
void log_cursor_settle(struct log_cursor *cursor);
/* A replay begins, which will bring any unfinished line again. Returns the time at which it must start, in
 * milliseconds since 1970, or 0 if no line has told one. */
int64_t log_cursor_rewind(struct log_cursor *cursor);
void log_cursor_clear(struct log_cursor *cursor);
