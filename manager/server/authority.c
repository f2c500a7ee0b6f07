#include "manager/server/authority.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/listeners.h"
#include "common/base/log.h"
#include "common/base/names.h"
#include "common/controller/cache.h"
#include "common/controller/reconciler.h"
#include "manager/server/keyring.h"

#define KEYRING_PATH "data.keyring"

enum {
    CHECKS_PER_LIFETIME = 20,
    MAX_CHECK_INTERVAL_MS = 600000,
    RETRY_MS = 1000,
};

struct authority {
    struct kube_api *api;
    const struct clock *clock;
    char *namespace;
    int64_t lifetime_ms;
    struct cache *secrets;
    struct reconciler *reconciler;
    struct listeners listeners;
    struct error problem;
    int64_t retry_at_ms;

    /* The last readable keyring, and what follows from it. The arrays are by side. */
    json_t *keyring;
    char *bundle;
    struct pki_trust *trusts[2];
    char *signer_certs[2];
    struct pki_trust *signer_trusts[2];
};

static struct pki_pair signer_of(const struct authority *authority, enum keyring_side side)
{
    return keyring_signer(authority->keyring, side, authority->lifetime_ms, clock_wall_ms(authority->clock));
}

static void replace_trust(struct pki_trust **trust, const char *bundle)
{
    pki_trust_free(*trust);
    *trust = pki_trust_new(bundle);
}

static void adopt(struct authority *authority, json_t *keyring)
{
    bool changed = !json_equal(keyring, authority->keyring);
    json_decref(authority->keyring);
    authority->keyring = json_incref(keyring);
    for (enum keyring_side side = KEYRING_REPLICAS; side <= KEYRING_AGENTS; side++) {
        AUTO_FREE char *bundle = keyring_bundle(keyring, side);
        if (changed) {
            replace_trust(&authority->trusts[side], bundle);
        }
        if (side == KEYRING_REPLICAS) {
            text_replace(&authority->bundle, bundle);
        }
        if (text_replace(&authority->signer_certs[side], signer_of(authority, side).cert_pem)) {
            replace_trust(&authority->signer_trusts[side], authority->signer_certs[side]);
        }
    }
    listeners_call(&authority->listeners);
}

static void complain(struct authority *authority, const struct error *problem)
{
    if (!text_is(problem->message, authority->problem.message)) {
        log_warn("cannot keep the certificate authorities", "error", problem->message);
    }
    authority->problem = *problem;
}

static bool on_stored(void *arg, UNUSED const char *key, const struct kube_reply *reply)
{
    struct authority *authority = arg;
    json_auto_t *secret = kube_reply_object(reply);
    if (secret) {
        log_info("stored new certificate authorities", "secret", AUTHORITY_SECRET);
        cache_absorb(authority->secrets, secret);
        return true;
    }
    struct error problem = reply->err ? *reply->err : (struct error){ERROR_INVALID, "unreadable answer"};
    if (problem.code == ERROR_NOT_FOUND) {
        error_set(&problem, problem.code,
                  "namespace %s is missing; create it, or pass another in --namespace", authority->namespace);
    }
    if (problem.code != ERROR_CONFLICT && problem.code != ERROR_EXISTS) {
        complain(authority, &problem);
    }
    authority->retry_at_ms = clock_now_ms(authority->clock) + RETRY_MS;
    return true;
}

/* Any replica may, as only one of them can win. */
static void store(struct authority *authority, const json_t *stored, const json_t *keyring)
{
    json_auto_t *secret = stored ? jx_clone(stored)
                                 : json_pack("{ss ss s{ss}}", "apiVersion", "v1", "kind", "Secret",
                                             "metadata", "name", AUTHORITY_SECRET);
    AUTO_FREE char *text = jx_dump(keyring);
    AUTO_FREE char *encoded = base64_encode(text, strlen(text));
    jx_set(secret, KEYRING_PATH, json_string(encoded));
    AUTO_FREE char *path = kube_path("v1", "secrets", authority->namespace, stored ? AUTHORITY_SECRET : NULL);
    struct kube_request request = {stored ? "PUT" : "POST", path, secret, .priority = KUBE_URGENT};
    reconciler_call(authority->reconciler, AUTHORITY_SECRET, authority->api, &request, on_stored);
}

