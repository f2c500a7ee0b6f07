/* Puts a Workload in the scheduler's terms. */
#include "common/base/quantity.h"
#include "common/base/timestamp.h"
#include "common/kinds/abilities.h"
#include "common/kinds/pod_admission.h"
#include "common/kinds/requests.h"
#include "common/kinds/size_limits.h"
#include "manager/catalog/devices.h"
#include "manager/catalog/topologies.h"
#include "manager/dispatch/adopt/adopt.h"
#include "manager/dispatch/internal.h"
#include "manager/dispatch/volumes.h"
#include "manager/workload/pod_set_updates.h"
#include "manager/workload/time_limit.h"
#include "manager/workload/transitions.h"
#include <sys/param.h>

static int32_t count_at(const json_t *object, const char *path, int64_t fallback)
{
    int64_t count = jx_int(object, path, fallback);
    return count < 0 ? 0 : count > INT32_MAX ? INT32_MAX : (int32_t)count;
}

static const json_t *hold(struct demand *demand, json_t *value)
{
    json_array_append_new(demand->held, value);
    return value;
}

static json_t *requests_of(const json_t *pod_set, const struct pod_rules *rules, struct error *fault)
{
    const json_t *pod_spec = jx_get(pod_set, "template.spec");
    json_t *requests = pod_requests_admitted(pod_spec, rules->limit_ranges, rules->runtime_class, fault);
    if (requests) {
        return requests;
    }
    /* One that already runs takes room whatever the rules are now. */
    error_wrap(fault, "Pod set %s", workload_set_name(pod_set));
    requests = pod_requests(pod_spec, NULL);
    return requests ? requests : json_object();
}

static json_t *to_quota(const void *catalog, const json_t *requests)
{
    return catalog_quota_requests(catalog, requests, NULL);
}

static void count_quota(const struct reconcile *reconcile, struct demand *demand, struct sched_pod_set *set)
{
    const struct catalog *catalog = reconcile->dispatch->env.catalog;
    struct error fault = {0};
    json_t *quota = catalog_quota_requests(catalog, set->requests, &fault);
    set->quota_requests = hold(demand, quota);
    set->to_quota = (struct quota_converter){to_quota, catalog};
    if (json_array_size(jx_get(set->template_spec, "resourceClaims"))) {
        AUTO_POD_DEVICES devices = {0};
        catalog_pod_devices(catalog, object_namespace(reconcile->workload), set->template_spec,
                            device_selections_counted(reconcile->dispatch->device_selections), &devices,
                            &fault);
        amounts_add(quota, devices.quota, 1);
        set->devices = hold(demand, json_incref(devices.asks));
    }
    if (fault.code != ERROR_NONE && set->count > 0) {
        demand->fault = fault;
        demand->uncounted = true;
        error_wrap(&demand->fault, "The devices of pod set %s cannot be counted", set->name);
    }
}

/* The manager's own objects set the least charge, and stand in for those of a worker that does not show its
 * own. */
static void admit_on_manager(const struct reconcile *reconcile, struct demand *demand, const json_t *pod_set,
                             const json_t *limit_ranges, struct sched_pod_set *set)
{
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const json_t *spec = jx_get(pod_set, "template.spec");
    if (!reconcile->view.route.dispatch_check) {
        /* Its domains must be among the nodes that its checks send it to. */
        spec = hold(demand,
                    pod_set_updated_spec(pod_set, jx_get(reconcile->workload, "status.admissionChecks")));
    }
    struct pod_rules rules = {
        .limit_ranges = limit_ranges,
        .runtime_class =
            catalog_get(env->catalog, CATALOG_RUNTIME_CLASS, NULL, jx_str(spec, "runtimeClassName")),
        .priority_class = catalog_pod_priority_class(env->catalog, jx_str(spec, "priorityClassName")),
    };
    struct error refusal = {0};
    set->template_spec = spec;
    set->pod_spec = hold(demand, pod_constraints(spec, &rules, &refusal));
    set->class_missing = refusal.code == ERROR_NOT_FOUND;
    set->requests = hold(demand, requests_of(pod_set, &rules, &demand->fault));
    count_quota(reconcile, demand, set);
    set->optional = hold(demand, settings_optional_resources(env->settings, set->requests));
    set->without_room = env->settings->resources_without_room;
}

