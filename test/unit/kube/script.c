#include "test/unit/kube/script.h"

#include "common/base/log.h"
#include "test/unit/kube/scratch.h"

struct script script;

static void receive(UNUSED void *arg, struct http_exchange *exchange)
{
    assert_true(script.received < COUNT_OF(script.requests));
    script.requests[script.received++] = exchange;
}

struct kube_config *script_config(const char *user)
{
    AUTO_FREE char *ca = base64_encode(script.rig.authority.cert_pem, strlen(script.rig.authority.cert_pem));
    AUTO_FREE char *text = xasprintf(
        "{current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}], users: [{name: u, "
        "user: {%s}}], clusters: [{name: c, cluster: {server: '%s/base', certificate-authority-data: %s}}]}",
        user, script.rig.url, ca);
    struct error err = {0};
    struct kube_config *config =
        kubeconfig_parse(text, strlen(text), &(struct kubeconfig_options){.folder = scratch_folder()}, &err);
    assert_string_equal(err.message, "");
    return config;
}

int script_start(UNUSED void **state)
{
    log_set_level("off");
    script = (struct script){0};
    rig_start(&script.rig);
    http_server_route(script.rig.server, &(struct http_route){NULL, "/base/*", receive});
    script.client = kube_client_new(script.rig.loop, script_config("token: first"));
    script.api = kube_client_api(script.client);
    return 0;
}

int script_stop(void **state)
{
    kube_client_close(script.client);
    while (script.taken < script.received) {
        http_stream_end(script.requests[script.taken++], false);
    }
    rig_stop(&script.rig);
    return scratch_remove(state);
}

void script_log_in(const char *user)
{
    kube_client_reconfigure(script.client, script_config(user));
}

struct http_exchange *script_expect(const char *part)
{
    RUN_UNTIL(&script.rig, script.taken < script.received);
    struct http_exchange *exchange = script.requests[script.taken++];
    AUTO_FREE char *line = xasprintf("%s %s", http_method(exchange), http_target(exchange));
    assert_contains(line, part);
    return exchange;
}

void script_answer(const char *part, int status, const char *body)
{
    http_reply(script_expect(part), status, "application/json", body, strlen(body));
}

int64_t script_now_ms(void)
{
    return clock_now_ms(loop_clock(script.rig.loop));
}
