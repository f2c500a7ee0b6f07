/* Watches the queued Pods and their parents, and sorts the Pods into groups. */
#include "manager/pods/pods.h"

#include "manager/pods/controller.h"
#include "manager/workload/job_reference.h"
#include <string.h>

const char *const pods_rights[] = {
    "patch pods/status",      "list pods", "watch pods", "patch pods", "delete pods",
    "list statefulsets.apps", NULL};

const struct parent_source *pods_parents_of(const struct pods *pods, const struct pod_group *group)
{
    const struct serving_kind *kind = pod_group_parent_kind(group);
    return !kind ? NULL : &pods->parents[kind != pods->parents[0].kind];
}

bool pods_know(const struct pods *pods, const struct pod_group *group)
{
    const struct parent_source *parents = pods_parents_of(pods, group);
    return pods->cache && cache_synced(pods->cache) &&
           (!parents || (parents->cache && cache_synced(parents->cache)));
}

json_t *pods_parent(const struct pods *pods, const struct pod_group *group)
{
    const struct parent_source *parents = pods_parents_of(pods, group);
    AUTO_FREE char *key = xasprintf("%s/%s", group->namespace, group->name);
    json_auto_t *parent = parents && parents->cache ? cache_get(parents->cache, key) : NULL;
    return parent && !object_deleting(parent) ? json_incref(parent) : NULL;
}

json_t *pods_pod(void *pods, const struct pod_group *group, const struct pod_member *member)
{
    AUTO_FREE char *key = xasprintf("%s/%s", group->namespace, member->name);
    return cache_get(((struct pods *)pods)->cache, key);
}

struct group_view pods_view(struct pods *pods, const struct pod_group *group, const json_t *parent,
                            const json_t *workload, const struct copy_report *report)
{
    const char *cluster = workload_cluster(workload);
    return (struct group_view){.group = group,
                               .parent = parent,
                               .workload = workload,
                               .report = report,
                               .worker = cluster ? roster_find(pods->env.roster, cluster) : NULL,
                               .catalog = pods->env.catalog,
                               .pod = pods_pod,
                               .pod_arg = pods,
                               .now_ms = clock_now_ms(pods->env.clock),
                               .wall_ms = clock_wall_ms(pods->env.clock)};
}

bool pods_leave_alone(const struct pods *pods, const json_t *workload)
{
    const char *queue = workload_cluster_queue(workload);
    const json_t *admitted = condition_find(jx_get(workload, "status"), "Admitted");
    return queue && workload_is_group(workload) && workload_job(workload).serving &&
           !object_label(workload, LABEL_FORMAT) && !jx_is(admitted, "message", "") &&
           catalog_route_from(pods->env.catalog, queue).dispatch_check &&
           (workload_cluster(workload) || jx_get(workload, "status.nominatedClusterNames.0"));
}

/* A Workload is named after its parent's UID, but outlives one that is deleted with --cascade=orphan. Returns
 * a new key, or NULL. */
static char *inherited_workload(struct pods *pods, const struct pod_group *group, const json_t *parent)
{
    AUTO_FREE char *job = xasprintf("%s/%s", group->namespace, group->name);
    json_auto_t *keys = dispatch_workloads_of(pods->dispatch, &pods->owner, job);
    JX_EACH (keys, key) {
        json_auto_t *workload = cache_get(dispatch_workloads(pods->dispatch), json_string_value(key));
        if (workload && pod_group_inherits(group, parent, workload)) {
            return xstrdup(json_string_value(key));
        }
    }
    return NULL;
}

void pods_name_workload(struct pods *pods, struct pod_group *group)
{
    const struct pod_member *only =
        group->form == GROUP_OF_ONE ? map_get(&group->members, group->name) : NULL;
    json_auto_t *speaker = only ? pods_pod(pods, group, only) : pods_parent(pods, group);
    AUTO_FREE char *key = pod_group_workload_key(group, speaker);
    if (pod_group_parent_kind(group) && !map_get(cache_keys(dispatch_workloads(pods->dispatch)), key)) {
        AUTO_FREE char *inherited = inherited_workload(pods, group, speaker);
        if (inherited) {
            text_replace(&key, inherited);
        }
    }
    if (group->workload_key) {
        free(map_remove(&pods->group_by_workload, group->workload_key));
        dispatch_touch(pods->dispatch, group->workload_key);
    }
    if (key && map_size(&group->members)) {
        free(map_remove(&pods->group_by_workload, key));
        map_put(&pods->group_by_workload, key, pod_group_key(group));
    }
    text_replace(&group->workload_key, key);
}

static void touch(struct pods *pods, const char *key, struct pod_group *group)
{
    pods_name_workload(pods, group);
    if (group->workload_key) {
        dispatch_touch(pods->dispatch, group->workload_key);
    }
    if (pods->started) {
        reconciler_touch(pods->reconciler, key);
    }
}

void pods_touch_all(struct pods *pods, const char *key_prefix)
{
    MAP_EACH (&pods->groups, at) {
        if (text_starts(at.key, key_prefix)) {
            touch(pods, at.key, at.value);
        }
    }
}

