/* What a copy is made of, and what must be so before it is sent. */
#include <string.h>

#include "common/kinds/abilities.h"
#include "common/kinds/pod_security.h"
#include "manager/dispatch/internal.h"
#include "manager/workload/pod_counts.h"

enum {
    EARLIER_ATTEMPTS_CHECKED = 8
};

char *copy_kind_path(const char *api_version, const char *kind, const char *namespace, const char *name)
{
    const char *resource = text_is(api_version, KUEUE_API)
                               ? "workloads"
                               : kinds_resource_of(text_or(api_version, ""), text_or(kind, ""));
    return resource ? kube_path(api_version, resource, namespace, name) : NULL;
}

char *copy_path(const json_t *object, const char *namespace, const char *name)
{
    return copy_kind_path(jx_str(object, "apiVersion"), jx_str(object, "kind"), namespace, name);
}

char *copy_object_path(const struct copy_object *object, const char *namespace)
{
    return text_or(object->name, NULL)
               ? copy_kind_path(object->api_version, object->kind, namespace, object->name)
               : NULL;
}

bool copy_is_job(const json_t *object)
{
    return kinds_find(text_or(jx_str(object, "apiVersion"), ""), text_or(jx_str(object, "kind"), "")) != NULL;
}

bool worker_runs_kueue(const struct worker *worker)
{
    return !worker->is_manager && jx_has(worker->abilities, ABILITY_KUEUE);
}

static json_t *pods_needed(const struct reconcile *reconcile)
{
    json_t *needed = json_object();
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        struct pod_counts pod_counts = pod_counts_of(
            reconcile->workload, pod_set, reconcile->owner->reclaimable, &reconcile->view.report->pods);
        json_object_set_new(needed, pod_counts.name, json_integer(pod_counts.needed));
    }
    return needed;
}

bool launch_allowed(const struct reconcile *reconcile, const json_t *edit, struct error *err)
{
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const struct owner *owner = reconcile->tracked->owner;
    const json_t *namespace =
        catalog_get(env->catalog, CATALOG_NAMESPACE, NULL, object_namespace(reconcile->workload));
    struct pod_security policy = pod_security_of(namespace, env->settings->default_pod_security);
    if (!namespace) {
        return error_set(err, ERROR_NOT_FOUND, "the manager has yet to see its namespace");
    }
    const json_t *pieces = edit ? edit : reconcile->owner->templates;
    return pieces ? pod_security_check(&policy, pieces, err)
                  : pod_security_check_job(&policy, kinds_find(owner->api_version, owner->kind),
                                           reconcile->owner->object, catalog_lookup(env->catalog), err);
}

/* A job that was admitted for its remaining work keeps its own parallelism, since that work bounds its pods.
 * To raise it later would have a worker's Kueue stop the copy. */
static void keep_counts(const struct reconcile *reconcile, const json_t *needed, json_t *infos)
{
    JX_EACH (jx_get(reconcile->workload, "spec.podSets"), pod_set) {
        const char *name = workload_set_name(pod_set);
        if (!jx_get(pod_set, "minCount") && json_integer_value(json_object_get(needed, name)) <=
                                                workload_granted(reconcile->workload, pod_set)) {
            json_object_del(json_object_get(infos, name), "count");
        }
    }
}

/* NULL if there is no assignment. */
static json_t *values_by_level(const struct topology_assignment *assignment)
{
    json_t *by_level = assignment->levels ? json_object() : NULL;
    JX_EACH (assignment->levels, level) {
        json_auto_t *seen = json_object();
        json_t *values = json_array();
        for (size_t i = 0; i < assignment->count; i++) {
            json_t *value = json_array_get(assignment->domains[i].values, JX_INDEX(level));
            if (!json_object_get(seen, json_string_value(value))) {
                json_object_set(seen, json_string_value(value), value);
                json_array_append(values, value);
            }
        }
        json_object_set_new(by_level, json_string_value(level), values);
    }
    return by_level;
}

