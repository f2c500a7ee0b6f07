#include "manager/cli/join_flags.h"

#include <string.h>

#include "manager/cli/print.h"

#define FORMAT "v1 "

static bool same_repository(const char *a, const char *b)
{
    const char *last = strrchr(a, '/');
    size_t length = last ? (size_t)(last - a) + strcspn(last, ":@") : strcspn(a, ":@");
    return strncmp(a, b, length) == 0 && strcspn(b + length, ":@") == 0;
}

/* An address that does not work is more likely an old one than a chosen one. */
static void infer_server(const struct earlier_join *earlier, const json_t *secret, json_t *flags)
{
    struct kube_config *stored = registered_kubeconfig(secret, NULL);
    const json_t *active = condition_find(jx_get(earlier->cluster, "status"), CONDITION_ACTIVE);
    if (stored && !stored->server_name && !stored->proxy_url &&
        !jx_is(active, "reason", "ClientConnectionFailed") &&
        !text_is(stored->server, kube_client_config(remote_client(earlier->worker))->server)) {
        jx_set(flags, "worker-server", jx_text(stored->server));
    }
    kube_config_free(stored);
}

static bool lacks_account(struct remote *worker, const char *namespace, const char *name)
{
    struct error err = {0};
    json_decref(remote_get(worker, "v1", "serviceaccounts", namespace, name, &err));
    return err.code == ERROR_NOT_FOUND;
}

/* Another tag of the manager's image is what an upgrade leaves behind, so only another repository counts. */
static void infer_agent(const struct earlier_join *earlier, json_t *flags)
{
    const char *namespace = registered_agent_namespace(earlier->cluster);
    json_auto_t *agent = remote_get(earlier->worker, "apps/v1", "deployments", namespace, AGENT_NAME, NULL);
    const json_t *pod = jx_get(agent, "spec.template.spec");
    const char *image = jx_str(pod, "containers.0.image");
    if (image && !same_repository(image, earlier->default_image)) {
        jx_set(flags, "image", jx_text(image));
    }
    jx_set(flags, "image-pull-secret", jx_text(jx_str(pod, "imagePullSecrets.0.name")));
    if (lacks_account(earlier->worker, namespace, AGENT_NAME) &&
        !lacks_account(earlier->worker, namespace, DISPATCHER_ACCOUNT)) {
        jx_set(flags, "agent", json_false());
    }
}

/* The first release stored no flags, but they show in what it made. */
static json_t *infer(const struct earlier_join *earlier)
{
    json_t *flags = json_object();
    const char *name = jx_str(earlier->cluster, "spec.clusterSource.kubeConfig.location");
    json_auto_t *secret =
        text_starts(name, WORKER_SECRET_PREFIX)
            ? remote_get(earlier->manager, "v1", "secrets", earlier->manager_namespace, name, NULL)
            : NULL;
    if (made_by_join(secret)) {
        infer_server(earlier, secret, flags);
        infer_agent(earlier, flags);
    }
    return flags;
}

static json_t *parse(const char *stored, struct error *err)
{
    const char *text = text_starts(stored, FORMAT) ? stored + strlen(FORMAT) : "";
    json_auto_t *flags = jx_parse(text, strlen(text), NULL);
    if (!json_is_object(flags)) {
        error_set(err, ERROR_INVALID,
                  "the MultiKueueCluster's annotation " ANNOTATION_JOIN_FLAGS
                  " is not in this version's format: use a "
                  "newer kubectl-davit, or remove it and give the flags again");
        return NULL;
    }
    return json_incref(flags);
}

json_t *join_flags_recall(const struct earlier_join *earlier, const json_t *given, struct error *err)
{
    const char *stored = object_annotation(earlier->cluster, ANNOTATION_JOIN_FLAGS);
    json_t *flags = stored ? parse(stored, err) : infer(earlier);
    if (!flags) {
        return NULL;
    }
    AUTO_BUFFER kept = {0};
    JX_EACH_KEY (flags, name, value) {
        if (!json_object_get(given, name)) {
            buffer_join(&kept, " ", "--%s=%s", name, text_or(json_string_value(value), "false"));
        }
    }
    if (kept.length) {
        print_note("As at the last join: %s", kept.data);
    }
    JX_EACH_KEY (given, name, value) {
        jx_set(flags, name, json_is_true(value) || jx_is(value, "", "") ? NULL : json_incref(value));
    }
    return flags;
}

void join_flags_store(json_t *cluster, const json_t *flags)
{
    AUTO_FREE char *json = jx_dump(flags);
    AUTO_FREE char *text = xasprintf(FORMAT "%s", json);
    object_set_annotation(cluster, ANNOTATION_JOIN_FLAGS, text);
}
