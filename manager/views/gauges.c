/* Queues and workers as metrics, worked out at each scrape so that they cost nothing in between. */
#include <math.h>
#include <string.h>

#include "common/base/metrics.h"
#include "common/base/names.h"
#include "common/base/object.h"
#include "common/base/quantity.h"
#include "manager/dispatch/counters.h"
#include "manager/views/views.h"

#define GAUGE(variable, name, help, ...)                                                                     \
    static const struct metric variable = {name, METRIC_GAUGE, help, {__VA_ARGS__}}
#define BY_RESOURCE "cohort", "cluster_queue", "flavor", "resource", ROLE_LABEL

GAUGE(pending, "kueue_pending_workloads", "Workloads that wait for quota.", "cluster_queue", "status",
      ROLE_LABEL);
GAUGE(reserving, "kueue_reserving_active_workloads", "Workloads that hold quota.", "cluster_queue",
      ROLE_LABEL);
GAUGE(admitted, "kueue_admitted_active_workloads", "Admitted Workloads that have not finished.",
      "cluster_queue", ROLE_LABEL);
GAUGE(finished, "kueue_finished_workloads", "Finished Workloads that still exist.", "cluster_queue",
      ROLE_LABEL);
GAUGE(queue_status, "kueue_cluster_queue_status", "1 for the state that the ClusterQueue is in.",
      "cluster_queue", "status", ROLE_LABEL);
GAUGE(nominal, "kueue_cluster_queue_nominal_quota", "The quota.", BY_RESOURCE);
GAUGE(borrowing, "kueue_cluster_queue_borrowing_limit", "How much it may borrow.", BY_RESOURCE);
GAUGE(lending, "kueue_cluster_queue_lending_limit", "How much it may lend.", BY_RESOURCE);
GAUGE(reservation, "kueue_cluster_queue_resource_reservation", "Quota that is held.", BY_RESOURCE);
GAUGE(usage, "kueue_cluster_queue_resource_usage", "Quota that admitted Workloads hold.", BY_RESOURCE);
GAUGE(local_pending, "kueue_local_queue_pending_workloads", "Workloads that wait for quota.", "name",
      "namespace", "status", ROLE_LABEL);
GAUGE(local_finished, "kueue_local_queue_finished_workloads", "Finished Workloads that still exist.", "name",
      "namespace", ROLE_LABEL);
GAUGE(local_reserving, "kueue_local_queue_reserving_active_workloads", "Workloads that hold quota.", "name",
      "namespace", ROLE_LABEL);
GAUGE(local_admitted, "kueue_local_queue_admitted_active_workloads",
      "Admitted Workloads that have not finished.", "name", "namespace", ROLE_LABEL);
GAUGE(local_status, "kueue_local_queue_status", "1 for the status of the LocalQueue's condition Active.",
      "name", "namespace", "active", ROLE_LABEL);
GAUGE(local_reservation, "kueue_local_queue_resource_reservation", "Quota that is held.", "name", "namespace",
      "flavor", "resource", ROLE_LABEL);
GAUGE(local_usage, "kueue_local_queue_resource_usage", "Quota that admitted Workloads hold.", "name",
      "namespace", "flavor", "resource", ROLE_LABEL);
GAUGE(local_share, "kueue_local_queue_admission_fair_sharing_usage",
      "The weighted usage by which its jobs are ordered.", "name", "namespace", "cluster_queue", ROLE_LABEL);
GAUGE(queue_info, "kueue_cluster_queue_info", "1, with the cohorts above the ClusterQueue.", "cluster_queue",
      "parent_cohort", "root_cohort", ROLE_LABEL);
GAUGE(queue_share, "kueue_cluster_queue_weighted_share",
      "What it borrows, in thousandths of what can be lent, over its weight.", "cluster_queue", "cohort",
      ROLE_LABEL);
GAUGE(cohort_info, "kueue_cohort_info", "1, with the cohorts above the cohort.", "cohort", "parent_cohort",
      "root_cohort", ROLE_LABEL);
GAUGE(cohort_share, "kueue_cohort_weighted_share",
      "What it borrows, in thousandths of what can be lent, over its weight.", "cohort", ROLE_LABEL);
GAUGE(cohort_quota, "kueue_cohort_subtree_quota", "Its own quota, and what those below it lend.", "cohort",
      "flavor", "resource", ROLE_LABEL);
