/* Reads the configuration file. */
#include "manager/settings/settings.h"

#include <string.h>

#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "common/base/yaml.h"
#include "common/kinds/abilities.h"
#include "common/kinds/kind.h"
#include "common/kinds/pod_security.h"
#include "common/kinds/serving.h"
#include "manager/settings/devices.h"
#include "manager/settings/reader.h"

#define CONFIG_GROUP "config." KUEUE_GROUP
#define HYPERJOB_FRAMEWORK "training.volcano.sh/hyperjob"

static bool is_given(const char *text)
{
    return *text != '\0';
}

static bool is_origin(const char *text)
{
    return is_given(text) && text_is_label_value(text);
}

static bool is_absolute_path(const char *text)
{
    return text_starts(text, "/");
}

static bool is_requeue_order(const char *text)
{
    return text_is(text, "Eviction") || text_is(text, "Creation");
}

static void register_each(struct settings_reader *reader, const char *path,
                          bool (*add)(const json_t *, struct error *))
{
    json_auto_t *descriptions = NULL;
    take_list(reader, path, JSON_OBJECT, &descriptions);
    JX_EACH (descriptions, description) {
        struct error err = {0};
        if (!add(description, &err)) {
            AUTO_FREE char *item = xasprintf("%s[%zu]", path, JX_INDEX(description));
            refuse_option(reader, item, err.message);
        }
    }
}

/* Davit's own origin must not change while it has copies, so MultiKueue's can be given apart from it. */
static void read_origins(struct settings_reader *reader, struct settings *settings)
{
    AUTO_FREE char *inherited = NULL;
    take_text(reader, "multiKueue.origin", is_origin, "must be a label value", &settings->origin);
    take_text(reader, "davit.multiKueueOrigin", is_origin, "must be a label value", &inherited);
    if (inherited || settings->origin) {
        text_replace(&settings->multikueue_origin, inherited ? inherited : settings->origin);
    }
}

static void read_davit(struct settings_reader *reader, struct settings *settings)
{
    read_origins(reader, settings);
    take_duration(reader, "davit.startDeadline", false, &settings->start_deadline_ms);
    take_duration(reader, "davit.starvationTimeout", false, &settings->starvation_ms);
    take_duration(reader, "davit.fenceLease", false, &settings->fence_lease_ms);
    take_duration(reader, "davit.keepSucceededCopies", true, &settings->keep_succeeded_ms);
    take_duration(reader, "davit.keepFailedCopies", true, &settings->keep_failed_ms);
    take_duration(reader, "davit.keepUnclaimedCopies", true, &settings->keep_unclaimed_ms);
    take_number(reader, "davit.maxKeptCopies", 1, &settings->max_kept_copies);
    take_flag(reader, "davit.copyDependencies", &settings->copy_dependencies);
    take_flag(reader, "davit.manageUnlabelledPods", &settings->manage_unlabelled_pods);
    take_list(reader, "davit.resourcesWithoutRoom", JSON_STRING, &settings->resources_without_room);
    take_list(reader, "davit.execPlugins", JSON_STRING, &settings->exec_plugins);
    take_text(reader, "davit.kubeconfigFolder", is_absolute_path, "must be an absolute path",
              &settings->kubeconfig_folder);
    take_text(reader, "davit.defaultPodSecurity", pod_security_is_level,
              "must be privileged, baseline or restricted", &settings->default_pod_security);
    register_each(reader, "davit.kinds", kinds_add);
    register_each(reader, "davit.gangSchedulers", gang_schedulers_add);

    /* Kueue has options that we lack, but an unknown one in our own section is a slip of the pen. */
    JX_EACH_KEY (jx_get(reader->file, "davit"), option, value) {
        AUTO_FREE char *path = xasprintf("davit.%s", option);
        refuse_option(reader, path, "is not an option; docs/configuration.md lists them");
    }
}

