/* Sets of completion indexes as a batch Job's status writes them: "1,3-5". NULL is accepted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* How many of its indexes are below `completions`; 0 if it is malformed. */
int64_t index_set_size(const char *text, int64_t completions);
/* Whether it is given, well formed, and wholly below `completions`. */
bool index_set_fits(const char *text, int64_t completions);
bool index_sets_overlap(const char *one, const char *other);
/* A new text of its indexes below `completions`; empty if it is malformed. */
char *index_set_below(const char *text, int64_t completions);

/* The same as numbers, for sets that are computed with. */

struct index_range {
    int64_t first;
    int64_t end; /* One past the last. */
};

/* A zeroed one is empty. Its ranges are in order and apart, except between indexes_add() and indexes_sort().
 */
struct indexes {
    struct index_range *at;
    size_t count;
    size_t capacity;
};

void indexes_clear(struct indexes *set);
#define AUTO_INDEXES __attribute__((cleanup(indexes_clear))) struct indexes

void indexes_add(struct indexes *set, struct index_range range);
void indexes_add_all(struct indexes *set, const struct indexes *more);
/* Adds those of the text that lie within the range. */
void indexes_add_text(struct indexes *set, const char *text, struct index_range within);
void indexes_sort(struct indexes *set);

int64_t indexes_count(const struct indexes *set, struct index_range within);
/* A new set: the indexes within the range that this one lacks. */
struct indexes indexes_gaps(const struct indexes *set, struct index_range within);
/* A new set: those of this one that the other lacks. */
struct indexes indexes_without(const struct indexes *set, const struct indexes *other);
/* A new string. */
char *indexes_text(const struct indexes *set);

#define ALL_INDEXES ((struct index_range){0, INT32_MAX})
