#include "manager/usage/totals.h"

#include <string.h>
#include <sys/param.h>

enum {
    DEFAULT_DAYS = 30,
    BY_DAY = USAGE_RESOURCE, /* Its place in USAGE_GROUPINGS. */
};

/* It sorts before any character of a name. */
#define SEPARATOR "\x01"

struct usage_group {
    struct resource_seconds sum;
    char values[]; /* One for each of `by`, and the resource, each ended by NUL. */
};

static const char *const groupings[] = {"namespace", "queue", "user", "worker", "flavor", "day"};

static int grouping_of(const json_t *name)
{
    int index = COUNT_OF(groupings) - 1;
    while (index >= 0 && !jx_is(name, "", groupings[index])) {
        index--;
    }
    return index;
}

/* A date, or a time ago: "30d", "36h". */
static bool read_day(const char *name, const char *text, int64_t wall_ms, int64_t *day, struct error *err)
{
    AUTO_FREE char *number = text_ends(text, "d") ? xstrndup(text, strlen(text) - 1) : NULL;
    int64_t amount = 0;
    if (!text_or(text, NULL)) {
        return true;
    }
    if (number && text_to_int(number, &amount) && amount >= 0) {
        *day = MAX(wall_ms / DAY_MS - amount, 0);
    } else {
        *day = duration_parse(text, &amount) ? MAX(wall_ms - amount, 0) / DAY_MS : day_parse(text);
    }
    return *day >= 0 ||
           error_set(err, ERROR_INVALID,
                     "%s takes a date such as 2026-01-31, or a time ago such as 7d or 36h, not \"%.80s\"",
                     name, text);
}

static bool check_by(const json_t *by, struct error *err)
{
    unsigned seen = 0;
    JX_EACH (by, name) {
        int index = grouping_of(name);
        if (index < 0 || seen & 1U << index) {
            return error_set(err, ERROR_INVALID,
                             "by takes any of " USAGE_GROUPINGS ", each once, not \"%.80s\"",
                             json_string_value(name));
        }
        seen |= 1U << index;
    }
    return true;
}

struct usage_totals *totals_new(const char *namespace, const char *since, const char *until, const char *by,
                                int64_t wall_ms, struct error *err)
{
    int64_t today = wall_ms / DAY_MS;
    int64_t last = today;
    json_auto_t *keys = jx_split(by ? by : "namespace");
    if (!read_day("until", until, wall_ms, &last, err) || !check_by(keys, err)) {
        return NULL;
    }
    last = MIN(last, today);
    int64_t first = last - DEFAULT_DAYS;
    if (!read_day("since", since, wall_ms, &first, err)) {
        return NULL;
    }
    if (first > last) {
        error_set(err, ERROR_INVALID, "since is %s, which is after %s", day_text(first).text,
                  day_text(last).text);
        return NULL;
    }
    struct usage_totals *totals = NEW(struct usage_totals);
    *totals = (struct usage_totals){xstrdup(namespace), MAX(first, 1), last, json_incref(keys)};
    return totals;
}

void totals_free(struct usage_totals *totals)
{
    if (totals) {
        map_clear(&totals->groups, free);
        json_decref(totals->by);
        free(totals->namespace);
        free(totals);
    }
}

static struct usage_group *group_of(struct usage_totals *totals, const char *const *values, size_t count)
{
    AUTO_BUFFER id = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_add(&id, values[i], strlen(values[i]));
        buffer_add(&id, SEPARATOR, 1);
    }
    struct usage_group *group = map_get(&totals->groups, id.data);
    if (!group) {
        group = xcalloc(1, sizeof(*group) + id.length);
        char *text = group->values;
        for (size_t i = 0; i < count; i++) {
            text = stpcpy(text, values[i]) + 1;
        }
        map_put(&totals->groups, id.data, group);
    }
    return group;
}

bool totals_add(struct usage_totals *totals, const struct usage_day *day)
{
    if (jx_has(totals->by, "day") && map_size(&totals->groups) >= TOTALS_PAGE_ROWS) {
        totals->next = day->number;
        return false;
    }
    totals->fault = day->fault;
    struct time_text date = day_text(day->number);
    size_t count = json_array_size(totals->by);
    int order[COUNT_OF(groupings)] = {0};
    JX_EACH (totals->by, name) {
        order[JX_INDEX(name)] = grouping_of(name);
    }
    MAP_EACH (&day->rows, at) {
        const struct usage_row *row = at.value;
        if ((row->total.used > 0 || row->total.lost > 0) &&
            (!totals->namespace || text_is(totals->namespace, row->keys[USAGE_NAMESPACE]))) {
            const char *values[COUNT_OF(groupings) + 1];
            for (size_t i = 0; i < count; i++) {
                values[i] = order[i] == BY_DAY ? date.text : row->keys[order[i]];
            }
            values[count] = row->keys[USAGE_RESOURCE];
            resource_seconds_add(&group_of(totals, values, count + 1)->sum, row->total);
        }
    }
    if (map_size(&totals->groups) > TOTALS_MAX_ROWS) {
        error_set(&totals->fault, ERROR_INVALID,
                  "the answer has more than %d rows; ask for fewer keys or days, or add the key day",
                  TOTALS_MAX_ROWS);
    }
    return !totals->fault.code;
}

static int compare_ids(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static char *render_group(const struct usage_totals *totals, const struct usage_group *group)
{
    json_auto_t *item = json_object();
    const char *value = group->values;
    JX_EACH (totals->by, name) {
        json_object_set_new(item, json_string_value(name), jx_text(value));
        value += strlen(value) + 1;
    }
    json_object_set_new(item, "resource", jx_text(value));
    json_object_set_new(item, "hours", json_real(group->sum.used / 3600));
    json_object_set_new(item, "borrowedHours", json_real(group->sum.borrowed / 3600));
    json_object_set_new(item, "lostHours", json_real(group->sum.lost / 3600));
    return jx_dump(item);
}

char *totals_render(const struct usage_totals *totals)
{
    AUTO_FREE const char **ids = xcalloc(map_size(&totals->groups) + 1, sizeof(*ids));
    size_t count = 0;
    MAP_EACH (&totals->groups, at) {
        ids[count++] = at.key;
    }
    qsort(ids, count, sizeof(*ids), compare_ids);
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *item = render_group(totals, map_get(&totals->groups, ids[i]));
        buffer_join(&text, ",", "%s", item);
    }
    return buffer_take(&text);
}
