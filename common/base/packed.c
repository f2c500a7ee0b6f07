#include "common/base/packed.h"

#include <string.h>

#include "common/base/containers.h"

/* A value starts with one number: its type, and above that its length or count. */
enum {
    TYPE_BITS = 3,
    /* Keys are never forgotten, so there is a limit. Further ones, and long ones, are spelled out. */
    MAX_KEYS = 2048,
    MAX_KEY_LENGTH = 71,
};

struct key {
    UT_hash_handle hh;
    char text[MAX_KEY_LENGTH + 1];
};

static struct key keys[MAX_KEYS];
static struct key *keys_by_text;

static void write_number(struct buffer *bytes, uint64_t number)
{
    unsigned char sevens[10];
    size_t count = 0;
    for (; number >= 0x80; number >>= 7) {
        sevens[count++] = (unsigned char)(number | 0x80);
    }
    sevens[count++] = (unsigned char)number;
    buffer_add(bytes, sevens, count);
}

static uint64_t read_number(const char **at)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        unsigned char seven = (unsigned char)*(*at)++;
        number |= (uint64_t)(seven & 0x7f) << shift;
        if (seven < 0x80) {
            return number;
        }
    }
}

/* 0 and then the spelling, or 1 plus the key's place. */
static void write_key(struct buffer *bytes, const char *text, size_t length)
{
    struct key *key = NULL;
    HASH_FIND(hh, keys_by_text, text, length, key);
    if (!key && length <= MAX_KEY_LENGTH && HASH_COUNT(keys_by_text) < MAX_KEYS) {
        key = &keys[HASH_COUNT(keys_by_text)];
        memcpy(key->text, text, length);
        HASH_ADD_KEYPTR(hh, keys_by_text, key->text, length, key);
    }
    write_number(bytes, key ? (uint64_t)(key - keys) + 1 : 0);
    if (!key) {
        write_number(bytes, length);
        buffer_add(bytes, text, length);
    }
}

void packed_write(struct buffer *bytes, const json_t *value)
{
    json_type type = value ? json_typeof(value) : JSON_NULL;
    size_t size = type == JSON_OBJECT  ? json_object_size(value)
                  : type == JSON_ARRAY ? json_array_size(value)
                                       : json_string_length(value);
    write_number(bytes, (uint64_t)size << TYPE_BITS | type);
    if (type == JSON_OBJECT) {
        JX_EACH_KEY (value, key, member) {
            write_key(bytes, key, json_object_iter_key_len(json_object_key_to_iter(key)));
            packed_write(bytes, member);
        }
    } else if (type == JSON_ARRAY) {
        JX_EACH (value, item) {
            packed_write(bytes, item);
        }
    } else if (type == JSON_STRING) {
        buffer_add(bytes, json_string_value(value), size);
    } else if (type == JSON_INTEGER) {
        write_number(bytes, (uint64_t)json_integer_value(value));
    } else if (type == JSON_REAL) {
        double real = json_real_value(value);
        buffer_add(bytes, &real, sizeof(real));
    }
}

static const char *skip(const char **at, size_t length)
{
    *at += length;
    return *at - length;
}

static json_t *read_value(const char **at);

static json_t *read_object(const char **at, size_t count)
{
    json_t *object = json_object();
    while (count--) {
        uint64_t place = read_number(at);
        size_t length = place ? keys[place - 1].hh.keylen : read_number(at);
        const char *key = place ? keys[place - 1].text : skip(at, length);
        json_object_setn_new_nocheck(object, key, length, read_value(at));
    }
    return object;
}

static json_t *read_value(const char **at)
{
    uint64_t head = read_number(at);
    size_t size = head >> TYPE_BITS;
    switch ((json_type)(head & ((1U << TYPE_BITS) - 1))) {
    case JSON_OBJECT:
        return read_object(at, size);
    case JSON_ARRAY: {
        json_t *array = json_array();
        while (size--) {
            json_array_append_new(array, read_value(at));
        }
        return array;
    }
    case JSON_STRING:
        return json_stringn_nocheck(skip(at, size), size);
    case JSON_INTEGER:
        return json_integer((json_int_t)read_number(at));
    case JSON_REAL: {
        double real = 0;
        memcpy(&real, skip(at, sizeof(real)), sizeof(real));
        return json_real(real);
    }
    case JSON_TRUE:
        return json_true();
    case JSON_FALSE:
        return json_false();
    default:
        return json_null();
    }
}

json_t *packed_read(const char *bytes)
{
    return read_value(&bytes);
}
