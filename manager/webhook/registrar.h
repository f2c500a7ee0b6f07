/* The leader's job of registering the webhooks, once they answer, and of keeping that current. */
#pragma once

#include "common/controller/anchor.h"
#include "common/net/loop.h"
#include "manager/catalog/catalog.h"
#include "manager/server/authority.h"

struct registrar;

/* All borrowed. */
struct registrar_options {
    struct loop *loop;
    struct kube_api *api;
    struct authority *authority;
    struct catalog *catalog;
    const struct settings *settings;
    const char *url; /* NULL for the manager's Service. */
    const char *own_username;
    const struct anchor *anchor;
};

struct registrar *registrar_new(const struct registrar_options *options);
/* The webhooks stay registered. Accepts NULL. */
void registrar_free(struct registrar *registrar);
