#include "common/kube/kubeconfig.h"

#include "test/unit/kube/scratch.h"
#include "test/unit/net/rig.h"

#define SECRET "s3cr3t"
#define SERVER "server: 'https://api.test'"
#define EXEC "exec: {apiVersion: client.authentication.k8s.io/v1beta1, "
#define AWS EXEC "command: aws, args: [eks, get-token, --cluster-name, a]"

static struct kube_config *parse(const char *cluster, const char *user, bool untrusted, struct error *err)
{
    json_auto_t *plugins = jx_split("aws eks get-token AWS_PROFILE=*,kubelogin");
    AUTO_FREE char *text = xasprintf("current-context: 'arn:aws:eks:x/y'\n"
                                     "contexts: [{name: 'arn:aws:eks:x/y', context: {cluster: c, user: u}}]\n"
                                     "clusters: [{name: c, cluster: {%s}}]\nusers: [{name: u, user: {%s}}]\n",
                                     cluster, user);
    struct kubeconfig_options options = {NULL, scratch_folder(), untrusted, plugins};
    return kubeconfig_parse(text, strlen(text), &options, err);
}

static const struct form_case {
    const char *name;
    const char *cluster;
    const char *user;
    const char *want;
} forms[] = {
    {"a server with a path", "server: 'https://r.test/k8s/clusters/c-1/'", "",
     "{server: 'https://r.test/k8s/clusters/c-1'}"},
    {"a server without a scheme", "server: 'api.test:6443'", "", "{server: 'https://api.test:6443'}"},
    {"a server name and a proxy", SERVER ", tls-server-name: k, proxy-url: 'socks5://p:1'", "",
     "{server_name: k, proxy: 'socks5h://p:1'}"},
    {"a proxy as libcurl spells it", SERVER ", proxy-url: 'socks5h://p:1'", "", "{proxy: 'socks5h://p:1'}"},
    {"a newline after a token", SERVER, "token: \"abc\\r\\n\"", "{token: abc}"},
    {"a token of digits", SERVER, "token: 12345", "{token: '12345'}"},
    {"a token file wins", SERVER, "token: abc, tokenFile: token", "{token: from-file}"},
    {"an unreadable token file yields", SERVER, "token: abc, tokenFile: absent", "{token: abc}"},
    {"a password", SERVER, "username: a, password: b", "{basic: YTpi}"},
    {"a legacy provider", SERVER, "auth-provider: {name: oidc, config: {id-token: abc}}", "{token: abc}"},
    {"impersonation", SERVER, "as: a, as-groups: [g], as-user-extra: {x/y: [z]}",
     "{as: ['Impersonate-User: a', 'Impersonate-Group: g', 'Impersonate-Extra-x%2Fy: z']}"},
    {"a plugin with nulls", SERVER, EXEC "command: aws, env: null, args: null}", "{command: aws}"},
};

static void check_form(void **state)
{
    const struct form_case *row = *state;
    free(scratch_file("token", "\xef\xbb\xbf"
                               "from-file\n"));
    struct error err = {0};
    struct kube_config *config = parse(row->cluster, row->user, false, &err);
    assert_string_equal(err.message, "");
    json_auto_t *got = json_pack("{ss* ss* ss* ss* ss* sO* ss*}", "server",
                                 text_is(config->server, "https://api.test") ? NULL : config->server,
                                 "server_name", config->server_name, "proxy", config->proxy_url, "token",
                                 config->token, "basic", config->basic_auth, "as", config->impersonation,
                                 "command", jx_str(config->exec, "command"));
    assert_json(got, row->want);
    kube_config_free(config);
}

