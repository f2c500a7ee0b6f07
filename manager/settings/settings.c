#include "manager/settings/settings.h"

#include "common/base/object.h"
#include "common/kinds/kind.h"
#include "common/kinds/serving.h"

static const int64_t minute_ms = 60000;
static const int64_t day_ms = 86400000;

void settings_init(struct settings *settings)
{
    *settings = (struct settings){
        .namespace = xstrdup("davit-system"),
        .multikueue_origin = xstrdup("multikueue"),
        .worker_lost_timeout_ms = 15 * minute_ms,
        .start_deadline_ms = 10 * minute_ms,
        .starvation_ms = 5 * minute_ms,
        .fence_lease_ms = 2 * minute_ms,
        .keep_succeeded_ms = day_ms,
        .keep_failed_ms = day_ms,
        .keep_unclaimed_ms = day_ms,
        .max_kept_copies = 1000,
        .exec_plugins = json_array(),
        .pods_ready = {.timeout_ms = 30 * minute_ms,
                       .recovery_timeout_ms = 30 * minute_ms,
                       .backoff_limit = 5,
                       .backoff_base_ms = minute_ms,
                       .backoff_max_ms = 60 * minute_ms},
        .retain_finished_ms = -1,
        .retain_deactivated_ms = -1,
    };
}

void settings_clear(struct settings *settings)
{
    free(settings->namespace);
    free(settings->origin);
    free(settings->multikueue_origin);
    free(settings->kubeconfig_folder);
    free(settings->default_pod_security);
    json_decref(settings->exec_plugins);
    json_decref(settings->credential_providers);
    json_decref(settings->managed_namespaces);
    json_decref(settings->frameworks);
    json_decref(settings->preemption_strategies);
    json_decref(settings->excluded_resource_prefixes);
    json_decref(settings->resource_transformations);
    json_decref(settings->resources_without_room);
    json_decref(settings->device_class_mappings);
    json_decref(settings->copied_labels);
    json_decref(settings->measured_local_queues);
    json_decref(settings->usage.resource_weights);
    json_decref(settings->tls.ciphers);
    json_decref(settings->tls.groups);
    *settings = (struct settings){0};
}

bool settings_measures(const struct settings *settings, const json_t *local_queue)
{
    return local_queue && !settings->hides_local_queues &&
           (!settings->measured_local_queues ||
            selector_matches(settings->measured_local_queues, jx_get(local_queue, "metadata.labels")));
}

bool settings_manages_kind(const struct settings *settings, const struct job_kind *kind)
{
    AUTO_FREE char *api = xasprintf("%s/%s", kind->api_version, kind->resource);
    return kind->managed_by_path && (!settings->frameworks || jx_has(settings->frameworks, api));
}

bool settings_manages_pods_of(const struct settings *settings, const struct serving_kind *kind)
{
    return !settings->frameworks || jx_has(settings->frameworks, kind ? kind->framework : POD_FRAMEWORK);
}

bool settings_manages_any_pods(const struct settings *settings)
{
    bool any = settings_manages_pods_of(settings, NULL);
    for (const struct serving_kind *const *kind = serving_kinds; *kind; kind++) {
        any |= settings_manages_pods_of(settings, *kind);
    }
    return any;
}
