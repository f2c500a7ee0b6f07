/* Strings. Wherever one is read, NULL is accepted. */
#pragma once

#include <stdint.h>

#include "common/base/alloc.h"

/* NULL equals only NULL. */
bool text_is(const char *a, const char *b);
bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
/* `fallback` if text is NULL or empty. */
const char *text_or(const char *text, const char *fallback);
/* Replaces an owned string with a copy of `value`; returns whether it differs. */
bool text_replace(char **owned, const char *value);
/* Overwrites with '?' each byte that is not part of valid UTF-8, which jansson would refuse. */
void text_repair_utf8(char *text);
/* The whole text as a decimal integer. */
bool text_to_int(const char *text, int64_t *value);

bool text_is_dns_label(const char *text);
bool text_is_dns_subdomain(const char *text);
bool text_is_label_value(const char *text);
/* A label key or resource name: an optional DNS subdomain and slash, then a name. */
bool text_is_qualified_name(const char *text);

/* For noticing changes in memory; neither stored nor secure. */
uint64_t text_hash(const char *text);

/* The functions below return new strings. */
char *text_lower(const char *text);
/* Percent-encoded for one URL path segment or query value. */
char *text_url_escape(const char *text);
/* The first `digits` (at most 40) hex digits of the text's SHA-1. For names, not for security. */
char *text_digest(const char *text, size_t digits);
char *base64_encode(const void *data, size_t size);
/* Skips white space. NULL if malformed. The result is NUL-terminated; size may be NULL. */
char *base64_decode(const char *text, size_t *size);

/* A growing string. A zeroed one is empty, with data NULL. */
struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
/* Adds the separator unless the buffer is empty, then the formatted text. */
void buffer_join(struct buffer *buffer, const char *separator, const char *format, ...) PRINTF_LIKE(3);
/* Never NULL. */
const char *buffer_text(const struct buffer *buffer);
/* Hands over the string, never NULL, and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
#define AUTO_BUFFER __attribute__((cleanup(buffer_free))) struct buffer