static void reconcile(void *arg, const char *key)
{
    struct authority *authority = arg;
    int64_t interval_ms = authority->lifetime_ms / CHECKS_PER_LIFETIME;
    reconciler_touch_after(authority->reconciler, key,
                           interval_ms < MAX_CHECK_INTERVAL_MS ? interval_ms : MAX_CHECK_INTERVAL_MS);
    if (!cache_synced(authority->secrets)) {
        return;
    }
    const json_t *secret = cache_peek(authority->secrets, authority->namespace, AUTHORITY_SECRET);
    const char *encoded = jx_str(secret, KEYRING_PATH);
    AUTO_FREE char *text = encoded ? base64_decode(encoded, NULL) : NULL;
    struct error problem = {0};
    json_auto_t *stored = encoded ? keyring_parse(text, &problem) : NULL;
    json_auto_t *due = stored || !encoded ? keyring_advance(stored, authority->lifetime_ms,
                                                            clock_wall_ms(authority->clock), &problem)
                                          : NULL;
    int64_t wait_ms = authority->retry_at_ms - clock_now_ms(authority->clock);
    if (!due) {
        error_wrap(&problem, "delete Secret %s/%s to have it made again", authority->namespace,
                   AUTHORITY_SECRET);
        complain(authority, &problem);
    } else if (json_equal(due, stored)) {
        authority->problem = (struct error){0};
    } else if (wait_ms > 0) {
        reconciler_touch_after(authority->reconciler, key, wait_ms);
    } else {
        store(authority, secret, due);
    }
    json_auto_t *usable = json_incref(stored ? stored : authority->keyring);
    if (usable) {
        adopt(authority, usable);
    }
}

static void on_synced(void *arg)
{
    struct authority *authority = arg;
    reconciler_touch(authority->reconciler, AUTHORITY_SECRET);
}

static void on_changed(void *arg, UNUSED const char *key, UNUSED const json_t *secret)
{
    on_synced(arg);
}

struct authority *authority_new(struct kube_api *api, const struct clock *clock,
                                const struct authority_options *options)
{
    static const struct cache_listener listener = {.changed = on_changed, .synced = on_synced};
    AUTO_FREE char *path = kube_path("v1", "secrets", options->namespace, NULL);
    struct cache_spec spec = {.watch = {path, .field_selector = "metadata.name=" AUTHORITY_SECRET},
                              .trees = true};
    struct authority *authority = NEW(struct authority);
    authority->api = api;
    authority->clock = clock;
    authority->namespace = xstrdup(options->namespace);
    authority->lifetime_ms = options->lifetime_ms;
    authority->secrets = cache_new(api, &spec);
    authority->reconciler = reconciler_new(clock, reconcile, authority);
    cache_listen(authority->secrets, &listener, authority);
    return authority;
}

void authority_free(struct authority *authority)
{
    if (!authority) {
        return;
    }
    reconciler_free(authority->reconciler);
    cache_free(authority->secrets);
    listeners_clear(&authority->listeners);
    for (size_t side = 0; side < COUNT_OF(authority->trusts); side++) {
        pki_trust_free(authority->trusts[side]);
        pki_trust_free(authority->signer_trusts[side]);
        free(authority->signer_certs[side]);
    }
    json_decref(authority->keyring);
    free(authority->bundle);
    free(authority->namespace);
    free(authority);
}

void authority_listen(struct authority *authority, void (*changed)(void *arg), void *arg)
{
    listeners_add(&authority->listeners, (struct listener){.call = changed, .arg = arg});
}

void authority_unlisten(struct authority *authority, void *arg)
{
    listeners_remove(&authority->listeners, arg);
}

bool authority_ready(const struct authority *authority)
{
    return authority->keyring != NULL;
}

