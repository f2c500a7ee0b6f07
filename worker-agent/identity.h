/* What the manager tells an agent through its Secret. */
#pragma once

#include "common/base/jx.h"

struct identity {
    char *url; /* Of the report route. */
    char *origin;
    char *cluster;
    char *ca_pem;
    char *cert_pem;
    char *key_pem;
};

/* Fills a zeroed identity, which needs clearing either way. Errors never quote a credential. */
bool identity_read(struct identity *identity, const json_t *secret, struct error *err);
void identity_clear(struct identity *identity);
