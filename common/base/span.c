#include "common/base/span.h"

#include <string.h>

enum {
    /* What jansson spends, roughly. */
    VALUE_BYTES = 64,
    CONTAINER_BYTES = 256,
    MAX_TREE_BYTES = 100 << 20,
};

bool span_too_dense(struct span text)
{
    if (text.length <= MAX_TREE_BYTES / CONTAINER_BYTES) {
        return false;
    }
    struct nesting nesting = {0};
    size_t bytes = 0;
    for (size_t i = 0; i < text.length; i++) {
        char byte = text.text[i];
        if (!nesting.in_string) {
            bytes += byte == ',' ? VALUE_BYTES : byte == '{' || byte == '[' ? CONTAINER_BYTES : 0;
        }
        nesting_step(&nesting, byte);
    }
    return bytes > MAX_TREE_BYTES;
}

/* The closing quote of the string that opens here, or `end`. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++) {
        at += *at == '\\' && at + 1 < end;
    }
    return at;
}

/* The comma or bracket that follows the value which starts here, or `end`. */
static const char *value_end(const char *at, const char *end)
{
    for (size_t depth = 0; at < end; at++) {
        if (*at == '"') {
            at = string_end(at, end);
            if (at == end) {
                break;
            }
        } else if (*at == '{' || *at == '[') {
            depth++;
        } else if (*at == '}' || *at == ']' ? depth-- == 0 : *at == ',' && depth == 0) {
            break;
        }
    }
    return at;
}

/* Moves past blanks, and says whether this byte is next. */
static bool comes_next(const char **at, const char *end, char byte)
{
    while (*at < end && (**at == ' ' || **at == '\n' || **at == '\t' || **at == '\r')) {
        ++*at;
    }
    return *at < end && **at == byte;
}

struct span span_from_member(struct span object, const char *name)
{
    const char *at = object.length ? object.text : "";
    const char *end = at + object.length;
    size_t name_length = strlen(name);
    for (char before = '{'; comes_next(&at, end, before); before = ',') {
        at++;
        if (!comes_next(&at, end, '"')) {
            break;
        }
        const char *key = at + 1;
        at = string_end(at, end);
        bool wanted = (size_t)(at - key) == name_length && memcmp(key, name, name_length) == 0;
        at += at < end;
        if (!comes_next(&at, end, ':')) {
            break;
        }
        if (wanted) {
            return (struct span){at + 1, (size_t)(end - at - 1)};
        }
        at = value_end(at + 1, end);
    }
    return (struct span){"", 0};
}

struct span span_member(struct span object, const char *name)
{
    struct span rest = span_from_member(object, name);
    size_t length = (size_t)(value_end(rest.text, rest.text + rest.length) - rest.text);
    return length < rest.length ? (struct span){rest.text, length} : (struct span){"", 0};
}

json_t *span_parse_member(struct span object, const char *name)
{
    struct span value = span_member(object, name);
    return value.length ? jx_parse(value.text, value.length, NULL) : NULL;
}

json_t *span_salvage(struct span object)
{
    static const char *const fields[] = {"name",   "namespace",       "uid",         "resourceVersion",
                                         "labels", "ownerReferences", "annotations", "deletionTimestamp"};
    json_t *stub = json_object();
    jx_set(stub, "apiVersion", span_parse_member(object, "apiVersion"));
    jx_set(stub, "kind", span_parse_member(object, "kind"));
    struct span metadata = span_member(object, "metadata");
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        jx_set(jx_object(stub, "metadata"), fields[i], span_parse_member(metadata, fields[i]));
    }
    return stub;
}
