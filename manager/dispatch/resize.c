/* Follows a running job's pod counts. The Workload's spec has the counts asked for and its admission those
 * granted; the copy gets the smaller. Further pods queue as a job of their own, on the same worker and
 * flavors. */
#include "common/base/quantity.h"
#include "manager/dispatch/internal.h"

void resize_end(struct dispatch *dispatch, struct tracked *tracked)
{
    struct run *run = tracked->run;
    if (run->growing) {
        AUTO_FREE char *key = xasprintf("%s" GROWTH_SUFFIX, tracked->key);
        scheduler_remove(dispatch->env.scheduler, key);
    }
    run->growing = false;
    json_decref(run->growth);
    run->growth = NULL;
    text_replace(&run->growth_waits, NULL);
}

static void set_count(json_t *assignment, const struct sched_pod_set *pod_set, int64_t count)
{
    json_auto_t *usage = json_object();
    JX_EACH_KEY (jx_get(assignment, "flavors"), resource, flavor) {
        int64_t each = text_is(resource, "pods")
                           ? 1
                           : json_integer_value(json_object_get(pod_set->quota_requests, resource));
        json_object_set_new(usage, resource, json_integer(saturating_mul(each, count)));
    }
    jx_set(assignment, "count", json_integer(count));
    jx_set(assignment, "resourceUsage", amounts_format(usage));
}

static json_t *assignment_of(const json_t *admission, const struct sched_pod_set *pod_set)
{
    return jx_find(jx_get(admission, "podSetAssignments"), "name", pod_set->name);
}

/* How many more pods a set asks for than it has. Negative if fewer. */
static int64_t shortfall(const json_t *admission, const struct sched_pod_set *pod_set)
{
    int64_t more = pod_set->count - jx_int(assignment_of(admission, pod_set), "count", pod_set->count);
    /* A set that was admitted in part stays so. */
    return more > 0 && pod_set->min_count ? 0 : more;
}

static void ask_for_more(const struct pass *pass, const struct demand *demand)
{
    const json_t *admission = jx_get(pass->workload, "status.admission");
    AUTO_FREE struct sched_pod_set *more = xcalloc(demand->count, sizeof(*more));
    size_t count = 0;
    for (size_t i = 0; i < demand->count; i++) {
        const struct sched_pod_set *pod_set = &demand->pod_sets[i];
        if (shortfall(admission, pod_set) > 0) {
            more[count] = *pod_set;
            more[count].count = (int32_t)shortfall(admission, pod_set);
            more[count].flavors = jx_get(assignment_of(admission, pod_set), "flavors");
            more[count++].reclaimable = 0;
        }
    }
    AUTO_FREE char *key = xasprintf("%s" GROWTH_SUFFIX, pass->tracked->key);
    json_auto_t *here = json_pack("[s]", pass->tracked->cluster);
    struct sched_job job = demand_job(pass, &(struct demand){.pod_sets = more, .count = count});
    job.key = key;
    job.clusters = here;
    pass->tracked->run->growing = true;
    scheduler_put(pass->dispatch->env.scheduler, &job);
}

void resize_admission(const struct pass *pass, const struct demand *demand)
{
    struct run *run = pass->tracked->run;
    const json_t *admission = jx_get(pass->workload, "status.admission");
    json_auto_t *status = NULL;
    bool wants_more = false;
    if (run->growth && run->grown_generation != jx_int(pass->workload, "metadata.generation", 0)) {
        resize_end(pass->dispatch, pass->tracked);
    }
    for (size_t i = 0; i < demand->count; i++) {
        const struct sched_pod_set *pod_set = &demand->pod_sets[i];
        int64_t more = shortfall(admission, pod_set);
        const json_t *grant = more > 0 ? assignment_of(run->growth, pod_set) : NULL;
        wants_more |= more > 0;
        if (more < 0 || grant) {
            status = status ? status : jx_clone(jx_get(pass->workload, "status"));
            json_t *assignment = assignment_of(jx_get(status, "admission"), pod_set);
            json_object_update_missing(jx_object(assignment, "flavors"), jx_get(grant, "flavors"));
            set_count(assignment, pod_set, pod_set->count);
        }
    }
    if (status) {
        write_status(pass, status, KUBE_NORMAL);
    } else if (!wants_more) {
        resize_end(pass->dispatch, pass->tracked);
    } else {
        run->grown_generation = jx_int(pass->workload, "metadata.generation", 0);
        ask_for_more(pass, demand);
        if (run->growth_waits) {
            events_waiting(pass->dispatch->env.events, pass->owner->object, "Growing",
                           "Its further pods wait: %s", run->growth_waits);
        }
    }
}