GAUGE(cohort_reservation, "kueue_cohort_subtree_resource_reservations",
      "Quota that the queues below it hold.", "cohort", "flavor", "resource", ROLE_LABEL);
GAUGE(cohort_admitted, "kueue_cohort_subtree_admitted_active_workloads",
      "Admitted Workloads of the queues below it that have not finished.", "cohort", ROLE_LABEL);
GAUGE(state, "davit_worker_state", "1 for the state that the worker is in.", "cluster", "state");
GAUGE(placed, "davit_worker_workloads", "Unfinished Workloads on the worker.", "cluster");
GAUGE(stranded, "davit_worker_stranded_workloads",
      "Workloads that wait for a silent worker, and will not move by themselves.", "cluster");
GAUGE(unclaimed, "davit_worker_unclaimed_copies", "Running copies whose jobs the manager does not have.",
      "cluster");
GAUGE(failing, "davit_worker_failing_node",
      "For a node that fails the pods of unrelated jobs: how many jobs.", "cluster", "node", "avoided");
GAUGE(allocatable, "davit_worker_allocatable", "What the worker's schedulable nodes have.", "cluster",
      "resource");
GAUGE(room, "davit_worker_free", "What of that is neither in use nor promised.", "cluster", "resource");

/* In cores, bytes or units. Sets nothing without a quantity. */
static void set_quantity(const struct metric *metric, const char *const *labels, const json_t *quantity)
{
    int64_t milli = 0;
    int64_t whole = 0;
    if (quantity && quantity_from_json(quantity, QUANTITY_MILLI, &milli) &&
        quantity_from_json(quantity, QUANTITY_WHOLE, &whole)) {
        metric_set(metric, labels, milli == INT64_MAX ? (double)whole : (double)milli / 1000);
    }
}

static void collect_quota(const json_t *queue, const json_t *status, const json_t *flavor)
{
    const char *flavor_name = text_or(jx_str(flavor, "name"), "");
    JX_EACH (jx_get(flavor, "resources"), quota) {
        const char *resource = text_or(jx_str(quota, "name"), "");
        const char *const *labels =
            LABELS(jx_str(queue, "spec.cohortName"), object_name(queue), flavor_name, resource, ROLE);
        json_auto_t *reserved = quota_taken(jx_get(status, "flavorsReservation"), flavor_name, resource);
        json_auto_t *used = quota_taken(jx_get(status, "flavorsUsage"), flavor_name, resource);
        set_quantity(&nominal, labels, jx_get(quota, "nominalQuota"));
        set_quantity(&borrowing, labels, jx_get(quota, "borrowingLimit"));
        set_quantity(&lending, labels, jx_get(quota, "lendingLimit"));
        set_quantity(&reservation, labels, reserved);
        set_quantity(&usage, labels, used);
    }
}

/* Also counts the active pending Workloads of each LocalQueue, by "namespace/name". */
static void collect_queue(const struct dispatch_env *env, const json_t *queue, json_t *local_active)
{
    const char *name = object_name(queue);
    json_auto_t *status = scheduler_queue_status(env->scheduler, name);
    json_auto_t *admissible = scheduler_admissible(env->scheduler, name);
    double all = (double)jx_int(status, "pendingWorkloads", 0);
    double active = 0;
    JX_EACH_KEY (admissible, local_queue, count) {
        active += json_number_value(count);
    }
    json_object_update(local_active, admissible);
    active = active < all ? active : all;
    metric_set(&pending, LABELS(name, "active", ROLE), active);
    metric_set(&pending, LABELS(name, "inadmissible", ROLE), all - active);
    metric_set(&reserving, LABELS(name, ROLE), (double)jx_int(status, "reservingWorkloads", 0));
    metric_set(&admitted, LABELS(name, ROLE), (double)jx_int(status, "admittedWorkloads", 0));
    metric_set(&finished, LABELS(name, ROLE), 0); /* Its LocalQueues add theirs. */

    bool ending = object_deleting(queue);
    bool is_active = condition_true(jx_get(queue, "status"), CONDITION_ACTIVE);
    metric_set(&queue_status, LABELS(name, "active", ROLE), !ending && is_active);
    metric_set(&queue_status, LABELS(name, "pending", ROLE), !ending && !is_active);
    metric_set(&queue_status, LABELS(name, "terminating", ROLE), ending);
    JX_EACH (jx_get(queue, "spec.resourceGroups"), group) {
        JX_EACH (jx_get(group, "flavors"), flavor) {
            collect_quota(queue, status, flavor);
        }
    }
}

