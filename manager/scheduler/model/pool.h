/* A node's labels and taints, stored once for all nodes that have the same. The hostname is left out, so that
 * like nodes share a pool. Where another label tells every node apart, pools still share their labels. */
#pragma once

#include "common/base/containers.h"
#include "manager/scheduler/model/values.h"

#define HOSTNAME_LABEL "kubernetes.io/hostname"

struct label;

struct pool {
    UT_hash_handle hh;
    uint64_t id; /* Never used again for other content. */
    uint32_t refs;
    uint32_t count;
    /* The rest is its key in the table. */
    struct document *taints; /* {"taints"} */
    struct label *labels[];  /* By key. */
};

/* A zeroed table is empty. */
struct pools {
    struct pool *all;
    struct label *labels;
    struct map keys; /* How many labels have each. */
};

/* A new reference. What is NULL of `labels` and `taints` is as in `base`, which may be NULL too. */
struct pool *pool_intern(struct pools *table, struct documents *documents, const struct pool *base,
                         const json_t *labels, const json_t *taints);
/* Accepts NULL. */
void pool_unref(struct pools *table, struct documents *documents, struct pool *pool);
/* The label's value, or NULL. `place` is where the last pool had the key, which is tried first; or 0. */
const char *pool_label(const struct pool *pool, const char *key, uint32_t *place);
bool pools_have_key(const struct pools *table, const char *key);
/* An order that depends only on content. */
int pool_compare(const struct pool *a, const struct pool *b);