static void on_pod(void *arg, const char *pod_key, const json_t *pod)
{
    struct pods *pods = arg;
    const char *name = strchr(pod_key, '/') + 1;
    AUTO_FREE char *old_key = map_remove(&pods->group_of, pod_key);
    struct pod_group *old = map_get(&pods->groups, old_key);
    struct pod_member *before = old ? map_remove(&old->members, name) : NULL;
    struct pod_group *group = pod ? pod_group_of(pod) : NULL;
    char *key = group ? pod_group_key(group) : NULL;
    if (map_get(&pods->groups, key)) {
        pod_group_free(group);
        group = map_get(&pods->groups, key);
    }
    if (group) {
        map_put(&pods->groups, key, group);
        map_put(&pods->group_of, pod_key, key);
        map_put(&group->members, name, pod_member_new(pod, before));
        touch(pods, key, group);
    }
    pod_member_free(before);
    if (old && old != group) {
        touch(pods, old_key, old);
    }
    if (old && !map_size(&old->members)) {
        pod_group_free(map_remove(&pods->groups, old_key));
    }
}

static void on_synced(void *arg)
{
    struct pods *pods = arg;
    pods_touch_all(pods, "");
    dispatch_touch_owned(pods->dispatch, &pods->owner);
}

static void on_unreadable(void *arg, const json_t *stub, const struct error *err)
{
    events_warning(((struct pods *)arg)->env.events, stub, "Unreadable",
                   "Davit cannot read this Pod (%s); remove that value and submit it again", err->message);
}

static void on_parent(void *arg, const char *key, UNUSED const json_t *parent)
{
    struct pods *pods = ((struct parent_source *)arg)->pods;
    AUTO_FREE char *prefix = xasprintf("%s ", key);
    pods_touch_all(pods, prefix);
    /* Its groups that have no Pods are known only by their Workloads. */
    dispatch_touch_job(pods->dispatch, &pods->owner, key);
}

static void on_parents_synced(void *arg)
{
    on_synced(((struct parent_source *)arg)->pods);
}

/* One that had the label before Davit queued its kind has no such mark, and is left alone. */
static bool keep_parent(void *arg, json_t *parent)
{
    const struct serving_kind *kind = ((struct parent_source *)arg)->kind;
    json_object_del(parent, "status");
    return serving_parent_of(jx_get(parent, kind->template_paths[0])) == kind;
}

static const struct cache_listener pod_listener = {
    .changed = on_pod, .synced = on_synced, .unreadable = on_unreadable};
static const struct cache_listener parent_listener = {.changed = on_parent, .synced = on_parents_synced};

/* A watch is never given up: an API server that has just started may leave a CRD out of discovery, and a
 * group whose parent is gone is stopped. */
static void watch(void *arg)
{
    struct pods *pods = arg;
    if (!rights_granted(pods->rights)) {
        return;
    }
    if (!pods->cache) {
        pods->cache =
            cache_new(pods->env.api, &(struct cache_spec){.watch = {"/api/v1/pods", KEY_MANAGED "=true"}});
        cache_listen(pods->cache, &pod_listener, pods);
    }
    for (struct parent_source *source = pods->parents; source < pods->parents + COUNT_OF(pods->parents);
         source++) {
        const struct serving_kind *kind = source->kind;
        if (!source->cache && settings_manages_pods_of(pods->env.settings, kind) &&
            discovery_serves(pods->env.discovery, kind->api_version, kind->resource)) {
            AUTO_FREE char *path = kube_path(kind->api_version, kind->resource, NULL, NULL);
            source->cache = cache_new(
                pods->env.api,
                &(struct cache_spec){.watch = {path, LABEL_QUEUE}, .keep = keep_parent, .keep_arg = source});
            cache_listen(source->cache, &parent_listener, source);
        }
    }
}

void pods_rights_changed(struct pods *pods)
{
    watch(pods);
}

static void on_catalog(void *arg, enum catalog_kind kind, const char *key)
{
    if (key && (kind == CATALOG_TOPOLOGY || kind == CATALOG_FLAVOR || kind == CATALOG_WORKLOAD_PRIORITY ||
                kind == CATALOG_POD_PRIORITY)) {
        pods_touch_all(arg, "");
    } else if (key && kind == CATALOG_NAMESPACE) {
        AUTO_FREE char *prefix = xasprintf("%s/", key);
        pods_touch_all(arg, prefix);
    }
}

struct pods *pods_new(const struct dispatch_env *env, struct dispatch *dispatch, const struct rights *rights)
{
    struct pods *pods = NEW(struct pods);
    *pods = (struct pods){
        .owner = {.ops = &pod_owner_ops,
                  .api_version = "v1",
                  .kind = "Pod",
                  .resource = "pods",
                  .copy_kinds = {&pod_kind}},
        .env = *env,
        .dispatch = dispatch,
        .rights = rights,
        .parents = {{pods, &stateful_set_kind}, {pods, &leader_worker_set_kind}},
        .reconciler = reconciler_new(env->clock, reconcile_pod_group, pods),
    };
    dispatch_add_owner(dispatch, &pods->owner);
    discovery_listen(env->discovery, watch, pods);
    catalog_listen(env->catalog, on_catalog, pods);
    watch(pods);
    return pods;
}

void pods_free(struct pods *pods)
{
    if (!pods) {
        return;
    }
    discovery_unlisten(pods->env.discovery, pods);
    catalog_unlisten(pods->env.catalog, pods);
    reconciler_free(pods->reconciler);
    cache_free(pods->cache);
    for (size_t i = 0; i < COUNT_OF(pods->parents); i++) {
        cache_free(pods->parents[i].cache);
    }
    map_clear(&pods->groups, pod_group_free);
    map_clear(&pods->group_of, free);
    map_clear(&pods->group_by_workload, free);
    free(pods);
}