const char *authority_bundle(const struct authority *authority)
{
    return authority->bundle;
}

static bool mint(const struct authority *authority, enum keyring_side side, struct pki_request request,
                 struct pki_pair *pair, struct error *err)
{
    struct pki_pair signer = signer_of(authority, side);
    return pki_issue(&signer, &request, pair, err);
}

/* When it is due for renewal; 0 unless the present signer issued it to this name. */
static int64_t renewal_ms(const struct authority *authority, enum keyring_side side, const char *name,
                          const char *cert_pem)
{
    int64_t start_ms = 0;
    int64_t end_ms = 0;
    if (!pki_validity(cert_pem, &start_ms, &end_ms)) {
        return 0;
    }
    STACK_OF(X509) *certs = pki_read_certs(cert_pem);
    AUTO_FREE char *verified =
        pki_verify_client(authority->signer_trusts[side], sk_X509_value(certs, 0), NULL);
    pki_free_certs(certs);
    return text_is(verified, name) ? end_ms - authority->lifetime_ms / 3 : 0;
}

static char *agent_identity_format(const struct agent_identity *agent)
{
    return xasprintf("%s/%s", agent->cluster, agent->uid);
}

bool agent_identity_split(char *text, struct agent_identity *agent)
{
    char *slash = text ? strchr(text, '/') : NULL;
    if (slash) {
        *slash = 0;
        *agent = (struct agent_identity){text, slash + 1};
    }
    return slash != NULL;
}

bool authority_mint_agent(const struct authority *authority, const struct agent_identity *agent,
                          struct pki_pair *pair, struct error *err)
{
    AUTO_FREE char *name = agent_identity_format(agent);
    return mint(authority, KEYRING_AGENTS,
                keyring_request(PKI_CLIENT, name, authority->lifetime_ms, clock_wall_ms(authority->clock)),
                pair, err);
}

bool authority_agent_current(const struct authority *authority, const struct agent_identity *agent,
                             const struct pki_pair *pair, struct pair_memo *memo)
{
    const struct pki_trust *signer = authority->signer_trusts[KEYRING_AGENTS];
    if (!signer || !pair->cert_pem || !pair->key_pem) {
        return false;
    }
    AUTO_FREE char *name = agent_identity_format(agent);
    AUTO_FREE char *question =
        xasprintf("%" PRIu64 " %s %s%s", pki_trust_id(signer), name, pair->cert_pem, pair->key_pem);
    AUTO_FREE char *digest = text_digest(question, 40);
    if (text_replace(&memo->digest, digest) || !memo->renewal_ms) {
        memo->renewal_ms =
            pki_check_pair(pair, NULL) ? renewal_ms(authority, KEYRING_AGENTS, name, pair->cert_pem) : 0;
    }
    return clock_wall_ms(authority->clock) < memo->renewal_ms;
}

bool authority_mint_replica(const struct authority *authority, enum pki_role role, const json_t *hosts,
                            struct pki_pair *pair, struct error *err)
{
    struct pki_request request =
        keyring_request(role, MANAGER_SERVER_NAME, authority->lifetime_ms, clock_wall_ms(authority->clock));
    request.hosts = hosts;
    return mint(authority, KEYRING_REPLICAS, request, pair, err);
}

bool authority_replica_current(const struct authority *authority, const char *cert_pem)
{
    return clock_wall_ms(authority->clock) <
           renewal_ms(authority, KEYRING_REPLICAS, MANAGER_SERVER_NAME, cert_pem);
}

const struct pki_trust *authority_agent_trust(const struct authority *authority)
{
    return authority->trusts[KEYRING_AGENTS];
}

const struct pki_trust *authority_replica_trust(const struct authority *authority)
{
    return authority->trusts[KEYRING_REPLICAS];
}

char *authority_password(const struct authority *authority)
{
    return keyring_password(signer_of(authority, KEYRING_REPLICAS));
}

bool authority_knows_password(const struct authority *authority, const char *password)
{
    return keyring_knows_password(authority->keyring, password);
}
