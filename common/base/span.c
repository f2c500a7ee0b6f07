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

struct span span_member(struct span object, const char *name)
{
    struct nesting nesting = {0};
    size_t name_length = strlen(name);
    size_t string_at = 0;
    size_t value_at = 0;
    for (size_t i = 0; i < object.length; i++) {
        char byte = object.text[i];
        if (nesting.depth == 1 && !nesting.in_string) {
            if (value_at && (byte == ',' || byte == '}')) {
                return (struct span){object.text + value_at, i - value_at};
            }
            if (byte == '"') {
                string_at = i + 1;
            } else if (byte == ':' && i - string_at > name_length &&
                       object.text[string_at + name_length] == '"' &&
                       memcmp(object.text + string_at, name, name_length) == 0) {
                value_at = i + 1;
            }
        }
        nesting_step(&nesting, byte);
    }
    return (struct span){"", 0};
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
