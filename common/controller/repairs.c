#include "common/controller/repairs.h"

#include "common/base/timestamp.h"

enum {
    FIRST_WAIT_MS = 1000,
    MAX_WAIT_MS = 60000, /* Also how long the object can stay wrong once the rival has stopped. */
    CALM_MS = 30000,     /* A write that lasts this long has met no rival. */
    RIVAL_STREAK = 3,
};

int64_t repairs_wait_ms(struct repairs *repairs, int64_t now_ms)
{
    if (!repairs->due_ms) {
        bool soon = repairs->written_ms && now_ms - repairs->written_ms < CALM_MS;
        repairs->streak = soon ? repairs->streak + 1 : 0;
        repairs->due_ms =
            soon ? repairs->written_ms + backoff_ms(repairs->streak, FIRST_WAIT_MS, MAX_WAIT_MS, 0) : now_ms;
    }
    return repairs->due_ms > now_ms ? repairs->due_ms - now_ms : 0;
}

bool repairs_written(struct repairs *repairs, int64_t now_ms)
{
    bool repaired = repairs->due_ms != 0;
    repairs->written_ms = now_ms;
    repairs->due_ms = 0;
    return repaired && repairs->streak == RIVAL_STREAK;
}
