/* Lets a few workers at a time do something that costs TLS handshakes. If a large fleet began them all at
 * once, each would time out waiting for the others, and be begun again. */
#pragma once

#include <stddef.h>

#include "common/base/clock.h"

enum {
    LONGEST_TURN_MS = 1000 /* So that workers that do not answer hold nobody up for long. */
};

/* Zeroed, but for the width. */
struct turnstile {
    size_t width;
    size_t inside;
    struct turnstile_turn *waiting;
};

struct turnstile_turn *turnstile_turn_new(struct turnstile *turnstile, const struct clock *clock,
                                          timer_fn *granted, void *arg);
void turnstile_turn_free(struct turnstile_turn *turn);
/* Whether to go ahead. If not, it waits in line, and `granted` tells when to ask again. */
bool turnstile_turn_take(struct turnstile_turn *turn);
/* The work is done, or no longer wanted. */
void turnstile_turn_end(struct turnstile_turn *turn);