static void read_multikueue(struct settings_reader *reader, struct settings *settings)
{
    settings->moves_lost_jobs =
        take_duration(reader, "multiKueue.workerLostTimeout", true, &settings->worker_lost_timeout_ms);
    take_list(reader, "multiKueue.clusterProfile.credentialsProviders", JSON_OBJECT,
              &settings->credential_providers);
    take_list(reader, "multiKueue.clusterProfile.accessProviders", JSON_OBJECT,
              &settings->credential_providers);
    JX_EACH (settings->credential_providers, provider) {
        if (!jx_str(provider, "name") || !jx_str(provider, "execConfig.command")) {
            refuse_option(reader, "multiKueue.clusterProfile",
                          "each provider needs a name and an execConfig.command");
        }
    }

    AUTO_FREE char *dispatcher = NULL;
    take_text(reader, "multiKueue.dispatcherName", is_given, "must be a name", &dispatcher);
    bool built_in = text_is(dispatcher, MANAGED_BY "-dispatcher-all-at-once") ||
                    text_is(dispatcher, MANAGED_BY "-dispatcher-incremental");
    settings->external_dispatcher = dispatcher && !built_in;
    if (built_in) {
        warn_of_option(reader, "multiKueue.dispatcherName",
                       "has no effect, since Davit chooses one worker itself");
    }
}

static void read_pods_ready(struct settings_reader *reader, struct settings *settings)
{
    bool enabled = !reader->v1beta1;
    if (reader->v1beta1) {
        take_flag(reader, "waitForPodsReady.enable", &enabled);
    }
    settings->pods_ready.timeout_set =
        take_duration(reader, "waitForPodsReady.timeout", false, &settings->pods_ready.timeout_ms);
    settings->pods_ready.recovery_timeout_ms = settings->pods_ready.timeout_ms;
    take_duration(reader, "waitForPodsReady.recoveryTimeout", true,
                  &settings->pods_ready.recovery_timeout_ms);
    take_flag(reader, "waitForPodsReady.blockAdmission", &settings->pods_ready.block_admission);

    AUTO_FREE char *order = NULL;
    take_text(reader, "waitForPodsReady.requeuingStrategy.timestamp", is_requeue_order,
              "must be Eviction or Creation", &order);
    settings->pods_ready.requeue_by_creation = text_is(order, "Creation");
    take_number(reader, "waitForPodsReady.requeuingStrategy.backoffLimitCount", 1,
                &settings->pods_ready.backoff_limit);
    take_number(reader, "waitForPodsReady.requeuingStrategy.backoffBaseSeconds", 1000,
                &settings->pods_ready.backoff_base_ms);
    take_number(reader, "waitForPodsReady.requeuingStrategy.backoffMaxSeconds", 1000,
                &settings->pods_ready.backoff_max_ms);
    if (!enabled) {
        settings->pods_ready.timeout_ms = 0;
        settings->pods_ready.recovery_timeout_ms = 0;
        settings->pods_ready.block_admission = false;
    }
}

static void read_fair_sharing(struct settings_reader *reader, struct settings *settings)
{
    settings->fair_sharing = has_section(reader, "fairSharing") && !reader->v1beta1;
    if (reader->v1beta1) {
        take_flag(reader, "fairSharing.enable", &settings->fair_sharing);
    }
    const char *path = "fairSharing.preemptionStrategies";
    take_list(reader, path, JSON_STRING, &settings->preemption_strategies);
    JX_EACH (settings->preemption_strategies, name) {
        if (!jx_is(name, "", "LessThanOrEqualToFinalShare") && !jx_is(name, "", "LessThanInitialShare")) {
            refuse_option(reader, path, "each must be LessThanOrEqualToFinalShare or LessThanInitialShare");
        }
    }
    if (json_array_size(settings->preemption_strategies) == 0) {
        json_decrefp(&settings->preemption_strategies);
    }
}

/* What is wrong with one rule, or NULL. */
static const char *transformation_fault(const json_t *rules, const json_t *rule)
{
    const char *input = jx_str(rule, "input");
    if (!text_is_qualified_name(input)) {
        return "input must name a resource";
    }
    if (jx_find(rules, "input", input) != rule) {
        return "input is transformed by an earlier rule";
    }
    if (jx_get(rule, "strategy") && !jx_is(rule, "strategy", "Retain") &&
        !jx_is(rule, "strategy", "Replace")) {
        return "strategy must be Retain or Replace";
    }
    if (jx_get(rule, "multiplyBy") && !text_is_qualified_name(jx_str(rule, "multiplyBy"))) {
        return "multiplyBy must name a resource";
    }
    const json_t *outputs = jx_get(rule, "outputs");
    json_auto_t *amounts = amounts_parse(outputs, NULL);
    if (outputs && (!json_is_object(outputs) || !amounts)) {
        return "outputs must give each resource a quantity of 0 or more";
    }
    size_t known =
        1 + (outputs != NULL) + (jx_get(rule, "strategy") != NULL) + (jx_get(rule, "multiplyBy") != NULL);
    return json_object_size(rule) > known ? "may have only input, strategy, multiplyBy and outputs" : NULL;
}

