#include "manager/jobs/jobs.h"

#include <string.h>

#include "common/base/log.h"
#include "manager/catalog/ownership.h"
#include "manager/jobs/source.h"
#include "manager/jobs/split/entry.h"
#include "manager/jobs/split/split.h"

struct jobs {
    struct dispatch_env env;
    struct job_source *sources;
    size_t count;
};

static void link_free(void *pointer)
{
    struct job_link *link = pointer;
    free(link->workload_key);
    free(link->refusal);
    free(link->refused_attempt);
    free(link->unqueued);
    free(link);
}

static void on_job(void *arg, const char *key, const json_t *job)
{
    struct job_source *source = arg;
    struct job_link *link = map_get(&source->links, key);
    AUTO_FREE char *workload_key = job ? job_workload_key(source->kind, job) : NULL;
    if (link && !text_is(link->workload_key, workload_key)) {
        dispatch_touch(source->dispatch, link->workload_key);
        split_recheck(source, key);
        if (source->started && map_get(&source->splits, key)) {
            reconciler_touch(source->reconciler, key);
        }
        link_free(map_remove(&source->links, key));
        link = NULL;
    }
    if (job && !link) {
        link = NEW(struct job_link);
        link->workload_key = xstrdup(workload_key);
        map_put(&source->links, key, link);
    }
    if (link) {
        job_source_touch(source, key, link);
    }
}

static void on_synced(void *arg)
{
    struct job_source *source = arg;
    const struct error *fault = cache_fault(source->cache);
    if (fault && fault->code == ERROR_FORBIDDEN) {
        log_warn("jobs of this kind cannot be read; grant the manager's account access", "kind",
                 source->kind->name, "error", fault->message);
    }
    if (!fault && !source->listed) {
        source->listed = true;
        dispatch_touch_owned(source->dispatch, &source->owner);
    }
}

static void on_unreadable(void *arg, const json_t *stub, const struct error *err)
{
    const struct job_source *source = arg;
    if (object_label(stub, LABEL_QUEUE)) {
        events_warning(source->env->events, stub, "Unreadable",
                       "Davit cannot read this job (%s); remove that value and submit it again",
                       err->message);
    }
}

static const struct cache_listener job_listener = {
    .changed = on_job, .synced = on_synced, .unreadable = on_unreadable};

static bool keep_job(void *arg, json_t *job)
{
    const struct job_source *source = arg;
    return job_may_be_ours(source->env->settings, source->kind, job);
}

static void follow_discovery(void *arg)
{
    struct jobs *jobs = arg;
    for (struct job_source *source = jobs->sources; source < jobs->sources + jobs->count; source++) {
        const struct job_kind *kind = source->kind;
        bool served = discovery_serves(jobs->env.discovery, kind->api_version, kind->resource);
        if (served && !source->cache) {
            AUTO_FREE char *path = kube_path(kind->api_version, kind->resource, NULL, NULL);
            source->cache =
                cache_new(jobs->env.api,
                          &(struct cache_spec){.watch.path = path, .keep = keep_job, .keep_arg = source});
            cache_listen(source->cache, &job_listener, source);
        } else if (!served && source->cache) {
            cache_free(source->cache);
            source->cache = NULL;
            source->listed = false;
            map_clear(&source->links, link_free);
            dispatch_touch_owned(source->dispatch, &source->owner);
        }
    }
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    struct jobs *jobs = arg;
    bool affects_all = kind == CATALOG_TOPOLOGY || kind == CATALOG_FLAVOR ||
                       kind == CATALOG_WORKLOAD_PRIORITY || kind == CATALOG_POD_PRIORITY ||
                       kind == CATALOG_TRAINING_RUNTIME || kind == CATALOG_CLUSTER_TRAINING_RUNTIME;
    if (!key || (!affects_all && kind != CATALOG_NAMESPACE)) {
        return;
    }
    AUTO_FREE char *prefix = affects_all ? xstrdup("") : xasprintf("%s/", key);
    for (size_t i = 0; i < jobs->count; i++) {
        job_source_touch_all(&jobs->sources[i], prefix);
    }
}

struct jobs *jobs_new(const struct dispatch_env *env, struct dispatch *dispatch)
{
    struct jobs *jobs = NEW(struct jobs);
    *jobs = (struct jobs){.env = *env, .sources = xcalloc(kinds_count(), sizeof(struct job_source))};
    for (size_t i = 0; i < kinds_count(); i++) {
        const struct job_kind *kind = kinds_at(i);
        if (settings_manages_kind(env->settings, kind)) {
            struct job_source *source = &jobs->sources[jobs->count++];
            *source = (struct job_source){
                .owner = {.ops = &job_owner_ops,
                          .api_version = kind->api_version,
                          .kind = kind->name,
                          .resource = kind->resource,
                          .copy_kinds = {kind}},
                .kind = kind,
                .dispatch = dispatch,
                .env = &jobs->env,
                .reconciler = reconciler_new(env->clock, reconcile_job, source),
            };
            dispatch_add_owner(dispatch, &source->owner);
        }
    }
    discovery_listen(env->discovery, follow_discovery, jobs);
    catalog_listen(env->catalog, on_catalog, jobs);
    follow_discovery(jobs);
    return jobs;
}

void jobs_free(struct jobs *jobs)
{
    if (!jobs) {
        return;
    }
    discovery_unlisten(jobs->env.discovery, jobs);
    catalog_unlisten(jobs->env.catalog, jobs);
    for (size_t i = 0; i < jobs->count; i++) {
        cache_free(jobs->sources[i].cache);
        reconciler_free(jobs->sources[i].reconciler);
        map_clear(&jobs->sources[i].links, link_free);
        map_clear(&jobs->sources[i].splits, split_entry_free);
    }
    free(jobs->sources);
    free(jobs);
}
