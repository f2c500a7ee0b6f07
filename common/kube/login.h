/* A configuration's credentials, kept current from their files or their plugin. */
#pragma once

#include "common/kube/kubeconfig.h"
#include "common/net/loop.h"

struct login;

/* Borrowed until control returns to the loop. Absent fields are NULL. */
struct proof {
    const char *authorization; /* A header line. */
    const char *cert_pem;
    const char *key_pem;
    const struct error *err; /* There is none to be had for now. */
    bool pending;            /* A plugin is running, and `ready` will be called. */
    unsigned generation;
};

/* Borrows the config. */
struct login *login_new(struct loop *loop, const struct kube_config *config, void (*ready)(void *arg),
                        void *arg);
void login_free(struct login *login);
struct proof login_get(struct login *login);
/* The server answered 401 to that generation. Returns whether another try could fare better. */
bool login_refused(struct login *login, unsigned generation);
