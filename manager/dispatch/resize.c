/* Follows a running job's pod counts. The Workload's spec has the counts asked for and its admission those
 * granted; the copy gets the smaller. Further pods queue as a job of their own, on the same worker and
 * flavors. The quota of fewer is given back as they go. */
#include <sys/param.h>

#include "common/base/quantity.h"
#include "manager/dispatch/internal.h"
#include "manager/workload/pod_counts.h"
#include "manager/workload/transitions.h"
#include "manager/workload/ungating.h"

void resize_end(struct dispatch *dispatch, struct tracked *tracked)
{
    struct run *run = tracked->run;
    if (run->growth.queued) {
        scheduler_remove_growth(dispatch->env.scheduler, tracked->key);
    }
    run->growth.queued = false;
    placement_replace(&run->growth.placement, NULL);
    text_replace(&run->growth.wait_message, NULL);
}

/* What one of its pods is charged, which includes what the worker adds. Accepts NULL. */
static int64_t charge_per_pod(const struct pod_set_placement *set, const char *resource)
{
    const struct flavor_usage *usage = placement_usage(set, resource);
    return set && usage && set->count > 0 ? usage->amount / set->count : 0;
}

static void set_count(json_t *status, const struct pod_set_placement *growth,
                      const struct sched_pod_set *pod_set, int64_t count)
{
    AUTO_PLACEMENT *placement = placement_from_status(status);
    struct pod_set_placement *set = placement_set(placement, pod_set->name);
    if (!set) {
        return;
    }
    for (size_t i = 0; growth && i < growth->usage_count; i++) {
        if (!placement_usage(set, growth->usage[i].resource)) {
            placement_add_usage(set, growth->usage[i].resource, growth->usage[i].flavor, 0);
        }
    }
    for (size_t i = 0; i < set->usage_count; i++) {
        const char *resource = set->usage[i].resource;
        int64_t asked = text_is(resource, "pods")
                            ? 1
                            : json_integer_value(json_object_get(pod_set->quota_requests, resource));
        int64_t charged = MAX(charge_per_pod(set, resource), charge_per_pod(growth, resource));
        set->usage[i].amount = saturating_mul(MAX(asked, charged), count);
    }
    set->count = (int32_t)count;
    placement_store_set(status, set);
}

/* Keeps `kept` of the set's places in topology domains, and adds those of its growth. False while it is not
 * known which have pods. */
static bool set_domains(const struct reconcile *reconcile, json_t *status, const char *name, int64_t kept,
                        const struct pod_set_placement *growth)
{
    AUTO_PLACEMENT *placement = placement_from_status(status);
    struct pod_set_placement *set = placement_set(placement, name);
    if (!set || !set->topology.levels) {
        return true;
    }
    if (ungating_places(&set->topology) > kept) {
        const json_t *pods = ungater_pods_by_set(reconcile);
        if (!pods) {
            return false;
        }
        ungating_trim(&set->topology, json_object_get(pods, name), kept);
    }
    bool grows = growth && json_equal(growth->topology.levels, set->topology.levels);
    for (size_t i = 0; grows && i < growth->topology.count; i++) {
        const struct assigned_domain *domain = &growth->topology.domains[i];
        struct assigned_domain *last =
            set->topology.count ? &set->topology.domains[set->topology.count - 1] : NULL;
        if (last && json_equal(last->values, domain->values)) {
            last->pods += domain->pods;
        } else {
            topology_assignment_add(&set->topology, json_incref(domain->values), domain->pods);
        }
    }
    placement_store_set(status, set);
    return true;
}

static struct pod_counts pod_counts_at(const struct reconcile *reconcile, size_t index)
{
    return pod_counts_of(reconcile->workload,
                         json_array_get(jx_get(reconcile->workload, "spec.podSets"), index),
                         reconcile->owner->reclaimable, &reconcile->view.report->pods);
}