void demand_count(const struct reconcile *reconcile, struct demand *demand)
{
    const struct dispatch_env *env = &reconcile->dispatch->env;
    const json_t *pod_sets = jx_get(reconcile->workload, "spec.podSets");
    json_auto_t *limit_ranges =
        catalog_list(env->catalog, CATALOG_LIMIT_RANGE, object_namespace(reconcile->workload));
    demand->held = json_array();
    demand->pod_sets = xcalloc(json_array_size(pod_sets), sizeof(*demand->pod_sets));
    if (!json_array_size(pod_sets)) {
        error_set(&demand->fault, ERROR_INVALID, "spec.podSets is empty; give at least one");
    }
    /* One that holds quota may be running, and must be counted whatever its size. */
    if (!workload_reserved(reconcile->workload) && !reconcile->owner->placement &&
        !reconcile->owner->group_begun && !size_limits_check(reconcile->workload, NULL, &demand->fault)) {
        error_wrap(&demand->fault, SET_ASIDE);
        return;
    }
    JX_EACH (pod_sets, pod_set) {
        const char *name = workload_set_name(pod_set);
        struct sched_pod_set *set = &demand->pod_sets[demand->count++];
        *set = (struct sched_pod_set){
            .name = name,
            .count = count_at(pod_set, "count", 1),
            .min_count = count_at(pod_set, "minCount", 0),
            .reclaimable = count_at(
                jx_find(jx_get(reconcile->workload, "status.reclaimablePods"), "name", name), "count", 0),
            .topology_request = queue_topology_request(env->catalog, reconcile->view.route.cluster_queue,
                                                       jx_get(pod_set, "topologyRequest")),
            /* A gang's scheduler goes by its own queues, and need not preempt for a Pod's priority. */
            .cannot_preempt = needs_gang_scheduler(&reconcile->owner->needs),
            /* A HyperJob's part runs under Volcano wherever there is one. */
            .cannot_preempt_with = reconcile->owner->group ? ABILITY_VOLCANO_JOBS : NULL,
            .provisioned = provisioning_covers(reconcile, pod_set),
            .stretches = text_is(reconcile->owner->stretching_set, name),
            .once = jx_has(reconcile->owner->once_sets, name),
            .neighbours = json_object_get(reconcile->owner->neighbours, name),
            .mountable_on =
                hold(demand, volumes_node_terms(&reconcile->view, roster_workers(env->roster), name)),
        };
        admit_on_manager(reconcile, demand, pod_set, limit_ranges, set);
    }
}

void demand_clear(struct demand *demand)
{
    free(demand->pod_sets);
    json_decref(demand->held);
}

json_t *demand_requests(const struct demand *demand)
{
    json_t *requests = json_array();
    for (size_t i = 0; i < demand->count; i++) {
        const struct sched_pod_set *set = &demand->pod_sets[i];
        json_auto_t *total = json_object();
        amounts_add(total, set->quota_requests, MAX(set->count - set->reclaimable, 0));
        json_array_append_new(
            requests, json_pack("{so so}", "name", jx_text(set->name), "resources", amounts_format(total)));
    }
    return requests;
}

static int64_t queued_wall_ms(const json_t *workload, const struct owner_view *owner,
                              const struct settings *settings)
{
    const json_t *status = jx_get(workload, "status");
    const json_t *eviction = condition_find(status, "Evicted");
    bool goes_last =
        jx_is(eviction, "reason", "AdmissionCheck") ||
        (jx_is(eviction, "reason", "PodsReadyTimeout") && !settings->pods_ready.requeue_by_creation);
    if (goes_last) {
        return condition_since_ms(status, "Evicted");
    }
    return owner->created_wall_ms ? owner->created_wall_ms
                                  : timestamp_parse(jx_str(workload, "metadata.creationTimestamp"));
}

/* Its clock does not run while it has quota and yet may not start. */
static int64_t time_limit_ms(const struct reconcile *reconcile)
{
    const json_t *workload = reconcile->workload;
    bool stands_still = workload_reserved(workload) &&
                        (!workload_is(workload, "Admitted") || reconcile->view.copy_suspended ||
                         status_waits_on_worker(jx_get(workload, "status")));
    return stands_still ? 0 : workload_time_limit_ms(workload, reconcile->owner->deadline_s);
}

