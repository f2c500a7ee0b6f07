#include "manager/webhook/webhook_config.h"

#include <string.h>

#include "common/base/names.h"
#include "common/kinds/pod.h"
#include "manager/webhook/webhook_parts.h"
#include "manager/workload/submitter.h"

/* The start of a CEL test of `o`, the job before or after the request. Two brackets end it. */
#define EITHER_JOB "[object, oldObject].exists(o, o != null && ("
#define LABELLED(object) "('" LABEL_QUEUE "' in " object ".?metadata.?labels.orValue({}))"
#define ANNOTATED(key) "('" key "' in object.metadata.?annotations.orValue({}))"
/* Davit's mutating webhook has queued it. */
#define TAKEN ANNOTATED(ANNOTATION_MANIFEST)
#define CRON_SUBMITTER(object)                                                                               \
    object ".?spec.?jobTemplate.?metadata.?annotations[?'" ANNOTATION_SUBMITTER "']"

static json_t *job_rules(const struct settings *settings, bool with_hyperjobs)
{
    json_t *rules = json_array();
    for (size_t i = 0; i < kinds_count(); i++) {
        if (settings_manages_kind(settings, kinds_at(i))) {
            add_rule(rules, kinds_at(i)->api_version, kinds_at(i)->resource);
        }
    }
    if (with_hyperjobs) {
        add_rule(rules, HYPERJOB_API, "hyperjobs");
    }
    return rules;
}

enum job_field {
    FIELD_MANAGED_BY,
    FIELD_SUSPEND,
};

/* The CEL that tells whether the job `o` has our managedBy, or is suspended, where any managed kind says so.
 */
static char *field_test(const struct settings *settings, enum job_field field)
{
    json_auto_t *paths = json_object();
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (settings_manages_kind(settings, kind)) {
            json_object_set_new(paths, field == FIELD_SUSPEND ? kind->suspend_path : kind->managed_by_path,
                                json_true());
        }
    }
    struct buffer test = {0};
    buffer_printf(&test, "false");
    JX_EACH_KEY (paths, path, ignored) {
        buffer_printf(&test, " || o");
        for (const char *key = path; *key; key += strcspn(key, "."), key += *key == '.') {
            buffer_printf(&test, "[?'%.*s']", (int)strcspn(key, "."), key);
        }
        buffer_printf(&test, "%s",
                      field == FIELD_SUSPEND ? ".orValue(false) == true"
                                             : ".orValue('') == '" MANAGED_BY "'");
    }
    return buffer_take(&test);
}

static void narrow_to_unlabelled(json_t *webhook, const char *is_delegated, bool delegated)
{
    narrow_by_queue_label(webhook, "DoesNotExist");
    spare_deleted(webhook);
    add_condition(webhook, "never-labelled", json_string("!" EITHER_JOB LABELLED("o") "))"));
    add_condition(webhook, delegated ? "delegated" : "not-delegated",
                  jx_textf("%s" EITHER_JOB "%s))", delegated ? "" : "!", is_delegated));
}

static void narrow_to_queued_updates(json_t *webhook)
{
    narrow_to_operation(webhook, "UPDATE");
    narrow_by_queue_label(webhook, "Exists");
    spare_deleted(webhook);
}

/* Without the annotation, AKS adds to every webhook's namespaceSelector whenever it is written. */
static json_t *configuration(const char *kind, json_t *webhooks)
{
    return json_pack("{ss ss s{ss s{ss}} sO}", "apiVersion", WEBHOOK_API, "kind", kind, "metadata", "name",
                     WEBHOOK_CONFIGURATION, "annotations", "admissions.enforcer/disabled", "true", "webhooks",
                     webhooks);
}

/* The API server calls a webhook again after others have changed the job, but only if it matched the first
 * time and still does. To test a condition it converts the whole job, so labels come first where they can. */