/* As in Kueue, there is no series for an amount of 0. */
static void set_cohort_amount(const struct metric *metric, const char *cohort, const json_t *cell,
                              const char *key)
{
    const char *resource = jx_str(cell, "resource");
    double amount = (double)jx_int(cell, key, 0) / (resource_scale(resource) == QUANTITY_MILLI ? 1000 : 1);
    if (amount > 0) {
        metric_set(metric, LABELS(cohort, jx_str(cell, "flavor"), resource, ROLE), amount);
    }
}

static void collect_branch(void *arg, const struct branch_view *branch)
{
    const struct readapi *readapi = arg;
    bool shares = readapi->env.settings->fair_sharing;
    metric_set(branch->is_cohort ? &cohort_info : &queue_info,
               LABELS(branch->name, branch->parent, branch->root, ROLE), 1);
    if (!branch->is_cohort) {
        if (shares) { /* Kueue says NaN for a borrower of weight 0. */
            metric_set(&queue_share, LABELS(branch->name, branch->parent, ROLE),
                       isinf(branch->share) ? NAN : branch->share);
        }
        return;
    }
    if (shares) {
        metric_set(&cohort_share, LABELS(branch->name, ROLE), branch->share);
    }
    metric_set(&cohort_admitted, LABELS(branch->name, ROLE), (double)branch->admitted);
    JX_EACH (branch->cells, cell) {
        set_cohort_amount(&cohort_quota, branch->name, cell, "quota");
        set_cohort_amount(&cohort_reservation, branch->name, cell, "reserved");
    }
}

static void set_local_amounts(const struct metric *metric, const json_t *queue, const json_t *flavors)
{
    JX_EACH (flavors, flavor) {
        JX_EACH (jx_get(flavor, "resources"), entry) {
            set_quantity(metric,
                         LABELS(object_name(queue), object_namespace(queue), jx_str(flavor, "name"),
                                jx_str(entry, "name"), ROLE),
                         jx_get(entry, "total"));
        }
    }
}

static void set_local_status(const json_t *queue)
{
    static const char *const statuses[] = {"True", "False", "Unknown"};
    const char *active =
        text_or(jx_str(condition_find(jx_get(queue, "status"), CONDITION_ACTIVE), "status"), "Unknown");
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        metric_set(&local_status, LABELS(object_name(queue), object_namespace(queue), statuses[i], ROLE),
                   text_is(active, statuses[i]));
    }
}

static void collect_local_queue(const struct readapi *readapi, const json_t *queue, const json_t *active)
{
    const char *name = object_name(queue);
    const char *namespace = object_namespace(queue);
    const char *cluster_queue = text_or(jx_str(queue, "spec.clusterQueue"), "");
    double ended = (double)dispatch_finished(readapi->dispatch, namespace, name);
    if (catalog_get(readapi->env.catalog, CATALOG_CLUSTER_QUEUE, NULL, cluster_queue)) {
        metric_add(&finished, LABELS(cluster_queue, ROLE), ended);
    }
    if (!settings_measures(readapi->env.settings, queue)) {
        return;
    }
    json_auto_t *status =
        scheduler_local_queue_status(readapi->env.scheduler, namespace, name, cluster_queue);
    const char *const *labels = LABELS(name, namespace, ROLE);
    metric_set(&local_reserving, labels, (double)jx_int(status, "reservingWorkloads", 0));
    metric_set(&local_admitted, labels, (double)jx_int(status, "admittedWorkloads", 0));

    AUTO_FREE char *key = xasprintf("%s/%s", namespace, name);
    double all = (double)jx_int(status, "pendingWorkloads", 0);
    double admissible = json_number_value(json_object_get(active, key));
    admissible = admissible < all ? admissible : all;
    metric_set(&local_pending, LABELS(name, namespace, "active", ROLE), admissible);
    metric_set(&local_pending, LABELS(name, namespace, "inadmissible", ROLE), all - admissible);

    metric_set(&local_finished, labels, ended);
    set_local_status(queue);
    set_local_amounts(&local_reservation, queue, jx_get(status, "flavorsReservation"));
    set_local_amounts(&local_usage, queue, jx_get(status, "flavorsUsage"));
    if (readapi->env.settings->usage.sampling_ms) {
        metric_set(&local_share, LABELS(name, namespace, cluster_queue, ROLE),
                   scheduler_local_queue_usage(readapi->env.scheduler, queue));
    }
}