static const struct refusal_case {
    const char *name;
    const char *cluster;
    const char *user;
    enum error_code code; /* From an untrusted source. */
    const char *message;
} refusals[] = {
    {"no server", "", "", ERROR_INVALID, "server is missing"},
    {"a password in the server", "server: 'https://a:" SECRET "@api.test'", "", ERROR_FORBIDDEN,
     "without a user"},
    {"plain HTTP", "server: 'http://api.test'", "", ERROR_FORBIDDEN, "https://"},
    {"no verification", SERVER ", insecure-skip-tls-verify: true", "", ERROR_FORBIDDEN,
     "certificate-authority-data"},
    {"idle fields", SERVER ", insecure-skip-tls-verify: false, certificate-authority: ''", "as-groups: []",
     ERROR_NONE, ""},
    {"a CA that is not base64", SERVER ", certificate-authority-data: DATA+OMITTED", "", ERROR_INVALID,
     "--raw"},
    {"a CA file", SERVER ", certificate-authority: ca", "", ERROR_FORBIDDEN, "--flatten"},
    {"a token file", SERVER, "tokenFile: token", ERROR_FORBIDDEN, "tokenFile"},
    {"a key file", SERVER, "client-key: key", ERROR_FORBIDDEN, "client-key"},
    {"impersonation", SERVER, "as: root", ERROR_FORBIDDEN, "\"as\""},
    {"an unknown field", SERVER, "'token:" SECRET "': x", ERROR_FORBIDDEN, "not allowed"},
    {"a token of two lines", SERVER, "token: \"" SECRET "\\nX: y\"", ERROR_INVALID, "one line"},
    {"a token and a password", SERVER, "token: " SECRET ", username: a", ERROR_INVALID, "keep one"},
    {"a listed plugin", SERVER, AWS ", env: [{name: AWS_PROFILE, value: p}]}", ERROR_NONE, ""},
    {"a plugin listed with any arguments", SERVER, EXEC "command: kubelogin, args: [x]}", ERROR_NONE, ""},
    {"another plugin", SERVER, EXEC "command: sh}", ERROR_FORBIDDEN, "--allow-exec-plugin"},
    {"a listed name in another folder", SERVER, EXEC "command: ./kubelogin}", ERROR_FORBIDDEN, "not allowed"},
    {"other arguments", SERVER, EXEC "command: aws, args: [s3, cp]}", ERROR_FORBIDDEN, "these arguments"},
    {"what aws eks update-kubeconfig writes", SERVER,
     EXEC "command: aws, args: [--region, eu-west-1, eks, get-token, --cluster-name, a, --output, json, "
          "--role, r], "
          "env: [{name: AWS_PROFILE, value: p}]}",
     ERROR_NONE, ""},
    {"another subcommand after the region", SERVER,
     EXEC "command: aws, args: [--region, r, s3, cp, eks, get-token]}", ERROR_FORBIDDEN, "these arguments"},
    {"a switch that hides another subcommand", SERVER,
     EXEC "command: aws, args: [--debug, s3, eks, get-token]}", ERROR_FORBIDDEN, "these arguments"},
    {"an option in place of the region", SERVER,
     EXEC "command: aws, args: [--region, --profile, eks, get-token]}", ERROR_FORBIDDEN, "these arguments"},
    {"another variable", SERVER, AWS ", env: [{name: PATH, value: " SECRET "}]}", ERROR_FORBIDDEN,
     "may not set PATH"},
    {"v1 without a mode", SERVER, "exec: {apiVersion: client.authentication.k8s.io/v1, command: kubelogin}",
     ERROR_INVALID, "interactiveMode"},
};

static void check_refusal(void **state)
{
    const struct refusal_case *row = *state;
    struct error err = {0};
    struct kube_config *config = parse(row->cluster, row->user, true, &err);
    assert_contains(err.message, row->message);
    assert_int_equal(err.code, row->code);
    assert_int_equal(config != NULL, row->code == ERROR_NONE);
    assert_null(strstr(err.message, SECRET));
    kube_config_free(config);
}

static void reads_certificates_from_files_and_wrapped_data(UNUSED void **state)
{
    AUTO_PKI_PAIR pair = rig_issue(NULL, PKI_CLIENT, "a");
    AUTO_PKI_PAIR other = rig_issue(NULL, PKI_CLIENT, "b");
    free(scratch_file("key", pair.key_pem));
    free(scratch_file("other-key", other.key_pem));
    AUTO_FREE char *data = base64_encode(pair.cert_pem, strlen(pair.cert_pem));
    AUTO_FREE char *text =
        xasprintf("\xef\xbb\xbf# saved elsewhere\r\ncurrent-context: x\r\n"
                  "contexts: [{name: x, context: {cluster: c, user: u, namespace: team}}]\r\n"
                  "clusters:\r\n- name: c\r\n  cluster:\r\n    " SERVER "\r\n"
                  "    certificate-authority-data: &cert %.64s\r\n      %s\r\n"
                  "users: [{name: u, user: {client-certificate-data: *cert, client-key: key}}]\r\n",
                  data, data + 64);
    AUTO_FREE char *path = scratch_file("config", text);
    struct error err = {0};
    struct kube_config *config = kubeconfig_load(path, NULL, &err);
    assert_string_equal(err.message, "");
    assert_string_equal(config->ca_pem, pair.cert_pem);
    assert_string_equal(config->cert_pem, pair.cert_pem);
    assert_string_equal(config->key_pem, pair.key_pem);
    assert_string_equal(config->namespace, "team");
    kube_config_free(config);

    AUTO_FREE char *mismatched = xasprintf("client-certificate-data: %s, client-key: other-key", data);
    assert_null(parse(SERVER, mismatched, false, &err));
    assert_contains(err.message, "does not belong");
    AUTO_FREE char *both =
        xasprintf(SERVER ", insecure-skip-tls-verify: true, certificate-authority-data: %s", data);
    assert_null(parse(both, "", false, &err));
    assert_contains(err.message, "beside a certificate authority");
}

