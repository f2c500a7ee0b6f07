#include "manager/webhook/json_patch.h"

static void add_operation(json_t *patch, const char *operation, const char *pointer, const json_t *value)
{
    json_array_append_new(patch, json_pack("{ss ss sO*}", "op", operation, "path", pointer, "value", value));
}

static char *pointer_below(const char *pointer, const char *key)
{
    struct buffer below = {0};
    buffer_printf(&below, "%s/", pointer);
    for (; *key; key++) {
        bool special = *key == '~' || *key == '/';
        buffer_add(&below, !special ? key : *key == '~' ? "~0" : "~1", special ? 2 : 1);
    }
    return buffer_take(&below);
}

static void compare(json_t *patch, const char *pointer, const json_t *from, const json_t *to)
{
    if (json_equal(from, to)) {
        return;
    }
    if (json_is_object(from) && json_is_object(to)) {
        JX_EACH_KEY (from, key, value) {
            AUTO_FREE char *below = pointer_below(pointer, key);
            compare(patch, below, value, json_object_get(to, key));
        }
        JX_EACH_KEY (to, key, value) {
            AUTO_FREE char *below = json_object_get(from, key) ? NULL : pointer_below(pointer, key);
            if (below) {
                add_operation(patch, "add", below, value);
            }
        }
    } else if (json_is_array(from) && json_is_array(to) && json_array_size(from) == json_array_size(to)) {
        JX_EACH (from, item) {
            AUTO_FREE char *below = xasprintf("%s/%zu", pointer, JX_INDEX(item));
            compare(patch, below, item, json_array_get(to, JX_INDEX(item)));
        }
    } else {
        add_operation(patch, to ? "replace" : "remove", pointer, to);
    }
}

json_t *json_patch_between(const json_t *from, const json_t *to)
{
    json_t *patch = json_array();
    compare(patch, "", from, to);
    return patch;
}