struct demand resize_held(const struct reconcile *reconcile, const struct demand *demand)
{
    struct demand held = {.pod_sets = xcalloc(demand->count, sizeof(*held.pod_sets)),
                          .count = demand->count,
                          .held = jx_ref(demand->held)};
    for (size_t i = 0; i < demand->count; i++) {
        held.pod_sets[i] = demand->pod_sets[i];
        if ((reconcile->tracked->cluster || reconcile->owner->resizes_locally) &&
            workload_reserved(reconcile->workload)) {
            struct pod_counts pod_counts = pod_counts_at(reconcile, i);
            held.pod_sets[i].count = (int32_t)pod_counts.granted;
            held.pod_sets[i].reclaimable =
                (int32_t)(pod_counts.granted -
                          (pod_counts.live > pod_counts.charged ? pod_counts.live : pod_counts.charged));
        }
    }
    return held;
}

static void ask_for_more(const struct reconcile *reconcile, const struct demand *demand)
{
    AUTO_PLACEMENT *placement = workload_placement(reconcile->workload);
    AUTO_FREE struct sched_pod_set *more = xcalloc(demand->count, sizeof(*more));
    size_t count = 0;
    for (size_t i = 0; i < demand->count; i++) {
        const struct sched_pod_set *pod_set = &demand->pod_sets[i];
        struct pod_counts pod_counts = pod_counts_at(reconcile, i);
        int64_t wanted = pod_counts_resize(&pod_counts).wanted;
        if (wanted > 0) {
            more[count] = *pod_set;
            more[count].count = (int32_t)wanted;
            more[count].min_count = 0;
            more[count].runs_in = placement_set(placement, pod_set->name);
            more[count++].reclaimable = 0;
        }
    }
    json_auto_t *here = reconcile->tracked->cluster ? json_pack("[s]", reconcile->tracked->cluster) : NULL;
    struct sched_job job = demand_job(reconcile, &(struct demand){.pod_sets = more, .count = count});
    job.is_growth = true;
    job.awaited_victims = workload_is(reconcile->workload, CONDITION_GROWING);
    job.clusters = here;
    json_auto_t *pins = provisioning_pins(reconcile, placement);
    job.cannot_grow = pins;
    reconcile->tracked->run->growth.queued = true;
    scheduler_put(reconcile->dispatch->env.scheduler, &job);
}

static bool wants_more_pods(const struct reconcile *reconcile, const struct demand *demand)
{
    for (size_t i = 0; i < demand->count; i++) {
        struct pod_counts pod_counts = pod_counts_at(reconcile, i);
        if (pod_counts_resize(&pod_counts).wanted > 0) {
            return true;
        }
    }
    return false;
}

void resize_drop_stale_wish(const struct reconcile *reconcile, const struct demand *demand)
{
    if (reconcile->tracked->run->growth.queued && !wants_more_pods(reconcile, demand)) {
        resize_end(reconcile->dispatch, reconcile->tracked);
    }
}

bool resize_will_ask(const struct reconcile *reconcile, const struct demand *demand)
{
    const struct run *run = reconcile->tracked->run;
    const struct worker *worker = reconcile->view.worker;
    if (!run || run->growth.queued || demand->uncounted || !worker ||
        !(worker->reachable || worker->untried) || !workload_may_run(reconcile->workload)) {
        return false;
    }
    return wants_more_pods(reconcile, demand) &&
           (!worker->fresh || !worker->reachable || (json_array_size(run->edits.queue) && !run->edits.due));
}

