/* A loop with an HTTPS server on loopback, for tests of clients and of the server itself. */
#pragma once

#include "common/net/http_client.h"
#include "common/net/http_server.h"
#include "test/unit/check.h"

struct rig {
    struct loop *loop;
    struct pki_pair authority;
    struct http_server *server; /* Its certificate covers 127.0.0.1 and "rig.test". */
    char *url;
};

void rig_start(struct rig *rig);
/* Aborts if the test left a handle open. */
void rig_stop(struct rig *rig);
/* A certificate that is valid for an hour from now. The issuer may be NULL. */
struct pki_pair rig_issue(const struct pki_pair *issuer, enum pki_role role, const char *name);
/* Runs the loop once, and fails the test if the wait that began at `since_ms` is hopeless. */
void rig_turn(struct rig *rig, int64_t since_ms, const char *condition);

#define RUN_UNTIL(rig, condition)                                                                            \
    for (int64_t since_ms = clock_now_ms(loop_clock((rig)->loop)); !(condition);)                            \
    rig_turn((rig), since_ms, #condition)
