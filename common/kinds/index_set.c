#include "common/kinds/index_set.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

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
    AUTO_INDEXES set = {0};
    indexes_add_text(&set, text, (struct index_range){0, completions});
    indexes_sort(&set);
    return indexes_text(&set);
}

void indexes_clear(struct indexes *set)
{
    free(set->at);
    *set = (struct indexes){0};
}

void indexes_add(struct indexes *set, struct index_range range)
{
    if (range.end <= range.first) {
        return;
    }
    if (set->count == set->capacity) {
        set->capacity = set->capacity * 2 + 1;
        set->at = xreallocarray(set->at, set->capacity, sizeof(*set->at));
    }
    set->at[set->count++] = range;
}

void indexes_add_all(struct indexes *set, const struct indexes *more)
{
    for (size_t i = 0; i < more->count; i++) {
        indexes_add(set, more->at[i]);
    }
}

void indexes_add_text(struct indexes *set, const char *text, struct index_range within)
{
    size_t before = set->count;
    struct intervals at = {.rest = text, .last = -1};
    while (intervals_next(&at) && at.first < within.end) {
        indexes_add(set, (struct index_range){MAX(at.first, within.first), MIN(at.last + 1, within.end)});
    }
    set->count = at.malformed ? before : set->count;
}

static int by_first(const void *left, const void *right)
{
    const struct index_range *a = left;
    const struct index_range *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void indexes_sort(struct indexes *set)
{
    if (!set->count) {
        return;
    }
    qsort(set->at, set->count, sizeof(*set->at), by_first);
    struct index_range *last = set->at;
    for (size_t i = 1; i < set->count; i++) {
        if (set->at[i].first <= last->end) {
            last->end = MAX(last->end, set->at[i].end);
        } else {
            *++last = set->at[i];
        }
    }
    set->count = (size_t)(last - set->at) + 1;
}

/* The position of the first range that reaches beyond this index. */
static size_t position_of(const struct indexes *set, int64_t index)
{
    size_t low = 0;
    for (size_t high = set->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (set->at[middle].end <= index) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

int64_t indexes_count(const struct indexes *set, struct index_range within)
{
    int64_t count = 0;
    for (size_t i = position_of(set, within.first); i < set->count && set->at[i].first < within.end; i++) {
        count += MIN(set->at[i].end, within.end) - MAX(set->at[i].first, within.first);
    }
    return count;
}

static void add_gaps(struct indexes *gaps, const struct indexes *set, struct index_range within)
{
    for (size_t i = position_of(set, within.first); i < set->count && set->at[i].first < within.end; i++) {
        indexes_add(gaps, (struct index_range){within.first, set->at[i].first});
        within.first = set->at[i].end;
    }
    indexes_add(gaps, within);
}

struct indexes indexes_gaps(const struct indexes *set, struct index_range within)
{
    struct indexes gaps = {0};
    add_gaps(&gaps, set, within);
    return gaps;
}

struct indexes indexes_without(const struct indexes *set, const struct indexes *other)
{
    struct indexes rest = {0};
    for (size_t i = 0; i < set->count; i++) {
        add_gaps(&rest, other, set->at[i]);
    }
    return rest;
}

char *indexes_text(const struct indexes *set)
{
    AUTO_BUFFER text = {0};
    for (size_t i = 0; i < set->count; i++) {
        buffer_join(&text, ",", "%" PRId64, set->at[i].first);
        /* As the Job controller writes them. */
        if (set->at[i].end - set->at[i].first > 1) {
            buffer_printf(&text, "%c%" PRId64, set->at[i].end - set->at[i].first > 2 ? '-' : ',',
                          set->at[i].end - 1);
        }
    }
    return buffer_take(&text);
}
