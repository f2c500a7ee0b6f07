/* How to reach one API server, from a kubeconfig or from a Pod's own account.
 * Errors name the field and the fix, and never quote a credential. */
#pragma once

#include "common/base/jx.h"

/* Files that are read only once have been read. Absent fields are NULL. */
struct kube_config {
    char *server; /* Without a final slash. */
    char *ca_pem;
    char *server_name;
    char *proxy_url; /* As libcurl spells it. */
    bool insecure;
    bool disable_compression;
    char *namespace; /* The context's. */
    bool untrusted;
    bool in_cluster;  /* It is the Pod's account. */
    bool one_of_many; /* As in http_client_options. */

    char *cert_pem;
    char *key_pem;
    char *cert_file; /* These three are read again from time to time. */
    char *key_file;
    char *token_file;
    char *token;
    char *basic_auth;      /* base64 of "user:password" */
    json_t *impersonation; /* Header lines. */
    json_t *exec;          /* The user's `exec` block; with provideClusterInfo it also has "cluster". */
};

struct kubeconfig_options {
    const char *context; /* Default: current-context. */
    const char *folder;  /* What relative paths start from. */
    /* For text that someone else wrote: only known fields, https with verification, no files, no
     * impersonation, and only the plugins below. Anything else is ERROR_FORBIDDEN. */
    bool untrusted;
    /* Strings. Each is a command as the kubeconfig must spell it, then optionally the words its arguments
     * must start with, and NAME=* for each environment variable it may set: "aws eks get-token
     * AWS_PROFILE=*". */
    const json_t *exec_plugins;
};

struct kube_config *kubeconfig_parse(const char *text, size_t length,
                                     const struct kubeconfig_options *options, struct error *err);
/* The same from a parsed document. */
struct kube_config *kubeconfig_from_json(const json_t *document, const struct kubeconfig_options *options,
                                         struct error *err);
/* As kubectl: `path`, else the files of KUBECONFIG merged, else ~/.kube/config, else the Pod's account.
 * Both may be NULL. */
struct kube_config *kubeconfig_load(const char *path, const char *context, struct error *err);
/* For servers: `path`, else the Pod's account. */
struct kube_config *kubeconfig_for_server(const char *path, struct error *err);
/* `folder` holds the token, ca.crt and namespace of the Pod's service account. */
struct kube_config *kubeconfig_in_cluster(const char *folder, struct error *err);
/* The proxy as a kubeconfig spells it, as a new string; or NULL. */
char *kube_config_proxy_url(const struct kube_config *config);
void kube_config_free(struct kube_config *config);
