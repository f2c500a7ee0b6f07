/* Certificates and keys, as PEM text. Keys are ECDSA P-256. Times are wall-clock. */
#pragma once

#include <openssl/x509.h>

#include "common/base/jx.h"

struct pki_pair {
    char *cert_pem;
    char *key_pem;
};
void pki_pair_clear(struct pki_pair *pair);
#define AUTO_PKI_PAIR __attribute__((cleanup(pki_pair_clear))) struct pki_pair

enum pki_role {
    PKI_AUTHORITY,
    PKI_SERVER,
    PKI_CLIENT,
};

struct pki_request {
    enum pki_role role;
    const char *common_name;
    const json_t *hosts; /* A server's DNS names and IP addresses. */
    int64_t not_before_ms;
    int64_t not_after_ms;
};

/* A new key and its certificate, signed by `issuer`, or by itself if that is NULL. */
bool pki_issue(const struct pki_pair *issuer, const struct pki_request *request, struct pki_pair *issued,
               struct error *err);
/* Whether both parse and belong together. */
bool pki_check_pair(const struct pki_pair *pair, struct error *err);
/* Of the first certificate; false if there is none. */
bool pki_validity(const char *cert_pem, int64_t *not_before_ms, int64_t *not_after_ms);
/* New references, or NULL: all certificates of the text, and its key. */
STACK_OF(X509) * pki_read_certs(const char *pem);
EVP_PKEY *pki_read_key(const char *pem);
void pki_free_certs(STACK_OF(X509) * certs);

/* A set of issuers. */
struct pki_trust;
/* NULL if the text holds no certificate. */
struct pki_trust *pki_trust_new(const char *bundle_pem);
void pki_trust_free(struct pki_trust *trust);
/* Differs between any two sets of a process, so that a verdict can be remembered. */
uint64_t pki_trust_id(const struct pki_trust *trust);
/* The common name, as a new string, of a current client certificate from one of the issuers; else NULL. */
char *pki_verify_client(const struct pki_trust *trust, X509 *cert, STACK_OF(X509) * intermediates);
