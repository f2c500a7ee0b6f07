/* Takes in long requests one per turn of the loop. After a restart every agent sends its snapshot at once,
 * and a webhook call must wait for one page of that, not for one of each. */
#pragma once

#include "common/net/http_server.h"
#include "manager/server/authority.h"

enum {
    INTAKE_SHORT_BYTES = 8 << 10,
    INTAKE_MOST_OVERTAKES = 32, /* Of the first in line. */
};

struct intake;

/* Must answer the exchange. */
typedef void intake_fn(void *arg, const struct agent_identity *agent, struct http_exchange *exchange);

struct intake *intake_new(const struct clock *clock, intake_fn *serve, void *arg);
/* Answers what still waits with 503. */
void intake_free(struct intake *intake);
/* A short request is served at once. One whose sender gives up before its turn is not served. Agents that are
 * `reporting` already go before newcomers: if all snapshots advanced together, a slow manager could let each
 * of them time out and start again. */
void intake_add(struct intake *intake, const struct agent_identity *agent, bool reporting,
                struct http_exchange *exchange);
