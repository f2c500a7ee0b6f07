/* A clock that moves only when it is told to. */
#pragma once

#include "common/base/clock.h"

struct manual_clock {
    struct clock clock;
    int64_t now_ms;
    uint32_t draws;
    struct manual_timer *timers;
};

void manual_clock_init(struct manual_clock *clock);
/* Fires the timers that fall due on the way, in order. With 0, those that are due now. */
void manual_clock_advance(struct manual_clock *clock, int64_t ms);
