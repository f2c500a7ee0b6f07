/* A pod's required node affinity, stored once for all that have the same, in a fraction of its JSON's size.
 */
#pragma once

#include "common/base/containers.h"
#include "manager/scheduler/model/values.h"

struct affinity {
    UT_hash_handle hh;
    uint64_t id; /* Never used again for other content. */
    size_t refs;
    char code[]; /* Its terms, one after another, until a NUL. */
};

/* A new reference; NULL if there are no terms. */
struct affinity *affinity_intern(struct affinity **table, struct documents *ids, const json_t *terms);
/* Both accept NULL. */
struct affinity *affinity_ref(struct affinity *affinity);
void affinity_unref(struct affinity **table, struct affinity *affinity);

enum selector_operator {
    SELECT_IN = 'I',
    SELECT_NOT_IN = 'N',
    SELECT_EXISTS = 'E',
    SELECT_ABSENT = 'A',
    SELECT_GREATER = 'G',
    SELECT_LESS = 'L',
    SELECT_NOTHING = '0',
};

/* One of a term's matchExpressions or matchFields. */
struct requirement {
    enum selector_operator op;
    const char *key;   /* NULL for a field, which is the node's name. */
    const char *first; /* Of its values, or NULL. */
};

/* Reads a term's next requirement. At the term's end it returns false, and leaves `code` at the next term. */
bool affinity_read(const char **code, struct requirement *requirement);
/* The value after this one, or NULL. */
const char *requirement_next_value(const char *value);
/* Whether a label with this value meets it. */
bool requirement_accepts(const struct requirement *requirement, const char *value);
