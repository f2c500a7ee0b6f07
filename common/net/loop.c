#include "common/net/loop.h"

#include <curl/curl.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>

#include "common/base/containers.h"
#include "common/base/log.h"
#include "common/base/metrics.h"

enum {
    LAG_PERIOD_MS = 250,
    CLOSE_PATIENCE_MS = 5000,
    SOON_BUDGET_MS = 2, /* Timers that are still due after this wait until the sockets have had a turn. */
};

static const int stop_signals[] = {SIGTERM, SIGINT};

struct loop_timer {
    struct timer timer;
    uv_timer_t handle;
    timer_fn *fire;
    void *arg;
    uint64_t round; /* Of the loop, when it joined the `soon` list; 0 while it is not there. */
    struct loop_timer *prev, *next;
};

struct loop {
    struct clock clock;
    uv_loop_t uv;
    /* libuv would run a restarted zero timer again before polling, so those have a list of their own. */
    struct loop_timer *soon;
    uint64_t round;
    unsigned handshake_steps[2]; /* In this round, by side. */
    uv_check_t after_poll;
    uv_idle_t keep_awake;
    uv_signal_t signals[COUNT_OF(stop_signals)];
    void (*stop)(void *arg);
    void *stop_arg;
    struct timer *lag_timer;
    int64_t lag_due_ms;
};

static struct loop *loop_of(const struct timer *timer)
{
    return CONTAINER_OF(timer->clock, struct loop, clock);
}

static int64_t now_ms(UNUSED const struct clock *clock)
{
    return (int64_t)(uv_hrtime() / 1000000) + 1;
}

static int64_t wall_ms(UNUSED const struct clock *clock)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static uint32_t chance(UNUSED const struct clock *clock)
{
    uint32_t value = 0;
    (void)uv_random(NULL, NULL, &value, sizeof(value), 0, NULL);
    return value;
}

static struct timer *new_timer(const struct clock *clock, timer_fn *fire, void *arg)
{
    struct loop_timer *timer = NEW(struct loop_timer);
    *timer = (struct loop_timer){.timer = {clock}, .fire = fire, .arg = arg};
    uv_timer_init(&loop_of(&timer->timer)->uv, &timer->handle);
    timer->handle.data = timer;
    return &timer->timer;
}

static void stop_timer(struct timer *base)
{
    struct loop_timer *timer = CONTAINER_OF(base, struct loop_timer, timer);
    uv_timer_stop(&timer->handle);
    if (timer->round) {
        DL_DELETE(loop_of(base)->soon, timer);
        timer->round = 0;
    }
}

static void on_timer(uv_timer_t *handle)
{
    struct loop_timer *timer = handle->data;
    timer->fire(timer->arg);
}

static void stay_awake(UNUSED uv_idle_t *handle)
{
}

static void start_timer(struct timer *base, int64_t delay_ms)
{
    struct loop_timer *timer = CONTAINER_OF(base, struct loop_timer, timer);
    struct loop *loop = loop_of(base);
    stop_timer(base);
    if (delay_ms > 0) {
        uv_update_time(&loop->uv);
        uv_timer_start(&timer->handle, on_timer, (uint64_t)delay_ms, 0);
        return;
    }
    timer->round = loop->round;
    DL_APPEND(loop->soon, timer);
    uv_idle_start(&loop->keep_awake, stay_awake);
}

static void fire_soon_timers(uv_check_t *handle)
{
    struct loop *loop = CONTAINER_OF(handle, struct loop, after_poll);
    loop->round++;
    loop->handshake_steps[HANDSHAKE_AS_CLIENT] = loop->handshake_steps[HANDSHAKE_AS_SERVER] = 0;
    int64_t until_ms = now_ms(NULL) + SOON_BUDGET_MS;
    while (loop->soon && loop->soon->round < loop->round && now_ms(NULL) <= until_ms) {
        struct loop_timer *timer = loop->soon;
        stop_timer(&timer->timer);
        timer->fire(timer->arg);
    }
    if (!loop->soon) {
        uv_idle_stop(&loop->keep_awake);
    }
}

bool loop_allows_handshake(uv_loop_t *uv, enum handshake_side side)
{
    /* A webhook call on a new connection must not wait in line with the connections to a whole fleet. */
    static const unsigned most[] = {[HANDSHAKE_AS_CLIENT] = 1, [HANDSHAKE_AS_SERVER] = 4};
    return CONTAINER_OF(uv, struct loop, uv)->handshake_steps[side]++ < most[side];
}

