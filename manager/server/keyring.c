#include "manager/server/keyring.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include <inttypes.h>
#include <string.h>

enum {
    VERSION = 1,
    CLOCK_SKEW_MS = 3600000,
    /* In certificate lifetimes. */
    LIFE = 10,
    LEFT_AT_SUCCESSION = 3,
    LEFT_AT_HANDOVER = 2,
};

static const char *const side_names[] = {"replicas", "agents"};

static struct pki_pair pair_of(const json_t *generation, enum keyring_side side)
{
    const json_t *pair = jx_get(generation, side_names[side]);
    return (struct pki_pair){(char *)jx_str(pair, "cert"), (char *)jx_str(pair, "key")};
}

static int64_t left_ms(const json_t *generation, int64_t wall_ms)
{
    int64_t start_ms = 0;
    int64_t end_ms = 0;
    pki_validity(pair_of(generation, KEYRING_REPLICAS).cert_pem, &start_ms, &end_ms);
    return end_ms - wall_ms;
}

json_t *keyring_parse(const char *text, struct error *err)
{
    json_auto_t *keyring = text ? jx_parse(text, strlen(text), NULL) : NULL;
    if (jx_int(keyring, "version", 0) != VERSION || !jx_get(keyring, "generations.0")) {
        error_set(err, ERROR_INVALID, "it is damaged, or was written by a later version of Davit");
        return NULL;
    }
    JX_EACH (jx_get(keyring, "generations"), generation) {
        for (size_t side = 0; side < COUNT_OF(side_names); side++) {
            struct pki_pair pair = pair_of(generation, (enum keyring_side)side);
            if (!pki_check_pair(&pair, err)) {
                return NULL;
            }
        }
    }
    return json_incref(keyring);
}

struct pki_request keyring_request(enum pki_role role, const char *name, int64_t lifetime_ms, int64_t wall_ms)
{
    return (struct pki_request){.role = role,
                                .common_name = name,
                                .not_before_ms = wall_ms - CLOCK_SKEW_MS,
                                .not_after_ms = wall_ms + lifetime_ms};
}

static json_t *new_generation(int64_t lifetime_ms, int64_t wall_ms, struct error *err)
{
    json_auto_t *generation = json_object();
    for (size_t side = 0; side < COUNT_OF(side_names); side++) {
        AUTO_FREE char *name = xasprintf("davit-%s-%" PRId64, side_names[side], wall_ms);
        struct pki_request request = keyring_request(PKI_AUTHORITY, name, LIFE * lifetime_ms, wall_ms);
        AUTO_PKI_PAIR pair = {0};
        if (!pki_issue(NULL, &request, &pair, err)) {
            return NULL;
        }
        jx_set(generation, side_names[side],
               json_pack("{ss ss}", "cert", pair.cert_pem, "key", pair.key_pem));
    }
    return json_incref(generation);
}

json_t *keyring_advance(const json_t *keyring, int64_t lifetime_ms, int64_t wall_ms, struct error *err)
{
    json_auto_t *generations = json_array();
    bool needs_successor = true;
    JX_EACH (jx_get(keyring, "generations"), generation) {
        int64_t left = left_ms(generation, wall_ms);
        needs_successor &= left <= LEFT_AT_SUCCESSION * lifetime_ms;
        if (left > 0) {
            json_array_append(generations, generation);
        }
    }
    if (needs_successor &&
        json_array_append_new(generations, new_generation(lifetime_ms, wall_ms, err)) != 0) {
        return NULL;
    }
    return json_pack("{si sO}", "version", VERSION, "generations", generations);
}

struct pki_pair keyring_signer(const json_t *keyring, enum keyring_side side, int64_t lifetime_ms,
                               int64_t wall_ms)
{
    const json_t *signer = NULL;
    JX_EACH (jx_get(keyring, "generations"), generation) {
        signer = generation;
        if (left_ms(generation, wall_ms) > LEFT_AT_HANDOVER * lifetime_ms) {
            break;
        }
    }
    return pair_of(signer, side);
}

char *keyring_bundle(const json_t *keyring, enum keyring_side side)
{
    struct buffer bundle = {0};
    JX_EACH (jx_get(keyring, "generations"), generation) {
        buffer_printf(&bundle, "%s", pair_of(generation, side).cert_pem);
    }
    return buffer_take(&bundle);
}

char *keyring_password(struct pki_pair signer)
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)signer.key_pem, strlen(signer.key_pem), digest);
    struct buffer password = {0};
    for (size_t i = 0; i < sizeof(digest) / 2; i++) {
        buffer_printf(&password, "%02x", digest[i]);
    }
    return buffer_take(&password);
}

bool keyring_knows_password(const json_t *keyring, const char *password)
{
    bool known = false;
    JX_EACH (jx_get(keyring, "generations"), generation) {
        AUTO_FREE char *own = keyring_password(pair_of(generation, KEYRING_REPLICAS));
        known |= strlen(own) == strlen(password) && CRYPTO_memcmp(own, password, strlen(own)) == 0;
    }
    return known;
}
