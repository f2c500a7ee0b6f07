/* For tests of seeded histories. SEEDS=n runs more; SEED=n runs one and prints its steps. The macros take a
 * pointer to the test's own struct, which has `world`, `random` and `seed`. */
#pragma once

#include <stdio.h>

#include "test/unit/scheduler/world.h"

void for_each_seed(unsigned usual, void (*check)(unsigned seed));
int seeded_roll(uint64_t *random, int below);
void seeded_act(struct world *world, const char *format, ...) PRINTF_LIKE(2);

#define roll(h, below) seeded_roll(&(h)->random, below)
#define act(h, ...) seeded_act(&(h)->world, __VA_ARGS__)
#define PICK(h, ...) ((const char *[]){__VA_ARGS__})[roll(h, COUNT_OF(((const char *[]){__VA_ARGS__})))]
#define REQUIRE(h, condition)                                                                                \
    do {                                                                                                     \
        if (!(condition)) {                                                                                  \
            fail_msg("seed %u: %s", (h)->seed, #condition);                                                  \
        }                                                                                                    \
    } while (0)
