#include "manager/cli/kubectl.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void kubectl_add(const struct cli *cli, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *word = xvasprintf(format, args);
    va_end(args);
    json_array_append_new(cli->successor, json_string_nocheck(word));
}

/* With --server, kubectl would not fall back on its Pod's account. The file names the token, and has no path.
 */
static bool lend_account(const struct cli *cli, const struct kube_config *config, struct error *err)
{
    const char *authorities = text_or(config->ca_pem, "");
    AUTO_FREE char *encoded = base64_encode(authorities, strlen(authorities));
    json_auto_t *document = json_pack(
        "{ss ss ss s[{ss s{ss ss}}] s[{ss s{ss ss}}] s[{ss s{ss}}]}", "apiVersion", "v1", "kind", "Config",
        "current-context", "pod", "contexts", "name", "pod", "context", "cluster", "pod", "user", "pod",
        "clusters", "name", "pod", "cluster", "server", config->server, "certificate-authority-data", encoded,
        "users", "name", "pod", "user", "tokenFile", config->token_file);
    int fd = memfd_create("kubeconfig", 0);
    if (fd < 0 || json_dumpfd(document, fd, 0) != 0) {
        return error_set(err, ERROR_INVALID, "cannot pass the Pod's account to kubectl: %s", strerror(errno));
    }
    kubectl_add(cli, "--kubeconfig=/proc/self/fd/%d", fd);
    return true;
}

bool kubectl_prepare(const struct cli *cli, const char *prefix, struct error *err)
{
    const struct kube_config *config = kube_client_config(remote_client(cli->manager));
    kubectl_add(cli, "kubectl");
    kubectl_add(cli, "--namespace=%s", cli->namespace);
    if (cli->kubeconfig) {
        kubectl_add(cli, "--kubeconfig=%s", cli->kubeconfig);
    }
    if (cli->context) {
        kubectl_add(cli, "--context=%s", cli->context);
    }
    if (!prefix) {
        return true;
    }
    kubectl_add(cli, "--server=%s%s", config->server, prefix);
    if (config->server_name) {
        kubectl_add(cli, "--tls-server-name=%s", config->server_name); /* --server drops the kubeconfig's. */
    }
    /* Otherwise each job would leave a folder in kubectl's cache. */
    kubectl_add(cli, "--cache-dir=/dev/null");
    return !config->in_cluster || lend_account(cli, config, err);
}

void kubectl_become(const json_t *words, struct error *err)
{
    AUTO_FREE const char **argv = xcalloc(json_array_size(words) + 1, sizeof(char *));
    JX_EACH (words, word) {
        argv[JX_INDEX(word)] = json_string_value(word);
    }
    (void)signal(SIGPIPE, SIG_DFL);
    execvp(argv[0], (char *const *)argv);
    error_set(err, ERROR_INVALID, "cannot run kubectl, which must be on your PATH: %s", strerror(errno));
}
