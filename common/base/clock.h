/* Time, timers and chance behind one interface, so that the same code runs on libuv and in a simulation. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct clock;
struct timer {
    const struct clock *clock;
};
typedef void timer_fn(void *arg);

struct clock {
    int64_t (*now_ms)(const struct clock *clock);
    int64_t (*wall_ms)(const struct clock *clock);
    uint32_t (*random)(const struct clock *clock);
    struct timer *(*timer_new)(const struct clock *clock, timer_fn *fire, void *arg);
    void (*timer_start)(struct timer *timer, int64_t delay_ms);
    void (*timer_stop)(struct timer *timer);
    bool (*timer_running)(const struct timer *timer);
    void (*timer_free)(struct timer *timer);
};

/* Monotonic, and always above 0. */
static inline int64_t clock_now_ms(const struct clock *clock)
{
    return clock->now_ms(clock);
}

static inline int64_t clock_wall_ms(const struct clock *clock)
{
    return clock->wall_ms(clock);
}

/* For jitter, not for secrets. */
static inline uint32_t clock_random(const struct clock *clock)
{
    return clock->random(clock);
}

static inline struct timer *timer_new(const struct clock *clock, timer_fn *fire, void *arg)
{
    return clock->timer_new(clock, fire, arg);
}

/* Fires once, replacing any earlier start. With a delay of 0 or less it fires after the loop has looked at
 * its sockets, so work that restarts its own timer starves nothing. */
static inline void timer_start(struct timer *timer, int64_t delay_ms)
{
    timer->clock->timer_start(timer, delay_ms);
}

static inline void timer_stop(struct timer *timer)
{
    timer->clock->timer_stop(timer);
}

/* Starts it unless it is running, which coalesces bursts. */
static inline void timer_ensure(struct timer *timer, int64_t delay_ms)
{
    if (!timer->clock->timer_running(timer)) {
        timer_start(timer, delay_ms);
    }
}

/* It never fires afterwards. Accepts NULL, and may be called from the timer's own callback. */
static inline void timer_free(struct timer *timer)
{
    if (timer) {
        timer->clock->timer_free(timer);
    }
}
