/* The routes that the API server calls on any replica: admission and conversion. */
#pragma once

#include "common/net/http_server.h"
#include "manager/catalog/catalog.h"
#include "manager/server/authority.h"

struct webhooks;

/* All borrowed. Free the server too before the loop runs again after webhooks_free(). */
struct webhooks *webhooks_new(struct http_server *server, struct kube_api *api, struct catalog *catalog,
                              const struct authority *authority, const struct settings *settings);
/* Once the catalog has synced. Until then, admission calls fail. */
void webhooks_open(struct webhooks *webhooks);
void webhooks_free(struct webhooks *webhooks);
