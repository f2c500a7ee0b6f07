#include "manager/cli/log_cursor.h"

#include <ctype.h>
#include <string.h>

#include "common/base/timestamp.h"

enum {
    MAX_LINE_BYTES = 1 << 20, /* A longer line is broken. */
    MAX_DISORDER_MS = 1000,
    NS_PER_MS = 1000000,
};

/* Returns the length of the time and its space, or 0 if the line starts with none. */
static size_t read_stamp(const char *line, int64_t *time_ns)
{
    struct time_text stamp = {0};
    size_t length = strcspn(line, " ");
    if (line[length] != ' ' || length >= sizeof(stamp.text)) {
        return 0;
    }
    memcpy(stamp.text, line, length);
    int64_t ms = timestamp_parse(stamp.text);
    if (ms <= 0 || ms >= INT64_MAX / NS_PER_MS) {
        return 0;
    }
    *time_ns = (ms - ms % 1000) * NS_PER_MS;
    const char *digit = strchr(stamp.text, '.');
    for (int64_t weight = 100000000; digit && isdigit((unsigned char)*++digit); weight /= 10) {
        *time_ns += (*digit - '0') * weight;
    }
    return length + 1;
}

static bool is_new(struct log_cursor *cursor)
{
    const struct line_mark *seen = &cursor->seen;
    const struct line_mark *shown = &cursor->shown;
    if (!cursor->skipping) {
        return !cursor->settled || seen->time_ns != shown->time_ns;
    }
    cursor->missed = seen->time_ns > cursor->newest_ns;
    /* The rank is higher in a replay if the first reading began among lines of that time. */
    bool found =
        seen->time_ns == shown->time_ns && seen->rank >= shown->rank && seen->digest == shown->digest;
    cursor->skipping = !found && !cursor->missed;
    return cursor->missed;
}

static void take_line(struct log_cursor *cursor, bool whole)
{
    const char *line = buffer_text(&cursor->line);
    int64_t time_ns = cursor->seen.time_ns;
    size_t stamp_length = cursor->stamped && !cursor->continues ? read_stamp(line, &time_ns) : 0;
    size_t rank = time_ns == cursor->seen.time_ns ? cursor->seen.rank + 1 : 1;
    cursor->seen = (struct line_mark){time_ns, rank, text_hash(line)};
    if (is_new(cursor)) {
        cursor->shown = cursor->seen;
        cursor->settled = false;
        cursor->newest_ns = time_ns > cursor->newest_ns ? time_ns : cursor->newest_ns;
        cursor->show(cursor->arg, line, cursor->line.length, stamp_length);
    }
    cursor->continues = !whole;
    buffer_free(&cursor->line);
}

void log_cursor_feed(struct log_cursor *cursor, const char *data, size_t length)
{
    for (const char *end = data + length; data < end;) {
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        size_t rest = (size_t)((newline ? newline : end) - data);
        size_t room = MAX_LINE_BYTES - cursor->line.length;
        /* Always at the same byte, however the data comes, so that a replay has the same pieces. */
        bool broken = rest > room;
        buffer_add(&cursor->line, data, broken ? room : rest);
        if (broken || newline) {
            take_line(cursor, !broken);
        }
        data = broken ? data + room : newline ? newline + 1 : end;
    }
}

void log_cursor_flush(struct log_cursor *cursor)
{
    if (cursor->line.length) {
        take_line(cursor, true);
    }
}

void log_cursor_settle(struct log_cursor *cursor)
{
    cursor->settled = cursor->shown.time_ns && !cursor->continues;
}

int64_t log_cursor_rewind(struct log_cursor *cursor)
{
    buffer_free(&cursor->line);
    cursor->continues = false;
    cursor->seen = (struct line_mark){0};
    cursor->skipping = cursor->shown.rank > 0;
    cursor->missed = false;
    return cursor->shown.time_ns ? cursor->shown.time_ns / NS_PER_MS - MAX_DISORDER_MS : 0;
}

void log_cursor_clear(struct log_cursor *cursor)
{
    buffer_free(&cursor->line);
}
