/* The parts of URLs and addresses. */
#pragma once

#include "common/base/error.h"

/* A zeroed one is empty. */
struct url {
    char *scheme;
    char *host; /* An IPv6 address has no brackets. */
    char *port; /* The scheme's own if the URL names none. */
    char *path;
    bool has_extras; /* A user, a query or a fragment. */
};

/* Errors do not quote the text, which may hold a password. */
bool url_parse(const char *text, struct url *url, struct error *err);
void url_clear(struct url *url);
#define AUTO_URL __attribute__((cleanup(url_clear))) struct url

/* A new string of valid UTF-8; NULL if an escape is malformed or stands for NUL. */
char *url_unescape(const char *text, size_t length, bool plus_is_space);

bool host_is_loopback(const char *host);
/* A new "host:port", with brackets around an IPv6 address. */
char *host_port_join(const char *host, const char *port);
/* The new host of HOST:PORT, empty for ":PORT"; NULL if it is malformed. */
char *host_port_split(const char *address, int *port, struct error *err);
