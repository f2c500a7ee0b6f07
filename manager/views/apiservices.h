/* Keeps the read API's two APIServices pointing at this installation, while this replica leads. */
#pragma once

#include "common/controller/anchor.h"
#include "manager/server/authority.h"

struct apiservices;

/* All borrowed. The authority must be ready. */
struct apiservices_options {
    struct kube_api *api;
    const struct clock *clock;
    struct authority *authority;
    const char *namespace;
    const char *external_url; /* Where the API server reaches a manager outside the cluster; else NULL. */
    const struct anchor *anchor;
};

/* NULL, with a warning, if no Service can lead to that URL. */
struct apiservices *apiservices_new(const struct apiservices_options *options);
/* They stay registered. Accepts NULL. */
void apiservices_free(struct apiservices *apiservices);
