/* The small values that the rest of the scheduler is made of. */
#pragma once

#include <string.h>

#include "common/base/jx.h"
#include "common/base/map.h"

/* Sums of amounts never saturate, so that what is added can be taken away exactly. */
typedef __int128 wide;

#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
/* Negative, zero or positive, as qsort() wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int64_t wide_clamp(wide value)
{
    return value < 0 ? 0 : (int64_t)LESSER(value, INT64_MAX);
}

/* A growing array whose elements keep their type, which utarray's do not. A zeroed one is empty. */
#define ARRAY(type)                                                                                          \
    struct {                                                                                                 \
        __typeof__(type) *at;                                                                                \
        uint32_t count;                                                                                      \
        uint32_t capacity;                                                                                   \
    }
#define ARRAY_ADD(array, ...)                                                                                \
    do {                                                                                                     \
        if ((array).count == (array).capacity) {                                                             \
            (array).capacity = (array).capacity * 2 + 2;                                                     \
            (array).at = xreallocarray((array).at, (array).capacity, sizeof(__typeof__(*(array).at)));       \
        }                                                                                                    \
        (array).at[(array).count] = __VA_ARGS__;                                                             \
        (array).count++;                                                                                     \
    } while (0)
/* Declares `item`, a pointer to each element. The body must not add to the array. */
#define ARRAY_EACH(array, item)                                                                              \
    for (__typeof__(*(array).at) *(item) = (array).at; (item) && (item) < (array).at + (array).count;        \
         (item)++)
#define ARRAY_SORT(array, compare)                                                                           \
    ((array).count > 1 ? qsort((array).at, (array).count, sizeof(__typeof__(*(array).at)), compare) : (void)0)

static inline uint64_t hash_mix(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * 0x9e3779b97f4a7c15U + 1;
    hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93U;
    return hash ^ hash >> 32;
}

/* The same on every run. Accepts NULL. */
uint64_t hash_of_text(const char *text);

/* The name of a resource or flavor, stored once, so that equal names are equal pointers. */
struct symbol {
    const char *text;
    uint64_t hash;
    size_t refs;
    bool permanent;
    bool extended;               /* As a resource, it is a device or the like. */
    const struct flavor *flavor; /* The flavor of this name, while there is one. */
};
/* For the few names that queues and nodes have. It lives as long as its table. */
struct symbol *symbol_of(struct map *table, const char *text);
/* For names that tenants can make up. */
struct symbol *symbol_ref(struct map *table, const char *text);
/* Accepts NULL. */
void symbol_unref(struct map *table, const struct symbol *symbol);

/* A JSON object stored once for all who have an equal one. */
struct document {
    json_t *json;
    const char *text;
    uint64_t id;   /* Never used again for other content. */
    uint64_t hash; /* Of its text. */
    size_t refs;
};
struct documents {
    struct map by_text;
    uint64_t last_id;
};
/* Copies the object if it is new. */
struct document *document_intern(struct documents *table, const json_t *object);
/* Both accept NULL. */
struct document *document_ref(struct document *document);
void document_unref(struct documents *table, struct document *document);
/* Sets the key to a shared value, unless that is NULL or empty. */
void document_field(json_t *object, const char *key, const json_t *value);

/* Amounts by flavor and resource, without zeros and in no order. The flavor may be NULL. */
struct tally_entry {
    const struct symbol *flavor;
    const struct symbol *resource;
    wide amount;
};
struct tally {
    struct tally_entry *at;
    uint32_t count;
    uint32_t capacity;
};
void tally_add(struct tally *tally, const struct symbol *flavor, const struct symbol *resource, wide amount);
wide tally_get(const struct tally *tally, const struct symbol *flavor, const struct symbol *resource);
bool tally_equals(const struct tally *a, const struct tally *b);
void tally_clear(struct tally *tally);

/* Answers that are dear to work out, in a table of fixed size that forgets. An answer is about a question,
 * which is a hash, and a subject; it is good for one generation of that subject. No two subjects share a
 * generation. */
union memo_answer {
    bool yes;
    int match; /* A flavor_match or a worker_match. */
    int32_t next_row;
    size_t first_taint;
    struct {
        uint32_t first_bucket;
        int32_t most_pods;
    };
    struct {
        int32_t widened; /* As in a tightness. */
        int32_t spare;
    };
    struct {
        bool lacks_room;
        uint64_t cause;
    };
    struct {
        uint32_t ruled_out; /* How many of a queue's first workers. */
        uint64_t as_of;     /* A room_generation. */
    };
};
struct memo_entry {
    uint64_t tag;
    union memo_answer answer;
};
struct memo {
    struct memo_entry *entries;
    size_t size;
};
/* Makes it at least this large, forgetting all if it grows. */
void memo_reserve(struct memo *memo, size_t size);

static inline uint64_t memo_tag(uint64_t question, uint64_t generation)
{
    return question + generation * 0x9e3779b97f4a7c15U;
}

static inline bool memo_recall(const struct memo *memo, uint64_t question, uint64_t subject,
                               uint64_t generation, union memo_answer *answer)
{
    const struct memo_entry *entry = &memo->entries[(question + subject) & (memo->size - 1)];
    if (entry->tag != memo_tag(question, generation)) {
        return false;
    }
    *answer = entry->answer;
    return true;
}

static inline void memo_keep(struct memo *memo, uint64_t question, uint64_t subject, uint64_t generation,
                             union memo_answer answer)
{
    memo->entries[(question + subject) & (memo->size - 1)] =
        (struct memo_entry){memo_tag(question, generation), answer};
}
