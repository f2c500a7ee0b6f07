#include "manager/usage/day.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/object.h"

#define NAME_PREFIX "davit-usage-"
#define FORMAT "1"

enum {
    DATE_LENGTH = 10,
    MAX_SHARDS = 1000,
    ROW_BYTES = 120, /* At most, besides its keys. */
};

/* A stored row is an array: its keys, and then these. */
enum {
    COLUMN_USED = USAGE_KEYS,
    COLUMN_BORROWED,
    COLUMN_LOST,
    COLUMN_THROUGH,
    COLUMNS,
};

void resource_seconds_add(struct resource_seconds *sum, struct resource_seconds more)
{
    sum->used += more.used;
    sum->borrowed += more.borrowed;
    sum->lost += more.lost;
}

struct time_text day_text(int64_t number)
{
    struct time_text date = timestamp(number * DAY_MS);
    date.text[DATE_LENGTH] = '\0';
    return date;
}

int64_t day_parse(const char *text)
{
    AUTO_FREE char *midnight = xasprintf("%sT00:00:00Z", text_or(text, ""));
    int64_t number = timestamp_parse(midnight) / DAY_MS;
    return text_is(day_text(number).text, text) ? number : -1;
}

struct time_text day_label(int64_t number)
{
    struct time_text date = day_text(number);
    struct time_text label;
    (void)snprintf(label.text, sizeof(label.text), "%.4s%.2s%.2s", date.text, date.text + 5, date.text + 8);
    return label;
}

struct usage_day *usage_day_new(int64_t number)
{
    struct usage_day *day = NEW(struct usage_day);
    day->number = number;
    return day;
}

void usage_day_free(void *pointer)
{
    struct usage_day *day = pointer;
    if (!day) {
        return;
    }
    for (size_t i = 0; i < day->shard_count; i++) {
        free(day->shards[i].version);
    }
    map_clear(&day->rows, free);
    free(day->shards);
    free(day);
}

static struct usage_shard *shard_at(struct usage_day *day, size_t index)
{
    if (index >= day->shard_count) {
        day->shards = xreallocarray(day->shards, index + 1, sizeof(*day->shards));
        memset(day->shards + day->shard_count, 0, (index + 1 - day->shard_count) * sizeof(*day->shards));
        day->shard_count = index + 1;
    }
    return &day->shards[index];
}

/* Only a user's name can hold the separator, so no two rows share an id. */
static char *id_of(const char *const keys[USAGE_KEYS])
{
    struct buffer id = {0};
    for (size_t i = 0; i < USAGE_KEYS; i++) {
        buffer_add(&id, keys[i], strlen(keys[i]));
        buffer_add(&id, "\n", 1);
    }
    return buffer_take(&id);
}

static struct usage_row *add_row(struct usage_day *day, const char *id, const char *const keys[USAGE_KEYS],
                                 size_t shard)
{
    struct usage_row *row = xcalloc(1, sizeof(*row) + strlen(id));
    char *text = row->text;
    for (size_t i = 0; i < USAGE_KEYS; i++) {
        row->keys[i] = text;
        text = stpcpy(text, keys[i]) + 1;
    }
    row->shard = shard;
    shard_at(day, shard)->bytes += strlen(id) + ROW_BYTES;
    map_put(&day->rows, id, row);
    return row;
}

static size_t shard_with_room(const struct usage_day *day)
{
    size_t index = 0;
    while (index < day->shard_count &&
           (day->shards[index].unreadable || day->shards[index].bytes >= SHARD_BYTES)) {
        index++;
    }
    return index;
}

struct usage_row *usage_day_row(struct usage_day *day, const char *const keys[USAGE_KEYS])
{
    AUTO_FREE char *id = id_of(keys);
    struct usage_row *row = map_get(&day->rows, id);
    if (row || map_size(&day->rows) < DAY_MAX_ROWS) {
        return row ? row : add_row(day, id, keys, shard_with_room(day));
    }
    /* Tenants can make any number of accounts. */
    const char *shared[USAGE_KEYS];
    memcpy(shared, keys, sizeof(shared));
    shared[USAGE_USER] = shared[USAGE_WORKER] = USAGE_OTHER;
    AUTO_FREE char *shared_id = id_of(shared);
    row = map_get(&day->rows, shared_id);
    return row ? row : add_row(day, shared_id, shared, shard_with_room(day));
}

void usage_day_touch(struct usage_day *day, struct usage_row *row)
{
    row->own = true;
    day->shards[row->shard].dirty = true;
}

static int64_t read_name(const json_t *config_map, size_t *shard)
{
    const char *name = object_name(config_map);
    size_t at = strlen(NAME_PREFIX) + DATE_LENGTH;
    int64_t index = 0;
    if (!text_starts(name, NAME_PREFIX) || strlen(name) <= at || name[at] != '-' ||
        !text_to_int(name + at + 1, &index) || index < 0 || index >= MAX_SHARDS) {
        return -1;
    }
    AUTO_FREE char *date = xstrndup(name + strlen(NAME_PREFIX), DATE_LENGTH);
    *shard = (size_t)index;
    return day_parse(date);
}

