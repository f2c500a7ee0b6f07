/* Whatever a worker's Secret holds, what is accepted reads no file, runs only the listed plugin and verifies.
 */
#include <assert.h>
#include <string.h>

#include "common/kube/kubeconfig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_auto_t *plugins = jx_split("aws eks AWS_PROFILE=*");
    struct error err = {0};
    struct kubeconfig_options options = {.untrusted = true, .exec_plugins = plugins};
    struct kube_config *config = kubeconfig_parse((const char *)data, size, &options, &err);
    if (!config) {
        assert(err.code && err.message[0]);
        return 0;
    }
    assert(text_starts(config->server, "https://") && !config->insecure && !config->impersonation);
    assert(!config->cert_file && !config->key_file && !config->token_file);
    assert(!strpbrk(text_or(config->token, ""), " \r\n"));
    assert(!config->exec || (jx_is(config->exec, "command", "aws") && jx_is(config->exec, "args.0", "eks")));
    JX_EACH (jx_get(config->exec, "env"), variable) {
        assert(jx_is(variable, "name", "AWS_PROFILE"));
    }
    kube_config_free(config);
    return 0;
}
