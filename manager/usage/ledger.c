#include "manager/usage/ledger.h"

#include <sys/param.h>

void ledger_clear(struct usage_ledger *ledger)
{
    map_clear(&ledger->days, usage_day_free);
}

struct usage_day *ledger_find(const struct usage_ledger *ledger, int64_t number)
{
    MAP_EACH (&ledger->days, at) {
        if (((const struct usage_day *)at.value)->number == number) {
            return at.value;
        }
    }
    return NULL;
}

static struct usage_day *day_at(struct usage_ledger *ledger, int64_t number)
{
    struct usage_day *day = ledger_find(ledger, number);
    if (!day) {
        day = usage_day_new(number);
        map_put(&ledger->days, day_text(number).text, day);
    }
    return day;
}

void ledger_absorb(struct usage_ledger *ledger, const json_t *config_map)
{
    int64_t number = usage_day_of(config_map);
    if (number >= 0) {
        usage_day_absorb(day_at(ledger, number), config_map);
    }
}

int64_t ledger_open(struct usage_ledger *ledger)
{
    int64_t written_ms = 0;
    ledger->floor_ms = ledger->began_ms;
    MAP_EACH (&ledger->days, at) {
        const struct usage_day *day = at.value;
        ledger->floor_ms = MIN(ledger->floor_ms, day->number * DAY_MS);
        written_ms = MAX(written_ms, day->written_ms);
    }
    return written_ms ? written_ms : ledger->began_ms;
}

static bool is_stored(const struct usage_day *day)
{
    bool stored = true;
    for (size_t i = 0; i < day->shard_count; i++) {
        stored &= !day->shards[i].dirty;
    }
    return stored;
}

void ledger_trim(struct usage_ledger *ledger, int64_t needed_from_ms, int64_t wall_ms)
{
    int64_t oldest = wall_ms / DAY_MS - LEDGER_DAYS;
    int64_t needed = MAX(MIN(needed_from_ms, wall_ms) / DAY_MS, oldest);
    ledger->floor_ms = MAX(ledger->floor_ms, needed * DAY_MS);
    MAP_EACH (&ledger->days, at) {
        const struct usage_day *day = at.value;
        if (day->number < oldest || (day->number < needed && is_stored(day))) {
            usage_day_free(map_remove(&ledger->days, at.key));
        }
    }
}

static struct resource_seconds over(int64_t ms, double units, double borrowed_share)
{
    double used = units * (double)MAX(ms, 0) / 1000;
    return (struct resource_seconds){used, used * borrowed_share};
}

void ledger_use(struct usage_ledger *ledger, const char *const keys[USAGE_KEYS], int64_t from_ms,
                int64_t to_ms, double units, double borrowed_share)
{
    for (int64_t at_ms = MAX(from_ms, ledger->floor_ms); at_ms < to_ms;) {
        struct usage_day *day = day_at(ledger, at_ms / DAY_MS);
        struct usage_row *row = usage_day_row(day, keys);
        int64_t start_ms = MAX(at_ms, row->inherited_ms);
        at_ms = MIN(to_ms, (day->number + 1) * DAY_MS);
        if (start_ms < at_ms) {
            resource_seconds_add(&row->total, over(at_ms - start_ms, units, borrowed_share));
            resource_seconds_add(&row->unpublished,
                                 over(at_ms - MAX(start_ms, ledger->began_ms), units, borrowed_share));
            row->through_ms = MAX(row->through_ms, at_ms);
            usage_day_touch(day, row);
        }
    }
}

void ledger_lose(struct usage_ledger *ledger, const char *const keys[USAGE_KEYS], int64_t wall_ms,
                 double seconds)
{
    if (seconds > 0) {
        struct usage_day *day = day_at(ledger, MAX(wall_ms, ledger->floor_ms) / DAY_MS);
        struct usage_row *row = usage_day_row(day, keys);
        row->total.lost += seconds;
        row->unpublished.lost += seconds;
        usage_day_touch(day, row);
    }
}
