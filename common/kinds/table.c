#include "common/base/object.h"
#include "common/kinds/abilities.h"
#include "common/kinds/hooks.h"
#include "common/kinds/pod.h"

static const struct job_kind *const built_in[] = {
    &batch_job_kind,   &jobset_kind,      &tf_job_kind,      &pytorch_job_kind, &xgboost_job_kind,
    &paddle_job_kind,  &jax_job_kind,     &mpi_job_kind,     &train_job_kind,   &ray_job_kind,
    &ray_cluster_kind, &ray_service_kind, &app_wrapper_kind, &volcano_job_kind, &pod_kind,
};

static const struct job_kind **configured;
static size_t configured_count;

size_t kinds_count(void)
{
    return COUNT_OF(built_in) + configured_count;
}

const struct job_kind *kinds_at(size_t index)
{
    return index < COUNT_OF(built_in) ? built_in[index] : configured[index - COUNT_OF(built_in)];
}

const struct job_kind *kinds_find(const char *api_version, const char *name)
{
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (text_is(kind->name, name) && text_is(kind->api_version, api_version)) {
            return kind;
        }
    }
    return NULL;
}

void kinds_register(const struct job_kind *kind)
{
    configured = xreallocarray(configured, configured_count + 1, sizeof(const struct job_kind *));
    configured[configured_count++] = kind;
}

const char *kinds_resource_of(const char *api_version, const char *name)
{
    const struct job_kind *kind = kinds_find(api_version, name);
    if (kind) {
        return kind->resource;
    }
    if (text_is(api_version, train_job_kind.api_version) && text_is(name, "TrainingRuntime")) {
        return "trainingruntimes";
    }
    if (text_is(api_version, "v1") && text_is(name, "PersistentVolumeClaim")) {
        return "persistentvolumeclaims";
    }
    for (size_t i = 0; i < gang_schedulers_count(); i++) {
        const struct gang_scheduler *scheduler = gang_schedulers_at(i);
        if (text_is(scheduler->api_version, api_version) && text_is(scheduler->kind, name)) {
            return scheduler->resource;
        }
    }
    return NULL;
}

const struct job_kind *job_parent_kind(const json_t *job)
{
    const json_t *owner = object_controller(job);
    const struct job_kind *kind = kinds_find(jx_str(owner, "apiVersion"), jx_str(owner, "kind"));
    /* A Pod's quota does not cover what it submits. */
    return kind == &pod_kind ? NULL : kind;
}
