#include "manager/workload/pod_counts.h"

#include <sys/param.h>

static int64_t count_in(const json_t *reclaimable, const char *name, int64_t most)
{
    int64_t count = jx_int(jx_find(reclaimable, "name", name), "count", 0);
    return MAX(0, MIN(count, most));
}

int64_t holding_live(const struct pod_summary *pods, const char *name)
{
    const json_t *sets = pods->sets;
    return sets ? json_integer_value(json_object_get(sets, name)) : pods->live;
}

struct holding holding_of(const json_t *workload, const json_t *pod_set, const json_t *reclaimable,
                          const struct pod_summary *pods)
{
    struct holding holding = {.name = workload_set_name(pod_set)};
    holding.asked = (int32_t)jx_int(pod_set, "count", 1);
    holding.granted = (int32_t)workload_granted(workload, pod_set);
    holding.in_part =
        holding.asked > holding.granted && (jx_int(pod_set, "minCount", 0) || !workload_cluster(workload));
    holding.base = holding.in_part ? holding.asked : holding.granted;
    holding.reclaimable = count_in(jx_get(workload, "status.reclaimablePods"), holding.name, holding.base);
    holding.needed = holding.asked - count_in(reclaimable, holding.name, holding.asked);
    holding.live = MIN(holding_live(pods, holding.name), holding.granted);
    holding.excess = pods->sets ? holding_live(pods, holding.name) - holding.live : 0;
    holding.terminating = MIN(pods->terminating, holding.live);
    holding.charged = MIN(holding.granted, holding.base - holding.reclaimable);
    return holding;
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

bool holding_settle(const struct holding *holding, json_t *status)
{
    int64_t kept = holding->base - holding->reclaimable;
    /* Until its copy has taken a smaller count, that says nothing of the pods to come. */
    if (holding->asked >= holding->granted) {
        kept = MIN(kept, holding->needed + holding->terminating);
    }
    int64_t reclaimable = holding->base - MAX(kept, holding->live);
    if (reclaimable != holding->reclaimable) {
        set_reclaimable(status, holding->name, reclaimable);
    }
    return reclaimable != holding->reclaimable;
}

struct resize holding_resize(const struct holding *holding)
{
    int64_t most = holding->in_part ? holding->granted : holding->asked;
    int64_t running = MIN(holding->needed, most);
    int64_t charged = MAX(MAX(running, holding->live), MIN(holding->charged, running + holding->terminating));
    int64_t wanted = MAX(0, charged - holding->charged);
    /* Those run already, so they do not queue. A copy that asks for more would take them as a grant. */
    if (holding->asked <= holding->granted) {
        charged += holding->excess;
    }
    return (struct resize){.wanted = wanted, .granted = MAX(most, charged), .charged = charged};
}

void holding_store(const struct holding *holding, const struct resize *resize, json_t *status)
{
    set_reclaimable(status, holding->name,
                    (holding->in_part ? holding->asked : resize->granted) - resize->charged);
}
