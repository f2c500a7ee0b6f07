#include "manager/runtime/addresses.h"

#include <limits.h>
#include <unistd.h>

#include "common/base/names.h"
#include "common/net/url.h"
#include "manager/views/names.h"

static char *host_name(void)
{
    char name[HOST_NAME_MAX + 1] = "";
    (void)gethostname(name, HOST_NAME_MAX);
    return xstrdup(text_or(name, "localhost"));
}

static char *own_host(const struct options *options)
{
    int port = 0;
    AUTO_FREE char *host = host_port_split(options->listen, &port, NULL);
    if (host && *host && !text_is(host, "0.0.0.0") && !text_is(host, "::")) {
        return xstrdup(host);
    }
    const char *pod_ip = text_or(getenv("POD_IP"), NULL);
    return pod_ip ? xstrdup(pod_ip) : host_name();
}

json_t *addresses_served(const struct options *options)
{
    AUTO_FREE char *host = own_host(options);
    json_t *hosts = json_pack("[o o]", jx_textf(MANAGER_SERVER_NAME ".%s.svc", options->settings.namespace),
                              jx_text(host));
    if (options->kubeconfig) {
        json_array_append_new(hosts, jx_textf(EXTERNAL_SERVICE ".%s.svc", options->settings.namespace));
    }
    AUTO_URL url = {0};
    if (options->advertise_url && url_parse(options->advertise_url, &url, NULL) && !jx_has(hosts, url.host)) {
        json_array_append_new(hosts, jx_text(url.host));
    }
    return hosts;
}

char *address_for_replicas(const struct options *options, int port)
{
    AUTO_FREE char *host = own_host(options);
    AUTO_FREE char *digits = xasprintf("%d", port);
    AUTO_FREE char *address = host_port_join(host, digits);
    return xasprintf("https://%s", address);
}

char *replica_identity(uint32_t random)
{
    AUTO_FREE char *name = host_name();
    return xasprintf("%s_%d_%08x", name, (int)getpid(), random);
}