static void add_job_webhooks(json_t *webhooks, const struct settings *settings,
                             const struct webhook_target *target, const json_t *defaulted_namespaces)
{
    json_auto_t *rules = job_rules(settings, true);
    json_auto_t *suspendable = job_rules(settings, false);
    AUTO_FREE char *delegated = field_test(settings, FIELD_MANAGED_BY);

    json_t *manifests = add_webhook(webhooks, settings, target, "manifests", REVIEW_DEFAULTS, suspendable);
    narrow_to_queued_updates(manifests);
    jx_set(manifests, "reinvocationPolicy", json_string("Never"));

    /* A job that one of these gives a queue meets the next two as well. */
    narrow_to_unlabelled(add_webhook(webhooks, settings, target, "delegated-jobs", REVIEW_QUEUED_JOB, rules),
                         delegated, true);
    json_t *claiming = claiming_namespaces(settings, defaulted_namespaces);
    if (claiming) {
        json_t *defaulted =
            add_webhook(webhooks, settings, target, "default-queue-jobs", REVIEW_OTHER_JOB, rules);
        narrow_to_unlabelled(defaulted, delegated, false);
        jx_set(defaulted, "namespaceSelector", claiming);
    }

    json_t *submitted = add_webhook(webhooks, settings, target, "new-queued-jobs", REVIEW_QUEUED_JOB, rules);
    narrow_to_operation(submitted, "CREATE");
    narrow_by_queue_label(submitted, "Exists");
    jx_set(submitted, "matchConditions", NULL); /* The manager creates no job with that label. */
    narrow_to_queued_updates(
        add_webhook(webhooks, settings, target, "queued-jobs", REVIEW_QUEUED_JOB, rules));

    /* It still matches once a later webhook has added the label. */
    json_t *untaken = add_webhook(webhooks, settings, target, "new-other-jobs", REVIEW_OTHER_JOB, rules);
    narrow_to_operation(untaken, "CREATE");
    add_condition(untaken, "not-queued-yet", json_string("!(" LABELLED("object") " && " TAKEN ")"));
    fail_open(untaken);
    json_t *others = add_webhook(webhooks, settings, target, "other-jobs", REVIEW_OTHER_JOB, rules);
    narrow_to_operation(others, "UPDATE");
    narrow_to_unlabelled(others, delegated, false);
    if (json_array_size(defaulted_namespaces)) {
        jx_set(others, "namespaceSelector", namespaces_by_name("NotIn", defaulted_namespaces));
    }
    fail_open(others);
}

/* A CronJob may go without its submitter while no manager is up, but nobody else may write that name. */
static void add_cron_job_webhooks(json_t *webhooks, const struct settings *settings,
                                  const struct webhook_target *target)
{
    json_auto_t *rules = json_array();
    add_rule(rules, "batch/v1", "cronjobs");
    add_condition(add_webhook(webhooks, settings, target, "cron-job-submitters", REVIEW_DEFAULTS, rules),
                  "changes-submitter",
                  json_string("(oldObject == null ? '' : " CRON_SUBMITTER(
                      "oldObject") ".orValue('')) != " CRON_SUBMITTER("object") ".orValue('')"));
    json_t *unnamed = add_webhook(webhooks, settings, target, "cron-jobs", REVIEW_DEFAULTS, rules);
    add_condition(unnamed, "may-enter-a-queue",
                  json_string("oldObject == null || " LABELLED("object.spec.?jobTemplate") " && !" LABELLED(
                      "oldObject.spec.?jobTemplate")));
    fail_open(unnamed);
}

json_t *webhook_config_mutating(const struct settings *settings, const struct webhook_target *target,
                                const json_t *defaulted_namespaces)
{
    json_auto_t *webhooks = json_array();
    add_job_webhooks(webhooks, settings, target, defaulted_namespaces);
    add_cron_job_webhooks(webhooks, settings, target);
    add_pod_defaulting(webhooks, settings, target, defaulted_namespaces);
    json_auto_t *workload_rules = json_array();
    add_rule(workload_rules, KUEUE_API, "workloads");
    add_webhook(webhooks, settings, target, "workloads", REVIEW_DEFAULTS, workload_rules);
    /* The leader adds the finalizer to any that get past. */
    json_auto_t *queue_rules = json_array();
    add_rule(queue_rules, KUEUE_API, "clusterqueues,resourceflavors,topologies");
    json_t *queues = add_webhook(webhooks, settings, target, "new-queues", REVIEW_DEFAULTS, queue_rules);
    narrow_to_operation(queues, "CREATE");
    fail_open(queues);
    return configuration("MutatingWebhookConfiguration", webhooks);
}

/* For a job that may have got its label after the last of our mutating webhooks, or while that was down. The
 * usual job shows that it has not, and costs no call. */
static void add_late_label_webhook(json_t *webhooks, const struct settings *settings,
                                   const struct webhook_target *target)
{
    json_auto_t *rules = job_rules(settings, true);
    AUTO_FREE char *suspended = field_test(settings, FIELD_SUSPEND);
    json_t *webhook = add_webhook(webhooks, settings, target, "late-queued-jobs", REVIEW_VALIDATION, rules);
    narrow_by_queue_label(webhook, "Exists");
    spare_deleted(webhook);
    static const char *const unchecked =
        ANNOTATED(ANNOTATION_STARTED) " || " ANNOTATED(ANNOTATION_DEPENDENCIES) " || " ANNOTATED(
            ANNOTATION_SUBMITTER) " && object.metadata.annotations['" ANNOTATION_SUBMITTER
                                  "'] != '" SUBMITTER_PREFIX "' + request.userInfo.username";
    add_condition(webhook, "maybe-unseen",
                  jx_textf("oldObject != null ? !%s : (!%s || %s || ![object].exists(o, %s))",
                           LABELLED("oldObject"), TAKEN, unchecked, suspended));
}

