#include "worker-agent/identity.h"

#include <string.h>

#include "common/base/object.h"
#include "common/net/pki.h"
#include "common/observer/report.h"

static bool read_value(const json_t *secret, const char *key, char **value, struct error *err)
{
    *value = secret_value(secret, key);
    return (*value && **value) || error_set(err, ERROR_INVALID, "it has no \"%s\" yet", key);
}

bool identity_read(struct identity *identity, const json_t *secret, struct error *err)
{
    AUTO_FREE char *version = NULL;
    AUTO_FREE char *url = NULL;
    if (!read_value(secret, AGENT_KEY_VERSION, &version, err)) {
        return false;
    }
    if (!text_is(version, AGENT_SECRET_VERSION)) {
        return error_set(err, ERROR_INVALID,
                         "it is of another version: run an agent of the manager's release");
    }
    if (!read_value(secret, AGENT_KEY_URL, &url, err) ||
        !read_value(secret, AGENT_KEY_ORIGIN, &identity->origin, err) ||
        !read_value(secret, AGENT_KEY_CLUSTER, &identity->cluster, err) ||
        !read_value(secret, AGENT_KEY_CA, &identity->ca_pem, err) ||
        !read_value(secret, AGENT_KEY_CERT, &identity->cert_pem, err) ||
        !read_value(secret, AGENT_KEY_KEY, &identity->key_pem, err)) {
        return false;
    }
    if (!text_starts(url, "https://")) {
        return error_set(err, ERROR_INVALID, "its URL is not https: fix the manager's --advertise-url");
    }
    if (!text_is_label_value(identity->origin)) {
        return error_set(err, ERROR_INVALID, "its origin is not a label value");
    }
    identity->url = xasprintf("%.*s" REPORT_PATH, (int)(strlen(url) - text_ends(url, "/")), url);
    return pki_check_pair(&(struct pki_pair){identity->cert_pem, identity->key_pem}, err);
}

void identity_clear(struct identity *identity)
{
    free(identity->url);
    free(identity->origin);
    free(identity->cluster);
    free(identity->ca_pem);
    free(identity->cert_pem);
    free(identity->key_pem);
    *identity = (struct identity){0};
}
