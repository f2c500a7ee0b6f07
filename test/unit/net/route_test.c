/* Where the client connects, and which name it says there. libcurl itself takes *.localhost for loopback. */
#include <arpa/inet.h>
#include <unistd.h>

#include "test/unit/net/rig.h"

#define HOST "advertised.localhost"

static const struct route_case {
    const char *name;
    struct http_client_options options;
    const char *no_proxy;
    const char *sni; /* NULL if it must ask the proxy for HOST instead. */
} cases[] = {
    {"a verified name is not sent", {.verified_name = "inner.test"}, HOST, HOST},
    {"a verified name is not matched against NO_PROXY", {.verified_name = "inner.test"}, "inner.test"},
    {"a server name is sent, to a host in NO_PROXY", {.server_name = "inner.test"}, HOST, "inner.test"},
    {"a server name is not matched against NO_PROXY", {.server_name = "inner.test"}, "inner.test"},
    {"an empty proxy URL means none", {.server_name = "inner.test", .proxy_url = ""}, "", "inner.test"},
    {"the proxy serves the rest", {0}, "other.test"},
};

static int listen_on_loopback(int *port)
{
    struct sockaddr_in address;
    socklen_t size = sizeof(address);
    uv_ip4_addr("127.0.0.1", 0, &address);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) || listen(fd, 1) ||
        getsockname(fd, (struct sockaddr *)&address, &size)) {
        abort();
    }
    *port = ntohs(address.sin_port);
    return fd;
}

static void on_done(UNUSED void *arg, const struct http_response *response)
{
    fail_msg("the transfer ended: %s", response->err->message);
}

static void check_case(void **state)
{
    const struct route_case *row = *state;
    struct rig rig;
    rig_start(&rig);
    int server_port = 0;
    int proxy_port = 0;
    int server = listen_on_loopback(&server_port);
    int proxy = listen_on_loopback(&proxy_port);
    AUTO_FREE char *proxy_url = xasprintf("http://127.0.0.1:%d", proxy_port);
    setenv("HTTPS_PROXY", proxy_url, true);
    setenv("NO_PROXY", row->no_proxy, true);

    struct http_client *client = http_client_new(rig.loop, &row->options);
    AUTO_FREE char *url = xasprintf("https://" HOST ":%d/", server_port);
    http_send(client, &(struct http_request){.url = url}, &(struct http_handler){on_done}, NULL);
    int connection = -1;
    RUN_UNTIL(&rig, (connection = accept(row->sni ? server : proxy, NULL, NULL)) >= 0);
    char first[4096] = "";
    RUN_UNTIL(&rig, recv(connection, first, sizeof(first), MSG_DONTWAIT) > 0);
    AUTO_FREE char *want = row->sni ? xstrdup(row->sni) : xasprintf("CONNECT " HOST ":%d ", server_port);
    assert_non_null(memmem(first, sizeof(first), want, strlen(want)));

    http_client_free(client);
    close(connection);
    close(proxy);
    close(server);
    rig_stop(&rig);
}

int main(void)
{
    unsetenv("https_proxy");
    unsetenv("no_proxy");
    return RUN_CASES(cases, check_case);
}
