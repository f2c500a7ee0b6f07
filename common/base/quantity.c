#include "common/base/quantity.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/base/jx.h"

typedef unsigned __int128 wide;

/* Leaves room to multiply by 2^60 in 128 bits. */
#define MANTISSA_LIMIT ((wide)1 << 64)

static bool parse_suffix(const char *text, int64_t *power_of_ten, int *shift)
{
    static const char decimal[] = "num kMGTPE";
    static const char binary[] = "KMGTPE";
    if (!text[0]) {
        return true;
    }
    if (!text[1] && text[0] != ' ' && strchr(decimal, text[0])) {
        *power_of_ten += 3 * (strchr(decimal, text[0]) - decimal) - 9;
        return true;
    }
    if (text_is(text + 1, "i") && strchr(binary, text[0])) {
        *shift = 10 * (int)(strchr(binary, text[0]) - binary + 1);
        return true;
    }
    int64_t exponent = 0;
    if (tolower((unsigned char)text[0]) != 'e' || !text_to_int(text + 1, &exponent)) {
        return false;
    }
    *power_of_ten = saturating_add(*power_of_ten, exponent);
    return true;
}

bool quantity_parse(const char *text, enum quantity_scale scale, int64_t *amount)
{
    if (!text || !*text) {
        return false;
    }
    bool negative = *text == '-';
    text += *text == '-' || *text == '+';
    wide value = 0;
    int64_t power = scale;
    bool fraction = false;
    bool dropped = false;
    for (; isdigit((unsigned char)*text) || (*text == '.' && !fraction); text++) {
        if (*text == '.') {
            fraction = true;
        } else if (value < MANTISSA_LIMIT) {
            value = value * 10 + (unsigned)(*text - '0');
            power -= fraction;
        } else {
            dropped |= *text != '0';
            power += !fraction;
        }
    }
    int shift = 0;
    if (!parse_suffix(text, &power, &shift)) {
        return false;
    }
    value = (value + dropped) << shift;
    for (; power > 0 && value && value <= INT64_MAX; power--) {
        value *= 10;
    }
    for (; power < 0 && value > 1; power++) {
        value = (value + 9) / 10;
    }
    int64_t size = value > INT64_MAX ? INT64_MAX : (int64_t)value;
    *amount = negative ? -size : size;
    return true;
}

bool quantity_from_json(const json_t *value, enum quantity_scale scale, int64_t *amount)
{
    char number[40];
    if (json_is_integer(value)) {
        (void)snprintf(number, sizeof(number), "%lld", json_integer_value(value));
    } else if (json_is_real(value)) {
        (void)snprintf(number, sizeof(number), "%.15g", json_real_value(value));
    } else {
        return quantity_parse(json_string_value(value), scale, amount);
    }
    return quantity_parse(number, scale, amount);
}

int64_t saturating_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? (a < 0 ? -INT64_MAX : INT64_MAX) : sum;
}

int64_t saturating_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? ((a < 0) != (b < 0) ? -INT64_MAX : INT64_MAX) : product;
}

enum quantity_scale resource_scale(const char *resource)
{
    return text_is(resource, "cpu") ? QUANTITY_MILLI : QUANTITY_WHOLE;
}

bool resource_is_gpu(const char *resource)
{
    return text_ends(resource, "/gpu") || text_is(resource, "gpu.intel.com/i915") ||
           text_is(resource, "gpu.intel.com/xe") ||
           text_starts(resource, "deviceclass.resource.kubernetes.io/gpu.");
}

struct quantity_text resource_format(const char *resource, int64_t amount)
{
    static const char *const binary[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"};
    const char *suffix = "";
    if (resource_scale(resource) == QUANTITY_MILLI) {
        suffix = amount % 1000 ? "m" : "";
        amount = amount % 1000 ? amount : amount / 1000;
    } else if (text_ends(resource, "memory") || text_ends(resource, "storage") ||
               text_starts(resource, "hugepages-")) {
        for (size_t i = 1; i < COUNT_OF(binary) && amount && amount % 1024 == 0; i++) {
            amount /= 1024;
            suffix = binary[i];
        }
    }
    struct quantity_text out;
    (void)snprintf(out.text, sizeof(out.text), "%lld%s", (long long)amount, suffix);
    return out;
}

json_t *amounts_parse(const json_t *resource_list, struct error *err)
{
    json_auto_t *amounts = json_object();
    JX_EACH_KEY (resource_list, name, value) {
        int64_t amount = 0;
        if (!quantity_from_json(value, resource_scale(name), &amount) || amount < 0) {
            AUTO_FREE char *shown = jx_dump(value);
            error_set(err, ERROR_INVALID, "%s: %s is %s", name, shown,
                      amount < 0 ? "negative" : "not a quantity such as 500m, 2 or 4Gi");
            return NULL;
        }
        json_object_set_new(amounts, name, json_integer(amount));
    }
    return json_incref(amounts);
}

json_t *amounts_from_pairs(const char *list, struct error *err)
{
    json_auto_t *pairs = jx_split(list);
    json_auto_t *amounts = json_object();
    JX_EACH (pairs, pair) {
        const char *text = json_string_value(pair);
        size_t length = strcspn(text, "=");
        AUTO_FREE char *resource = xstrndup(text, length);
        int64_t amount = 0;
        if (!text[length] || !text_is_qualified_name(resource) ||
            !quantity_parse(text + length + 1, resource_scale(resource), &amount) || amount < 0) {
            error_set(err, ERROR_INVALID, "\"%.200s\" is not RESOURCE=QUANTITY, such as cpu=512", text);
            return NULL;
        }
        json_object_set_new(amounts, resource, json_integer(amount));
    }
    return json_incref(amounts);
}

json_t *amounts_format(const json_t *amounts)
{
    json_t *list = json_object();
    JX_EACH_KEY (amounts, name, value) {
        json_object_set_new(list, name, json_string(resource_format(name, json_integer_value(value)).text));
    }
    return list;
}

void amounts_add(json_t *total, const json_t *amounts, int64_t times)
{
    JX_EACH_KEY (amounts, name, value) {
        int64_t sum = saturating_add(json_integer_value(json_object_get(total, name)),
                                     saturating_mul(json_integer_value(value), times));
        json_object_set_new(total, name, json_integer(sum));
    }
}

void amounts_max(json_t *total, const json_t *amounts)
{
    JX_EACH_KEY (amounts, name, value) {
        if (json_integer_value(value) >= json_integer_value(json_object_get(total, name))) {
            json_object_set_new(total, name, json_integer(json_integer_value(value)));
        }
    }
}
