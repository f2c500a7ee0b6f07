/* Recognises the API server when it forwards a user's request, from what it publishes in kube-system. */
#pragma once

#include "common/controller/kube_api.h"
#include "common/net/http_server.h"

struct front_proxy;

struct front_proxy *front_proxy_new(struct kube_api *api);
void front_proxy_free(struct front_proxy *proxy);
/* The user, as a new reference in the form of gateway_user_fn; NULL unless the peer is the front proxy. */
json_t *front_proxy_user(const struct front_proxy *proxy, struct http_exchange *exchange);
