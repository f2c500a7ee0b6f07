#include "manager/workload/pod_counts.h"
#include "manager/workload/job_reference.h"

#include <sys/param.h>

static int64_t count_in(const json_t *reclaimable, const char *name, int64_t most)
{
    int64_t count = jx_int(jx_find(reclaimable, "name", name), "count", 0);
    return MAX(0, MIN(count, most));
}

int64_t pod_counts_live(const struct pod_summary *pods, const char *name)
{
    const json_t *sets = pods->sets;
    return sets ? json_integer_value(json_object_get(sets, name)) : pods->live;
}

struct pod_counts pod_counts_of(const json_t *workload, const json_t *pod_set, const json_t *reclaimable,
                                const struct pod_summary *pods)
{
    struct pod_counts pod_counts = {.name = workload_set_name(pod_set)};
    pod_counts.asked = (int32_t)jx_int(pod_set, "count", 1);
    pod_counts.granted = (int32_t)workload_granted(workload, pod_set);
    pod_counts.in_part =
        pod_counts.asked > pod_counts.granted &&
        (jx_int(pod_set, "minCount", 0) || (!workload_cluster(workload) && !workload_is_group(workload)));
    pod_counts.base = pod_counts.in_part ? pod_counts.asked : pod_counts.granted;
    pod_counts.reclaimable =
        count_in(jx_get(workload, "status.reclaimablePods"), pod_counts.name, pod_counts.base);
    pod_counts.needed = pod_counts.asked - count_in(reclaimable, pod_counts.name, pod_counts.asked);
    pod_counts.live = MIN(pod_counts_live(pods, pod_counts.name), pod_counts.granted);
    pod_counts.excess = pods->sets ? pod_counts_live(pods, pod_counts.name) - pod_counts.live : 0;
    pod_counts.terminating = MIN(pods->terminating, pod_counts.live);
    pod_counts.charged = MIN(pod_counts.granted, pod_counts.base - pod_counts.reclaimable);
    return pod_counts;
}

static void set_reclaimable(json_t *status, const char *name, int64_t count)
{
    json_auto_t *entries = json_array();
    JX_EACH (jx_get(status, "reclaimablePods"), entry) {
        if (!jx_is(entry, "name", name)) {
            json_array_append(entries, entry);
        }
    }
    if (count > 0) {
        json_array_append_new(entries, json_pack("{ss sI}", "name", name, "count", (json_int_t)count));
    }
    jx_set(status, "reclaimablePods", json_array_size(entries) ? json_incref(entries) : NULL);
}

bool pod_counts_settle(const struct pod_counts *pod_counts, json_t *status)
{
    int64_t kept = pod_counts->base - pod_counts->reclaimable;
    /* Until its copy has taken a smaller count, that says nothing of the pods to come. */
    if (pod_counts->asked >= pod_counts->granted) {
        kept = MIN(kept, pod_counts->needed + pod_counts->terminating);
    }
    int64_t reclaimable = pod_counts->base - MAX(kept, pod_counts->live);
    if (reclaimable != pod_counts->reclaimable) {
        set_reclaimable(status, pod_counts->name, reclaimable);
    }
    return reclaimable != pod_counts->reclaimable;
}

struct resize pod_counts_resize(const struct pod_counts *pod_counts)
{
    int64_t most = pod_counts->in_part ? pod_counts->granted : pod_counts->asked;
    int64_t running = MIN(pod_counts->needed, most);
    int64_t charged =
        MAX(MAX(running, pod_counts->live), MIN(pod_counts->charged, running + pod_counts->terminating));
    int64_t wanted = MAX(0, charged - pod_counts->charged);
    /* Those run already, so they do not queue. A copy that asks for more would take them as a grant. */
    if (pod_counts->asked <= pod_counts->granted) {
        charged += pod_counts->excess;
    }
    return (struct resize){.wanted = wanted, .granted = MAX(most, charged), .charged = charged};
}

void pod_counts_store(const struct pod_counts *pod_counts, const struct resize *resize, json_t *status)
{
    set_reclaimable(status, pod_counts->name,
                    (pod_counts->in_part ? pod_counts->asked : resize->granted) - resize->charged);
}
