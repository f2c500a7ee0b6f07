/* The hosts that NO_PROXY exempts from a proxy, in the forms that kubectl or curl understands. */
#pragma once

#include <stdbool.h>

/* `list` may be NULL. Commas or spaces part its entries: "*", a domain with all below it, with or without a
 * leading "." or "*.", an IP address, either of those with a port, or a range such as 10.0.0.0/8. */
bool no_proxy_covers(const char *list, const char *host, const char *port);