bool resize_repay(const struct reconcile *reconcile, const struct demand *demand)
{
    struct run *run = reconcile->tracked->run;
    for (size_t i = 0; run->overdrawn && i < demand->count; i++) {
        struct pod_counts pod_counts = pod_counts_at(reconcile, i);
        const json_t *entry = json_object_get(run->overdrawn, pod_counts.name);
        int64_t due = json_integer_value(entry);
        if (entry && pod_counts.granted <= due && pod_counts.live + pod_counts.excess <= due) {
            json_object_del(run->overdrawn, pod_counts.name);
        } else if (entry && pod_counts.asked > due) {
            if (pod_counts.live + pod_counts.excess <= due) {
                json_auto_t *status = jx_clone(jx_get(reconcile->workload, "status"));
                set_count(status, NULL, &demand->pod_sets[i], due);
                pod_counts_store(&pod_counts, &(struct resize){.granted = due, .charged = due}, status);
                write_status(reconcile, status, KUBE_NORMAL);
            }
            return true;
        }
    }
    return false;
}

/* Or a new leader would give what the victims free to an older job. */
static void store_hold(const struct reconcile *reconcile, bool awaits_victims)
{
    if (awaits_victims == workload_is(reconcile->workload, CONDITION_GROWING)) {
        return;
    }
    json_auto_t *status = jx_clone(jx_get(reconcile->workload, "status"));
    if (awaits_victims) {
        condition_set(status, CONDITION_GROWING, true, REASON_AWAITS_VICTIMS, "v1", reconcile->view.wall_ms);
    } else {
        condition_remove(status, CONDITION_GROWING);
    }
    write_status(reconcile, status, KUBE_NORMAL);
}

void resize_admission(const struct reconcile *reconcile, const struct demand *demand)
{
    struct run *run = reconcile->tracked->run;
    json_auto_t *status = NULL;
    bool wants_more = false;
    if (run->growth.placement &&
        run->growth.generation != jx_int(reconcile->workload, "metadata.generation", 0)) {
        resize_end(reconcile->dispatch, reconcile->tracked);
    }
    for (size_t i = 0; i < demand->count; i++) {
        const struct sched_pod_set *pod_set = &demand->pod_sets[i];
        struct pod_counts pod_counts = pod_counts_at(reconcile, i);
        struct resize resize = pod_counts_resize(&pod_counts);
        const struct pod_set_placement *growth =
            resize.wanted ? placement_set(run->growth.placement, pod_set->name) : NULL;
        wants_more |= resize.wanted > 0;
        if (!resize.wanted && resize.granted > pod_counts.granted && pod_counts.excess &&
            !json_object_get(run->overdrawn, pod_counts.name)) {
            run->overdrawn = run->overdrawn ? run->overdrawn : json_object();
            json_object_set_new(run->overdrawn, pod_counts.name, json_integer(pod_counts.granted));
        }
        if (resize.wanted ? growth && growth->count >= resize.wanted
                          : resize.granted != pod_counts.granted || resize.charged != pod_counts.charged) {
            status = status ? status : jx_clone(jx_get(reconcile->workload, "status"));
            if (!set_domains(reconcile, status, pod_set->name, resize.charged - resize.wanted, growth)) {
                return;
            }
            set_count(status, growth, pod_set, resize.granted);
            pod_counts_store(&pod_counts, &resize, status);
        }
    }
    if (status) {
        write_status(reconcile, status, KUBE_NORMAL);
    } else if (!wants_more) {
        resize_end(reconcile->dispatch, reconcile->tracked);
        store_hold(reconcile, false);
    } else if (demand->uncounted) {
        resize_end(reconcile->dispatch, reconcile->tracked);
        events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, "Growing",
                       "Its further pods wait: %s", demand->fault.message);
    } else {
        placement_replace(&run->growth.placement, NULL);
        run->growth.generation = jx_int(reconcile->workload, "metadata.generation", 0);
        ask_for_more(reconcile, demand);
        if (run->growth.wait_message) {
            events_waiting(reconcile->dispatch->env.events, reconcile->owner->object, "Growing",
                           "Its further pods wait: %s", run->growth.wait_message);
            store_hold(reconcile, text_is(reconcile->tracked->wait_reason, REASON_AWAITS_VICTIMS));
        }
    }
}
