/* The generations of the certificate authorities, and when each is made, signs and goes. It does no I/O.
 *
 * With L the lifetime of a certificate, a generation lives 10 L. Its successor is made when 3 L are left, and
 * signs when 2 L are: everyone has had L to learn of it, and the last old certificate ends before its issuer.
 */
#pragma once

#include "common/net/pki.h"

enum keyring_side {
    KEYRING_REPLICAS,
    KEYRING_AGENTS,
};

/* A keyring is {"version": 1, "generations": [{"replicas": {"cert", "key"}, "agents": {...}}, ...]}, oldest
 * first. Errors never quote it. */
json_t *keyring_parse(const char *text, struct error *err);
/* A new reference to the keyring as it should be now; an equal one if nothing is due. Accepts NULL. */
json_t *keyring_advance(const json_t *keyring, int64_t lifetime_ms, int64_t wall_ms, struct error *err);
/* Points into the keyring. */
struct pki_pair keyring_signer(const json_t *keyring, enum keyring_side side, int64_t lifetime_ms,
                               int64_t wall_ms);
/* A new string: the certificates of all generations. */
char *keyring_bundle(const json_t *keyring, enum keyring_side side);
/* A request for a certificate that starts a little early, for peers whose clocks are behind. */
struct pki_request keyring_request(enum pki_role role, const char *name, int64_t lifetime_ms,
                                   int64_t wall_ms);
/* A new string that only a holder of the signer's key can make, fit for a URL's path. */
char *keyring_password(struct pki_pair signer);
/* Whether it is the password of any generation of the replicas' authority. */
bool keyring_knows_password(const json_t *keyring, const char *password);
