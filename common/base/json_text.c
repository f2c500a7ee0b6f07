/* Between JSON text and jansson's trees. Jansson reads and writes a byte at a time, which was a quarter of
 * the manager's work. So the plain parts, nearly all of a Kubernetes object, are done here; every escape,
 * real number and fault is left to jansson, and the outcome is always the one that it would give. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/jx.h"

enum {
    READ_FLAGS = JSON_ALLOW_NUL | JSON_DECODE_ANY,
    MAX_PLAIN_DEPTH = 64,
    MAX_PLAIN_DIGITS = 18, /* They always fit 64 bits. */
};

struct json_reader {
    const char *at;
    const char *end;
};

/* The end of the run of bytes that stand for themselves in a string. */
static const char *plain_until(const char *at, const char *end)
{
    while (at < end && (unsigned char)(*at - ' ') < 0x60 && *at != '"' && *at != '\\') {
        at++;
    }
    return at;
}

/* The next byte that is no blank, or NUL at the end. */
static char peek(struct json_reader *reader)
{
    for (; reader->at < reader->end; reader->at++) {
        char byte = *reader->at;
        if (byte != ' ' && byte != '\n' && byte != '\t' && byte != '\r') {
            return byte;
        }
    }
    return '\0';
}

static bool take(struct json_reader *reader, char byte)
{
    bool found = peek(reader) == byte;
    reader->at += found;
    return found;
}

static json_t *read_by_jansson(struct json_reader *reader, const char *until)
{
    const char *start = reader->at;
    reader->at = until;
    return json_loadb(start, (size_t)(until - start), READ_FLAGS, NULL);
}

static json_t *read_string(struct json_reader *reader)
{
    const char *start = reader->at + 1;
    const char *at = plain_until(start, reader->end);
    if (at < reader->end && *at == '"') {
        reader->at = at + 1;
        return json_stringn_nocheck(start, (size_t)(at - start));
    }
    while (at < reader->end && *at != '"') {
        at += *at == '\\' && at + 1 < reader->end ? 2 : 1;
    }
    return at < reader->end ? read_by_jansson(reader, at + 1) : NULL;
}

/* A number, true, false or null. */
static json_t *read_word(struct json_reader *reader)
{
    const char *start = reader->at;
    const char *at = start;
    while (at < reader->end && *at != ',' && *at != '}' && *at != ']' && *at > ' ') {
        at++;
    }
    size_t length = (size_t)(at - start);
    json_int_t number = 0;
    size_t digits = 0;
    for (; digits < length && digits < MAX_PLAIN_DIGITS && start[digits] >= '0' && start[digits] <= '9';
         digits++) {
        number = number * 10 + (start[digits] - '0');
    }
    json_t *value = length && digits == length && (length == 1 || *start != '0') ? json_integer(number)
                    : length == 4 && memcmp(start, "true", 4) == 0               ? json_true()
                    : length == 5 && memcmp(start, "false", 5) == 0              ? json_false()
                    : length == 4 && memcmp(start, "null", 4) == 0               ? json_null()
                                                                                 : NULL;
    if (!value) {
        return read_by_jansson(reader, at);
    }
    reader->at = at;
    return value;
}

static json_t *read_value(struct json_reader *reader, int depth);

static bool read_member(struct json_reader *reader, json_t *object, int depth)
{
    if (!take(reader, '"')) {
        return false;
    }
    const char *key = reader->at;
    const char *key_end = plain_until(key, reader->end);
    if (key_end == reader->end || *key_end != '"') {
        return false;
    }
    reader->at = key_end + 1;
    return take(reader, ':') &&
           json_object_setn_new_nocheck(object, key, (size_t)(key_end - key), read_value(reader, depth)) == 0;
}

static json_t *read_container(struct json_reader *reader, int depth)
{
    bool is_object = *reader->at++ == '{';
    char closing = is_object ? '}' : ']';
    json_t *container = is_object ? json_object() : json_array();
    for (bool first = true; !take(reader, closing); first = false) {
        if (!(first || take(reader, ',')) ||
            !(is_object ? read_member(reader, container, depth)
                        : json_array_append_new(container, read_value(reader, depth)) == 0)) {
            json_decref(container);
            return NULL;
        }
    }
    return container;
}

/* NULL leaves the whole text to jansson. */
static json_t *read_value(struct json_reader *reader, int depth)
{
    char first = peek(reader);
    if (first == '{' || first == '[') {
        return depth < MAX_PLAIN_DEPTH ? read_container(reader, depth + 1) : NULL;
    }
    return first == '"' ? read_string(reader) : read_word(reader);
}

json_t *jx_parse(const char *text, size_t length, struct error *err)
{
    text = length ? text : "";
    struct json_reader reader = {text, text + length};
    json_t *value = read_value(&reader, 0);
    if (value && !peek(&reader) && reader.at == reader.end) {
        return value;
    }
    json_decref(value);
    json_error_t fault;
    value = json_loadb(text, length, READ_FLAGS, &fault);
    if (!value) {
        /* The text after "near" is the input's own, which may be a credential. */
        const char *near = strstr(fault.text, " near ");
        int shown = near ? (int)(near - fault.text) : (int)strlen(fault.text);
        error_set(err, ERROR_INVALID, "JSON line %d, column %d: %.*s", fault.line, fault.column, shown,
                  fault.text);
    }
    return value;
}

static void write_by_jansson(struct buffer *text, const json_t *value)
{
    AUTO_FREE char *written = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    const char *token = text_or(written, "null");
    buffer_add(text, token, strlen(token));
}

static void write_string(struct buffer *text, const char *string, size_t length)
{
    if (plain_until(string, string + length) == string + length) {
        buffer_add(text, "\"", 1);
        buffer_add(text, string, length);
        buffer_add(text, "\"", 1);
    } else {
        json_auto_t *value = json_stringn_nocheck(string, length);
        write_by_jansson(text, value);
    }
}

static void write_value(struct buffer *text, const json_t *value)
{
    if (json_is_object(value)) {
        buffer_add(text, "{", 1);
        size_t start = text->length;
        JX_EACH_KEY (value, key, member) {
            buffer_add(text, ",", text->length > start);
            write_string(text, key, json_object_iter_key_len(json_object_key_to_iter(key)));
            buffer_add(text, ":", 1);
            write_value(text, member);
        }
        buffer_add(text, "}", 1);
    } else if (json_is_array(value)) {
        buffer_add(text, "[", 1);
        JX_EACH (value, item) {
            buffer_add(text, ",", JX_INDEX(item) > 0);
            write_value(text, item);
        }
        buffer_add(text, "]", 1);
    } else if (json_is_string(value)) {
        write_string(text, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value)) {
        char digits[24];
        int length = snprintf(digits, sizeof(digits), "%" PRId64, (int64_t)json_integer_value(value));
        buffer_add(text, digits, (size_t)length);
    } else if (json_is_boolean(value)) {
        buffer_add(text, json_is_true(value) ? "true" : "false", json_is_true(value) ? 4 : 5);
    } else {
        write_by_jansson(text, value);
    }
}

char *jx_dump(const json_t *value)
{
    AUTO_BUFFER text = {0};
    write_value(&text, value);
    return xstrndup(text.data, text.length);
}
