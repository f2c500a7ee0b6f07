#include "common/kinds/index_set.h"

#include <ctype.h>
#include <inttypes.h>

#include "common/base/alloc.h"
#include "common/base/text.h"

/* Walks the intervals of an index set. */
struct intervals {
    const char *rest;
    int64_t first;
    int64_t last; /* Starts at -1. */
    bool malformed;
};

static bool read_index(struct intervals *at, int64_t *index)
{
    const char *start = at->rest;
    for (*index = 0; isdigit((unsigned char)*at->rest) && *index <= INT32_MAX; at->rest++) {
        *index = *index * 10 + (*at->rest - '0');
    }
    return at->rest != start && *index <= INT32_MAX;
}

static bool intervals_next(struct intervals *at)
{
    if (!at->rest || !*at->rest) {
        return false;
    }
    int64_t previous = at->last;
    bool valid = (previous < 0 || *at->rest++ == ',') && read_index(at, &at->first) && at->first > previous;
    at->last = at->first;
    if (valid && *at->rest == '-') {
        at->rest++;
        valid = read_index(at, &at->last) && at->last > at->first;
    }
    at->malformed = !valid;
    return valid;
}

int64_t index_set_size(const char *text, int64_t completions)
{
    int64_t size = 0;
    struct intervals at = {.rest = text, .last = -1};
    while (intervals_next(&at)) {
        int64_t end = at.last < completions ? at.last + 1 : completions;
        size += end > at.first ? end - at.first : 0;
    }
    return at.malformed ? 0 : size;
}

bool index_set_fits(const char *text, int64_t completions)
{
    struct intervals at = {.rest = text, .last = -1};
    while (intervals_next(&at)) {
    }
    return text && !at.malformed && at.last < completions;
}

bool index_sets_overlap(const char *one, const char *other)
{
    struct intervals a = {.rest = one, .last = -1};
    struct intervals b = {.rest = other, .last = -1};
    bool more = intervals_next(&a) && intervals_next(&b);
    while (more && (a.last < b.first || b.last < a.first)) {
        more = intervals_next(a.last < b.first ? &a : &b);
    }
    return more;
}

char *index_set_below(const char *text, int64_t completions)
{
    AUTO_BUFFER kept = {0};
    struct intervals at = {.rest = text, .last = -1};
    while (intervals_next(&at) && at.first < completions) {
        int64_t last = at.last < completions ? at.last : completions - 1;
        buffer_join(&kept, ",", "%" PRId64, at.first);
        if (last > at.first) {
            buffer_printf(&kept, "-%" PRId64, last);
        }
    }
    return xstrdup(at.malformed ? "" : buffer_text(&kept));
}
