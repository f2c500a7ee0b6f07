/* What the readers of kubeconfigs and credentials share. Private to this library. */
#pragma once

#include "common/kube/kubeconfig.h"

/* Whether a field says anything: it is there, and is not null, false or empty. */
bool kubeconfig_given(const json_t *value);
/* Whether someone else's cluster and user entries ask only for what is allowed. */
bool kubeconfig_vet(const json_t *cluster, const json_t *user, const json_t *exec_plugins, struct error *err);
/* Makes the relative paths of every entry start from `folder`. */
void kubeconfig_anchor(json_t *document, const char *folder);

/* A new string without the white space and byte order mark around it; NULL unless it can go in a header. */
char *token_clean(const char *text, struct error *err);
char *token_from_file(const char *path, struct error *err);