/* It cannot tell queued jobs from others, so it must not fail closed. */
static void add_scale_webhook(json_t *webhooks, const struct settings *settings,
                              const struct webhook_target *target)
{
    json_auto_t *rules = job_rules(settings, false);
    JX_EACH (rules, rule) {
        jx_set(rule, "resources", json_pack("[s+]", jx_str(rule, "resources.0"), "/scale"));
    }
    json_t *webhook = add_webhook(webhooks, settings, target, "scaled-jobs", REVIEW_SCALE, rules);
    narrow_to_operation(webhook, "UPDATE");
    add_condition(webhook, "grows",
                  json_string("object.spec.?replicas.orValue(0) > oldObject.spec.?replicas.orValue(0)"));
    fail_open(webhook);
}

/* `test` says of `o` that it is meant for a queue. What a controller or Davit makes has nobody to read a
 * warning. */
static json_t *add_advice_webhook(json_t *webhooks, const struct settings *settings,
                                  const struct webhook_target *target, const char *name, json_t *rules,
                                  const char *test)
{
    json_t *webhook = add_webhook(webhooks, settings, target, name, REVIEW_ADVICE, rules);
    add_condition(webhook, "newly-labelled",
                  jx_textf("[object].exists(o, %s) && ![oldObject].exists(o, o != null && %s)", test, test));
    add_condition(webhook, "submitted",
                  json_string("!object.metadata.?ownerReferences.orValue([]).exists(r, "
                              "r.?controller.orValue(false)) && "
                              "!('" LABEL_ATTEMPT "' in object.metadata.?labels.orValue({}))"));
    fail_open(webhook);
    return webhook;
}

static void add_advice_webhooks(json_t *webhooks, const struct settings *settings,
                                const struct webhook_target *target)
{
    json_auto_t *any = json_array();
    add_rule(any, "*/*", "*");
    jx_set(any, "0.scope", json_string("Namespaced"));
    json_t *objects = add_advice_webhook(webhooks, settings, target, "unqueued-objects", any, LABELLED("o"));
    narrow_by_queue_label(objects, "Exists");
    add_condition(objects, "not-taken",
                  json_string("!" TAKEN " && !('" KEY_MANAGED "' in object.metadata.?labels.orValue({}))"));
    /* Tools put one set of labels on all that they install, and Secrets are not ours to see. */
    add_condition(objects, "may-have-pods",
                  json_string("request.resource.resource in ['pods', 'replicationcontrollers'] || "
                              "!(request.resource.group in ['', '" KUEUE_GROUP "']) && "
                              "!request.resource.group.matches('^(policy|autoscaling|(networking|"
                              "rbac[.]authorization|resource|discovery)[.]k8s[.]io)$')"));

    json_auto_t *templated = json_array();
    add_rule(templated, "apps/v1", "daemonsets,deployments,replicasets,statefulsets");
    add_rule(templated, "batch/v1", "cronjobs");
    json_t *templates = add_advice_webhook(
        webhooks, settings, target, "unqueued-templates", templated,
        "(" LABELLED("o.spec.?template") " || " LABELLED("o.spec.?jobTemplate.?spec.?template") ")");
    narrow_by_queue_label(templates, "DoesNotExist");

    json_auto_t *hyperjobs = json_array();
    add_rule(hyperjobs, HYPERJOB_API, "hyperjobs");
    narrow_by_queue_label(
        add_advice_webhook(webhooks, settings, target, "unqueued-hyperjobs", hyperjobs, "true"),
        "DoesNotExist");
}

json_t *webhook_config_validating(const struct settings *settings, const struct webhook_target *target)
{
    json_auto_t *webhooks = json_array();
    json_auto_t *rules = json_array();
    add_rule(rules, KUEUE_API,
             "admissionchecks,clusterqueues,cohorts,localqueues,multikueueclusters,multikueueconfigs,"
             "resourceflavors,topologies,workloadpriorityclasses");
    /* An invalid queue object is made inactive, so an operator can go on working while no manager is up. */
    fail_open(add_webhook(webhooks, settings, target, "queues", REVIEW_VALIDATION, rules));

    /* A forged admission would be believed. */
    json_auto_t *workload_rules = json_array();
    add_rule(workload_rules, KUEUE_API, "workloads,workloads/status");
    add_webhook(webhooks, settings, target, "workloads", REVIEW_VALIDATION, workload_rules);
    add_late_label_webhook(webhooks, settings, target);
    add_scale_webhook(webhooks, settings, target);
    add_pod_validation(webhooks, settings, target);
    add_advice_webhooks(webhooks, settings, target);
    return configuration("ValidatingWebhookConfiguration", webhooks);
}
