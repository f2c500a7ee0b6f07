#include "manager/cli/yaml_writer.h"

#include <ctype.h>
#include <string.h>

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

char *yaml_write(const json_t *value)
{
    struct buffer out = {0};
    add_yaml(&out, value, 0);
    return buffer_take(&out);
}