static void merges_the_files_of_kubeconfig(UNUSED void **state)
{
    AUTO_FREE char *first =
        scratch_file("first", "{contexts: [{name: a, context: {cluster: one}}],"
                              " clusters: [{name: one, cluster: {server: 'https://first'}}]}");
    AUTO_FREE char *second =
        scratch_file("second", "{current-context: a, contexts: [{name: b, context: {cluster: two}}],"
                               " clusters: [{name: one, cluster: {server: 'https://shadowed'}},"
                               " {name: two, cluster: {server: 'https://second'}}]}");
    AUTO_FREE char *list = xasprintf("%s::%s.absent:%s", first, first, second);
    setenv("KUBECONFIG", list, 1);
    struct kube_config *current = kubeconfig_load(NULL, NULL, NULL);
    struct kube_config *chosen = kubeconfig_load(NULL, "b", NULL);
    assert_string_equal(current->server, "https://first");
    assert_string_equal(chosen->server, "https://second");
    struct error err = {0};
    assert_null(kubeconfig_load(NULL, "c", &err));
    assert_contains(err.message, "context \"c\" is not among the contexts");
    assert_null(kubeconfig_load(first, NULL, &err));
    assert_contains(err.message, "set current-context");
    kube_config_free(current);
    kube_config_free(chosen);
}

static void names_what_pasting_left_behind(UNUSED void **state)
{
    static const char *const rows[][2] = {
        {"```yaml\nkind: Config\n```\n", "Markdown fence"},
        {"users:\n\t- name: u\n", "not tabs"},
        {"apiVersion:\xc2\xa0v1\nkind: Config\n", "non-breaking space"},
        {"YXBpVmVyc2lvbjogdjEK", "encoded twice"},
        {"# nothing\n", "it is empty"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct error err = {0};
        assert_null(kubeconfig_parse(rows[i][0], strlen(rows[i][0]), &(struct kubeconfig_options){0}, &err));
        assert_contains(err.message, rows[i][1]);
    }
}

static void reads_a_pods_account(UNUSED void **state)
{
    AUTO_PKI_PAIR authority = rig_issue(NULL, PKI_AUTHORITY, "cluster");
    struct error err = {0};
    unsetenv("KUBERNETES_SERVICE_HOST");
    assert_null(kubeconfig_in_cluster(scratch_folder(), &err));
    assert_contains(err.message, "pass --kubeconfig");
    setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
    setenv("KUBERNETES_SERVICE_PORT", "6443", 1);
    assert_null(kubeconfig_in_cluster(scratch_folder(), &err));
    assert_contains(err.message, "automountServiceAccountToken");
    free(scratch_file("ca.crt", authority.cert_pem));
    free(scratch_file("namespace", "team"));
    AUTO_FREE char *token = scratch_file("token", "abc\n");
    struct kube_config *config = kubeconfig_in_cluster(scratch_folder(), &err);
    assert_string_equal(config->server, "https://[::1]:6443");
    assert_string_equal(config->token_file, token);
    assert_string_equal(config->namespace, "team");
    kube_config_free(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(reads_certificates_from_files_and_wrapped_data),
                                       cmocka_unit_test(merges_the_files_of_kubeconfig),
                                       cmocka_unit_test(names_what_pasting_left_behind),
                                       cmocka_unit_test(reads_a_pods_account)};
    return RUN_CASES(forms, check_form) + RUN_CASES(refusals, check_refusal) +
           cmocka_run_group_tests(tests, NULL, scratch_remove);
}