static void collect_worker(const struct dispatch_env *env, const char *name, const json_t *placements)
{
    json_auto_t *brief = worker_brief(env, name);
    metric_set(&state, LABELS(name, jx_str(brief, "state")), 1);
    metric_set(&placed, LABELS(name), (double)json_integer_value(json_object_get(placements, name)));
    JX_EACH_KEY (roster_find(env->roster, name)->failing_nodes, node, found) {
        metric_set(&failing, LABELS(name, node, jx_get(found, "avoidedUntilMs") ? "true" : "false"),
                   (double)jx_int(found, "jobs", 0));
    }
    JX_EACH_KEY (jx_get(brief, "total"), resource, total) {
        set_quantity(&allocatable, LABELS(name, resource), total);
        set_quantity(&room, LABELS(name, resource), json_object_get(jx_get(brief, "free"), resource));
    }
}

static void collect(void *arg)
{
    const struct readapi *readapi = arg;
    const struct dispatch_env *env = &readapi->env;
    if (!dispatch_running(readapi->dispatch)) {
        return;
    }
    json_auto_t *local_active = json_object();
    json_auto_t *queues = catalog_list(env->catalog, CATALOG_CLUSTER_QUEUE, NULL);
    JX_EACH (queues, queue) {
        collect_queue(env, queue, local_active);
    }
    scheduler_visit_branches(env->scheduler, collect_branch, arg);
    json_auto_t *local_queues = catalog_list(env->catalog, CATALOG_LOCAL_QUEUE, NULL);
    JX_EACH (local_queues, queue) {
        collect_local_queue(readapi, queue, local_active);
    }
    json_auto_t *placements = dispatch_placements(readapi->dispatch);
    json_auto_t *waiting = dispatch_stranded(readapi->dispatch);
    json_auto_t *jobless = dispatch_unclaimed(readapi->dispatch);
    MAP_EACH (roster_workers(env->roster), at) {
        collect_worker(env, at.key, placements);
        metric_set(&unclaimed, LABELS(at.key), json_number_value(json_object_get(jobless, at.key)));
        metric_set(&stranded, LABELS(at.key), json_number_value(json_object_get(waiting, at.key)));
    }
}

static bool cohort_is_named(const struct catalog *catalog, const char *name)
{
    json_auto_t *queues = catalog_list(catalog, CATALOG_CLUSTER_QUEUE, NULL);
    json_auto_t *cohorts = catalog_list(catalog, CATALOG_COHORT, NULL);
    return jx_find(queues, "spec.cohortName", name) || jx_find(cohorts, "spec.parentName", name);
}

static void forget_deleted_queue(void *arg, enum catalog_kind kind, const char *key)
{
    const struct readapi *readapi = arg;
    if (kind == CATALOG_CLUSTER_QUEUE && key && !catalog_get(readapi->env.catalog, kind, NULL, key)) {
        metrics_forget("cluster_queue", key);
        metrics_forget("preempting_cluster_queue", key);
    }
    if (kind == CATALOG_COHORT && key && !catalog_get(readapi->env.catalog, kind, NULL, key) &&
        !cohort_is_named(readapi->env.catalog, key)) {
        metrics_forget("cohort", key);
    }
    const char *slash = kind == CATALOG_LOCAL_QUEUE && key ? strchr(key, '/') : NULL;
    AUTO_FREE char *namespace = slash ? xasprintf("%.*s", (int)(slash - key), key) : NULL;
    const json_t *queue = slash ? catalog_get(readapi->env.catalog, kind, namespace, slash + 1) : NULL;
    /* Its labels may have taken it out of the selector. */
    if (slash && (!queue || (readapi->env.settings->measured_local_queues &&
                             !settings_measures(readapi->env.settings, queue)))) {
        metrics_forget_object(namespace, slash + 1);
    }
}

void gauges_start(struct readapi *readapi)
{
    metrics_add_collector(collect, readapi);
    catalog_listen(readapi->env.catalog, forget_deleted_queue, readapi);
}

void gauges_stop(struct readapi *readapi)
{
    catalog_unlisten(readapi->env.catalog, readapi);
    metrics_remove_collector(readapi);
}
