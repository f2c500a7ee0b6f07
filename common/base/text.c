#include "common/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>

bool text_is(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts(const char *text, const char *prefix)
{
    return text && strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends(const char *text, const char *suffix)
{
    return text && strlen(text) >= strlen(suffix) && text_is(text + strlen(text) - strlen(suffix), suffix);
}

const char *text_or(const char *text, const char *fallback)
{
    return text && *text ? text : fallback;
}

bool text_replace(char **owned, const char *value)
{
    if (text_is(*owned, value)) {
        return false;
    }
    char *copy = xstrdup(value);
    free(*owned);
    *owned = copy;
    return true;
}

/* 0 if no valid character starts here. */
static size_t utf8_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (at[0] < 0x80) {
        return 1;
    }
    if (at[0] < 0xc2 || at[0] > 0xf4) {
        return 0;
    }
    size_t length = at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : 4;
    uint32_t point = at[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80) {
            return 0;
        }
        point = point << 6 | (at[i] & 0x3fU);
    }
    return point >= least[length] && point <= 0x10ffff && (point < 0xd800 || point > 0xdfff) ? length : 0;
}

void text_repair_utf8(char *text)
{
    while (text && *text) {
        size_t length = utf8_length((const unsigned char *)text);
        if (length) {
            text += length;
        } else {
            *text++ = '?';
        }
    }
}

bool text_to_int(const char *text, int64_t *value)
{
    if (!text || !*text || isspace((unsigned char)*text)) {
        return false;
    }
    char *end = NULL;
    errno = 0;
    long long parsed = strtoll(text, &end, 10);
    if (errno || *end) {
        return false;
    }
    *value = parsed;
    return true;
}

static bool is_word(const char *text, size_t length, bool upper_too, const char *inner)
{
    for (size_t i = 0; i < length; i++) {
        unsigned char c = (unsigned char)text[i];
        bool plain = isdigit(c) || islower(c) || (upper_too && isupper(c));
        if (!plain && (i == 0 || i == length - 1 || !strchr(inner, c))) {
            return false;
        }
    }
    return length > 0;
}

bool text_is_dns_label(const char *text)
{
    return text && strlen(text) <= 63 && is_word(text, strlen(text), false, "-");
}

bool text_is_dns_subdomain(const char *text)
{
    if (!text || strlen(text) > 253) {
        return false;
    }
    for (;;) {
        size_t length = strcspn(text, ".");
        if (!is_word(text, length, false, "-")) {
            return false;
        }
        if (!text[length]) {
            return true;
        }
        text += length + 1;
    }
}

bool text_is_label_value(const char *text)
{
    return text && (!*text || (strlen(text) <= 63 && is_word(text, strlen(text), true, "-_.")));
}

bool text_is_qualified_name(const char *text)
{
    const char *slash = text ? strchr(text, '/') : NULL;
    if (slash) {
        AUTO_FREE char *domain = xstrndup(text, (size_t)(slash - text));
        return text_is_dns_subdomain(domain) && slash[1] && text_is_label_value(slash + 1);
    }
    return text && *text && text_is_label_value(text);
}

uint64_t text_hash(const char *text)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (text = text_or(text, ""); *text; text++) {
        hash = (hash ^ (unsigned char)*text) * UINT64_C(1099511628211);
    }
    return hash;
}

char *text_lower(const char *text)
{
    char *lower = xstrdup(text_or(text, ""));
    for (char *c = lower; *c; c++) {
        *c = (char)tolower((unsigned char)*c);
    }
    return lower;
}

char *text_url_escape(const char *text)
{
    struct buffer escaped = {0};
    for (const char *c = text_or(text, ""); *c; c++) {
        if (isalnum((unsigned char)*c) || strchr("-_.~", *c)) {
            buffer_add(&escaped, c, 1);
        } else {
            buffer_printf(&escaped, "%%%02X", (unsigned char)*c);
        }
    }
    return buffer_take(&escaped);
}

char *text_digest(const char *text, size_t digits)
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    text = text_or(text, "");
    SHA1((const unsigned char *)text, strlen(text), digest);
    char *hex = xcalloc(2 * sizeof(digest) + 1, 1);
    for (size_t i = 0; i < digits && i < 2 * sizeof(digest); i++) {
        hex[i] = "0123456789abcdef"[i % 2 ? digest[i / 2] & 15 : digest[i / 2] >> 4];
    }
    return hex;
}

char *base64_encode(const void *data, size_t size)
{
    char *text = xmalloc((size + 2) / 3 * 4 + 1);
    EVP_EncodeBlock((unsigned char *)text, data, (int)size);
    return text;
}

char *base64_decode(const char *text, size_t *size)
{
    AUTO_BUFFER packed = {0};
    for (const char *c = text_or(text, ""); *c; c++) {
        if (!isspace((unsigned char)*c)) {
            buffer_add(&packed, c, 1);
        }
    }
    const char *digits = buffer_text(&packed);
    size_t padding = packed.length - strcspn(digits, "=");
    if (packed.length % 4 || padding > 2 || strspn(digits + packed.length - padding, "=") != padding) {
        return NULL;
    }
    char *data = xmalloc(packed.length / 4 * 3 + 1);
    int length = EVP_DecodeBlock((unsigned char *)data, (const unsigned char *)digits, (int)packed.length);
    if (length < (int)padding) {
        free(data);
        return NULL;
    }
    data[(size_t)length - padding] = '\0';
    if (size) {
        *size = (size_t)length - padding;
    }
    return data;
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    if (!buffer->data || buffer->length + size >= buffer->capacity) {
        buffer->capacity = (buffer->length + size) * 3 / 2 + 64;
        buffer->data = xreallocarray(buffer->data, buffer->capacity, 1);
    }
    if (size) {
        memcpy(buffer->data + buffer->length, data, size);
    }
    buffer->length += size;
    buffer->data[buffer->length] = '\0';
}

__attribute__((format(printf, 2, 0))) static void buffer_vprintf(struct buffer *buffer, const char *format,
                                                                 va_list args)
{
    AUTO_FREE char *text = xvasprintf(format, args);
    buffer_add(buffer, text, strlen(text));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_join(struct buffer *buffer, const char *separator, const char *format, ...)
{
    if (buffer->length) {
        buffer_add(buffer, separator, strlen(separator));
    }
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

const char *buffer_text(const struct buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

char *buffer_take(struct buffer *buffer)
{
    char *text = buffer->data ? buffer->data : xstrdup("");
    *buffer = (struct buffer){0};
    return text;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
