#include <stdio.h>

#include "common/base/containers.h"
#include "test/sim/sim.h"

#define EPOCH_MS INT64_C(1800000000000)

struct sim_timer {
    struct timer timer;
    timer_fn *fire;
    void *arg;
    int64_t due_ms; /* 0 while it is stopped. */
    struct sim_timer *prev, *next;
};

struct errand {
    struct timer *timer;
    void (*fire)(void *arg, json_t *data);
    void *arg;
    json_t *data;
    struct errand *prev, *next;
};

static struct {
    uint64_t seed;
    uint64_t state;
    int64_t now_ms;
    struct sim_timer *running; /* By due time, then by when they were started. */
    struct errand *errands;
    struct buffer trace;
    bool print_trace;
} line;

int64_t now(void)
{
    return line.now_ms;
}

static uint32_t next_random(UNUSED const struct clock *clock)
{
    uint64_t mixed = line.state += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)(mixed >> 32);
}

int64_t between(int64_t low, int64_t high)
{
    return low + next_random(NULL) % (high - low + 1);
}

bool chance(int percent)
{
    return between(0, 99) < percent;
}

static int64_t now_ms(UNUSED const struct clock *clock)
{
    return line.now_ms;
}

static int64_t wall_ms(UNUSED const struct clock *clock)
{
    return EPOCH_MS + line.now_ms;
}

static struct timer *new_timer(const struct clock *clock, timer_fn *fire, void *arg)
{
    struct sim_timer *timer = NEW(struct sim_timer);
    *timer = (struct sim_timer){.timer.clock = clock, .fire = fire, .arg = arg};
    return &timer->timer;
}

static void stop_timer(struct timer *base)
{
    struct sim_timer *timer = (struct sim_timer *)base;
    if (timer->due_ms) {
        DL_DELETE(line.running, timer);
        timer->due_ms = 0;
    }
}

static void start_timer(struct timer *base, int64_t delay_ms)
{
    struct sim_timer *timer = (struct sim_timer *)base;
    stop_timer(base);
    timer->due_ms = line.now_ms + (delay_ms > 0 ? delay_ms : 0);
    struct sim_timer *next = line.running;
    while (next && next->due_ms <= timer->due_ms) {
        next = next->next;
    }
    DL_PREPEND_ELEM(line.running, next, timer);
}

static bool timer_is_running(const struct timer *timer)
{
    return ((const struct sim_timer *)timer)->due_ms != 0;
}

static void free_timer(struct timer *timer)
{
    stop_timer(timer);
    free(timer);
}

const struct clock sim_clock = {now_ms,      wall_ms,    next_random,      new_timer,
                                start_timer, stop_timer, timer_is_running, free_timer};

static void errand_free(struct errand *errand)
{
    DL_DELETE(line.errands, errand);
    timer_free(errand->timer);
    json_decref(errand->data);
    free(errand);
}

static void run_errand(void *arg)
{
    struct errand *errand = arg;
    errand->fire(errand->arg, errand->data);
    errand_free(errand);
}

void later(int64_t delay_ms, void (*fire)(void *arg, json_t *data), void *arg, json_t *data)
{
    struct errand *errand = NEW(struct errand);
    *errand = (struct errand){
        .timer = timer_new(&sim_clock, run_errand, errand), .fire = fire, .arg = arg, .data = data};
    DL_APPEND(line.errands, errand);
    timer_start(errand->timer, delay_ms);
}

void timeline_begin(uint64_t seed, bool print_trace)
{
    line.seed = line.state = seed;
    line.now_ms = 1;
    line.print_trace = print_trace;
}

bool timeline_step(void)
{
    struct sim_timer *timer = line.running;
    if (timer) {
        line.now_ms = timer->due_ms;
        stop_timer(&timer->timer);
        timer->fire(timer->arg);
    }
    return timer != NULL;
}

void timeline_end(void)
{
    while (line.errands) {
        errand_free(line.errands);
    }
    if (line.running) {
        violated("a timer outlived its owner");
    }
    if (line.print_trace) {
        (void)fputs(buffer_text(&line.trace), stdout);
    }
    buffer_free(&line.trace);
}

void trace(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    buffer_printf(&line.trace, "%8.3f %s\n", (double)line.now_ms / 1000, text);
}

uint64_t trace_hash(void)
{
    return text_hash(buffer_text(&line.trace));
}

_Noreturn void violated(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    printf("%sseed %llu failed at %.3f s: %s\nrepeat it with: davit-sim --first=%llu --seeds=1 --trace\n",
           buffer_text(&line.trace), (unsigned long long)line.seed, (double)line.now_ms / 1000, text,
           (unsigned long long)line.seed);
    (void)fflush(stdout);
    _Exit(1);
}
