/* A client, and a server that says only what the test tells it to. */
#pragma once

#include "common/kube/client.h"
#include "test/unit/net/rig.h"

extern struct script {
    struct rig rig;
    struct kube_client *client;
    struct kube_api *api;
    struct http_exchange *requests[64];
    size_t received;
    size_t taken;
} script;

/* cmocka's set-up and teardown. The client starts with the token "first". */
int script_start(void **state);
int script_stop(void **state);
#define SCRIPTED(name) cmocka_unit_test_setup_teardown(name, script_start, script_stop)

/* A new config for the server. */
struct kube_config *script_config(const char *user);
/* Gives the client another kubeconfig user, written as the inside of a YAML mapping. */
void script_log_in(const char *user);
/* Waits for the next request, whose method, space and target must hold `part`. The test must answer it. */
struct http_exchange *script_expect(const char *part);
void script_answer(const char *part, int status, const char *body);
int64_t script_now_ms(void);
