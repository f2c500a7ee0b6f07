/* How many devices of each selection one node could be given at once. */
#pragma once

#include "common/observer/device_pools.h"

enum {
    MAX_SELECTIONS = 64
};

struct device_counts {
    int64_t devices[MAX_SELECTIONS];
    int64_t shares[MAX_SELECTIONS]; /* Of each group, at its lowest bit. */
};

struct device_question {
    const char *node;
    const json_t *labels; /* Needed only where several nodes can reach some devices. */
    bool less_claims;
    const uint64_t *groups; /* For each selection, those whose hardware is counted with its own in shares. */
};

/* Gives each of the pool's devices its share, if a slice has changed. */
void device_pool_weigh(struct device_pool *pool);
void devices_count(const struct device_pools *pools, const struct device_question *question,
                   struct device_counts *counts);

#define EACH_BIT(bits, bit)                                                                                  \
    for (uint64_t bit##_left = (bits), bit = 0;                                                              \
         bit##_left && ((bit) = (uint64_t)__builtin_ctzll(bit##_left), true); bit##_left &= bit##_left - 1)
#define BIT(bit) ((uint64_t)1 << (bit))
