#include "manager/api/webhook_config.h"

#include <string.h>

#include "common/base/names.h"
#include "common/kube/client.h"
#include "manager/api/review.h"

/* The start of a CEL test of `o`, the job before or after the request. Two brackets end it. */
#define EITHER_JOB "[object, oldObject].exists(o, o != null && ("

enum {
    SERVICE_PORT = 443,
    CLOSED_TIMEOUT_SECONDS = 10,
    OPEN_TIMEOUT_SECONDS = 3, /* What a hung manager can cost a job that is not ours. */
};

static json_t *client_config(const struct settings *settings, const struct webhook_target *target,
                             const char *path)
{
    AUTO_FREE char *bundle = base64_encode(target->ca_pem, strlen(target->ca_pem));
    if (target->url) {
        return json_pack("{ss ss+}", "caBundle", bundle, "url", target->url, path);
    }
    return json_pack("{ss s{ss ss ss si}}", "caBundle", bundle, "service", "namespace", settings->namespace,
                     "name", MANAGER_SERVER_NAME, "path", path, "port", SERVICE_PORT);
}

static void add_condition(json_t *webhook, const char *name, json_t *expression)
{
    json_array_append_new(jx_array(webhook, "matchConditions"),
                          json_pack("{ss so}", "name", name, "expression", expression));
}

