/* The process's one event loop, and the real clock on it. */
#pragma once

#include <uv.h>

#include "common/base/clock.h"

struct loop;

/* Also ignores SIGPIPE, and raises the limit on open files. */
struct loop *loop_new(void);
/* Lets pending closes finish. Everything made on the loop must have been freed: a handle left open aborts. */
void loop_free(struct loop *loop);
const struct clock *loop_clock(struct loop *loop);
uv_loop_t *loop_uv(struct loop *loop);

/* Returns after loop_stop(). It may be run again, but not from a callback. */
void loop_run(struct loop *loop);
void loop_stop(struct loop *loop);
/* On SIGTERM or SIGINT calls `stop`, which winds down and then calls loop_stop(); NULL stops at once.
 * A second signal kills the process. */
void loop_on_signal(struct loop *loop, void (*stop)(void *arg), void *arg);
/* Records in davit_loop_lag_seconds how late a regular timer fires. */
void loop_measure_lag(struct loop *loop);

enum handshake_side {
    HANDSHAKE_AS_CLIENT,
    HANDSHAKE_AS_SERVER,
};
/* Whether a step of a TLS handshake, which costs a millisecond or two, may run in this turn of the loop. If
 * not, leave the socket unread, so that it is ready again in the next. A whole fleet connects at once after a
 * restart, and must not hold up webhooks or the Lease. */
bool loop_allows_handshake(uv_loop_t *uv, enum handshake_side side);
