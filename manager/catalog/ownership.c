#include "manager/catalog/ownership.h"

#include "common/base/names.h"
#include "common/base/object.h"

static bool has_started(const struct job_kind *kind, const json_t *job)
{
    return object_annotation(job, kind ? ANNOTATION_STARTED : ANNOTATION_PARTS) != NULL;
}

bool job_is_copy(const json_t *job)
{
    return object_label(job, LABEL_ORIGIN) && object_label(job, LABEL_ATTEMPT);
}

bool job_asks_for_queue(const struct settings *settings, const struct job_kind *kind, const json_t *job)
{
    /* As in Kueue, an empty label names no queue. But a job that runs is not dropped for that. */
    const char *queue = object_label(job, LABEL_QUEUE);
    if (queue && (*queue || has_started(kind, job))) {
        return true;
    }
    if (!job || job_is_copy(job)) {
        return false;
    }
    if (!kind) {
        return settings->manage_jobs_without_queue;
    }
    /* No other controller would run a job whose managedBy names Davit. */
    return job_is_delegated(kind, job) ||
           (settings->manage_jobs_without_queue && job_is_claimable(kind, job));
}

bool job_may_be_ours(const struct settings *settings, const struct job_kind *kind, const json_t *job)
{
    return !(kind && job_is_child(job)) && job_asks_for_queue(settings, kind, job);
}

bool job_is_in_scope(const struct catalog *catalog, const struct settings *settings,
                     const struct job_kind *kind, const char *namespace, const json_t *stored)
{
    return (!kind || settings_manages_kind(settings, kind)) &&
           (has_started(kind, stored) || catalog_manages_namespace(catalog, namespace));
}

bool job_is_ours(const struct catalog *catalog, const struct settings *settings, const struct job_kind *kind,
                 const json_t *job)
{
    return job_may_be_ours(settings, kind, job) &&
           job_is_in_scope(catalog, settings, kind, object_namespace(job), job);
}

bool namespace_takes_unlabelled(const struct catalog *catalog, const struct settings *settings,
                                const char *namespace)
{
    return catalog_manages_namespace(catalog, namespace) &&
           (settings->manage_jobs_without_queue ||
            catalog_get(catalog, CATALOG_LOCAL_QUEUE, namespace, "default"));
}
