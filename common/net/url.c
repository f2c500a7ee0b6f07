#include "common/net/url.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <string.h>

#include "common/base/text.h"

static char *part_of(CURLU *parsed, CURLUPart part)
{
    char *text = NULL;
    curl_url_get(parsed, part, &text, CURLU_DEFAULT_PORT);
    char *copy = xstrdup(text);
    curl_free(text);
    return copy;
}

static char *without_brackets(const char *host, size_t length)
{
    bool bracketed = length >= 2 && host[0] == '[' && host[length - 1] == ']';
    return bracketed ? xstrndup(host + 1, length - 2) : xstrndup(host, length);
}

bool url_parse(const char *text, struct url *url, struct error *err)
{
    CURLU *parsed = curl_url();
    CURLUcode code = curl_url_set(parsed, CURLUPART_URL, text, CURLU_NON_SUPPORT_SCHEME);
    AUTO_FREE char *host = code == CURLUE_OK ? part_of(parsed, CURLUPART_HOST) : NULL;
    if (host) {
        AUTO_FREE char *user = part_of(parsed, CURLUPART_USER);
        *url = (struct url){part_of(parsed, CURLUPART_SCHEME), without_brackets(host, strlen(host)),
                            part_of(parsed, CURLUPART_PORT), part_of(parsed, CURLUPART_PATH),
                            user || strpbrk(text, "?#")};
    }
    curl_url_cleanup(parsed);
    return host || error_set(err, ERROR_INVALID, "not a URL of the form https://HOST:PORT (%s)",
                             code == CURLUE_OK ? "No host" : curl_url_strerror(code));
}

void url_clear(struct url *url)
{
    free(url->scheme);
    free(url->host);
    free(url->port);
    free(url->path);
    *url = (struct url){0};
}

char *url_unescape(const char *text, size_t length, bool plus_is_space)
{
    AUTO_BUFFER plain = {0};
    for (size_t i = 0; i < length; i++) {
        char byte = plus_is_space && text[i] == '+' ? ' ' : text[i];
        if (byte == '%') {
            if (length - i < 3 || !isxdigit((unsigned char)text[i + 1]) ||
                !isxdigit((unsigned char)text[i + 2])) {
                return NULL;
            }
            byte = (char)strtol((char[]){text[i + 1], text[i + 2], 0}, NULL, 16);
            i += 2;
        }
        if (!byte) {
            return NULL;
        }
        buffer_add(&plain, &byte, 1);
    }
    char *result = buffer_take(&plain);
    text_repair_utf8(result);
    return result;
}

bool host_is_loopback(const char *host)
{
    unsigned char address[4];
    return text_is(host, "localhost") || text_is(host, "::1") ||
           (host && inet_pton(AF_INET, host, address) == 1 && address[0] == 127);
}

char *host_port_join(const char *host, const char *port)
{
    return strchr(host, ':') ? xasprintf("[%s]:%s", host, port) : xasprintf("%s:%s", host, port);
}

char *host_port_split(const char *address, int *port, struct error *err)
{
    const char *colon = strrchr(address, ':');
    int64_t number = 0;
    if (!colon || !text_to_int(colon + 1, &number) || number < 0 || number > UINT16_MAX) {
        error_set(err, ERROR_INVALID, "\"%s\" is not HOST:PORT or :PORT", address);
        return NULL;
    }
    *port = (int)number;
    return without_brackets(address, (size_t)(colon - address));
}
