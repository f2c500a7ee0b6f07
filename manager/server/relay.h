/* Passes a request on to another server and its answer back, as fast as the caller reads it. If the two
 * switch protocols, it relays that too. */
#pragma once

#include "common/net/http_client.h"
#include "common/net/http_server.h"

struct relay;

/* Answers the exchange. `header` is one more line for the request. The relay is in `*list` while it lasts. */
void relay_start(struct relay **list, const struct clock *clock, struct http_client *client,
                 const char *base_url, const char *header, struct http_exchange *exchange);
/* Fails every relay of the list. */
void relays_end(struct relay **list);
