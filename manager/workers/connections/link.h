/* The connection to one worker, and whether it works. */
#pragma once

#include "common/kube/client.h"
#include "common/observer/probe.h"
#include "manager/workers/connections/credentials.h"

/* The first four fields are set by the owner; the rest start zeroed, and are read-only outside link.c. */
struct link {
    struct loop *loop;
    struct write_guard guard;
    void (*changed)(void *arg); /* Must not call the link. */
    void *arg;

    struct kube_client *client;  /* NULL without usable credentials. */
    struct kube_client *retired; /* Replaced, but maybe still in use until link_close_retired(). */
    struct probe *probe;
    json_t *credentials; /* The last that were tried. */
    char *address;       /* Equal for two links that certainly lead to one server. */
    /* What its last good probe found: the cluster's own UID if that may be read, else the address. NULL until
     * this client has had one. */
    char *identity;
    bool reachable;
    struct fault fault;
};

/* Connects with what credentials_find() gave. New credentials for the same address keep the client. */
void link_use(struct link *link, const struct settings *settings, const json_t *credentials);
/* Retires the client, because its credentials are gone. */
void link_refuse(struct link *link, const struct fault *why);
void link_close_retired(struct link *link);
void link_clear(struct link *link);

bool link_identity_is_uid(const char *identity);
/* A new string, in the form of link.address. */
char *link_address_of(const struct kube_config *config);