/* Borrowed from `webhooks`, to which it is added. */
static json_t *add_webhook(json_t *webhooks, const struct settings *settings,
                           const struct webhook_target *target, const char *name, enum review_route route,
                           json_t *rules)
{
    json_t *webhook = json_pack("{ss+ so sO s[s] ss ss ss si s{} s{}}", "name", name, ".davit.dev",
                                "clientConfig", client_config(settings, target, review_path(route)), "rules",
                                rules, "admissionReviewVersions", "v1", "sideEffects", "None", "matchPolicy",
                                "Equivalent", "failurePolicy", "Fail", "timeoutSeconds",
                                CLOSED_TIMEOUT_SECONDS, "namespaceSelector", "objectSelector");
    if (route != REVIEW_VALIDATION) {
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

static void add_rule(json_t *rules, const char *api_version, const char *resources)
{
    const char *slash = strchr(api_version, '/');
    json_array_append_new(rules, json_pack("{s[s#] s[s] so s[ss] ss}", "apiGroups", api_version,
                                           slash ? (int)(slash - api_version) : 0, "apiVersions",
                                           slash ? slash + 1 : api_version, "resources", jx_split(resources),
                                           "operations", "CREATE", "UPDATE", "scope", "*"));
}

/* Adds each managed kind to the rules, and returns the CEL that tells whether a job's managedBy is ours. */
static char *describe_jobs(const struct settings *settings, json_t *rules)
{
    struct buffer asks = {0};
    buffer_printf(&asks, EITHER_JOB "false");
    json_auto_t *paths = json_object();
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (settings_manages_kind(settings, kind)) {
            add_rule(rules, kind->api_version, kind->resource);
            json_object_set_new(paths, kind->managed_by_path, json_true());
        }
    }
    add_rule(rules, HYPERJOB_API, "hyperjobs");
    JX_EACH_KEY (paths, path, ignored) {
        buffer_printf(&asks, " || o");
        for (const char *key = path; *key; key += strcspn(key, "."), key += *key == '.') {
            buffer_printf(&asks, "[?'%.*s']", (int)strcspn(key, "."), key);
        }
        buffer_printf(&asks, ".orValue('') == '" MANAGED_BY "'");
    }
    buffer_printf(&asks, "))");
    return buffer_take(&asks);
}

/* A job on its way out must be able to lose its finalizers while no manager is up. */
static void spare_deleted(json_t *webhook)
{
    add_condition(webhook, "not-being-deleted",
                  json_string("oldObject == null || !has(oldObject.metadata.deletionTimestamp)"));
}

static void narrow_to_operation(json_t *webhook, const char *operation)
{
    jx_set(webhook, "rules", jx_clone(jx_get(webhook, "rules")));
    JX_EACH (jx_get(webhook, "rules"), rule) {
        jx_set(rule, "operations", json_pack("[s]", operation));
    }
}

/* An update matches if the job does before or after it. */
static void narrow_by_queue_label(json_t *webhook, const char *relation)
{
    jx_set(webhook, "objectSelector.matchExpressions",
           json_pack("[{ss ss}]", "key", LABEL_QUEUE, "operator", relation));
}

static void narrow_to_unlabelled(json_t *webhook, const char *is_delegated, bool delegated)
{
    narrow_by_queue_label(webhook, "DoesNotExist");
    spare_deleted(webhook);
    add_condition(webhook, "never-labelled",
                  json_string("!" EITHER_JOB "'" LABEL_QUEUE "' in o.metadata.?labels.orValue({})))"));
    add_condition(webhook, delegated ? "delegated" : "not-delegated",
                  jx_textf("%s%s", delegated ? "" : "!", is_delegated));
}

static void narrow_to_namespaces(json_t *webhook, const char *relation, const json_t *names)
{
    if (json_array_size(names)) {
        jx_set(webhook, "namespaceSelector.matchExpressions",
               json_pack("[{ss ss sO}]", "key", "kubernetes.io/metadata.name", "operator", relation, "values",
                         names));
    }
}

static void fail_open(json_t *webhook)
{
    jx_set(webhook, "failurePolicy", json_string("Ignore"));
    jx_set(webhook, "timeoutSeconds", json_integer(OPEN_TIMEOUT_SECONDS));
}

static json_t *configuration(const char *kind, json_t *webhooks)
{
    return json_pack("{ss ss s{ss} sO}", "apiVersion", WEBHOOK_API, "kind", kind, "metadata", "name",
                     WEBHOOK_CONFIGURATION, "webhooks", webhooks);
}

json_t *webhook_config_mutating(const struct settings *settings, const struct webhook_target *target,
                                const json_t *defaulted_namespaces)
{
    json_auto_t *webhooks = json_array();
    json_auto_t *rules = json_array();
    AUTO_FREE char *delegated = describe_jobs(settings, rules);

    /* Each job matches one of these. A job that the first gives a queue meets the next too, and so is seen
     * again after other webhooks have changed it.
     * To test a condition the API server converts the whole job, so the usual job is told by its label. */
    narrow_to_unlabelled(add_webhook(webhooks, settings, target, "delegated-jobs", REVIEW_QUEUED_JOB, rules),
                         delegated, true);
    json_t *submitted = add_webhook(webhooks, settings, target, "new-queued-jobs", REVIEW_QUEUED_JOB, rules);
    narrow_to_operation(submitted, "CREATE");
    narrow_by_queue_label(submitted, "Exists");
    jx_set(submitted, "matchConditions", NULL); /* The manager creates no job with that label. */
    json_t *queued = add_webhook(webhooks, settings, target, "queued-jobs", REVIEW_QUEUED_JOB, rules);
    narrow_to_operation(queued, "UPDATE");
    narrow_by_queue_label(queued, "Exists");
    spare_deleted(queued);
    json_t *others = add_webhook(webhooks, settings, target, "other-jobs", REVIEW_OTHER_JOB, rules);
    narrow_to_unlabelled(others, delegated, false);
    narrow_to_namespaces(others, "NotIn", defaulted_namespaces);
    fail_open(others);
    if (json_array_size(defaulted_namespaces)) {
        json_t *defaulted =
            add_webhook(webhooks, settings, target, "default-queue-jobs", REVIEW_OTHER_JOB, rules);
        narrow_to_unlabelled(defaulted, delegated, false);
        narrow_to_namespaces(defaulted, "In", defaulted_namespaces);
    }

    json_auto_t *workload_rules = json_array();
    add_rule(workload_rules, KUEUE_API, "workloads");
    add_webhook(webhooks, settings, target, "workloads", REVIEW_DEFAULTS, workload_rules);
    return configuration("MutatingWebhookConfiguration", webhooks);
}

json_t *webhook_config_validating(const struct settings *settings, const struct webhook_target *target)
{
    json_auto_t *webhooks = json_array();
    json_auto_t *rules = json_array();
    add_rule(rules, KUEUE_API,
             "admissionchecks,clusterqueues,cohorts,localqueues,multikueueclusters,multikueueconfigs,"
             "resourceflavors,workloadpriorityclasses");
    /* An invalid queue object is made inactive, so an operator can go on working while no manager is up. */
    fail_open(add_webhook(webhooks, settings, target, "queues", REVIEW_VALIDATION, rules));

    /* A forged admission would be believed. */
    json_auto_t *workload_rules = json_array();
    add_rule(workload_rules, KUEUE_API, "workloads,workloads/status");
    add_webhook(webhooks, settings, target, "workloads", REVIEW_VALIDATION, workload_rules);
    return configuration("ValidatingWebhookConfiguration", webhooks);
}