static bool timer_is_running(const struct timer *base)
{
    const struct loop_timer *timer = CONTAINER_OF(base, struct loop_timer, timer);
    return timer->round || uv_is_active((const uv_handle_t *)&timer->handle);
}

static void on_timer_closed(uv_handle_t *handle)
{
    free(handle->data);
}

static void free_timer(struct timer *base)
{
    stop_timer(base);
    uv_close((uv_handle_t *)&CONTAINER_OF(base, struct loop_timer, timer)->handle, on_timer_closed);
}

static void prepare_process(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    /* Each watch and each caller takes a descriptor, and the usual soft limit is only 1024. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &files);
    }
}

struct loop *loop_new(void)
{
    prepare_process();
    struct loop *loop = NEW(struct loop);
    loop->clock = (struct clock){now_ms,      wall_ms,    chance,           new_timer,
                                 start_timer, stop_timer, timer_is_running, free_timer};
    loop->round = 1;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || uv_loop_init(&loop->uv) != 0) {
        log_error("cannot start the event loop; check the limits on memory and open files");
        abort();
    }
    uv_idle_init(&loop->uv, &loop->keep_awake);
    uv_check_init(&loop->uv, &loop->after_poll);
    uv_check_start(&loop->after_poll, fire_soon_timers);
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_signal_init(&loop->uv, &loop->signals[i]);
        loop->signals[i].data = loop;
    }
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop) {
        return;
    }
    timer_free(loop->lag_timer);
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_close((uv_handle_t *)&loop->signals[i], NULL);
    }
    /* Only a killed child takes any time to go. */
    int64_t deadline_ms = now_ms(NULL) + CLOSE_PATIENCE_MS;
    uv_unref((uv_handle_t *)&loop->after_poll);
    while (uv_run(&loop->uv, UV_RUN_NOWAIT) && now_ms(NULL) < deadline_ms) {
        uv_sleep(1);
    }
    uv_close((uv_handle_t *)&loop->after_poll, NULL);
    uv_close((uv_handle_t *)&loop->keep_awake, NULL);
    uv_run(&loop->uv, UV_RUN_NOWAIT);
    if (uv_loop_close(&loop->uv) != 0) {
        log_error("a timer or socket was not freed before its loop");
        uv_print_all_handles(&loop->uv, stderr);
        abort();
    }
    curl_global_cleanup();
    free(loop);
}

const struct clock *loop_clock(struct loop *loop)
{
    return &loop->clock;
}

uv_loop_t *loop_uv(struct loop *loop)
{
    return &loop->uv;
}

void loop_run(struct loop *loop)
{
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

void loop_stop(struct loop *loop)
{
    uv_stop(&loop->uv);
}

static void on_signal(uv_signal_t *handle, UNUSED int number)
{
    struct loop *loop = handle->data;
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_signal_stop(&loop->signals[i]);
    }
    if (loop->stop) {
        loop->stop(loop->stop_arg);
    } else {
        loop_stop(loop);
    }
}

void loop_on_signal(struct loop *loop, void (*stop)(void *arg), void *arg)
{
    loop->stop = stop;
    loop->stop_arg = arg;
    for (size_t i = 0; i < COUNT_OF(loop->signals); i++) {
        uv_signal_start(&loop->signals[i], on_signal, stop_signals[i]);
    }
}

static void sample_lag(void *arg)
{
    static const struct metric lag = {"davit_loop_lag_seconds", METRIC_HISTOGRAM,
                                      "How late the event loop runs a timer."};
    struct loop *loop = arg;
    int64_t now = now_ms(NULL);
    metric_observe(&lag, NULL, now > loop->lag_due_ms ? (double)(now - loop->lag_due_ms) / 1000 : 0);
    loop->lag_due_ms = now + LAG_PERIOD_MS;
    timer_start(loop->lag_timer, LAG_PERIOD_MS);
}

void loop_measure_lag(struct loop *loop)
{
    loop->lag_timer = timer_new(&loop->clock, sample_lag, loop);
    loop->lag_due_ms = now_ms(NULL);
    sample_lag(loop);
}