struct sched_job demand_job(const struct reconcile *reconcile, const struct demand *demand)
{
    const json_t *workload = reconcile->workload;
    const char *queue = text_or(workload_cluster_queue(workload),
                                jx_str(reconcile->view.route.local_queue, "spec.clusterQueue"));
    return (struct sched_job){
        .key = reconcile->tracked->key,
        .uid = object_uid(workload),
        .namespace = object_namespace(workload),
        .local_queue = text_or(jx_str(workload, "spec.queueName"), ""),
        .cluster_queue = text_or(queue, ""),
        .priority = (int32_t)jx_int(workload, "spec.priority", 0),
        .queued_wall_ms = queued_wall_ms(workload, reconcile->owner, reconcile->view.settings),
        .waiting_since_wall_ms = waits_anew_since_ms(jx_get(workload, "status")),
        .time_limit_ms = time_limit_ms(reconcile),
        .family = reconcile->owner->is_slot ? object_uid(reconcile->owner->object) : NULL,
        .pod_sets = demand->pod_sets,
        .pod_set_count = demand->count,
    };
}

/* Narrows `allowed`, where NULL means any worker. Returns a new reference. */
static json_t *restrict_to(json_t *allowed, const json_t *names)
{
    if (!json_array_size(names)) {
        return allowed;
    }
    json_t *both = json_array();
    JX_EACH (names, name) {
        if (!allowed || jx_has(allowed, json_string_value(name))) {
            json_array_append(both, name);
        }
    }
    json_decref(allowed);
    return both;
}

static json_t *allowed_workers(const struct reconcile *reconcile)
{
    json_auto_t *pinned = jx_split(object_annotation(reconcile->owner->object, ANNOTATION_CLUSTERS));
    json_t *allowed = restrict_to(restrict_to(NULL, pinned), reconcile->owner->clusters);
    json_auto_t *with_data = json_pack("[s*]", volumes_worker(&reconcile->view));
    allowed = restrict_to(allowed, with_data);
    return restrict_to(allowed, jx_get(reconcile->workload, "status.nominatedClusterNames"));
}

static struct needs all_needs(const struct reconcile *reconcile)
{
    struct needs needs = {0};
    needs_extend(&needs, &reconcile->owner->needs);
    if (lost_policy(reconcile->owner->object, reconcile->view.route.local_queue) == LOST_FENCE) {
        need_allow(needs_add(&needs, "an agent, which the policy Fence needs"), ABILITY_AGENT);
    }
    return needs;
}

static void feed_unplaced(const struct reconcile *reconcile, struct sched_job job)
{
    json_auto_t *clusters = allowed_workers(reconcile);
    AUTO_NEEDS needs = all_needs(reconcile);
    json_auto_t *avoid = json_object();
    json_auto_t *disfavour = json_array();
    JX_EACH_KEY (reconcile->tracked->setbacks, worker, setback) {
        int64_t left_ms = jx_int(setback, "untilMs", 0) - reconcile->view.now_ms;
        if (!text_is(worker, reconcile->tracked->moves_to)) {
            json_array_append_new(disfavour, json_string(worker));
        }
        if (left_ms > 0) {
            json_object_set(avoid, worker, jx_get(setback, "why"));
            reconcile_again(reconcile, left_ms);
        }
    }
    volumes_avoid(&reconcile->view, roster_workers(reconcile->dispatch->env.roster), avoid);
    job.clusters = clusters;
    job.needs = &needs;
    job.avoid = json_object_size(avoid) ? avoid : NULL;
    job.disfavour = json_array_size(disfavour) ? disfavour : NULL;
    json_auto_t *cannot_grow = provisioning_cannot_grow(reconcile);
    job.cannot_grow = cannot_grow;
    /* It has the job's images, and whatever the job cached. A group is placed as a whole, and slots wherever
     * they fit. */
    job.prefer = job.group || reconcile->owner->is_slot ? NULL : reconcile->tracked->last_worker;
    job.may_split = reconcile->owner->may_split;
    scheduler_put(reconcile->dispatch->env.scheduler, &job);
}

json_t *demand_other_workers(const struct reconcile *reconcile, const struct demand *demand)
{
    json_auto_t *clusters = allowed_workers(reconcile);
    AUTO_NEEDS needs = all_needs(reconcile);
    struct sched_job job = demand_job(reconcile, demand);
    job.clusters = clusters;
    job.needs = &needs;
    json_auto_t *avoid = json_object();
    volumes_avoid(&reconcile->view, roster_workers(reconcile->dispatch->env.roster), avoid);
    job.avoid = json_object_size(avoid) ? avoid : NULL;
    AUTO_PLACEMENT *placement = workload_placement(reconcile->workload);
    job.placement = placement;
    return scheduler_other_workers(reconcile->dispatch->env.scheduler, &job);
}

