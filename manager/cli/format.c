#include "manager/cli/format.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

struct time_text format_age(int64_t seconds)
{
    static const struct {
        int64_t seconds;
        char unit;
    } units[] = {{86400, 'd'}, {3600, 'h'}, {60, 'm'}, {1, 's'}};
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && seconds < 2 * units[i].seconds) {
        i++;
    }
    struct time_text age;
    (void)snprintf(age.text, sizeof(age.text), "%" PRId64 "%c", seconds > 0 ? seconds / units[i].seconds : 0,
                   units[i].unit);
    return age;
}

bool resource_counts_as(const char *name, const char *resource)
{
    if (!text_is(resource, "gpu")) {
        return text_is(name, resource);
    }
    return text_ends(name, "/gpu") || text_is(name, "gpu.intel.com/i915") ||
           text_is(name, "gpu.intel.com/xe");
}

int64_t resources_amount(const json_t *resources, const char *resource)
{
    int64_t total = 0;
    JX_EACH_KEY (resources, name, quantity) {
        int64_t amount = 0;
        if (resource_counts_as(name, resource) &&
            quantity_from_json(quantity, resource_scale(name), &amount)) {
            total = saturating_add(total, amount);
        }
    }
    return total;
}

struct quantity_text format_amount(const char *resource, int64_t amount)
{
    static const char *const suffixes[] = {"", "Ki", "Mi", "Gi", "Ti", "Pi"};
    int64_t unit = text_is(resource, "cpu") ? 1000 : 1;
    size_t power = 0;
    while (text_is(resource, "memory") && power + 1 < COUNT_OF(suffixes) && amount / unit >= 1024) {
        unit *= 1024;
        power++;
    }
    char fraction[] = {'.', (char)('0' + amount % unit * 10 / unit), 0};
    struct quantity_text shown;
    (void)snprintf(shown.text, sizeof(shown.text), "%" PRId64 "%s%s", amount / unit,
                   fraction[1] == '0' ? "" : fraction, suffixes[power]);
    return shown;
}

char *format_resources(const json_t *resources)
{
    struct buffer out = {0};
    JX_EACH_KEY (resources, name, quantity) {
        buffer_join(&out, ",", "%s=%s", name, text_or(json_string_value(quantity), "?"));
    }
    return buffer_take(&out);
}

/* Whether every YAML reader takes this, unquoted, for the same string. */
static bool is_plain(const char *text, size_t length)
{
    AUTO_FREE char *word = xasprintf(" %s ", text);
    bool plain = isalpha((unsigned char)*text) && text[length - 1] != ' ' &&
                 !strcasestr(" y n yes no on off true false null ", word);
    for (size_t i = 0; plain && i < length; i++) {
        plain = text[i] && (isalnum((unsigned char)text[i]) || strchr(" ./_-", text[i]));
    }
    return plain;
}

/* Inside quotes, YAML still refuses DEL, the C1 controls and two non-characters, and breaks lines at
 * U+2028/9. */
static void add_escaping(struct buffer *out, const char *json)
{
    for (const unsigned char *at = (const unsigned char *)json; *at; at++) {
        if (*at == 0x7f || (*at == 0xc2 && at[1] < 0xa0)) {
            at += *at == 0xc2;
            buffer_printf(out, "\\u%04x", *at);
        } else if ((*at == 0xe2 && at[1] == 0x80 && (at[2] | 1) == 0xa9) ||
                   (*at == 0xef && at[1] == 0xbf && at[2] >= 0xbe)) {
            buffer_printf(out, "\\u%04x", (at[0] & 0x0f) << 12 | (at[1] & 0x3f) << 6 | (at[2] & 0x3f));
            at += 2;
        } else {
            buffer_add(out, at, 1);
        }
    }
}

/* JSON's own spelling of any other scalar, and of an empty container, is YAML too. */
static void add_scalar(struct buffer *out, const json_t *value)
{
    if (json_is_string(value) && is_plain(json_string_value(value), json_string_length(value))) {
        buffer_printf(out, "%s", json_string_value(value));
    } else {
        AUTO_FREE char *text = jx_dump(value);
        add_escaping(out, text);
    }
}

/* Writes from the present position on the line, which is `indent` for a container. */
static void add_yaml(struct buffer *out, const json_t *value, int indent)
{
    int margin = 0;
    JX_EACH (value, item) {
        buffer_printf(out, "%*s- ", margin, "");
        add_yaml(out, item, indent + 2);
        margin = indent;
    }
    JX_EACH_KEY (value, key, item) {
        json_auto_t *name = jx_text(key);
        buffer_printf(out, "%*s", margin, "");
        add_scalar(out, name);
        int inner = json_is_object(item) ? indent + 2 : indent;
        if (json_array_size(item) || json_object_size(item)) {
            buffer_printf(out, ":\n%*s", inner, "");
        } else {
            buffer_printf(out, ": ");
        }
        add_yaml(out, item, inner);
        margin = indent;
    }
    if (!json_array_size(value) && !json_object_size(value)) {
        add_scalar(out, value);
        buffer_add(out, "\n", 1);
    }
}

char *format_yaml(const json_t *value)
{
    struct buffer out = {0};
    add_yaml(&out, value, 0);
    return buffer_take(&out);
}
