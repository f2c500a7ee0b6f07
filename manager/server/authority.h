/* The manager's two certificate authorities, kept in one Secret that all replicas share: one vouches for
 * replicas, the other for agents. Each is replaced well before it expires, and its successor is trusted for a
 * while before it signs. */
#pragma once

#include "common/base/clock.h"
#include "common/base/names.h"
#include "common/controller/kube_api.h"
#include "common/net/pki.h"

#define AUTHORITY_SECRET "davit-authority"

struct authority;

struct authority_options {
    const char *namespace;
    int64_t lifetime_ms; /* Of a certificate. An authority lives ten times as long. */
};

struct authority *authority_new(struct kube_api *api, const struct clock *clock,
                                const struct authority_options *options);
void authority_free(struct authority *authority);
/* Called when it becomes ready, when the issuers change, and often enough to renew certificates in time. */
void authority_listen(struct authority *authority, void (*changed)(void *arg), void *arg);
void authority_unlisten(struct authority *authority, void *arg);
/* The functions below need it to be ready. It stays so. */
bool authority_ready(const struct authority *authority);

/* What agents and the API server verify replicas with. Deliver it again when it changes. */
const char *authority_bundle(const struct authority *authority);

/* A new string for the webhooks' addresses. An API server cannot be asked to prove itself in any other way.
 * It changes with the signer. */
char *authority_password(const struct authority *authority);
bool authority_knows_password(const struct authority *authority, const char *password);

/* A MultiKueueCluster. Its UID keeps the agent of a removed cluster out of a new one of the same name. */
struct agent_identity {
    const char *cluster;
    const char *uid;
};
/* Reads the name in a certificate. It cuts `text` in place, and points into it. */
bool agent_identity_split(char *text, struct agent_identity *agent);

bool authority_mint_agent(const struct authority *authority, const struct agent_identity *agent,
                          struct pki_pair *pair, struct error *err);
/* What was last found of a pair: reading and verifying one takes milliseconds. Zeroed at first. */
struct pair_memo {
    char *digest;
    int64_t renewal_ms;
};

/* Whether a delivered pair may stay: it is whole, this agent's, from the present signer, and has more than a
 * third of its life left. */
bool authority_agent_current(const struct authority *authority, const struct agent_identity *agent,
                             const struct pki_pair *pair, struct pair_memo *memo);

/* A replica's own certificates: PKI_SERVER for `hosts`, or PKI_CLIENT for calling the leader. */
bool authority_mint_replica(const struct authority *authority, enum pki_role role, const json_t *hosts,
                            struct pki_pair *pair, struct error *err);
/* As for agents, of a replica's client certificate. */
bool authority_replica_current(const struct authority *authority, const char *cert_pem);

/* Borrowed until control returns to the loop. */
const struct pki_trust *authority_agent_trust(const struct authority *authority);
const struct pki_trust *authority_replica_trust(const struct authority *authority);
