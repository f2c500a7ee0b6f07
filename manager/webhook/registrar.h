/* The leader's job of registering the webhooks, once they answer, and of keeping that current. */
#pragma once

#include "common/controller/anchor.h"
#include "common/controller/rights.h"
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
    const struct rights *pod_rights; /* NULL if Pods are not to be queued. */
};

struct registrar *registrar_new(const struct registrar_options *options);
/* Accepts NULL. */
void registrar_rights_changed(struct registrar *registrar);
/* The webhooks stay registered. Accepts NULL. */
void registrar_free(struct registrar *registrar);