int64_t usage_day_of(const json_t *config_map)
{
    size_t shard = 0;
    return read_name(config_map, &shard);
}

static bool is_row(const json_t *stored)
{
    bool fits = json_array_size(stored) == COLUMNS && json_is_integer(json_array_get(stored, COLUMN_THROUGH));
    JX_EACH (stored, cell) {
        double number = json_number_value(cell);
        /* The bound keeps every sum finite. */
        fits &= JX_INDEX(cell) < USAGE_KEYS ? json_is_string(cell)
                                            : json_is_number(cell) && number >= 0 && number < 1e100;
    }
    return fits;
}

static json_t *read_rows(const json_t *data, struct error *err)
{
    if (!jx_is(data, "format", FORMAT)) {
        error_set(err, ERROR_INVALID, "its format is \"%.20s\", and this release reads only " FORMAT,
                  text_or(jx_str(data, "format"), ""));
        return NULL;
    }
    const char *text = text_or(jx_str(data, "rows"), "");
    json_auto_t *rows = jx_parse(text, strlen(text), NULL);
    bool sound = json_is_array(rows);
    JX_EACH (rows, row) {
        sound &= is_row(row);
    }
    return sound || error_set(err, ERROR_INVALID, "its rows are malformed") ? json_incref(rows) : NULL;
}

static void absorb_row(struct usage_day *day, size_t shard, const json_t *stored)
{
    const char *keys[USAGE_KEYS];
    for (size_t i = 0; i < USAGE_KEYS; i++) {
        keys[i] = json_string_value(json_array_get(stored, i));
    }
    int64_t through_ms = json_integer_value(json_array_get(stored, COLUMN_THROUGH));
    AUTO_FREE char *id = id_of(keys);
    struct usage_row *row = map_get(&day->rows, id);
    if (row && (row->own || row->through_ms > through_ms)) {
        return;
    }
    row = row ? row : add_row(day, id, keys, shard);
    row->shard = shard;
    row->total = (struct resource_seconds){json_number_value(json_array_get(stored, COLUMN_USED)),
                                           json_number_value(json_array_get(stored, COLUMN_BORROWED)),
                                           json_number_value(json_array_get(stored, COLUMN_LOST))};
    row->through_ms = row->inherited_ms = through_ms;
}

/* Rows were put there before it was known to be in the way. */
static void vacate(struct usage_day *day, size_t shard)
{
    day->shards[shard].dirty = false;
    MAP_EACH (&day->rows, at) {
        struct usage_row *row = at.value;
        if (row->shard == shard) {
            row->shard = shard_with_room(day);
            shard_at(day, row->shard)->bytes += strlen(at.key) + ROW_BYTES;
            usage_day_touch(day, row);
        }
    }
}

void usage_day_absorb(struct usage_day *day, const json_t *config_map)
{
    size_t index = 0;
    read_name(config_map, &index);
    json_auto_t *rows = read_rows(jx_get(config_map, "data"), &day->fault);
    text_replace(&shard_at(day, index)->version, jx_str(config_map, "metadata.resourceVersion"));
    day->shards[index].unreadable = !rows;
    if (!rows) {
        error_wrap(&day->fault, "ConfigMap %s/%s cannot be read", object_namespace(config_map),
                   object_name(config_map));
        vacate(day, index);
        return;
    }
    day->written_ms = MAX(day->written_ms, timestamp_parse(jx_str(config_map, "data.written")));
    JX_EACH (rows, row) {
        absorb_row(day, index, row);
    }
}

json_t *usage_day_encode(const struct usage_day *day, size_t shard, int64_t wall_ms)
{
    AUTO_BUFFER lines = {0};
    MAP_EACH (&day->rows, at) {
        const struct usage_row *row = at.value;
        if (row->shard != shard) {
            continue;
        }
        json_auto_t *cells = json_array();
        for (size_t i = 0; i < USAGE_KEYS; i++) {
            json_array_append_new(cells, jx_text(row->keys[i]));
        }
        json_auto_t *numbers = json_pack("[fffI]", row->total.used, row->total.borrowed, row->total.lost,
                                         (json_int_t)row->through_ms);
        json_array_extend(cells, numbers);
        AUTO_FREE char *line = jx_dump(cells);
        buffer_join(&lines, ",\n", "%s", line);
    }
    return json_pack("{ss ss s{so ss* s{ss}} s{ss ss so}}", "apiVersion", "v1", "kind", "ConfigMap",
                     "metadata", "name", jx_textf(NAME_PREFIX "%s-%zu", day_text(day->number).text, shard),
                     "resourceVersion", day->shards[shard].version, "labels", LABEL_USAGE_DAY,
                     day_label(day->number).text, "data", "format", FORMAT, "written",
                     timestamp(wall_ms).text, "rows", jx_textf("[%s]\n", buffer_text(&lines)));
}
