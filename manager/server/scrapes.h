/* Serves /metrics, to those whose bearer token the manager cluster's RBAC allows to get that path. */
#pragma once

#include "common/controller/kube_api.h"
#include "common/net/http_server.h"

struct scrapes;

/* Without `guarded`, to anyone. */
struct scrapes *scrapes_new(struct http_server *server, struct kube_api *api, const struct clock *clock,
                            bool guarded);
/* Accepts NULL. */
void scrapes_free(struct scrapes *scrapes);
