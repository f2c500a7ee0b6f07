#include "test/unit/net/rig.h"

#include <time.h>

enum {
    PATIENCE_MS = 60000,
    HOUR_MS = 3600000,
};

struct pki_pair rig_issue(const struct pki_pair *issuer, enum pki_role role, const char *name)
{
    json_auto_t *hosts = role == PKI_SERVER ? jx_split("127.0.0.1,rig.test") : NULL;
    int64_t now_ms = (int64_t)time(NULL) * 1000;
    struct pki_pair pair = {0};
    assert_true(pki_issue(
        issuer, &(struct pki_request){role, name, hosts, now_ms - HOUR_MS, now_ms + HOUR_MS}, &pair, NULL));
    return pair;
}

void rig_start(struct rig *rig)
{
    rig->loop = loop_new();
    rig->authority = rig_issue(NULL, PKI_AUTHORITY, "rig authority");
    rig->server = http_server_new(rig->loop, "127.0.0.1:0", true, NULL);
    assert_non_null(rig->server);
    AUTO_PKI_PAIR serving = rig_issue(&rig->authority, PKI_SERVER, "rig");
    assert_true(http_server_set_certificate(rig->server, &serving, NULL));
    rig->url = xasprintf("https://127.0.0.1:%d", http_server_port(rig->server));
}

void rig_stop(struct rig *rig)
{
    http_server_free(rig->server);
    loop_free(rig->loop);
    pki_pair_clear(&rig->authority);
    free(rig->url);
}

static void wake(UNUSED void *arg)
{
}

void rig_turn(struct rig *rig, int64_t since_ms, const char *condition)
{
    const struct clock *clock = loop_clock(rig->loop);
    if (clock_now_ms(clock) - since_ms > PATIENCE_MS) {
        fail_msg("never came true: %s", condition);
    }
    struct timer *timer = timer_new(clock, wake, NULL);
    timer_start(timer, 10);
    uv_run(loop_uv(rig->loop), UV_RUN_ONCE);
    timer_free(timer);
}
