#include <unistd.h>

#include "common/kube/turns.h"
#include "test/unit/kube/scratch.h"
#include "test/unit/kube/script.h"

#define PLUGIN "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin"
#define CREDENTIAL                                                                                           \
    "{\\\"kind\\\": \\\"ExecCredential\\\", \\\"apiVersion\\\": "                                            \
    "\\\"client.authentication.k8s.io/v1beta1\\\", "

struct result {
    int replies;
    struct error err;
};

static void on_reply(void *arg, const struct kube_reply *reply)
{
    struct result *result = arg;
    result->replies++;
    result->err = reply->err ? *reply->err : (struct error){0};
}

static struct kube_call *call(const char *method, const char *path, struct result *result)
{
    *result = (struct result){0};
    return kube_call(script.api, &(struct kube_request){method, path}, on_reply, result);
}

static enum error_code await(const struct result *result)
{
    RUN_UNTIL(&script.rig, result->replies);
    assert_int_equal(result->replies, 1);
    return result->err.code;
}

static void answers_become_errors(UNUSED void **state)
{
    static const struct {
        int status;
        enum error_code code;
        const char *body;
        const char *message;
    } rows[] = {
        {201, ERROR_NONE, "{}", ""},
        {304, ERROR_NONE, "", ""},
        {302, ERROR_INVALID, "", "HTTP 302"},
        {401, ERROR_UNAUTHORIZED, "{}", "renew"},
        {403, ERROR_FORBIDDEN, "{\"message\": \"not you\"}", "not you"},
        {404, ERROR_NOT_FOUND, "404 page not found\n", "page not found"},
        {409, ERROR_EXISTS, "{\"reason\": \"AlreadyExists\"}", ""},
        {409, ERROR_CONFLICT, "{\"reason\": \"Conflict\"}", ""},
        {410, ERROR_EXPIRED, "{}", ""},
        {422, ERROR_INVALID, "{}", ""},
        {500, ERROR_NO_ANSWER, "{}", ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct result result;
        call("POST", "/x?a=b", &result);
        script_answer("POST /base/x?a=b&timeout=10000ms&fieldManager=davit", rows[i].status, rows[i].body);
        assert_int_equal(await(&result), rows[i].code);
        assert_contains(result.err.message, rows[i].message);
    }
}

static void retry_after_holds_only_that_resource(UNUSED void **state)
{
    struct result refused;
    struct result other;
    struct result urgent = {0};
    call("POST", "/api/v1/namespaces/a/x", &refused);
    struct http_exchange *exchange = script_expect("/a/x");
    int64_t refused_ms = script_now_ms();
    http_add_header(exchange, "Retry-After", "1");
    http_reply_text(exchange, 429, "slow down");
    kube_call(script.api, &(struct kube_request){"GET", "/probe", .priority = KUBE_URGENT}, on_reply,
              &urgent);
    script_answer("/probe", 429, "");
    assert_int_equal(await(&urgent), ERROR_NOT_SENT);
    call("POST", "/api/v1/namespaces/b/x", &other);
    struct result unrelated;
    call("POST", "/api/v1/namespaces/a/y", &unrelated);
    script_answer("/a/y", 201, "{}");
    assert_int_equal(await(&unrelated), ERROR_NONE);
    for (int i = 0; i < 2; i++) {
        script_answer("/x", 201, "{}");
        assert_true(script_now_ms() - refused_ms >= 1000);
    }
    assert_int_equal(await(&refused), ERROR_NONE);
    assert_int_equal(await(&other), ERROR_NONE);
}

static void a_write_is_repeated_only_if_it_was_surely_unread(UNUSED void **state)
{
    struct result result;
    call("POST", "/x", &result);
    static const char *const messages[] = {"apiserver is shutting down", "etcd is slow"};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        struct http_exchange *exchange = script_expect("/x");
        http_add_header(exchange, "Retry-After", "1");
        http_reply_text(exchange, 503, "{\"message\":\"%s\"}", messages[i]);
    }
    assert_int_equal(await(&result), ERROR_NO_ANSWER);
    assert_contains(result.err.message, "etcd is slow");
}

static bool allows_so_often(void *times)
{
    return (*(int *)times)-- > 0;
}