static bool is_quota_check(const char *text)
{
    return text_is(text, "BlockUndeclared") || text_is(text, "IgnoreUndeclared");
}

static void read_resources(struct settings_reader *reader, struct settings *settings)
{
    take_list(reader, "resources.excludeResourcePrefixes", JSON_STRING,
              &settings->excluded_resource_prefixes);
    AUTO_FREE char *check = NULL;
    take_text(reader, "resources.quotaCheckStrategy", is_quota_check,
              "must be BlockUndeclared or IgnoreUndeclared", &check);
    settings->ignores_undeclared = text_is(check, "IgnoreUndeclared");
    if (settings->ignores_undeclared && json_array_size(settings->excluded_resource_prefixes)) {
        refuse_option(reader, "resources.quotaCheckStrategy",
                      "IgnoreUndeclared leaves no use for excludeResourcePrefixes; remove one");
    }
    take_list(reader, "resources.transformations", JSON_OBJECT, &settings->resource_transformations);
    JX_EACH (settings->resource_transformations, rule) {
        const char *fault = transformation_fault(settings->resource_transformations, rule);
        if (fault) {
            AUTO_FREE char *path = xasprintf("resources.transformations[%zu]", JX_INDEX(rule));
            refuse_option(reader, path, fault);
        }
    }
    take_list(reader, "resources.deviceClassMappings", JSON_OBJECT, &settings->device_class_mappings);
    device_mappings_check(settings->device_class_mappings, reader->fault.code ? NULL : &reader->fault);
    JX_EACH (settings->device_class_mappings, mapping) {
        if (json_array_size(jx_get(mapping, "sources"))) {
            AUTO_FREE char *path = xasprintf("resources.deviceClassMappings[%zu].sources", JX_INDEX(mapping));
            warn_of_option(reader, path,
                           "is not implemented in Davit, so jobs that ask for these classes wait");
        }
    }
}

/* Kueue's name for a kind: "batch/job". */
static char *framework_name(const struct job_kind *kind)
{
    AUTO_FREE char *name =
        xasprintf("%.*s/%s", (int)strcspn(kind->api_version, "/"), kind->api_version, kind->name);
    return text_lower(name);
}

/* Kinds from `declared_from` on come from this file, which is wish enough to have them managed. */
static void read_frameworks(struct settings_reader *reader, struct settings *settings, size_t declared_from)
{
    json_auto_t *names = NULL;
    take_list(reader, "integrations.frameworks", JSON_STRING, &names);
    if (!names) {
        return;
    }
    json_auto_t *known = json_pack("[s]", HYPERJOB_FRAMEWORK);
    json_decref(settings->frameworks);
    settings->frameworks = json_array();
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        AUTO_FREE char *name = framework_name(kind);
        if (kind->managed_by_path && (i >= declared_from || jx_has(names, name))) {
            json_array_append_new(known, jx_text(name));
            json_array_append_new(settings->frameworks, jx_textf("%s/%s", kind->api_version, kind->resource));
        }
    }
    JX_EACH (names, name) {
        bool has_pods = jx_is(name, "", POD_FRAMEWORK);
        for (const struct serving_kind *const *kind = serving_kinds; *kind; kind++) {
            has_pods |= jx_is(name, "", (*kind)->framework);
        }
        if (has_pods) {
            json_array_append(settings->frameworks, name);
        } else if (!jx_has(known, json_string_value(name))) {
            AUTO_FREE char *what = xasprintf("Davit does not manage %s", json_string_value(name));
            warn_of_option(reader, "integrations.frameworks", what);
        }
    }
}

static void take_selector(struct settings_reader *reader, const char *path, json_t **kept)
{
    json_auto_t *selector = take_option(reader, path);
    struct error err = {0};
    if (selector && !selector_check(selector, &err)) {
        refuse_option(reader, path, err.message);
    } else if (selector) {
        json_decref(*kept);
        *kept = json_incref(selector);
    }
}

static void read_scope(struct settings_reader *reader, struct settings *settings)
{
    take_text(reader, "namespace", text_is_dns_label, "must be the name of a namespace",
              &settings->namespace);
    take_flag(reader, "manageJobsWithoutQueueName", &settings->manage_jobs_without_queue);
    take_selector(reader, "managedJobsNamespaceSelector", &settings->managed_namespaces);
}

