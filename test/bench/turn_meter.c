/* Preloaded into a program, logs the CPU time of each long turn of its event loop: from one poll to the next.
 * Unlike a latency, that does not depend on what else the machine does. The log is $TURN_METER_LOG. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>

#define SHORTEST_LOGGED_MS 1.0

static double cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's names are reserved. */
int epoll_pwait(int poller, struct epoll_event *events, int most, int timeout_ms, const sigset_t *mask)
{
    static __typeof__(epoll_pwait) *real;
    static FILE *log;
    static double began_ms;
    if (!real) {
        real = (__typeof__(real))dlsym(RTLD_NEXT, "epoll_pwait");
        const char *path = getenv("TURN_METER_LOG");
        log = path ? fopen(path, "ae") : NULL;
        began_ms = cpu_ms();
    }
    double turn_ms = cpu_ms() - began_ms;
    if (log && turn_ms >= SHORTEST_LOGGED_MS) {
        (void)fprintf(log, "%.2f\n", turn_ms);
        (void)fflush(log);
    }
    began_ms = cpu_ms();
    return real(poller, events, most, timeout_ms, mask);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
int epoll_wait(int poller, struct epoll_event *events, int most, int timeout_ms)
{
    return epoll_pwait(poller, events, most, timeout_ms, NULL);
}
