#include "manager/cli/remote.h"

#include <string.h>

#include "common/base/timestamp.h"
#include "common/kinds/kind.h"
#include "manager/cli/print.h"

enum {
    POLL_MS = 250,
    LEADER_PATIENCE_MS = 10000,
};

struct remote {
    struct loop *loop;
    struct kube_client *client;
    int64_t timeout_ms;
    int last_status;
};

struct answer {
    struct remote *remote;
    json_t *(*parse)(const char *text, size_t length, struct error *err);
    bool came;
    json_t *body;
    struct error err;
};

struct remote *remote_open(struct loop *loop, const char *kubeconfig, const char *context, int64_t timeout_ms,
                           struct error *err)
{
    struct kube_config *config = kubeconfig_load(kubeconfig, context, err);
    return config ? remote_new(loop, config, timeout_ms) : NULL;
}

struct remote *remote_new(struct loop *loop, struct kube_config *config, int64_t timeout_ms)
{
    struct remote *remote = NEW(struct remote);
    /* As with kubectl, 0 is no limit. */
    *remote = (struct remote){loop, kube_client_new(loop, config), timeout_ms ? timeout_ms : INT32_MAX};
    return remote;
}

void remote_close(struct remote *remote)
{
    if (remote) {
        kube_client_close(remote->client);
        free(remote);
    }
}

struct kube_client *remote_client(const struct remote *remote)
{
    return remote->client;
}

const char *remote_namespace(const struct remote *remote)
{
    return text_or(kube_client_config(remote->client)->namespace, "default");
}

static void on_answer(void *arg, const struct kube_reply *reply)
{
    struct answer *answer = arg;
    answer->came = true;
    answer->remote->last_status = reply->status;
    if (reply->err) {
        answer->err = *reply->err;
    } else if (!(answer->body = answer->parse(reply->body, reply->length, &answer->err))) {
        error_wrap(&answer->err, "the server's answer is not JSON");
    }
    loop_stop(answer->remote->loop);
}

static json_t *await_answer(struct answer answer, const struct kube_request *request, struct error *err)
{
    struct remote *remote = answer.remote;
    struct kube_request timed = *request;
    timed.timeout_ms = remote->timeout_ms;
    kube_call(kube_client_api(remote->client), &timed, on_answer, &answer);
    while (!answer.came) {
        loop_run(remote->loop);
    }
    if (!answer.body && err) {
        *err = answer.err;
    }
    return answer.body;
}

json_t *remote_call(struct remote *remote, const struct kube_request *request, struct error *err)
{
    return await_answer((struct answer){remote, kube_parse}, request, err);
}

json_t *remote_call_whole(struct remote *remote, const struct kube_request *request, struct error *err)
{
    return await_answer((struct answer){remote, jx_parse}, request, err);
}

json_t *remote_list(struct remote *remote, const char *api_version, const char *resource,
                    const char *selector, struct error *err)
{
    return remote_list_in(remote, api_version, resource, NULL, selector, err);
}

json_t *remote_list_in(struct remote *remote, const char *api_version, const char *resource,
                       const char *namespace, const char *selector, struct error *err)
{
    AUTO_FREE char *all = kube_path(api_version, resource, namespace, NULL);
    AUTO_FREE char *labels = text_url_escape(text_or(selector, ""));
    json_auto_t *items = json_array();
    AUTO_FREE char *next = xstrdup("");
    do {
        AUTO_FREE char *path = xasprintf("%s?limit=500&labelSelector=%s&continue=%s", all, labels, next);
        json_auto_t *page = remote_call_whole(remote, &(struct kube_request){"GET", path}, err);
        if (!page) {
            return err->code == ERROR_NOT_FOUND || error_wrap(err, "listing %s", resource) ? json_array()
                                                                                           : NULL;
        }
        const char *list_kind = text_or(jx_str(page, "kind"), "List");
        JX_EACH (jx_get(page, "items"), item) {
            jx_set(item, "apiVersion", json_string(api_version));
            jx_set(item, "kind", jx_textf("%.*s", (int)(strlen(list_kind) - strlen("List")), list_kind));
            json_array_append(items, item);
        }
        free(next);
        next = text_url_escape(text_or(jx_str(page, "metadata.continue"), ""));
    } while (*next);
    return json_incref(items);
}

json_t *remote_get(struct remote *remote, const char *api_version, const char *resource,
                   const char *namespace, const char *name, struct error *err)
{
    AUTO_FREE char *path = kube_path(api_version, resource, namespace, name);
    return remote_call(remote, &(struct kube_request){.method = "GET", .path = path}, err);
}

static int64_t now_ms(const struct remote *remote)
{
    return clock_now_ms(loop_clock(remote->loop));
}

json_t *remote_view(struct remote *remote, const char *resource, const char *namespace, const char *name,
                    struct error *err)
{
    AUTO_FREE char *path = kube_path(READ_API, resource, namespace, name);
    return remote_view_at(remote, path, err);
}

