/* Narrows what a TLS server offers. */
#pragma once

#include <openssl/ssl.h>

#include "common/base/jx.h"

/* A zeroed one changes nothing. The lists have OpenSSL's names. */
struct tls_policy {
    bool needs_1_3;
    const json_t *ciphers; /* For TLS 1.2. */
    const json_t *groups;  /* Those that this OpenSSL lacks are left out. */
};

/* False if nothing of a list is available. */
bool tls_policy_apply(const struct tls_policy *policy, SSL_CTX *context, struct error *err);
/* Whether that would succeed. */
bool tls_policy_check(const struct tls_policy *policy, struct error *err);