static void read_copied_labels(struct settings_reader *reader, struct settings *settings)
{
    const char *path = "integrations.labelKeysToCopy";
    take_list(reader, path, JSON_STRING, &settings->copied_labels);
    JX_EACH (settings->copied_labels, key) {
        if (!text_is_qualified_name(json_string_value(key)) ||
            text_starts(json_string_value(key), "davit.dev/")) {
            refuse_option(reader, path, "each must be a label's key, and not one of davit.dev");
        }
    }
}

static void read_metrics(struct settings_reader *reader, struct settings *settings)
{
    bool exports_resources = true;
    take_flag(reader, "metrics.enableClusterQueueResources", &exports_resources);
    if (!exports_resources) {
        warn_of_option(reader, "metrics.enableClusterQueueResources", "Davit always exports these series");
    }
    if (!has_section(reader, "metrics.localQueueMetrics")) {
        return;
    }
    bool enabled = false; /* As in Kueue, once the section is there. */
    take_flag(reader, "metrics.localQueueMetrics.enable", &enabled);
    settings->hides_local_queues = !enabled;
    take_selector(reader, "metrics.localQueueMetrics.localQueueSelector", &settings->measured_local_queues);
}

/* The sections that we read from, outer ones first. */
static const char *const sections[] = {
    "davit",
    "admissionFairSharing",
    "fairSharing",
    "metrics",
    "metrics.localQueueMetrics",
    "tls",
    "integrations",
    "resources",
    "multiKueue",
    "multiKueue.clusterProfile",
    "waitForPodsReady",
    "waitForPodsReady.requeuingStrategy",
    "objectRetentionPolicies",
    "objectRetentionPolicies.workloads",
};

static void warn_of_the_rest(struct settings_reader *reader)
{
    static const char *const no_effect = "has no effect in Davit";
    for (size_t i = COUNT_OF(sections); i-- > 0;) {
        json_auto_t *section = has_section(reader, sections[i]) ? take_option(reader, sections[i]) : NULL;
        jx_set(reader->file, sections[i], NULL);
        JX_EACH_KEY (section, option, value) {
            AUTO_FREE char *path = xasprintf("%s.%s", sections[i], option);
            warn_of_option(reader, path, no_effect);
        }
    }
    JX_EACH_KEY (reader->file, option, value) {
        warn_of_option(reader, option, no_effect);
    }
}

static void read_file(struct settings_reader *reader, struct settings *settings)
{
    json_auto_t *version = take_option(reader, "apiVersion");
    json_auto_t *kind = take_option(reader, "kind");
    reader->v1beta1 = jx_is(version, "", CONFIG_GROUP "/v1beta1");
    if (!jx_is(kind, "", "Configuration")) {
        refuse_option(reader, "kind", "must be Configuration");
    }
    if (!reader->v1beta1 && !jx_is(version, "", CONFIG_GROUP "/v1beta2")) {
        refuse_option(reader, "apiVersion", "must be " CONFIG_GROUP "/v1beta2");
    }
    size_t built_in_kinds = kinds_count();
    read_scope(reader, settings);
    read_davit(reader, settings);
    read_frameworks(reader, settings, built_in_kinds);
    read_external_frameworks(reader, settings);
    read_copied_labels(reader, settings);
    read_usage(reader, settings);
    read_metrics(reader, settings);
    read_tls(reader, settings);
    read_multikueue(reader, settings);
    read_pods_ready(reader, settings);
    read_fair_sharing(reader, settings);
    read_resources(reader, settings);
    take_duration(reader, "objectRetentionPolicies.workloads.afterFinished", true,
                  &settings->retain_finished_ms);
    take_duration(reader, "objectRetentionPolicies.workloads.afterDeactivatedByKueue", true,
                  &settings->retain_deactivated_ms);
    warn_of_the_rest(reader);
}

bool settings_load(struct settings *settings, const char *text, size_t length, json_t *warnings,
                   struct error *err)
{
    json_auto_t *documents = yaml_to_json_all(text, length, err);
    if (!documents) {
        return false;
    }
    if (json_array_size(documents) == 0) {
        return true;
    }
    /* A copy, because YAML aliases share what reading takes apart. */
    json_auto_t *file = jx_clone(json_array_get(documents, 0));
    if (json_array_size(documents) > 1 || !json_is_object(file)) {
        return error_set(err, ERROR_INVALID, "the file must hold one object, of kind Configuration");
    }
    struct settings_reader reader = {.file = file, .warnings = warnings};
    read_file(&reader, settings);
    return !reader.fault.code || error_set(err, ERROR_INVALID, "%s", reader.fault.message);
}
