/* Finds a worker's nodes by their labels, so that a requirement costs by its own size and not by the number
 * of nodes. A key is indexed when it is first asked for, and until the worker's layout changes. */
#pragma once

#include "manager/scheduler/model/affinity.h"

#define BUCKET_SIZE 32

struct label_rows;
struct scheduler;
struct worker_model;

/* A set of a worker's rows is an array of these: one for each bucket, with a bit for each of its nodes. */
typedef uint32_t bucket_bits;

/* A zeroed index is empty. */
struct label_index {
    struct map by_key;
    struct label_rows *names;
};

void label_index_clear(struct label_index *index);
/* Indexes a key now, or with NULL the nodes' names. */
void label_index_add(struct scheduler *s, struct worker_model *worker, const char *key);

/* These leave in `rows` those that meet the requirement, and those whose label has this value. A NULL key
 * stands for the node's name. */
void rows_require(struct scheduler *s, struct worker_model *worker, const struct requirement *requirement,
                  bucket_bits *rows);
void rows_require_value(struct scheduler *s, struct worker_model *worker, const char *key, const char *value,
                        bucket_bits *rows);

static inline bool rows_have(const bucket_bits *rows, uint32_t position)
{
    return rows[position / BUCKET_SIZE] >> position % BUCKET_SIZE & 1;
}

static inline void rows_add(bucket_bits *rows, uint32_t position)
{
    rows[position / BUCKET_SIZE] |= (bucket_bits)1 << position % BUCKET_SIZE;
}
