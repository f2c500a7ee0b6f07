#include "common/net/tls_policy.h"

#include <openssl/err.h>

bool tls_policy_apply(const struct tls_policy *policy, SSL_CTX *context, struct error *err)
{
    AUTO_BUFFER ciphers = {0};
    AUTO_BUFFER groups = {0};
    JX_EACH (policy->ciphers, name) {
        buffer_join(&ciphers, ":", "%s", json_string_value(name));
    }
    JX_EACH (policy->groups, name) {
        if (SSL_CTX_set1_groups_list(context, json_string_value(name))) {
            buffer_join(&groups, ":", "%s", json_string_value(name));
        }
    }
    if (policy->needs_1_3) {
        SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    }
    bool has_ciphers = !policy->ciphers || SSL_CTX_set_cipher_list(context, buffer_text(&ciphers));
    bool has_groups = !policy->groups || (groups.length && SSL_CTX_set1_groups_list(context, groups.data));
    ERR_clear_error();
    return (has_ciphers && has_groups) || error_set(err, ERROR_INVALID, "this OpenSSL has none of the %s",
                                                    has_ciphers ? "curves" : "cipher suites");
}

bool tls_policy_check(const struct tls_policy *policy, struct error *err)
{
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    if (!context) {
        out_of_memory();
    }
    bool usable = tls_policy_apply(policy, context, err);
    SSL_CTX_free(context);
    return usable;
}