static void the_guard_is_asked_at_the_last_moment(UNUSED void **state)
{
    int times = 1; /* When the request leaves the queue, but not once it has a connection. */
    struct result result;
    kube_client_guard(script.client, (struct write_guard){allows_so_often, &times});
    call("DELETE", "/x", &result);
    assert_int_equal(await(&result), ERROR_NOT_SENT);
    assert_contains(result.err.message, "not the leader");
    call("GET", "/read", &result);
    script_answer("/read", 200, "{}");
    assert_int_equal(await(&result), ERROR_NONE);
}

static void a_silent_server_may_have_written_and_an_absent_one_has_not(UNUSED void **state)
{
    struct result result = {0};
    kube_call(script.api, &(struct kube_request){"POST", "/x", .timeout_ms = 2000}, on_reply, &result);
    struct http_exchange *exchange = script_expect("timeout=2000ms");
    assert_int_equal(await(&result), ERROR_NO_ANSWER);
    http_stream_end(exchange, false);
    http_server_free(script.rig.server);
    script.rig.server = NULL;
    call("POST", "/x", &result);
    assert_int_equal(await(&result), ERROR_NOT_SENT);
}

static void closing_answers_every_call_but_the_canceled(UNUSED void **state)
{
    static struct result results[TURNS_AT_ONCE_PER_SHARE + 2];
    struct kube_call *last = NULL;
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        last = call("POST", "/x", &results[i]);
    }
    RUN_UNTIL(&script.rig, script.received == TURNS_AT_ONCE_PER_SHARE);
    assert_int_equal(kube_backlog(script.api), COUNT_OF(results));
    kube_client_close(script.client);
    script.client = NULL;
    assert_int_equal(results[0].replies, 0);
    kube_cancel(last);
    assert_int_equal(await(&results[0]), ERROR_NO_ANSWER);
    assert_int_equal(await(&results[TURNS_AT_ONCE_PER_SHARE]), ERROR_NOT_SENT);
    assert_int_equal(results[TURNS_AT_ONCE_PER_SHARE + 1].replies, 0);
}

static void expect_token(const char *authorization, int status)
{
    struct http_exchange *exchange = script_expect("/x");
    assert_string_equal(http_header(exchange, "authorization"), authorization);
    http_reply_text(exchange, status, "{}");
}

static void a_rotated_token_file_is_read_after_a_401(UNUSED void **state)
{
    struct result result;
    free(scratch_file("token", "old\n"));
    script_log_in("tokenFile: token");
    call("POST", "/x", &result);
    RUN_UNTIL(&script.rig, script.received);
    free(scratch_file("token", "new\n"));
    expect_token("Bearer old", 401);
    expect_token("Bearer new", 200);
    assert_int_equal(await(&result), ERROR_NONE);
}

static void a_plugin_runs_once_until_its_token_is_refused(UNUSED void **state)
{
    free(scratch_file(
        "plugin",
        "#!/bin/sh\n"
        "case $KUBERNETES_EXEC_INFO in *'\"server\":\"https://127.0.0.1'*) ;; *) exit 9;; esac\n"
        "echo >> \"$0.runs\"\n"
        "echo \"" CREDENTIAL "\\\"status\\\": {\\\"token\\\": \\\"$1$WHO$(wc -l < \"$0.runs\")\\\"}}\"\n"));
    script_log_in(PLUGIN ", args: [a], env: [{name: WHO, value: b}], provideClusterInfo: true}");
    struct result first;
    struct result second;
    call("GET", "/x", &first);
    call("GET", "/x", &second);
    expect_token("Bearer ab1", 200);
    int64_t issued_by_ms = script_now_ms();
    RUN_UNTIL(&script.rig, script_now_ms() > issued_by_ms + 1000); /* It is not run more often than that. */
    expect_token("Bearer ab1", 401);
    expect_token("Bearer ab2", 200);
    assert_int_equal(await(&first), ERROR_NONE);
    assert_int_equal(await(&second), ERROR_NONE);
}

