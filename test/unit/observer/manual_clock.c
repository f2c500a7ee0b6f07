#include "test/unit/observer/manual_clock.h"

#include "common/base/containers.h"

struct manual_timer {
    struct timer timer;
    timer_fn *fire;
    void *arg;
    int64_t due_ms; /* 0 while it is stopped. */
    struct manual_timer *next;
};

static int64_t read_time(const struct clock *clock)
{
    return ((const struct manual_clock *)clock)->now_ms;
}

static uint32_t draw(const struct clock *clock)
{
    return ++((struct manual_clock *)clock)->draws;
}

static struct timer *make(const struct clock *clock, timer_fn *fire, void *arg)
{
    struct manual_timer *timer = NEW(struct manual_timer);
    *timer = (struct manual_timer){.timer.clock = clock, .fire = fire, .arg = arg};
    LL_APPEND(((struct manual_clock *)clock)->timers, timer);
    return &timer->timer;
}

static void start(struct timer *timer, int64_t delay_ms)
{
    ((struct manual_timer *)timer)->due_ms = read_time(timer->clock) + (delay_ms > 0 ? delay_ms : 0);
}

static void stop(struct timer *timer)
{
    ((struct manual_timer *)timer)->due_ms = 0;
}

static bool running(const struct timer *timer)
{
    return ((const struct manual_timer *)timer)->due_ms != 0;
}

static void destroy(struct timer *timer)
{
    LL_DELETE(((struct manual_clock *)timer->clock)->timers, (struct manual_timer *)timer);
    free(timer);
}

void manual_clock_init(struct manual_clock *clock)
{
    *clock = (struct manual_clock){.clock = {read_time, read_time, draw, make, start, stop, running, destroy},
                                   .now_ms = 1000000};
}

void manual_clock_advance(struct manual_clock *clock, int64_t ms)
{
    int64_t end_ms = clock->now_ms + ms;
    for (;;) {
        struct manual_timer *first = NULL;
        for (struct manual_timer *timer = clock->timers; timer; timer = timer->next) {
            if (timer->due_ms && timer->due_ms <= end_ms && (!first || timer->due_ms < first->due_ms)) {
                first = timer;
            }
        }
        if (!first) {
            clock->now_ms = end_ms;
            return;
        }
        clock->now_ms = first->due_ms > clock->now_ms ? first->due_ms : clock->now_ms;
        first->due_ms = 0;
        first->fire(first->arg);
    }
}
