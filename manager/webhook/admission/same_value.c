#include "manager/webhook/admission/same_value.h"

#include "common/base/quantity.h"

struct equivalence {
    bool omits_zeroes;
    bool of_quantities;
};

static bool holds_quantities(const char *key)
{
    static const char *const keys[] = {"requests",  "limits",  "overhead",
                                       "sizeLimit", "divisor", "resourceUsage"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (text_is(key, keys[i])) {
            return true;
        }
    }
    return false;
}

/* No one scale tells apart both the largest and the smallest. An unset quantity is written as "0". */
static bool same_quantity(const json_t *a, const json_t *b)
{
    static const enum quantity_scale scales[] = {QUANTITY_WHOLE, QUANTITY_MILLI, QUANTITY_NANO};
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        int64_t first = 0;
        int64_t second = 0;
        if ((a && !quantity_from_json(a, scales[i], &first)) ||
            (b && !quantity_from_json(b, scales[i], &second)) || first != second) {
            return false;
        }
    }
    return true;
}

static bool is_blank(const json_t *value)
{
    return !value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)) ||
           (json_is_array(value) && !json_array_size(value));
}

static bool same(const json_t *a, const json_t *b, struct equivalence how);

static bool same_member(const json_t *a, const json_t *b, const char *key, struct equivalence how)
{
    how.of_quantities |= holds_quantities(key);
    return same(json_object_get(a, key), json_object_get(b, key), how);
}

static bool same_members(const json_t *a, const json_t *b, struct equivalence how)
{
    JX_EACH_KEY (a, key, value) {
        if (!same_member(a, b, key, how)) {
            return false;
        }
    }
    JX_EACH_KEY (b, key, value) {
        if (!json_object_get(a, key) && !same_member(a, b, key, how)) {
            return false;
        }
    }
    return true;
}

static bool same(const json_t *a, const json_t *b, struct equivalence how)
{
    a = is_blank(a) ? NULL : a;
    b = is_blank(b) ? NULL : b;
    if ((!a || json_is_object(a)) && (!b || json_is_object(b))) {
        return same_members(a, b, how);
    }
    if (json_is_array(a)) {
        bool alike = json_array_size(a) == json_array_size(b);
        JX_EACH (a, item) {
            alike = alike && same(item, json_array_get(b, JX_INDEX(item)), how);
        }
        return alike;
    }
    bool is_zero = json_is_false(a) || (json_is_integer(a) && !json_integer_value(a));
    return json_equal(a, b) || (how.omits_zeroes && is_zero && !b) ||
           (how.of_quantities && same_quantity(a, b));
}

bool same_value_at(const json_t *a, const json_t *b, const char *path)
{
    return same(jx_get(a, path), jx_get(b, path), (struct equivalence){0});
}

bool is_retyped(const json_t *stored, const json_t *sent, const char *path)
{
    return same(jx_get(stored, path), jx_get(sent, path), (struct equivalence){.omits_zeroes = true});
}