/* Pods that have ended do not count: until their quota is given back, their room is kept for the next. */
static json_t *bound_and_live(const struct pod_summary *pods)
{
    json_t *bound = json_object();
    JX_EACH_KEY (pods->nodes, set, nodes) {
        int64_t live = 0;
        JX_EACH_KEY (nodes, node, count) {
            live = saturating_add(live, json_integer_value(count));
        }
        json_object_set_new(bound, set, json_integer(live));
    }
    return bound;
}

void demand_feed_pods(struct scheduler *scheduler, const char *key, const struct copy_report *report)
{
    const struct pod_summary *pods = &report->pods;
    if (report->record) {
        json_auto_t *bound = bound_and_live(pods);
        scheduler_set_bound(scheduler, key, bound);
        scheduler_set_bindings(scheduler, key, pods->nodes);
    }
}

/* Whether nothing of it runs or will, and only a write that the API server refuses would say so. */
static bool is_over_unrecorded(const struct reconcile *reconcile)
{
    const struct workload_view *view = &reconcile->view;
    if (!reconcile->tracked->run || !workload_reserved(reconcile->workload)) {
        return false;
    }
    if (view->copy_has_result) {
        return reconcile->owner->result_refused && view->report->pods.live == 0;
    }
    bool stopped = reconcile->tracked->cluster ? view->copy == COPY_GONE || view->copy_impossible
                                               : reconcile->owner->delegated || reconcile->owner->stopped;
    bool may_start = !reconcile->tracked->cluster && workload_may_run(reconcile->workload);
    bool leaves = workload_is(reconcile->workload, "Evicted") || (view->finding && !may_start);
    return reconcile->tracked->run->write.refused && stopped && leaves;
}

/* Where finished pods stay finished, only the work of those that run would be lost. */
static int64_t at_risk_since_ms(const struct reconcile *reconcile, int64_t reserved_ms)
{
    const struct pod_summary *pods = &reconcile->view.report->pods;
    return reconcile->owner->keeps_finished_pods && pods->succeeded ? MAX(reserved_ms, pods->mean_created_ms)
                                                                    : reserved_ms;
}

void demand_feed(const struct reconcile *reconcile, const struct demand *demand, enum standing standing)
{
    struct scheduler *scheduler = reconcile->dispatch->env.scheduler;
    const json_t *status = jx_get(reconcile->workload, "status");
    if (standing == STANDING_OUT || is_over_unrecorded(reconcile)) {
        scheduler_remove(scheduler, reconcile->tracked->key);
        return;
    }
    if (standing == STANDING_DECIDED && (!reconcile->owner->placement || !demand->held)) {
        return;
    }
    reconcile->tracked->fed_generation = jx_int(reconcile->workload, "metadata.generation", 0);
    struct sched_job job = demand_job(reconcile, demand);
    job.blocked = standing == STANDING_BLOCKED;
    job.group = json_string_value(reconcile->owner->group);
    AUTO_PLACEMENT *stored = workload_placement(reconcile->workload);
    if (stored) {
        job.placement = stored;
        job.reserved_wall_ms = condition_since_ms(status, "QuotaReserved");
        job.at_risk_since_wall_ms = at_risk_since_ms(reconcile, job.reserved_wall_ms);
        job.admitted = condition_true(status, "Admitted");
        job.ends_by_wall_ms =
            job.time_limit_ms ? condition_since_ms(status, "Admitted") + job.time_limit_ms : 0;
        /* A preemptor must not count on quota that comes back only with the worker. */
        bool stranded =
            reconcile->view.worker && worker_is_silent(&reconcile->view, &(struct workload_step){0});
        job.evicted = !stranded && (condition_true(status, "Evicted") || reconcile->view.finding ||
                                    object_deleting(reconcile->workload) || reconcile->owner->about_to_leave);
        job.unstoppable = stranded || adopt_leaves_alone(&reconcile->view);
        job.wants_worker = standing == STANDING_WANTS_WORKER;
        job.wants_domains = standing == STANDING_WANTS_DOMAINS;
        job.awaits_nodes = job.wants_domains && provisioning_awaits_nodes(reconcile);
    } else if (standing == STANDING_DECIDED) {
        job.placement = reconcile->view.decision;
        job.reserved_wall_ms = reconcile->view.wall_ms;
    } else {
        job.awaited_victims = jx_is(condition_find(status, "QuotaReserved"), "reason", REASON_AWAITS_VICTIMS);
        job.split_resource = reconcile->owner->split_resource;
        job.split_total = reconcile->owner->split_total;
    }
    if (!job.placement || !job.placement->worker) {
        feed_unplaced(reconcile, job);
        return;
    }
    scheduler_put(scheduler, &job);
    demand_feed_pods(scheduler, job.key, reconcile->view.report);
}
