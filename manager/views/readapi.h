/* The leader's read API: views of workers, queues and jobs, their logs and sessions, and Kueue's
 * pendingworkloads. It also shows workers and queues as metrics. The API server has applied RBAC before a
 * request comes here.
 */
#pragma once

#include "common/net/http_server.h"
#include "manager/dispatch/dispatch.h"
#include "manager/usage/accounting.h"

struct readapi;

/* All are borrowed. The roster's workers must have real clients. */
struct readapi *readapi_new(const struct dispatch_env *env, struct dispatch *dispatch,
                            struct accounting *accounting);
/* Ends the requests under way. Call it before freeing the dispatch or closing any worker's client. */
void readapi_free(struct readapi *readapi);

/* A gateway_user_fn whose argument is the readapi. */
void readapi_serve(void *arg, const json_t *user, struct http_exchange *exchange);