json_t *remote_view_at(struct remote *remote, const char *path, struct error *err)
{
    int64_t give_up_ms =
        now_ms(remote) + (remote->timeout_ms < LEADER_PATIENCE_MS ? remote->timeout_ms : LEADER_PATIENCE_MS);
    json_t *view = NULL;
    while (!(view = remote_call(remote, &(struct kube_request){.method = "GET", .path = path}, err)) &&
           remote->last_status == 503) {
        if (now_ms(remote) >= give_up_ms) {
            error_wrap(err, "the Davit manager does not answer (kubectl davit doctor may tell why)");
            return NULL;
        }
        remote_pause(remote, POLL_MS);
    }
    struct error missing = {0};
    if (!view && err->code == ERROR_NOT_FOUND) {
        json_decref(remote_call(remote, &(struct kube_request){.method = "GET", .path = "/apis/" READ_API},
                                &missing));
    }
    if (missing.code == ERROR_NOT_FOUND) {
        error_set(err, ERROR_INVALID,
                  "this cluster does not serve " READ_API ": check that the context is the "
                  "manager cluster, and that davit-manager runs there");
    }
    return view;
}

json_t *object_stub(const char *api_version, const char *kind, const char *namespace, const char *name)
{
    return json_pack("{ss ss s{so ss*}}", "apiVersion", api_version, "kind", kind, "metadata", "name",
                     jx_text(name), "namespace", namespace);
}

/* Apart from jobs, every kind that the commands write has a regular plural. */
char *object_path(const json_t *object)
{
    AUTO_FREE char *kind = text_lower(jx_str(object, "kind"));
    const char *of_job = kinds_resource_of(jx_str(object, "apiVersion"), jx_str(object, "kind"));
    AUTO_FREE char *resource =
        of_job ? xstrdup(of_job) : xasprintf("%s%s", kind, text_ends(kind, "s") ? "es" : "s");
    return kube_path(jx_str(object, "apiVersion"), resource, object_namespace(object), object_name(object));
}

json_t *remote_refresh(struct remote *remote, const json_t *object, struct error *err)
{
    AUTO_FREE char *path = object_path(object);
    return remote_call(remote, &(struct kube_request){.method = "GET", .path = path}, err);
}

static bool write_object(struct remote *remote, const json_t *object, const struct kube_request *request,
                         struct error *err)
{
    json_auto_t *answer = remote_call(remote, request, err);
    return answer || error_wrap(err, "%s %s", jx_str(object, "kind"), object_name(object));
}

bool remote_create(struct remote *remote, const json_t *object, struct error *err)
{
    AUTO_FREE char *base = object_path(object);
    AUTO_FREE char *path =
        xasprintf("%.*s?fieldManager=kubectl-davit", (int)(strrchr(base, '/') - base), base);
    return write_object(remote, object, &(struct kube_request){"POST", path, object}, err);
}

bool remote_apply(struct remote *remote, const json_t *object, bool force, struct error *err)
{
    AUTO_FREE char *base = object_path(object);
    AUTO_FREE char *path =
        xasprintf("%s?fieldManager=kubectl-davit&force=%s", base, force ? "true" : "false");
    return write_object(remote, object,
                        &(struct kube_request){"PATCH", path, object, "application/apply-patch+yaml"}, err);
}

bool remote_patch(struct remote *remote, const json_t *object, json_t *patch, struct error *err)
{
    json_auto_t *body = patch;
    AUTO_FREE char *base = object_path(object);
    AUTO_FREE char *path = xasprintf("%s?fieldManager=kubectl-davit", base);
    return write_object(remote, object, &(struct kube_request){"PATCH", path, body}, err);
}

bool remote_delete(struct remote *remote, const json_t *object, struct error *err)
{
    AUTO_FREE char *path = object_path(object);
    json_auto_t *options = kube_delete_options(NULL);
    return write_object(remote, object, &(struct kube_request){"DELETE", path, options}, err) ||
           err->code == ERROR_NOT_FOUND;
}

static void stop_loop(void *loop)
{
    loop_stop(loop);
}

void remote_pause(struct remote *remote, int64_t delay_ms)
{
    struct timer *timer = timer_new(loop_clock(remote->loop), stop_loop, remote->loop);
    timer_start(timer, delay_ms);
    loop_run(remote->loop);
    timer_free(timer);
}

bool remote_wait(struct remote *remote, int64_t timeout_ms,
                 enum wait_verdict (*look)(void *arg, struct error *err), void *arg, struct error *err)
{
    int64_t began_ms = now_ms(remote);
    AUTO_FREE char *shown = NULL;
    enum wait_verdict verdict = WAIT_MORE;
    while ((verdict = look(arg, err)) == WAIT_MORE) {
        if (timeout_ms && now_ms(remote) - began_ms >= timeout_ms) {
            return error_wrap(err, "gave up after %s", duration_format(timeout_ms).text);
        }
        if (text_replace(&shown, err->message)) {
            print_line("waiting: %s", shown);
            print_flush();
        }
        remote_pause(remote, POLL_MS);
    }
    return verdict == WAIT_DONE;
}
