/* The days that a leader may still add to. Pure. */
#pragma once

#include "manager/usage/day.h"

enum {
    LEDGER_DAYS = 7 /* How far back a time without a leader, or without word from a worker, is made up. */
};

struct usage_ledger {
    struct map days;  /* By day_text(). Each stored day from `floor_ms` on is here. */
    int64_t floor_ms; /* Nothing earlier is counted. */
    /* When this leader began. The counters leave out what is earlier, as another process may have shown it.
     */
    int64_t began_ms;
};

void ledger_clear(struct usage_ledger *ledger);
/* NULL if it has none. */
struct usage_day *ledger_find(const struct usage_ledger *ledger, int64_t number);
void ledger_absorb(struct usage_ledger *ledger, const json_t *config_map);
/* Once the last days have been absorbed. Returns when they were last written; `began_ms` if there are none.
 */
int64_t ledger_open(struct usage_ledger *ledger);
/* Forgets the days before this time, once they are stored or too old. */
void ledger_trim(struct usage_ledger *ledger, int64_t needed_from_ms, int64_t wall_ms);

/* So many units from one time to another, of which this share was borrowed. It leaves out what an earlier
 * leader has counted. With 0 units it only notes that the time has been seen to. */
void ledger_use(struct usage_ledger *ledger, const char *const keys[USAGE_KEYS], int64_t from_ms,
                int64_t to_ms, double units, double borrowed_share);
void ledger_lose(struct usage_ledger *ledger, const char *const keys[USAGE_KEYS], int64_t wall_ms,
                 double seconds);
