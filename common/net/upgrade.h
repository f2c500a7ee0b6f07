/* Asks a server for another protocol, which libcurl cannot do. Private to this library. */
#pragma once

#include "common/net/upgrade_reader.h"
#include "common/net/upstream.h"

struct upgrade;

/* A new request head. `lines` must name the host and the protocol. */
char *upgrade_format_request(const char *method, const char *target, const struct curl_slist *lines);

/* Takes over the connection, and sends the request. `done` fires once unless the upgrade is freed first, and
 * may take the answer's buffers. A timeout of 0 is none. */
struct upgrade *upgrade_start(const struct clock *clock, struct upstream *upstream, const char *request,
                              int64_t timeout_ms, void (*done)(void *arg, struct upgrade_answer *answer),
                              void *arg);
/* Hands over the connection if the answer was 101; else NULL. */
struct upstream *upgrade_take(struct upgrade *upgrade);
/* Accepts NULL. */
void upgrade_free(struct upgrade *upgrade);