static json_t *domains_by_set(const json_t *workload)
{
    json_t *by_set = json_object();
    AUTO_PLACEMENT *placement = workload_placement(workload);
    for (size_t i = 0; placement && i < placement->set_count; i++) {
        json_object_set_new(by_set, placement->sets[i].name, values_by_level(&placement->sets[i].topology));
    }
    return by_set;
}

/* A job that has had trouble on this worker goes without, in case the preference was the cause: a policy
 * there may forbid it. */
static json_t *preferred_nodes(const struct reconcile *reconcile)
{
    const struct tracked *tracked = reconcile->tracked;
    return tracked->cluster && !json_object_get(tracked->setbacks, tracked->cluster)
               ? scheduler_preferred_nodes(reconcile->dispatch->env.scheduler, tracked->key)
               : NULL;
}

json_t *launch_plan(const struct reconcile *reconcile, struct error *err)
{
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const struct worker *worker = reconcile->view.worker;
    const json_t *job = reconcile->owner->object;
    bool runs_kueue = worker_runs_kueue(worker);
    json_auto_t *infos = workload_infos(reconcile->workload, env->catalog, !runs_kueue);
    /* Beside its original a copy needs another name: one no longer than a kind's limit let the original be.
     */
    AUTO_FREE char *digest = worker->is_manager ? text_digest(object_uid(job), 5) : NULL;
    AUTO_FREE char *suffix = digest ? xasprintf("-%s", digest) : xstrdup("");
    AUTO_FREE char *name = xasprintf("%.*s%s", digest ? 40 : 253, object_name(job), suffix);
    char *cut_at_dot = strstr(name, ".-");
    if (cut_at_dot) {
        *cut_at_dot = '-';
    }
    bool runs = reconcile->tracked->run && copy_progress(&reconcile->tracked->run->copy) == COPY_RUNNING;
    bool repeated = workload_evictions(reconcile->workload) > 0;
    bool resumes = reconcile->owner->progress && (repeated || !runs);
    json_auto_t *needed = runs || resumes ? pods_needed(reconcile) : NULL;
    if (resumes && !runs) {
        keep_counts(reconcile, needed, infos);
    }
    json_auto_t *avoided_nodes = worker_avoided_nodes(worker);
    json_auto_t *kept_claims = made_claims_kept(reconcile, name);
    json_auto_t *preferred = runs ? NULL : preferred_nodes(reconcile);
    json_auto_t *domains = domains_by_set(reconcile->workload);
    struct copy_options options = {
        .name = name,
        .origin = env->settings->origin,
        /* A reclaimed copy keeps the marks that it was made with. */
        .job_uid = text_or(reconcile->view.report->job_uid, object_uid(job)),
        .attempt = reconcile->tracked->attempt,
        .repeated = repeated,
        .resumes = resumes,
        .attempt_number = workload_evictions(reconcile->workload) + 1,
        .avoided_nodes = avoided_nodes,
        .preferred_nodes = preferred,
        .domains = domains,
        .kept_claims = kept_claims,
        .fence = lost_policy(job, reconcile->view.route.local_queue) == LOST_FENCE,
        .keep_queue_label = runs_kueue,
        .infos = infos,
        .needed = needed,
        .abilities = worker->abilities,
        .worker_settings = worker->settings,
        .lookup = catalog_lookup(env->catalog),
    };
    return reconcile->tracked->owner->ops->build(reconcile->tracked->owner, reconcile->workload, &options,
                                                 suffix, err);
}

const char *launch_earlier_copy(const struct reconcile *reconcile)
{
    int64_t evictions = workload_evictions(reconcile->workload);
    for (int64_t back = 1; back <= evictions && back <= EARLIER_ATTEMPTS_CHECKED; back++) {
        struct attempt earlier = workload_attempt_at(reconcile->workload, evictions - back);
        MAP_EACH (roster_workers(reconcile->dispatch->env.roster), at) {
            const struct worker *worker = at.value;
            AUTO_REPORT *report =
                worker_report(worker->fresh && worker->reachable ? worker : NULL, earlier.text);
            if (report->pods.live > 0 || copy_report_jobs(report)) {
                return worker->name;
            }
        }
    }
    return inherited_elsewhere(reconcile, false);
}
