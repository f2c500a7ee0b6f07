/* Jansson extras. A path is keys joined by dots, such as "spec.template.spec"; under an array a key is an
 * index. Readers accept NULL and values of the wrong type, and return borrowed values. Jansson's getters drop
 * const, and so do these: whoever was handed a const value must not edit what it finds inside. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/base/error.h"
#include "common/base/text.h"

json_t *jx_get(const json_t *root, const char *path);
/* NULL unless a string is there. */
const char *jx_str(const json_t *root, const char *path);
int64_t jx_int(const json_t *root, const char *path, int64_t fallback);
bool jx_true(const json_t *root, const char *path);
/* Whether the string there equals `text`. */
bool jx_is(const json_t *root, const char *path, const char *text);
/* Whether two values hold the same at a path, or both nothing. */
bool jx_same_at(const json_t *a, const json_t *b, const char *path);
/* The first element of an array whose string at `path` equals `text`. */
json_t *jx_find(const json_t *array, const char *path, const char *text);
/* Whether an array holds this string. */
bool jx_has(const json_t *array, const char *text);

/* Steals `value` and makes missing objects on the way. NULL removes the key. */
void jx_set(json_t *root, const char *path, json_t *value);
/* The object or array at the path, made first if it is missing. */
json_t *jx_object(json_t *root, const char *path);
json_t *jx_array(json_t *root, const char *path);

/* The functions below return new references. */
/* A string with invalid UTF-8 fixed; NULL gives NULL. */
json_t *jx_text(const char *text);
json_t *jx_textf(const char *format, ...) PRINTF_LIKE(1);
/* Shares a value that the caller promises not to edit. */
json_t *jx_ref(const json_t *value);
/* A copy whose objects and arrays may be edited. Strings and numbers are shared: replace them instead. */
json_t *jx_clone(const json_t *value);
/* "a, b" as ["a", "b"], without empty items. */
json_t *jx_split(const char *list);
/* Strings may hold NUL characters. */
json_t *jx_parse(const char *text, size_t length, struct error *err);
/* The RFC 7386 merge patch that turns one object into another; {} if they are equal. */
json_t *jx_merge_diff(const json_t *from, const json_t *to);

/* Applies an RFC 7386 merge patch to an object, in place. */
void jx_merge(json_t *target, const json_t *patch);
/* New compact text, allocated to its exact size; "null" for NULL. */
char *jx_dump(const json_t *value);

/* Both declare their variables. Adding to or removing from the container inside the loop is not allowed. */
#define JX_EACH(array, item)                                                                                 \
    for (struct {                                                                                            \
             const json_t *all;                                                                              \
             size_t index;                                                                                   \
             bool inside;                                                                                    \
         } item##_at = {(array), 0, false};                                                                  \
         !item##_at.inside && item##_at.index < json_array_size(item##_at.all); item##_at.index++)           \
        for (json_t *item UNUSED =                                                                           \
                 (item##_at.inside = true, json_array_get(item##_at.all, item##_at.index));                  \
             item##_at.inside; item##_at.inside = false)
/* The position of a JX_EACH item. */
#define JX_INDEX(item) (item##_at.index)

#define JX_EACH_KEY(object, key, value)                                                                      \
    for (struct {                                                                                            \
             json_t *all;                                                                                    \
             void *at;                                                                                       \
             bool inside;                                                                                    \
         } key##_at = {(json_t *)(object), NULL, false};                                                     \
         !key##_at.inside && (key##_at.at = key##_at.at ? json_object_iter_next(key##_at.all, key##_at.at)   \
                                                        : json_object_iter(key##_at.all));)                  \
        for (const char *key = json_object_iter_key(key##_at.at); key; (key) = NULL)                         \
            for (json_t *value UNUSED = (key##_at.inside = true, json_object_iter_value(key##_at.at));       \
                 key##_at.inside; key##_at.inside = false)
