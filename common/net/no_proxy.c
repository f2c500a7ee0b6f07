#include "common/net/no_proxy.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#include "common/base/text.h"

struct address {
    unsigned char bytes[16];
    int bits; /* 0 if the text is no IP address. */
};

static struct address address_of(const char *text)
{
    struct address address = {0};
    if (inet_pton(AF_INET, text, address.bytes) == 1) {
        address.bits = 32;
    } else if (inet_pton(AF_INET6, text, address.bytes) == 1) {
        address.bits = 128;
    }
    return address;
}

static bool in_range(struct address address, char *range)
{
    struct address start = address_of(strsep(&range, "/"));
    int64_t bits = start.bits;
    if (start.bits != address.bits || (range && !text_to_int(range, &bits)) || bits < 0 ||
        bits > start.bits) {
        return false;
    }
    for (int bit = 0; bit < bits; bit++) {
        if ((address.bytes[bit / 8] ^ start.bytes[bit / 8]) & (0x80 >> (bit % 8))) {
            return false;
        }
    }
    return true;
}

static bool in_domain(const char *host, const char *domain)
{
    domain += text_starts(domain, "*.") ? 2 : text_starts(domain, ".");
    size_t length = strlen(domain) - text_ends(domain, ".");
    size_t host_length = strlen(host) - text_ends(host, ".");
    if (!length || length > host_length) {
        return false;
    }
    const char *tail = host + host_length - length;
    return strncasecmp(tail, domain, length) == 0 && (tail == host || tail[-1] == '.');
}

/* Cuts the entry in place. */
static bool entry_covers(char *entry, const char *host, const char *port)
{
    char *rest = entry + (*entry == '[');
    bool bare_ipv6 = *entry != '[' && strchr(entry, ':') != strrchr(entry, ':');
    char *name = strsep(&rest, *entry == '[' ? "]" : bare_ipv6 ? "" : ":");
    if (rest && *rest && !text_is(rest + (*rest == ':'), port)) {
        return false;
    }
    struct address address = address_of(host);
    return text_is(name, "*") || (address.bits ? in_range(address, name) : in_domain(host, name));
}

bool no_proxy_covers(const char *list, const char *host, const char *port)
{
    AUTO_FREE char *entries = xstrdup(list);
    for (char *rest = entries; rest;) {
        if (entry_covers(strsep(&rest, ", \t"), host, port)) {
            return true;
        }
    }
    return false;
}
