#include "common/base/packed.h"

#include <string.h>

#include "common/base/containers.h"
#include "common/base/span.h"

/* A value starts with one number: its type, and above that its count or its word. A word is twice the length
 * of the bytes that follow, or twice its place in the dictionary plus one. */
enum {
    TYPE_BITS = 3,
    /* The dictionary forgets nothing, so it has limits, beyond which words are spelled out. */
    MAX_WORDS = 4096,
    MAX_WORD_LENGTH = 512,
    MAX_SPELLING_BYTES = 256 << 10,
    /* A key is learned at once, and a string once it is common: more so than one object's UID gets. */
    KEY_SIGHTINGS = 1,
    STRING_SIGHTINGS = 200,
    TALLIES = 4096,
};

static struct {
    struct word {
        UT_hash_handle hh;
    } words[MAX_WORDS], *by_text;
    char spellings[MAX_SPELLING_BYTES];
    size_t spelled;
    /* Each follows the commonest of the words that share it, since each rival halves its lead. */
    struct sighting_count {
        unsigned hash;
        unsigned lead;
    } tallies[TALLIES];
} dictionary;

static bool is_common(unsigned hash, unsigned sightings)
{
    struct sighting_count *tally = &dictionary.tallies[hash % TALLIES];
    if (tally->hash != hash && tally->lead) {
        tally->lead /= 2;
        return sightings == 1;
    }
    *tally = (struct sighting_count){hash, tally->lead + 1};
    return tally->lead >= sightings;
}

static uint64_t word_for(const char *text, size_t length, unsigned sightings)
{
    if (length > MAX_WORD_LENGTH) {
        return length * 2;
    }
    unsigned hash = 0;
    struct word *word = NULL;
    HASH_VALUE(text, length, hash);
    HASH_FIND_BYHASHVALUE(hh, dictionary.by_text, text, length, hash, word);
    if (!word && HASH_COUNT(dictionary.by_text) < MAX_WORDS &&
        dictionary.spelled + length <= MAX_SPELLING_BYTES && is_common(hash, sightings)) {
        const char *spelling = memcpy(dictionary.spellings + dictionary.spelled, text, length);
        dictionary.spelled += length;
        word = &dictionary.words[HASH_COUNT(dictionary.by_text)];
        HASH_ADD_KEYPTR_BYHASHVALUE(hh, dictionary.by_text, spelling, length, hash, word);
    }
    return word ? (uint64_t)(word - dictionary.words) * 2 + 1 : length * 2;
}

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

static void write_spelling(struct buffer *bytes, uint64_t word, const char *text)
{
    buffer_add(bytes, text, word % 2 ? 0 : word / 2);
}

void packed_write(struct buffer *bytes, const json_t *value)
{
    json_type type = value ? json_typeof(value) : JSON_NULL;
    uint64_t size = type == JSON_STRING
                        ? word_for(json_string_value(value), json_string_length(value), STRING_SIGHTINGS)
                    : type == JSON_ARRAY ? json_array_size(value)
                                         : json_object_size(value);
    write_number(bytes, size << TYPE_BITS | type);
    if (type == JSON_OBJECT) {
        JX_EACH_KEY (value, key, member) {
            uint64_t word =
                word_for(key, json_object_iter_key_len(json_object_key_to_iter(key)), KEY_SIGHTINGS);
            write_number(bytes, word);
            write_spelling(bytes, word, key);
            packed_write(bytes, member);
        }
    } else if (type == JSON_ARRAY) {
        JX_EACH (value, item) {
            packed_write(bytes, item);
        }
    } else if (type == JSON_STRING) {
        write_spelling(bytes, size, json_string_value(value));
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

static struct span read_spelling(const char **at, uint64_t word)
{
    if (word % 2) {
        return (struct span){dictionary.words[word / 2].hh.key, dictionary.words[word / 2].hh.keylen};
    }
    return (struct span){skip(at, word / 2), word / 2};
}

static json_t *read_value(const char **at);

static json_t *read_object(const char **at, size_t count)
{
    json_t *object = json_object();
    while (count--) {
        struct span key = read_spelling(at, read_number(at));
        json_object_setn_new_nocheck(object, key.text, key.length, read_value(at));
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
    case JSON_STRING: {
        struct span string = read_spelling(at, size);
        return json_stringn_nocheck(string.text, string.length);
    }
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
