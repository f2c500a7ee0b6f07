/* Kueue's TLS options, from Go's names to OpenSSL's. They can only narrow what the manager's port offers. */
#include <string.h>

#include "manager/settings/reader.h"

/* The manager's certificates have ECDSA keys. */
static const char *const ciphers[][2] = {
    {"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"},
    {"TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384"},
    {"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"},
    {"TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305", "ECDHE-ECDSA-CHACHA20-POLY1305"},
};

/* The rest that Kueue accepts: those of TLS 1.3, which it does not narrow either; RSA's; and weak ones. */
#define OTHER_CIPHERS                                                                                        \
    "TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256,"                            \
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,"                           \
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,"                      \
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,"                              \
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA,TLS_ECDHE_RSA_WITH_RC4_128_SHA," \
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256,"                          \
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,TLS_ECDHE_ECDSA_WITH_RC4_128_SHA,"                                 \
    "TLS_RSA_WITH_AES_128_GCM_SHA256,TLS_RSA_WITH_AES_256_GCM_SHA384,TLS_RSA_WITH_AES_128_CBC_SHA,"          \
    "TLS_RSA_WITH_AES_128_CBC_SHA256,TLS_RSA_WITH_AES_256_CBC_SHA,TLS_RSA_WITH_3DES_EDE_CBC_SHA,"            \
    "TLS_RSA_WITH_RC4_128_SHA"

/* By their numbers at IANA. */
static const struct {
    int64_t id;
    const char *name;
} groups[] = {
    {23, "P-256"},
    {24, "P-384"},
    {25, "P-521"},
    {29, "X25519"},
    {4587, "SecP256r1MLKEM768"},
    {4588, "X25519MLKEM768"},
    {4589, "SecP384r1MLKEM1024"},
};

static bool is_version(const char *text)
{
    return !*text || text_is(text, "VersionTLS12") || text_is(text, "VersionTLS13");
}

static void read_ciphers(struct settings_reader *reader, struct settings *settings)
{
    const char *path = "tls.cipherSuites";
    json_auto_t *names = NULL;
    take_list(reader, path, JSON_STRING, &names);
    if (!json_array_size(names)) {
        return;
    }
    if (settings->tls.needs_1_3) {
        refuse_option(reader, path, "cannot be chosen with the minVersion VersionTLS13");
    }
    json_auto_t *others = jx_split(OTHER_CIPHERS);
    json_auto_t *offered = json_array();
    JX_EACH (names, name) {
        size_t at = 0;
        while (at < COUNT_OF(ciphers) && !jx_is(name, "", ciphers[at][0])) {
            at++;
        }
        if (at < COUNT_OF(ciphers)) {
            json_array_append_new(offered, json_string(ciphers[at][1]));
        } else if (!jx_has(others, json_string_value(name))) {
            AUTO_FREE char *complaint = xasprintf("%s is no cipher suite of Go's", json_string_value(name));
            refuse_option(reader, path, complaint);
        } else if (strstr(json_string_value(name), "_ECDSA_")) {
            AUTO_FREE char *what = xasprintf("%s is too weak for Davit to offer", json_string_value(name));
            warn_of_option(reader, path, what);
        }
    }
    if (json_array_size(offered)) {
        json_decref(settings->tls.ciphers);
        settings->tls.ciphers = json_incref(offered);
    } else {
        settings->tls.needs_1_3 = true;
        warn_of_option(reader, path, "has none with ECDSA and GCM or ChaCha20, so only TLS 1.3 is offered");
    }
}

static void read_groups(struct settings_reader *reader, struct settings *settings)
{
    const char *path = "tls.curvePreferences";
    json_auto_t *ids = take_option(reader, path);
    json_auto_t *names = json_array();
    JX_EACH (ids, id) {
        for (size_t i = 0; i < COUNT_OF(groups); i++) {
            if (jx_int(id, "", 0) == groups[i].id && !jx_has(names, groups[i].name)) {
                json_array_append_new(names, json_string(groups[i].name));
            }
        }
    }
    if (ids && (!json_is_array(ids) || json_array_size(names) != json_array_size(ids))) {
        refuse_option(reader, path,
                      "must be a list of 23, 24, 25, 29, 4587, 4588 and 4589, each at most once");
    } else if (json_array_size(names)) {
        json_decref(settings->tls.groups);
        settings->tls.groups = json_incref(names);
    }
}

void read_tls(struct settings_reader *reader, struct settings *settings)
{
    AUTO_FREE char *version = NULL;
    take_text(reader, "tls.minVersion", is_version, "must be VersionTLS12 or VersionTLS13", &version);
    settings->tls.needs_1_3 = text_is(version, "VersionTLS13");
    read_ciphers(reader, settings);
    read_groups(reader, settings);
}