static void a_plugins_certificate_is_renewed_at_expiry(UNUSED void **state)
{
    free(scratch_file("plugin", "#!/bin/sh\ncat \"$0.json\"\n"));
    script_log_in(PLUGIN "}");
    struct pki_trust *trust = pki_trust_new(script.rig.authority.cert_pem);
    static const char *const names[] = {"first", "second"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_PKI_PAIR pair = rig_issue(&script.rig.authority, PKI_CLIENT, names[i]);
        json_auto_t *output = json_pack("{ss ss s{ss ss ss}}", "kind", "ExecCredential", "apiVersion",
                                        "client.authentication.k8s.io/v1beta1", "status",
                                        "clientCertificateData", pair.cert_pem, "clientKeyData", pair.key_pem,
                                        "expirationTimestamp", "2020-01-01T00:00:00Z");
        AUTO_FREE char *text = jx_dump(output);
        free(scratch_file("plugin.json", text));
        struct result result;
        call("GET", "/x", &result);
        struct http_exchange *exchange = script_expect("/x");
        assert_string_equal(http_peer(exchange, trust), names[i]);
        http_reply_text(exchange, 200, "{}");
        await(&result);
        int64_t issued_by_ms = script_now_ms();
        RUN_UNTIL(&script.rig, i > 0 || script_now_ms() > issued_by_ms + 1000);
    }
    pki_trust_free(trust);
}

static void a_failing_plugin_is_explained_without_its_output(UNUSED void **state)
{
    static const char *const rows[][2] = {
        {NULL, "cannot start: no such file or directory. get it from us"},
        {"#!/bin/sh\necho s3cr3t; exit 3\n", "ended with status 3"},
        {"#!/bin/sh\necho s3cr3t\n", "did not print an ExecCredential"},
        {"#!/bin/sh\necho \"" CREDENTIAL "\\\"status\\\": {}}\"\n", "neither a token nor a certificate"},
        {"#!/bin/sh\nexec yes s3cr3t 2>/dev/null\n", "more than 1 MiB"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        free(scratch_file("plugin", rows[i][0]));
        script_log_in(PLUGIN ", installHint: get it from us}");
        struct result result;
        call("GET", "/x", &result);
        assert_int_equal(await(&result), ERROR_UNAUTHORIZED);
        assert_contains(result.err.message, rows[i][1]);
        assert_null(strstr(result.err.message, "s3cr3t"));
    }
}

static void new_credentials_free_calls_from_a_hung_plugin(UNUSED void **state)
{
    free(scratch_file("plugin", "#!/bin/sh\n: > \"$0.began\"; exec sleep 600\n"));
    AUTO_FREE char *began = scratch_file("plugin.began", NULL);
    script_log_in(PLUGIN "}");
    struct result result;
    call("GET", "/x", &result);
    RUN_UNTIL(&script.rig, access(began, F_OK) == 0);
    script_log_in("token: second");
    expect_token("Bearer second", 200);
    assert_int_equal(await(&result), ERROR_NONE);
}

static struct buffer streamed;

static void on_stream_data(UNUSED void *arg, const char *data, size_t length)
{
    buffer_add(&streamed, data, length);
}

static void on_stream_ended(void *arg, const struct error *err)
{
    on_reply(arg, &(struct kube_reply){.err = err});
}

static void a_stream_gives_its_bytes_or_the_refusal(UNUSED void **state)
{
    static const struct kube_stream_handler handler = {on_stream_data, on_stream_ended};
    struct result refused = {0};
    struct result whole = {0};
    kube_stream(script.client, "/log", &handler, &refused);
    script_answer("GET /base/log", 400, "{\"message\": \"it has not started\"}");
    assert_int_equal(await(&refused), ERROR_INVALID);
    assert_string_equal(refused.err.message, "it has not started");
    kube_stream(script.client, "/log", &handler, &whole);
    script_answer("/log", 200, "line\n");
    assert_int_equal(await(&whole), ERROR_NONE);
    assert_string_equal(streamed.data, "line\n");
    buffer_free(&streamed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPTED(answers_become_errors),
        SCRIPTED(retry_after_holds_only_that_resource),
        SCRIPTED(a_write_is_repeated_only_if_it_was_surely_unread),
        SCRIPTED(the_guard_is_asked_at_the_last_moment),
        SCRIPTED(a_silent_server_may_have_written_and_an_absent_one_has_not),
        SCRIPTED(closing_answers_every_call_but_the_canceled),
        SCRIPTED(a_rotated_token_file_is_read_after_a_401),
        SCRIPTED(a_plugin_runs_once_until_its_token_is_refused),
        SCRIPTED(a_plugins_certificate_is_renewed_at_expiry),
        SCRIPTED(a_failing_plugin_is_explained_without_its_output),
        SCRIPTED(new_credentials_free_calls_from_a_hung_plugin),
        SCRIPTED(a_stream_gives_its_bytes_or_the_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
