/* All that only the leader runs. It is built from the API server when a term begins and thrown away when it
 * ends, so a replica that leads again starts as a new process would. */
#pragma once

#include "common/kube/client.h"
#include "manager/dispatch/dispatch.h"
#include "manager/runtime/options.h"
#include "manager/server/gateway.h"

struct term;

/* What every replica has. All are ready, and outlive the term. */
struct term_env {
    struct loop *loop;
    const struct options *options;
    struct kube_client *client;
    struct write_guard guard;
    struct discovery *discovery;
    struct catalog *catalog;
    struct authority *authority;
    struct gateway *gateway;
    const char *own_username;
};

struct term *term_new(const struct term_env *shared, struct history history);
/* Stores what only this term knows. `done` may be called at once, repeatedly or never, and must not free it.
 */
void term_flush(struct term *term, void (*done)(void *arg), void *arg);
/* Accepts NULL. */
void term_free(struct term *term);
