/* Finds the way through JSON text without parsing it, for text that is large or that jansson refuses. */
#pragma once

#include "common/base/jx.h"

struct span {
    const char *text;
    size_t length;
};

/* Where a scan stands. A zeroed one is at the start. */
struct nesting {
    size_t depth;
    bool in_string;
    bool escaped;
};

static inline void nesting_step(struct nesting *nesting, char byte)
{
    if (nesting->in_string) {
        nesting->in_string = nesting->escaped || byte != '"';
        nesting->escaped = !nesting->escaped && byte == '\\';
    } else if (byte == '"') {
        nesting->in_string = true;
    } else if (byte == '{' || byte == '[') {
        nesting->depth++;
    } else if ((byte == '}' || byte == ']') && nesting->depth) {
        nesting->depth--;
    }
}

/* Whether it has so many values that its tree would take more than about 100 MB. Real objects never do. */
bool span_too_dense(struct span text);
/* The text of one member of an object; empty if it has none. */
struct span span_member(struct span object, const char *name);
/* That and all the text after it, which is not read: enough to look inside a member that is an object. */
struct span span_from_member(struct span object, const char *name);
/* A member as a new reference; NULL if it is absent or unreadable. */
json_t *span_parse_member(struct span object, const char *name);
/* A new object with as much of a Kubernetes object's type and metadata as can be read. */
json_t *span_salvage(struct span object);
