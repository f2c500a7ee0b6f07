#include "manager/cli/membership.h"

#include <string.h>

#include "manager/cli/print.h"

struct remote *worker_open(const struct cli *cli, const struct worker_access *access, struct error *err)
{
    struct remote *worker = remote_open(cli->loop, text_or(access->kubeconfig, cli->kubeconfig),
                                        access->context, cli->request_timeout_ms, err);
    if (!worker) {
        error_wrap(err, "the worker's kubeconfig");
    }
    return worker;
}

char *worker_identity(struct remote *worker, struct error *err)
{
    json_auto_t *namespace = remote_get(worker, "v1", "namespaces", NULL, "kube-system", err);
    if (!namespace) {
        error_wrap(err, "the worker");
        return NULL;
    }
    return xstrdup(object_uid(namespace));
}

const char *registered_agent_namespace(const json_t *cluster)
{
    return text_or(object_annotation(cluster, ANNOTATION_AGENT_NAMESPACE), DEFAULT_NAMESPACE);
}

const char *registered_identity(const json_t *cluster)
{
    const char *identity = jx_str(condition_find(jx_get(cluster, "status"), CONDITION_IDENTITY), "message");
    return text_starts(identity, "address-") ? NULL : identity;
}

/* Whoever wrote the Secret must not get to run a program as this user, hence `untrusted`. */
struct kube_config *registered_kubeconfig(const json_t *secret, struct error *err)
{
    AUTO_FREE char *text = secret_value(secret, "kubeconfig");
    return text ? kubeconfig_parse(text, strlen(text), &(struct kubeconfig_options){.untrusted = true}, err)
                : NULL;
}

bool made_by_join(const json_t *object)
{
    return text_is(object_label(object, LABEL_MADE_BY), MADE_BY_JOIN);
}

void report_object(const char *place, const json_t *object, const char *happened)
{
    AUTO_FREE char *kind = text_lower(jx_str(object, "kind"));
    print_line("%s: %s/%s %s", place, kind, object_name(object), happened);
    print_flush();
}

bool worker_delete(struct remote *worker, const json_t *object, struct error *err)
{
    *err = (struct error){0};
    if (!remote_delete(worker, object, err)) {
        return error_wrap(err, "on the worker");
    }
    if (err->code == ERROR_NONE) {
        report_object("worker", object, "deleted");
    }
    return true;
}
