#include "manager/webhook/webhook_parts.h"

#include <string.h>

#include "common/base/names.h"
#include "common/kube/client.h"

enum {
    SERVICE_PORT = 443,
    CLOSED_TIMEOUT_SECONDS = 10,
    OPEN_TIMEOUT_SECONDS = 3, /* What a hung manager can cost a job that is not ours. */
};

static json_t *client_config(const struct settings *settings, const struct webhook_target *target,
                             const char *route_path)
{
    AUTO_FREE char *path = xasprintf("%s/%s", route_path, target->password);
    AUTO_FREE char *bundle = base64_encode(target->ca_pem, strlen(target->ca_pem));
    if (target->url) {
        return json_pack("{ss ss+}", "caBundle", bundle, "url", target->url, path);
    }
    return json_pack("{ss s{ss ss ss si}}", "caBundle", bundle, "service", "namespace", settings->namespace,
                     "name", MANAGER_SERVER_NAME, "path", path, "port", SERVICE_PORT);
}

void add_condition(json_t *webhook, const char *name, json_t *expression)
{
    json_array_append_new(jx_array(webhook, "matchConditions"),
                          json_pack("{ss so}", "name", name, "expression", expression));
}

json_t *add_webhook(json_t *webhooks, const struct settings *settings, const struct webhook_target *target,
                    const char *name, enum review_route route, json_t *rules)
{
    json_t *webhook = json_pack("{ss+ so sO s[s] ss ss ss si s{} s{}}", "name", name, ".davit.dev",
                                "clientConfig", client_config(settings, target, review_path(route)), "rules",
                                rules, "admissionReviewVersions", "v1", "sideEffects", "None", "matchPolicy",
                                "Equivalent", "failurePolicy", "Fail", "timeoutSeconds",
                                CLOSED_TIMEOUT_SECONDS, "namespaceSelector", "objectSelector");
    if (route == REVIEW_QUEUED_JOB || route == REVIEW_OTHER_JOB || route == REVIEW_DEFAULTS ||
        route == REVIEW_PODS) {
        jx_set(webhook, "reinvocationPolicy", json_string("IfNeeded"));
    }
    /* Anyone can claim our field manager, and an administrator may share our account: both must hold.
     * A JSON string is a CEL string too. */
    json_auto_t *username = jx_text(target->own_username);
    AUTO_FREE char *quoted = json_dumps(username, JSON_ENCODE_ANY);
    add_condition(webhook, "not-the-manager",
                  jx_textf("request.userInfo.username != %s || !has(request.options) || "
                           "request.options.?fieldManager.orValue('') != '" FIELD_MANAGER "'",
                           quoted));
    json_array_append_new(webhooks, webhook);
    return webhook;
}

void add_rule(json_t *rules, const char *api_version, const char *resources)
{
    const char *slash = strchr(api_version, '/');
    json_array_append_new(rules, json_pack("{s[s#] s[s] so s[ss] ss}", "apiGroups", api_version,
                                           slash ? (int)(slash - api_version) : 0, "apiVersions",
                                           slash ? slash + 1 : api_version, "resources", jx_split(resources),
                                           "operations", "CREATE", "UPDATE", "scope", "*"));
}

void spare_deleted(json_t *webhook)
{
    add_condition(webhook, "not-being-deleted",
                  json_string("oldObject == null || !has(oldObject.metadata.deletionTimestamp)"));
}

void narrow_to_operation(json_t *webhook, const char *operation)
{
    jx_set(webhook, "rules", jx_clone(jx_get(webhook, "rules")));
    JX_EACH (jx_get(webhook, "rules"), rule) {
        jx_set(rule, "operations", json_pack("[s]", operation));
    }
}

void narrow_by_queue_label(json_t *webhook, const char *relation)
{
    jx_set(webhook, "objectSelector.matchExpressions",
           json_pack("[{ss ss}]", "key", LABEL_QUEUE, "operator", relation));
}

json_t *namespaces_by_name(const char *relation, const json_t *names)
{
    return json_pack("{s[{ss ss sO}]}", "matchExpressions", "key", "kubernetes.io/metadata.name", "operator",
                     relation, "values", names);
}

void fail_open(json_t *webhook)
{
    jx_set(webhook, "failurePolicy", json_string("Ignore"));
    jx_set(webhook, "timeoutSeconds", json_integer(OPEN_TIMEOUT_SECONDS));
}

json_t *claiming_namespaces(const struct settings *settings, const json_t *defaulted_namespaces)
{
    if (!settings->manage_jobs_without_queue) {
        return json_array_size(defaulted_namespaces) ? namespaces_by_name("In", defaulted_namespaces) : NULL;
    }
    json_auto_t *unmanaged = json_pack("[ss]", "kube-system", settings->namespace);
    json_t *selector = settings->managed_namespaces ? jx_clone(settings->managed_namespaces)
                                                    : namespaces_by_name("NotIn", unmanaged);
    /* The manager's own installation must not wait for the manager. */
    json_auto_t *own = json_pack("[s]", settings->namespace);
    json_auto_t *not_own = settings->managed_namespaces ? namespaces_by_name("NotIn", own) : NULL;
    json_array_extend(jx_array(selector, "matchExpressions"), jx_get(not_own, "matchExpressions"));
    return selector;
}
