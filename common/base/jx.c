#include "common/base/jx.h"

#include <ctype.h>
#include <string.h>

static json_t *child(const json_t *parent, const char *key, size_t length)
{
    if (json_is_array(parent)) {
        return length && strspn(key, "0123456789") == length ? json_array_get(parent, strtoul(key, NULL, 10))
                                                             : NULL;
    }
    return json_object_getn(parent, key, length);
}

json_t *jx_get(const json_t *root, const char *path)
{
    while (root && *path) {
        size_t length = 0;
        while (path[length] && path[length] != '.') {
            length++;
        }
        root = child(root, path, length);
        path += length + (path[length] == '.');
    }
    return (json_t *)root;
}

const char *jx_str(const json_t *root, const char *path)
{
    return json_string_value(jx_get(root, path));
}

int64_t jx_int(const json_t *root, const char *path, int64_t fallback)
{
    const json_t *value = jx_get(root, path);
    return json_is_integer(value) ? json_integer_value(value) : fallback;
}

bool jx_true(const json_t *root, const char *path)
{
    const json_t *value = jx_get(root, path);
    return json_is_true(value);
}

bool jx_is(const json_t *root, const char *path, const char *text)
{
    return text && text_is(jx_str(root, path), text);
}

bool jx_same_at(const json_t *a, const json_t *b, const char *path)
{
    return jx_get(a, path) == jx_get(b, path) || json_equal(jx_get(a, path), jx_get(b, path));
}

json_t *jx_find(const json_t *array, const char *path, const char *text)
{
    JX_EACH (array, item) {
        if (jx_is(item, path, text)) {
            return item;
        }
    }
    return NULL;
}

bool jx_has(const json_t *array, const char *text)
{
    return jx_find(array, "", text) != NULL;
}

void jx_set(json_t *root, const char *path, json_t *value)
{
    size_t length = strcspn(path, ".");
    while (root && path[length]) {
        json_t *next = child(root, path, length);
        if (value && !json_is_object(next) && !json_is_array(next)) {
            next = json_object();
            next = json_object_setn_new(root, path, length, next) == 0 ? next : NULL;
        }
        root = next;
        path += length + 1;
        length = strcspn(path, ".");
    }
    if (value) {
        json_object_set_new(root, path, value);
    } else {
        json_object_del(root, path);
    }
}

json_t *jx_object(json_t *root, const char *path)
{
    const json_t *found = jx_get(root, path);
    if (!json_is_object(found)) {
        jx_set(root, path, json_object());
    }
    return jx_get(root, path);
}

json_t *jx_array(json_t *root, const char *path)
{
    const json_t *found = jx_get(root, path);
    if (!json_is_array(found)) {
        jx_set(root, path, json_array());
    }
    return jx_get(root, path);
}

json_t *jx_text(const char *text)
{
    json_t *value = json_string(text);
    if (value || !text) {
        return value;
    }
    AUTO_FREE char *fixed = xstrdup(text);
    text_repair_utf8(fixed);
    return json_string(fixed);
}

json_t *jx_textf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    return jx_text(text);
}

json_t *jx_ref(const json_t *value)
{
    return json_incref((json_t *)value);
}

json_t *jx_split(const char *list)
{
    json_t *items = json_array();
    for (list = text_or(list, ""); *(list += strspn(list, ", \t\r\n"));) {
        size_t length = strcspn(list, ",");
        size_t trimmed = length;
        while (trimmed && isspace((unsigned char)list[trimmed - 1])) {
            trimmed--;
        }
        json_array_append_new(items, jx_textf("%.*s", (int)trimmed, list));
        list += length;
    }
    return items;
}

json_t *jx_clone(const json_t *value)
{
    if (json_is_object(value)) {
        json_t *object = json_object();
        JX_EACH_KEY (value, key, member) {
            json_object_setn_new_nocheck(object, key, json_object_iter_key_len(json_object_key_to_iter(key)),
                                         jx_clone(member));
        }
        return object;
    }
    if (!json_is_array(value)) {
        return jx_ref(value);
    }
    json_t *array = json_array();
    JX_EACH (value, item) {
        json_array_append_new(array, jx_clone(item));
    }
    return array;
}

json_t *jx_merge_diff(const json_t *from, const json_t *to)
{
    json_t *patch = json_object();
    JX_EACH_KEY (from, key, old) {
        if (!json_object_get(to, key)) {
            json_object_set_new(patch, key, json_null());
        }
    }
    JX_EACH_KEY (to, key, value) {
        const json_t *old = json_object_get(from, key);
        if (!json_equal(old, value)) {
            bool nested = json_is_object(old) && json_is_object(value);
            json_object_set_new(patch, key, nested ? jx_merge_diff(old, value) : jx_clone(value));
        }
    }
    return patch;
}

void jx_merge(json_t *target, const json_t *patch)
{
    JX_EACH_KEY (patch, key, value) {
        const json_t *old = json_object_get(target, key);
        if (json_is_null(value)) {
            json_object_del(target, key);
        } else if (!json_is_object(value)) {
            json_object_set_new(target, key, jx_clone(value));
        } else {
            if (!json_is_object(old)) {
                json_object_set_new(target, key, json_object());
            }
            jx_merge(json_object_get(target, key), value);
        }
    }
}
